"""Flowmill beside its peers. Run `python -m benchmarks --help` at the top of the checkout."""
