"""Expression languages: source text in, a callable out, compiled once."""
