"""Keeps the secrets that this process has handled out of what it stores and shows."""

import re
from binascii import b2a_base64
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from threading import RLock
from time import monotonic
from typing import Any
from weakref import WeakSet

from flowmill.access.cipher import Cipher
from flowmill.access.sieve import Sieve
from flowmill.core.codec import decode, encode

MASK = "***"
SHORTEST = 4
"""Shorter secrets, such as `1` or `eu`, would be found in everything. They are masked only as whole values."""
SEALED = b"\xc1"
"""Starts an encrypted entry. The codec never writes this byte first."""
FEW = 2
PURPOSE = "a run's record"
ESCAPES = {" ": "+", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
MOST_IDLE = 64
"""Passing secrets that stay guarded although nothing uses them."""
GRACE = 60.0
"""Seconds for which any other stays guarded, so that whoever has just read a run can still mask it."""


class Hold:
    """The passing secrets that a run has met. It lives in the context of the run's tasks, and goes with them."""

    def __init__(self) -> None:
        self.secrets: set[str] = set()


_hold: ContextVar[Hold | None] = ContextVar("hold", default=None)


class Guarded:
    """A secret, as it is and as URLs, JSON and Base64 spell it."""

    def __init__(self, secret: str) -> None:
        self.secret = secret
        self._base64 = _base64_forms(_bytes(secret))
        # No encoding touches letters and digits, so a plain search for these rules out nearly everything.
        self._anchor = _bytes(max(re.findall("[A-Za-z0-9]+", secret), key=len, default=""))
        self.signs = [self._anchor, *self._base64]
        """Whatever holds the secret holds one of these."""

    def is_in(self, data: bytes) -> bool:
        if len(self.secret) < SHORTEST:
            return encode(self.secret) in data
        if self._anchor in data:
            return self._pattern.search(data) is not None
        return any(map(data.__contains__, self._base64))

    def masked(self, data: bytes) -> bytes:
        return self._pattern.sub(MASK.encode(), data) if len(self.secret) >= SHORTEST and self.is_in(data) else data

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        # Clients differ in which characters they escape, so each may come in any of its forms.
        in_base64 = [re.escape(form) + rb"(?:[A-Za-z0-9+/]?=+)?" for form in self._base64]
        return re.compile(b"|".join([b"".join(map(_forms, self.secret)), *in_base64]))


class Redactor:
    def __init__(self, cipher: Cipher) -> None:
        self._cipher = cipher
        self._secrets: set[str] = set()
        self._passing: dict[str, float | None] = {}
        """Those that may be forgotten, each with the time since which it is known to be unused."""
        self._holds: WeakSet[Hold] = WeakSet()
        self._next_sweep = 0.0
        self._lock = RLock()
        self._guarded = Sieve[Guarded]()

    def guard(self, secret: str, *, passing: bool = False) -> None:
        """From now on, mask `secret` and encrypt what holds it.

        A `passing` one, such as a run's input, is forgotten once no run holds it. Unsealing a record brings it back.
        """
        with self._lock:
            for form in {secret, secret.strip()} - {""}:  # a header sends it stripped
                is_new = form not in self._secrets
                if is_new:
                    self._secrets.add(form)
                    self._guarded.add(guarded := Guarded(form), guarded.signs)
                if not passing:
                    self._passing.pop(form, None)
                elif is_new or form in self._passing:
                    self._passing[form] = None
                    if hold := _hold.get():
                        hold.secrets.add(form)
                        self._holds.add(hold)

    @contextmanager
    def holding(self) -> Iterator[None]:
        """What is guarded, sealed or unsealed in here, or by a task started in here, is held until those tasks end."""
        token = _hold.set(Hold())
        try:
            yield
        finally:
            _hold.reset(token)

    def seal(self, data: bytes) -> bytes:
        if not self._secrets:
            return data
        suspects = self._guarded.sift(data)
        found = [each.secret for each in suspects if each.is_in(data)] if suspects else ()
        for secret in found:
            self.guard(secret, passing=True)
        if len(self._passing) > MOST_IDLE and monotonic() >= self._next_sweep:
            self._sweep()
        # The secrets go in too, so that a view can mask them after they have been changed or deleted.
        return SEALED + self._cipher.encrypt(encode([found, data]), PURPOSE) if found else data

    def unseal(self, data: bytes) -> bytes:
        if not data.startswith(SEALED):
            return data
        secrets, plain = decode(self._cipher.decrypt(data[1:], PURPOSE))
        for secret in secrets:
            self.guard(secret, passing=True)
        return bytes(plain)

    def sign(self, text: str) -> str:
        return self._cipher.sign(text)

    def mask(self, text: str) -> str:
        return MASK if text in self._secrets else self._mask_bytes(_bytes(text)).decode(errors="surrogatepass")

    def is_in(self, value: Any) -> bool:
        """Whether a plain value holds a secret. Much quicker than `masked`."""
        data = encode(value)
        return any(each.is_in(data) for each in self._guarded.sift(data))

    def masked(self, value: Any) -> Any:
        """A plain value, fit to be shown."""
        if not self._secrets:
            return value
        if isinstance(value, str):
            return self.mask(value)
        if isinstance(value, bytes):
            return self._mask_bytes(value)
        if isinstance(value, dict | list) and len(value) > FEW and not self.is_in(value):
            return value
        if isinstance(value, dict):
            return {self.masked(key): self.masked(item) for key, item in value.items()}
        if type(value) in (list, tuple, set, frozenset):
            return type(value)(map(self.masked, value))
        return value

    def _sweep(self) -> None:
        with self._lock:
            now, held = monotonic(), set[str]().union(*(hold.secrets for hold in self._holds))
            self._next_sweep = now + GRACE / 10
            idle = {secret: since or now for secret, since in self._passing.items() if secret not in held}
            self._passing |= idle
            for secret in sorted(idle, key=idle.__getitem__)[:-MOST_IDLE]:
                if now - idle[secret] > GRACE:
                    del self._passing[secret]
                    self._secrets.remove(secret)
            if len(self._guarded.items) > len(self._secrets):
                kept = Sieve[Guarded]()
                for each in self._guarded.items:
                    if each.secret in self._secrets:
                        kept.add(each, each.signs)
                self._guarded = kept

    def _mask_bytes(self, data: bytes) -> bytes:
        # Longest first, since one may contain another.
        for each in sorted(self._guarded.sift(data), key=lambda each: -len(each.secret)):
            data = each.masked(data)
        return data


def _forms(character: str) -> bytes:
    raw = _bytes(character)
    if raw.isalnum():
        return raw
    plain = [character, ESCAPES.get(character, "\\" + character)]
    numbered = b"".join(b"%%(?:25)?%02x" % byte for byte in raw) + rb"|\\u%04x" % ord(character)
    return b"(?:%b|(?i:%b))" % (b"|".join(re.escape(_bytes(form)) for form in plain), numbered)


def _base64_forms(raw: bytes) -> list[bytes]:
    """The characters that the secret alone decides, for each place that it can have in a group of three bytes."""
    forms = [b2a_base64(bytes(lead) + raw)[(0, 2, 3)[lead] : (lead + len(raw)) * 4 // 3] for lead in range(3)]
    return [form for form in forms if len(form) > SHORTEST]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
