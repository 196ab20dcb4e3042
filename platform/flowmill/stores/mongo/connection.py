"""Reaching the server, and what to say when that fails."""

import re
import warnings
from urllib.parse import parse_qs

from pymongo import AsyncMongoClient, ReadPreference, monitoring
from pymongo.asynchronous.database import AsyncDatabase
from pymongo.errors import ConfigurationError, ConnectionFailure, OperationFailure, PyMongoError

from flowmill.core.problem import FlowmillError, StoreDown, Unavailable
from flowmill.stores.mongo.keys import Doc

EXAMPLE = "mongodb://user:password@host:27017/flowmill"
# So that a read fails within seconds, also if the server falls silent. The URL may say otherwise.
TIMES = {"serverSelectionTimeoutMS": 3000, "connectTimeoutMS": 4000, "heartbeatFrequencyMS": 2000}
UNAUTHORIZED, LOGIN_FAILED, WRITE_CONFLICT = 13, 18, 112
# Beside those that the driver labels: out of time, an election, a shutdown, a full disk.
PASSING = {UNAUTHORIZED, LOGIN_FAILED, 50, 64, 91, 134, 189, 262, 11600, 11601, 11602, 14031}
PASSING |= {6, 7, 89, 9001, 246, 365}  # a shard out of reach, a snapshot that is not ready, a full cache
LABELS = ("TransientTransactionError", "UnknownTransactionCommitResult", "SystemOverloadedError")
LAPSED = {251, 290}
"""The server has ended the transaction: between two commands, or during one."""
LIFETIME = "transactionLifetimeLimitSeconds"
OLDEST_WIRE_VERSION = 17  # MongoDB 6.0


class RoundTrips(monitoring.CommandListener):
    count = 0

    def started(self, event: monitoring.CommandStartedEvent) -> None:
        self.count += 1

    def succeeded(self, event: monitoring.CommandSucceededEvent) -> None:
        pass

    def failed(self, event: monitoring.CommandFailedEvent) -> None:
        pass


def database_at(url: str, round_trips: RoundTrips) -> AsyncDatabase[Doc]:
    """Opens no connection yet."""
    own = {name.lower() for name in parse_qs(url.partition("?")[2])}
    times: Doc = {name: value for name, value in TIMES.items() if name.lower() not in own}
    # The driver's complaints may quote a password, so none is passed on.
    fix = f"write it like {EXAMPLE}, with no dot in the database, and any of @ : / ? % in the password encoded"
    wrong = FlowmillError("bad-store-url", "the setting `store` is not a valid MongoDB URL", fix)
    if not re.fullmatch(r"mongodb(\+srv)?://([^/?@]*@)?[^/?@]+(/[^@?.]*)?(\?.*)?", url):
        raise wrong
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):
            client: AsyncMongoClient[Doc] = AsyncMongoClient(
                url,
                w="majority",
                readConcernLevel="majority",
                read_preference=ReadPreference.PRIMARY,
                event_listeners=[round_trips],
                **times,
            )
    except (PyMongoError, ValueError, OSError, UserWarning):
        raise wrong from None
    try:
        return client.get_default_database()
    except ConfigurationError:
        cause = "the MongoDB URL in the setting `store` names no database"
        raise FlowmillError("bad-store-url", cause, f"add one after the host, as in {EXAMPLE}") from None


def name_of(url: str) -> str:
    """Its hosts and database, which are safe to show."""
    return url.partition("://")[2].partition("?")[0].rpartition("@")[2]


async def check_server(database: AsyncDatabase[Doc], name: str) -> None:
    hello = await database.command("hello")
    if "setName" not in hello and hello.get("msg") != "isdbgrid":
        cause = f"the MongoDB at {name} is not a replica set, which transactions need"
        fix = "start mongod with `--replSet rs0`, then run `rs.initiate()` once in mongosh; one member is enough"
        raise FlowmillError("store-not-replica-set", cause, fix)
    if hello["maxWireVersion"] < OLDEST_WIRE_VERSION:
        raise FlowmillError("store-too-old", f"the MongoDB at {name} is older than 6.0", "upgrade MongoDB")


async def transaction_lifetime(database: AsyncDatabase[Doc]) -> float | None:
    """Seconds after which the server ends a transaction that was left open. None if this user may not ask."""
    try:
        return float((await database.client.admin.command({"getParameter": 1, LIFETIME: 1}))[LIFETIME])
    except OperationFailure:
        return None


def code_of(error: BaseException) -> int | None:
    return error.code if isinstance(error, OperationFailure) else None


def is_passing(error: BaseException) -> bool:
    """Whether the fault is the server's or the network's, and not that of what was sent."""
    if not isinstance(error, PyMongoError):
        return False
    labelled = any(map(error.has_error_label, LABELS))
    return labelled or isinstance(error, ConnectionFailure) or code_of(error) in PASSING


def unavailable(name: str, error: BaseException) -> Unavailable:
    if code_of(error) in (UNAUTHORIZED, LOGIN_FAILED):
        fix = "check the user, password and `authSource` in the setting `store`; the user needs the role readWrite"
        return Unavailable("store-login-refused", f"the MongoDB at {name} refused the login", fix)
    fix = "check that MongoDB is running with a primary, and that the setting `store` names it"
    if isinstance(error, OperationFailure):
        details = error.details or {}
        reason, fix = (details.get("writeErrors") or [details])[0].get("errmsg", str(error)), "see MongoDB's log"
    else:
        reason = re.split(r" \(configured timeouts|, Timeout: ", str(error))[0]
    kind = StoreDown if is_passing(error) else Unavailable
    return kind("store-unavailable", f"the MongoDB at {name} cannot be used: {reason[:300]}", fix)
