"""The parts of the pages about runs."""
