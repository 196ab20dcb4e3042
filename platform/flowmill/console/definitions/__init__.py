"""The parts of the pages of definitions."""
