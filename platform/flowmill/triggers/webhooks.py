"""Finds the webhook that a request is for, and makes the request its event."""

import json
import logging
import re
import time
from collections.abc import Awaitable, Callable, Container, Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from hmac import compare_digest
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, unquote

from flowmill.core.codec import Values
from flowmill.core.definition import Kind
from flowmill.core.problem import FlowmillError, NotFound, Problem, Unauthenticated, Unavailable
from flowmill.formats.workflow import secret_names
from flowmill.triggers.events import Events, Held, Started
from flowmill.triggers.schedule import Schedule
from flowmill.triggers.signatures import is_signed

CREDENTIALS = frozenset({"authorization", "proxy-authorization", "cookie", "x-api-token"})
"""Headers that a flow's conditions see, and that are not stored with the run."""
LIKE_CREDENTIAL = re.compile(r"auth|cookie|token|secret|password|jwt|api-?key")
"""Of the headers that a job does not see."""
DELIVERY_IDS = ("idempotency-key", "x-idempotency-key", "webhook-id", "x-github-delivery")
FORM = "application/x-www-form-urlencoded"

log = logging.getLogger("flowmill")


class Call(NamedTuple):
    """A request. Its body is read only once its key is known to be right."""

    headers: Sequence[tuple[str, str]]
    query: Sequence[tuple[str, str]]
    read: Callable[[], Awaitable[bytes]]


async def find_webhook(events: Events, kinds: Container[Kind], name: str, key: str) -> Schedule:
    """The error is the same whatever is wrong, since the caller has shown no right to know."""
    for trigger in await events.current("webhook"):
        if trigger.owner == name and trigger.kind in kinds and await _opens(events, trigger, key):
            return trigger
    raise NotFound("unknown-webhook", "there is no such webhook")


async def deliver(events: Events, trigger: Schedule, key: str, call: Call) -> Started | None:
    """None if a condition turns the request away."""
    path = f"/{trigger.owner}/{key}"  # a proxy repeats it in headers of its own
    headers = _grouped((name, value) for name, value in call.headers if path not in unquote(value))
    event_id = next((headers[name][0] for name in DELIVERY_IDS if name in headers), None) or None
    data = await call.read()
    await _check_signature(events, trigger, data, dict(call.headers))
    body = _body(data)
    try:
        if trigger.trigger:
            variables = {"body": body, "headers": headers, "parameters": _grouped(call.query)}
            started = await _to_flow(events, trigger, variables, event_id)
        else:
            started = await events.fire(trigger, _job_event(body, headers, call.query), event_id)
    except Held:
        raise _held() from None
    with suppress(Unavailable):  # the run is on disk, and an error would have it sent again
        await events.note_last(trigger, [started])
    return started


async def present_fault(events: Events, trigger: Schedule) -> Problem | None:
    """A webhook or `after` trigger that had one is tried anew, since no event may come to show that it is put right."""
    if (fault := await events.ledger.fault(trigger.key)) is None or trigger.source not in ("webhook", "after"):
        return fault
    try:
        if trigger.source == "webhook":
            await _key(events, trigger)
            await _signing_secret(events, trigger)
        await events.draft(trigger, "", of_target=True)
    except FlowmillError as error:
        await events.note(trigger, error.problem)
    else:
        await events.note(trigger, None)
    return await events.ledger.fault(trigger.key)


def _job_event(body: Any, headers: dict[str, list[str]], query: Iterable[tuple[str, str]]) -> Values:
    if isinstance(body, str) and "=" in body and headers.get("content-type", [""])[0].startswith(FORM):
        body = _fields(parse_qsl(body, keep_blank_values=True))
    safe = {name: ", ".join(values) for name, values in headers.items() if not LIKE_CREDENTIAL.search(name)}
    return {"body": body, "query": _fields(query), "headers": safe}


async def _to_flow(events: Events, trigger: Schedule, variables: Values, event_id: str | None) -> Started | None:
    try:
        if not await events.firing(trigger, variables).is_wanted():
            return None
    except Unavailable:
        raise
    except FlowmillError as error:  # as when the body lacks what a condition reads
        log.warning("The webhook %s passes over a request: %s", trigger.name, error)
        return None
    kept = {name: values for name, values in variables["headers"].items() if name not in CREDENTIALS}
    return await events.start(trigger, variables | {"headers": kept}, event_id, checked=True)


async def _opens(events: Events, trigger: Schedule, key: str) -> bool:
    try:
        wanted = await _key(events, trigger)
    except FlowmillError as error:
        await events.note(trigger, error.problem)
        return False
    # Digests have one length, so the time taken does not tell the key's either.
    given, right = (sha256(text.encode(errors="replace")).digest() for text in (key, wanted))
    return compare_digest(given, right) and bool(wanted)


async def _key(events: Events, trigger: Schedule) -> str:
    if trigger.trigger:
        webhook: Any = trigger.trigger[1]
        return await events.context(trigger).text(webhook.key)
    assert trigger.written
    return await _resolved(events, trigger, trigger.written[1].webhook)


async def _check_signature(events: Events, trigger: Schedule, data: bytes, headers: dict[str, str]) -> None:
    try:
        secret = await _signing_secret(events, trigger)
    except FlowmillError as error:
        await events.note(trigger, error.problem)
        raise _held() from None
    if secret and not is_signed(data, headers, secret, time.time()):
        fix = "give the sender the webhook's signing secret, and check both clocks"
        raise Unauthenticated("bad-signature", "the request's signature is missing, wrong or too old", fix)


async def _signing_secret(events: Events, trigger: Schedule) -> str:
    if not trigger.trigger:
        assert trigger.written
        return await _resolved(events, trigger, trigger.written[1].signed_with)
    webhook: Any = trigger.trigger[1]
    secret = await events.context(trigger).text(webhook.signed_with)
    if webhook.signed_with and not secret:
        raise FlowmillError("missing-secret", "`signedWith` gives no text", "give it a secret, or remove it")
    return secret


async def _resolved(events: Events, trigger: Schedule, written: str | None) -> str:
    """A job's text, or the secret that it names."""
    assert trigger.written
    if not (names := list(secret_names(written))):
        return written or ""
    if value := (await events.services.secrets.values(names, trigger.written[0].definition.namespace))[names[0]]:
        return value
    raise FlowmillError("missing-secret", f"the secret {names[0]} has no value", f"flowmill secrets set {names[0]}")


def _held() -> Unavailable:
    return Unavailable("webhook-held", "the webhook cannot start its run for now", "send it again later")


def _body(data: bytes) -> Any:
    """A JSON object or array, else the text, else None."""
    text = data.decode("utf-8-sig", errors="replace")
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict | list):
            return value
    return text or None


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return groups


def _fields(pairs: Iterable[tuple[str, str]]) -> Values:
    return {name: values if len(values) > 1 else values[0] for name, values in _grouped(pairs).items()}
