"""Filters of dates."""
