"""The filters and functions, by subject. Each registers itself in `library`."""
