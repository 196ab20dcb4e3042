"""The parts of the pages of secrets and users."""
