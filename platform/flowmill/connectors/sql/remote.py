"""What PostgreSQL and MySQL share: a host, a login, and options for TLS."""

from collections.abc import Iterable
from typing import ClassVar, NamedTuple

from flowmill.connectors.sql.connection import Connection, check_options
from flowmill.connectors.sql.pool import Recipe
from flowmill.connectors.sql.threaded import Threaded
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, nearest
from flowmill.files.local import readable_path

SSL_MODES = ("disable", "prefer", "require", "verify-ca", "verify-full")
_FILES = ("sslrootcert", "sslcert", "sslkey")
_OPTIONS = ("username", "user", "password", "sslmode", "connect_timeout", *_FILES)


class Server(NamedTuple):
    host: str
    addresses: list[str]
    """What the host resolved to. Only these have passed the address guard."""
    port: int
    database: str
    username: str
    password: str
    sslmode: str
    connect_timeout: int
    options: dict[str, str]


class Remote(Threaded):
    port: ClassVar[int]
    options: ClassVar[Iterable[str]]

    def connect(self, server: Server) -> Connection:
        raise NotImplementedError

    async def recipe(self, *, writes: bool) -> Recipe:
        address, context = self.address, self.context
        if not address.host or any(sign in address.host for sign in "/,%@"):
            raise FlowmillError("bad-url", "the URL must name one host", f"write {address.scheme}://host/database")
        given: Values = {name: value for name, value in (address.login | address.options).items() if value is not None}
        check_options(given, (*_OPTIONS, *self.options))
        options = {name: str(value) for name, value in given.items()}
        for name in options.keys() & _FILES:
            options[name] = str(readable_path(options[name], context.settings, context.access.caller))
        username = options.pop("user", "")
        if not (username := options.pop("username", username)):
            fix = f"give `username` and `password` in `context-variables`, under {address.scheme}://{address.host}"
            raise FlowmillError("no-credentials", f"there is no login for {address.host}", fix)
        sslmode, seconds = options.pop("sslmode", "prefer"), options.pop("connect_timeout", "10")
        if sslmode not in SSL_MODES:
            raise FlowmillError("bad-option", f"{sslmode!r} is not an `sslmode`", nearest(sslmode, SSL_MODES))
        if not seconds.isdecimal() or not int(seconds):
            raise FlowmillError("bad-option", "`connect_timeout` is a whole number of seconds", "write 10")
        port, password = address.port or self.port, options.pop("password", "")
        server = Server(address.host, [], port, address.path, username, password, sslmode, int(seconds), options)

        async def resolve() -> None:
            server.addresses[:] = await context.network.resolve(address.host, port)

        return Recipe(lambda: self.connect(server), (address.scheme, repr(server)), prepare=resolve)
