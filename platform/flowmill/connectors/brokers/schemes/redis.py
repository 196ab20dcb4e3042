"""Redis: a stream, read through a consumer group, or a list."""

from collections.abc import Mapping, Sequence
from ssl import SSLContext
from typing import Any, ClassVar

from redis import exceptions
from redis.asyncio import Connection, ConnectionPool, Redis

from flowmill.connectors.brokers.address import Server
from flowmill.connectors.brokers.broker import Broker
from flowmill.connectors.brokers.message import ID, Delivery, Message
from flowmill.core.jsontext import to_json

# A list's items have no ids and are gone once popped. So they move to a stream, which gives them ids and keeps them.
TAKE = """
local items = redis.call('LRANGE', KEYS[1], 0, ARGV[1] - 1)
for _, item in ipairs(items) do redis.call('XADD', KEYS[2], '*', 'body', item) end
redis.call('LTRIM', KEYS[1], #items, -1)
"""


class TlsConnection(Connection):
    """redis-py's own takes file names, and no context."""

    def __init__(self, *, tls: SSLContext | None, **options: Any) -> None:
        super().__init__(**options)
        self._tls = tls

    def _connection_arguments(self) -> Mapping[str, Any]:
        return {**super()._connection_arguments(), "ssl": self._tls}


class Client(Broker):
    port = 6379
    options: ClassVar = {"type": ("stream", "list"), "db": (), "group": ()}
    faults = (exceptions.RedisError,)

    async def connect(self, server: Server, tls: SSLContext | None) -> None:
        login: dict[str, Any] = {key: self.given.get(key) for key in ("username", "password")}
        pool = ConnectionPool(
            TlsConnection,
            tls=tls,
            host=server.host,
            port=server.port,
            db=self.address.options.get("db", 0),
            protocol=2,
            socket_timeout=None,
            **login,
        )
        self._redis: Any = Redis.from_pool(pool)
        self.closing.push_async_callback(self._redis.aclose)
        name, wanted = self.address.name, self.address.options.get("type", "stream")
        self._is_list = wanted == "list"
        self._stream = f"{name}:taken:{self.group}" if self._is_list else name
        try:
            kind: Any = await self._redis.type(name)
        except (exceptions.AuthenticationError, exceptions.NoPermissionError) as error:
            raise self.refused(error) from None
        if (found := kind.decode()) not in ("none", wanted):
            fix = f"write ?type={found}" if found in self.options["type"] else "choose another key"
            raise self.rejected(f"its key holds a {found}, not a {wanted}", fix)

    async def publish(self, messages: Sequence[Message]) -> None:
        if self._is_list:
            await self._redis.rpush(self.address.name, *(message.body for message in messages))
            return
        pipeline = self._redis.pipeline(transaction=False)
        for message in messages:
            pipeline.xadd(self._stream, {"body": message.body, **({ID: message.id} if message.id else {})})
        await pipeline.execute()

    async def subscribe(self) -> None:
        self._after: bytes | None = b"0"
        """While what an earlier connection left unacknowledged is being read: how far that has come."""
        try:
            await self._redis.xgroup_create(self._stream, self.group, "0", mkstream=True)
        except exceptions.ResponseError as error:
            if not str(error).startswith("BUSYGROUP"):
                raise

    async def receive(self, most: int, seconds: float) -> list[Delivery]:
        entries = await self._read(most)
        if not entries and self._is_list:
            name = self.address.name
            if await self._redis.blmove(name, name, max(seconds, 0.01), "LEFT", "LEFT") is not None:  # only waits
                await self._redis.eval(TAKE, 2, name, self._stream, most)
                entries = await self._read(most)
        elif not entries:
            entries = await self._read(most, block=int(seconds * 1000) + 1)
        return [Delivery(_message(entry, fields), self.address.name, entry) for entry, fields in entries]

    async def acknowledge(self, deliveries: Sequence[Delivery]) -> None:
        await self._forget([delivery.receipt for delivery in deliveries])

    async def _forget(self, entries: list[bytes]) -> None:
        pipeline = self._redis.pipeline().xack(self._stream, self.group, *entries)
        await (pipeline.xdel(self._stream, *entries) if self._is_list else pipeline).execute()

    async def _read(self, most: int, block: int | None = None) -> list[tuple[bytes, dict[bytes, bytes]]]:
        while True:
            found = await self._redis.xreadgroup(
                self.group, "flowmill", {self._stream: self._after or ">"}, most, block
            )
            entries = found[0][1] if found else []
            if self._after is None:
                return entries
            self._after = entries[-1][0] if entries else None
            if trimmed := [entry for entry, fields in entries if not fields]:
                await self._forget(trimmed)
            if len(trimmed) < len(entries):
                return [each for each in entries if each[1]]


def _message(entry: bytes, fields: dict[bytes, bytes]) -> Message:
    """An entry with other fields than `body` is itself the message, as an object."""
    id = (fields.get(ID.encode()) or entry).decode(errors="backslashreplace")
    if fields.keys() - {ID.encode()} == {b"body"}:
        return Message(fields[b"body"], id)
    try:
        return Message(to_json({key.decode(): value.decode() for key, value in fields.items()}), id)
    except UnicodeDecodeError as error:
        return Message(bytes(error.object), id)  # which fails its run, as any message does that is not UTF-8
