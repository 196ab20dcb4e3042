"""The vault, and the environment variables that may stand in for it."""

import re
from base64 import b64decode
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal, NamedTuple

from flowmill.access.cipher import Cipher
from flowmill.access.redaction import Redactor
from flowmill.access.roster import Roster
from flowmill.core.problem import FlowmillError, NotFound, nearest
from flowmill.core.settings import Settings
from flowmill.stores.store import Store
from flowmill.stores.write import Write

NAME = re.compile(r"(?:[a-z0-9][a-z0-9._-]{0,149}\.)?[A-Za-z_][A-Za-z0-9_]{0,199}")
"""What comes before the last dot is the namespace that it is for."""
MAX_BYTES = 64 * 1024
PREFIX = "FLOWMILL_SECRET_"
BASE64_PREFIX = "SECRET_"
MACHINA_PREFIXES = ("TEMP_CONTEXT_VARIABLE_", "MACHINA_CONTEXT_VARIABLE_")


class SecretName(NamedTuple):
    name: str
    source: Literal["vault", "environment"]


def namespace_of(secret: str) -> str:
    return secret.rpartition(".")[0]


class Secrets:
    """A definition reads no environment variable but those that are marked as secrets by their prefix."""

    def __init__(self, store: Store, settings: Settings, roster: Callable[[], Awaitable[Roster]]) -> None:
        self._store = store
        self._roster = roster
        self._vault = store.shelf("secrets")
        self._cipher = Cipher(settings)
        self.redactor = Redactor(self._cipher)
        environ = settings.environ.items()
        self._environment = {name: value for name, value in environ if name.startswith(MACHINA_PREFIXES)}
        self._environment |= {name.removeprefix(PREFIX): value for name, value in environ if name.startswith(PREFIX)}
        self._environ = settings.environ
        self._opened: dict[bytes, str] = {}

    async def get(self, name: str) -> str | None:
        """The vault wins over the environment. From here on the value is masked and sealed."""
        if stored := await self._vault.get(name):
            if stored not in self._opened:
                data = self._cipher.decrypt(stored, f"the secret {name}")
                self._opened[stored] = data.decode(errors="surrogatepass")
            value: str | None = self._opened[stored]
        else:
            value = self._environment.get(name)
        if value:
            self.redactor.guard(value)
        return value

    def from_base64(self, name: str) -> str | None:
        """The variable `SECRET_<NAME>`, which only flows read. From here on the value is masked and sealed."""
        variable = BASE64_PREFIX + name.upper()
        if (text := self._environ.get(variable)) is None:
            return None
        try:
            value = b64decode("".join(text.split()), validate=True).decode()
        except ValueError:
            fix = f"encode it with `base64`, or give the plain value as {PREFIX}{name}"
            raise FlowmillError("bad-secret", f"{variable} is not text in Base64", fix) from None
        self.redactor.guard(value)
        return value

    async def around(self, namespace: str) -> list[str]:
        """The namespaces whose secrets this one reads, nearest first."""
        return (await self._roster()).around(namespace) if "." in namespace else [namespace] * bool(namespace)

    async def nearest(self, name: str, namespace: str) -> str | None:
        """The namespace's secret of this name, else that of the nearest one around it, else the common one."""
        for each in await self.around(namespace):
            if (value := await self.get(f"{each}.{name}")) is not None:
                return value
        return await self.get(name)

    async def values(self, names: Iterable[str], namespace: str = "") -> dict[str, str | None]:
        return {name: await self.nearest(name, namespace) for name in names}

    async def set(self, name: str, value: str) -> None:
        await self._store.commit(self.setting(name, value))

    def setting(self, name: str, value: str) -> Write[None]:
        if not NAME.fullmatch(name):
            cause = f"{name[:60]!r} cannot name a secret"
            raise FlowmillError("bad-secret-name", cause, "use letters, digits and `_`, without the leading `$`")
        data = value.encode(errors="surrogatepass")
        if not data or len(data) > MAX_BYTES:
            raise FlowmillError("bad-secret", f"a secret takes 1 to {MAX_BYTES:,} bytes, and this has {len(data):,}")
        self.redactor.guard(value)
        return self._vault.putting(name, self._cipher.encrypt(data, f"the secret {name}"))

    async def guard_all(self) -> None:
        """Mask and seal every secret, and not only those that this process's runs have read."""
        await self.values(name for name, _ in await self.names())

    async def delete(self, name: str) -> None:
        if not await self._store.commit(self._vault.deleting(name)):
            fix = nearest(
                name,
                [each for each in await self._vault.items() if namespace_of(each) == namespace_of(name)],
                "`flowmill secrets list` shows the names",
            )
            raise NotFound("unknown-secret", f"the vault has no secret {name!r}", fix)

    async def names(self) -> list[SecretName]:
        stored = await self._vault.items()
        return [SecretName(n, "vault" if n in stored else "environment") for n in sorted({*stored, *self._environment})]
