"""Finds the Webhook trigger that a request is for, and what its templates are to see."""

import json
import logging
from contextlib import suppress
from hashlib import sha256
from hmac import compare_digest
from typing import Any

from flowmill.core.problem import FlowmillError, NotFound
from flowmill.formats.flow.files import flow_of
from flowmill.formats.flow.services import FlowServices
from flowmill.formats.flow.specs import Flow
from flowmill.formats.flow.triggers import Webhook
from flowmill.triggers.firing import Firing, is_on
from flowmill.triggers.ledger import Ledger

CREDENTIALS = frozenset({"authorization", "proxy-authorization", "cookie", "x-api-token"})
"""Headers that conditions see, and that are not stored with the run."""

log = logging.getLogger("flowmill")


async def find_webhook(name: str, key: str, services: FlowServices) -> tuple[Flow, Webhook]:
    """The error is the same whatever is wrong, since the caller has shown no right to know."""
    definition = await services.store.definitions.get("flow", name)
    if definition and definition.body.get("triggers"):
        with suppress(FlowmillError):
            flow, switches = flow_of(definition), await Ledger(services.store).switches()
            for trigger in (each for each in flow.triggers if isinstance(each, Webhook)):
                if is_on(flow, trigger, switches) and await _opens(flow, trigger, key, services):
                    return flow, trigger
    raise NotFound("unknown-webhook", "there is no such webhook")


async def _opens(flow: Flow, trigger: Webhook, key: str, services: FlowServices) -> bool:
    try:
        wanted = await Firing(flow, trigger, services, {}).context.text(trigger.key)
    except FlowmillError as error:
        log.warning("The key of the webhook %s/%s cannot be read: %s", flow.name, trigger.id, error)
        return False
    # Digests have one length, so the time taken does not tell the key's either.
    given, right = (sha256(text.encode(errors="replace")).digest() for text in (key, wanted))
    return compare_digest(given, right) and bool(wanted)


def body_of(data: bytes) -> Any:
    """A JSON object or array, else the text, else None."""
    text = data.decode("utf-8-sig", errors="replace")
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), dict | list):
            return value
    return text or None
