"""A cap on what model calls may cost."""

from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Budget:
    """In USD. The model gateway reserves from it before each call, and settles afterwards."""

    limit: float
    spent: float = 0.0
    reserved: float = 0.0
