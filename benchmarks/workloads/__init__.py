"""A workload is a file here: a docstring that gives the method, and `measure(bench)`, which yields `Row`s."""
