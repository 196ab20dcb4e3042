"""What `python -m benchmarks features` times. `jobs.py` says how a feature is written, and `SUBJECTS` hold them."""

from importlib import import_module

from benchmarks.features.jobs import REGISTERED, Feature

SUBJECTS = ("plans", "prompts", "calls", "files", "databases", "documents", "operations")


def features() -> list[Feature]:
    for subject in SUBJECTS:
        import_module(f"{__name__}.{subject}")
    return REGISTERED
