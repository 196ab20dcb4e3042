"""The parts of the pages of templates."""
