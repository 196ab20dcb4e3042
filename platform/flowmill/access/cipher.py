"""Authenticated encryption under the home's key."""

import hmac
import os
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

NONCE = 12
SHORTEST_KEY = 32


class Cipher:
    """AES-256-GCM. The key is `FLOWMILL_VAULT_KEY`, or else a file in the home that is made on first use."""

    def __init__(self, settings: Settings) -> None:
        self._given = settings.environ.get("FLOWMILL_VAULT_KEY", "").strip()
        self._file = settings.home / "vault.key"

    def encrypt(self, data: bytes, purpose: str) -> bytes:
        self._ensure_key()
        nonce = os.urandom(NONCE)
        return nonce + self._aes.encrypt(nonce, data, purpose.encode())

    def decrypt(self, data: bytes, purpose: str) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._aes.decrypt(data[:NONCE], data[NONCE:], purpose.encode())
        except (InvalidTag, FileNotFoundError):
            fix = f"restore {self._file}, or set FLOWMILL_VAULT_KEY to the key that it was stored with"
            raise FlowmillError("wrong-vault-key", f"{purpose} was encrypted with another key", fix) from None

    def sign(self, text: str) -> str:
        """A digest that nobody can work out without the key."""
        self._ensure_key()
        return hmac.new(sha256(b"signing" + self._key).digest(), text.encode(), sha256).hexdigest()

    def _ensure_key(self) -> None:
        if not self._given and "_key" not in vars(self) and not self._file.exists():
            _create_key(self._file)

    @cached_property
    def _aes(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._key)

    @cached_property
    def _key(self) -> bytes:
        key = self._given or self._file.read_text().strip()
        if len(key) < SHORTEST_KEY:
            cause = f"the vault's key has fewer than {SHORTEST_KEY} characters"
            raise FlowmillError("weak-vault-key", cause, "make one with `openssl rand -hex 32`")
        return sha256(key.encode()).digest()


def _create_key(path: Path) -> None:
    # Linked into place when complete, so that of two processes one wins and neither reads half a key.
    draft = path.with_name(f".{new_id()}")
    with open(os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600), "w") as file:
        file.write(os.urandom(32).hex() + "\n")
        file.flush()
        os.fsync(file.fileno())
    try:
        os.link(draft, path)
    except FileExistsError:
        pass
    finally:
        draft.unlink()
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)
