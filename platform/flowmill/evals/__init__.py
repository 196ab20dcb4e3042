"""Comparing variants of a prompt, a model or a workflow over labelled rows."""
