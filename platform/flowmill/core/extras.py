"""Packages that are installed only by those who need them."""

from collections.abc import Iterator
from contextlib import contextmanager

from flowmill.core.problem import FlowmillError


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the import of a package that belongs to the extra of this name."""
    try:
        yield
    except ImportError as error:
        # Half an extra: psycopg without its binary, an old paho, or another of the packages under `google.cloud`.
        first, *_ = str(error).partition("\n")
        cause = f"a package of the extra `{name}` cannot be imported: {first[:200]}"
        if isinstance(error, ModuleNotFoundError):
            cause = f"the package {error.name} is not installed"
        fix = f"in Flowmill's checkout, run `pip install '.[{name}]'`"
        raise FlowmillError("missing-extra", cause, fix) from None
