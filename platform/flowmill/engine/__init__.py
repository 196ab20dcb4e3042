"""Walks a plan and keeps its journal. Knows no YAML, SQL, HTTP or SDK."""
