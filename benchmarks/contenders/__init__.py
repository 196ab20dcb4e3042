"""One program for each engine, run in that engine's environment. Each does a job and prints one JSON line,
or for a batch writes a file.
"""
