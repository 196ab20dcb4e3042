"""Whether a run works for someone who could not have written its definition, and so lacks its credentials."""

from typing import Any, NamedTuple

from flowmill.access.rights import ENVIRONMENT
from flowmill.access.roster import Reach
from flowmill.access.users import Users
from flowmill.core.codec import Values
from flowmill.core.run import LOCAL, Run
from flowmill.engine import records
from flowmill.engine.attempt import Attempt
from flowmill.engine.history import History
from flowmill.tasks.base import Services


class Outsider(NamedTuple):
    root: Run
    """The run that they started. The inputs of a child are its parent's choice."""
    sent: Any


def is_operators(attempt: Attempt) -> bool:
    """Settles most runs with no look at the store."""
    return attempt.run.origin == LOCAL or attempt.run.origin.token == ENVIRONMENT


async def outsider_of(attempt: Attempt, services: Services) -> Outsider | None:
    if is_operators(attempt):
        return None
    root, history = await _root(attempt, services)
    if not root.origin.token:
        message = _message(history.inherited.get("trigger") or {})
        return None if message is None else Outsider(root, [history.inputs, message])
    actor = await Users(services.store, services.settings).actor_of(root.origin)
    key = await services.teams.key_of(root.kind, root.name)
    if actor and actor.has("editor") and actor.roster.reach(actor.account, key) is Reach.EDIT:
        return None
    return Outsider(root, history.inputs)


def _message(trigger: Values) -> list[Any] | None:
    """What was sent to a webhook or a broker, of a flow or of a job. None for any other start."""
    if str(trigger.get("type")).endswith((".Webhook", ".RealtimeTrigger")):
        return [value for key, value in trigger["variables"].items() if key != "headers"]
    event = trigger.get("event")
    return [event.get("body"), event.get("query")] if isinstance(event, dict) and "headers" in event else None


async def _root(attempt: Attempt, services: Services) -> tuple[Run, History]:
    walk = attempt.walk
    if (root_id := walk.family.root) == attempt.run.id:
        while walk.outer:  # a batch's row
            walk = walk.outer.walk
        return walk.run, walk.history
    await attempt.settle()
    runs = services.store.runs
    root = await runs.get(root_id)
    assert root
    journal = await records.load(runs, walk.ports.sealer, root_id, await runs.ends(root_id))
    return root, History(journal[:1])
