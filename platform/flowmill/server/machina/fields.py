"""A definition as Machina's clients see it: its body, with the fields that their server would add."""

from collections.abc import Mapping, Sequence

from flowmill.app.operations import Operations
from flowmill.app.views import definition_view, run_view
from flowmill.core.codec import Values
from flowmill.core.definition import Definition, Kind
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import FlowmillError
from flowmill.core.run import UNFINISHED
from flowmill.server.machina.names import id_of
from flowmill.stores.runs import RunFilter
from flowmill.tasks.prompt import Prompt
from flowmill.triggers.clock import Clock
from flowmill.triggers.ledger import Ledger, Switch, switch_of
from flowmill.triggers.sources import schedules_of

ADDED = ("_id", "slug", "created", "updated", "scheduled", "processing", "last_execution", "model", "filecontent")


async def records_of(ops: Operations, definitions: Sequence[Definition]) -> list[Values]:
    mill, sight = ops.mill, ops.actor.sight
    unfinished = [RunFilter(kind="agent", state=state, children=True, sight=sight) for state in UNFINISHED]
    busy = {run.name for where in unfinished for run in await mill.runs.find(where, limit=2**31)}
    switches = await Ledger(mill.store).switches()
    records = []
    for definition in definitions:
        kind, name, body = definition.kind, definition.name, jsonable(definition.body)
        first = (await mill.store.definitions.revisions(kind, name))[0] if definition.revision > 1 else definition
        times = {"created": definition_view(first)["saved"], "updated": definition_view(definition)["saved"]}
        record = body | times | {"_id": id_of(kind, name), "name": name, "slug": name, "status": "active"}
        if kind == "agent":
            last = await mill.runs.find(RunFilter(name, kind, children=True, sight=sight), limit=1)
            record |= {"processing": name in busy, "last_execution": run_view(last[0])["created"] if last else None}
            record |= _agent_fields(definition, body, switches)
        elif kind == "connector":
            record["type"] = body.get("filetype")
        elif kind == "prompt":
            use = body.get("connector")
            record |= {"prompt": _prompt_text(body), "model": use.get("model", "") if isinstance(use, dict) else ""}
        records.append(record)
    return records


def body_of(kind: Kind, fields: Values) -> tuple[Values, str | None]:
    """The body and attachment to save. A record that was read from us can be sent back as it is."""
    body = {key: value for key, value in fields.items() if key not in ADDED and (key != "status" or kind == "agent")}
    if kind == "prompt" and body.get("prompt") == _prompt_text(body | {"prompt": None}):
        del body["prompt"]
    attachment = fields.get("filecontent")
    if not isinstance(attachment, str | None):
        raise FlowmillError("bad-field", "`filecontent` is not text", "give the script or OpenAPI document as text")
    return body, attachment


def _agent_fields(definition: Definition, body: Values, switches: Mapping[str, Switch]) -> Values:
    """`status` is what holds, which a pause or a resume may have changed from what is written."""
    context, schedules = body.get("context") or {}, schedules_of(definition)
    status = str(body.get("status") or context.get("status") or "inactive")
    held = {each.key: switch_of(each, switches).holds_back(each) for each in schedules}
    if None in held.values():
        status = "active"
    elif "paused" in held.values():
        status = "inactive"
    now = Clock().now()
    return {
        "status": status,
        "scheduled": any(not held[each.key] and each.timetable.next(now) for each in schedules),
        "context": context,
        "context-agent": body.get("context-agent") or {},
        "workflows": [_step(step) for step in body.get("workflows") or ()],
    }


def _step(step: Values) -> Values:
    """The CLI fails on a `condition` or `description` that is not text."""
    texts = ("condition", "description")
    return {key: str(item) if key in texts else item for key, item in step.items() if item is not None}


def _prompt_text(body: Values) -> str:
    return next((str(body[key]) for key in ("instruction", *Prompt.aliases) if body.get(key)), "")
