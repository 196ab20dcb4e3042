"""File formats: YAML with positions, checked and compiled to plans."""
