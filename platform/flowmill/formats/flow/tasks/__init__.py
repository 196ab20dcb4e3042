"""The task types of flows. Every module here is found by itself, so keep each quick to import."""
