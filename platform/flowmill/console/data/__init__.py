"""The parts of the pages of documents and keys."""
