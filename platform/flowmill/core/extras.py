"""Packages that are installed only by those who need them."""

from collections.abc import Iterator
from contextlib import contextmanager

from flowmill.core.problem import FlowmillError


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the import of a package that belongs to the extra of this name."""
    try:
        yield
    except ModuleNotFoundError as error:
        fix = f"in Flowmill's checkout, run `pip install '.[{name}]'`"
        raise FlowmillError("missing-extra", f"the package {error.name} is not installed", fix) from None
