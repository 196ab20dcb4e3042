"""Identifiers: 24 hex digits, the shape that Machina's clients check for."""

import os
import time
from hashlib import blake2b


def new_id() -> str:
    """Sorts by time of creation, which keeps inserts at the end of an index."""
    return f"{time.time_ns() // 1_000_000:011x}{os.urandom(7).hex()[1:]}"


def derived_id(*parts: str) -> str:
    """The same parts always give the same id, so that whatever it names is created only once."""
    return digest("\0".join(parts).encode(errors="surrogatepass"))


def digest(data: bytes) -> str:
    return blake2b(data, digest_size=12).hexdigest()
