"""Filters of numbers."""
