"""Keeps the secrets that this process has handled out of what it stores and shows."""

from base64 import b64encode
from typing import Any
from urllib.parse import quote, quote_plus

from flowmill.access.cipher import Cipher
from flowmill.core.codec import decode, encode
from flowmill.core.jsontext import to_json

MASK = "***"
SHORTEST = 4
"""Shorter secrets, such as `1` or `eu`, would be found in everything. They are masked only as whole values."""
SEALED = b"\xc1"
"""Starts an encrypted entry. The codec never writes this byte first."""
PURPOSE = "a run's record"


class Redactor:
    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher
        self._secrets: set[str] = set()
        # Replaced whole and never changed, since the store's thread reads them too.
        self._spellings: tuple[str, ...] = ()
        self._needles: tuple[tuple[bytes, str], ...] = ()

    def guard(self, secret: str) -> None:
        """From now on, mask `secret` and encrypt what holds it, also in the forms that URLs and JSON give it."""
        if not secret or secret in self._secrets:
            return
        self._secrets.add(secret)
        spellings = _spellings(secret) if len(secret) >= SHORTEST else set()
        needles = [text.encode(errors="surrogatepass") for text in spellings] or [encode(secret)]
        self._needles += tuple((needle, secret) for needle in needles)
        self._spellings = tuple(sorted({*self._spellings, *spellings}, key=len, reverse=True))

    def seal(self, data: bytes) -> bytes:
        if not self._needles:
            return data
        found = {secret for needle, secret in self._needles if needle in data}
        # The secrets go in too, so that a view can mask them after they have been changed or deleted.
        return SEALED + self._cipher.encrypt(encode([list(found), data]), PURPOSE) if found else data

    def unseal(self, data: bytes) -> bytes:
        if not data.startswith(SEALED):
            return data
        plain: bytes
        secrets, plain = decode(self._cipher.decrypt(data[1:], PURPOSE))
        for secret in secrets:
            self.guard(secret)
        return plain

    def mask(self, text: str) -> str:
        if text in self._secrets:
            return MASK
        for spelling in self._spellings:
            text = text.replace(spelling, MASK)
        return text

    def masked(self, value: Any) -> Any:
        """A plain value, fit to be shown."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, bytes):
            return MASK if any(needle in value for needle, _ in self._needles) else value
        if isinstance(value, dict):
            return {self.masked(key): self.masked(item) for key, item in value.items()}
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(map(self.masked, value))
        return value


def _spellings(secret: str) -> set[str]:
    raw = secret.encode(errors="surrogatepass")
    in_urls = {quote(raw), quote(raw, safe=""), quote_plus(raw), quote(raw, safe="/?:@!$'()*,")}
    return {secret, *in_urls, to_json(secret).decode()[1:-1], repr(secret)[1:-1], b64encode(raw).decode()}
