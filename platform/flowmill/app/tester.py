"""Tries an expression on the state that a run had.

The journal is masked before any state is made from it, so no expression can reach a secret, however it spells it.
"""

import asyncio
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from flowmill.access.redaction import MASK
from flowmill.app.mill import Flowmill
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, NotFound, nearest
from flowmill.core.run import ROOT, Record, Run
from flowmill.engine import records
from flowmill.engine.hindsight import scope_at
from flowmill.engine.history import DECISION, History
from flowmill.expressions.pebble import compile_template
from flowmill.expressions.python import compile_expression
from flowmill.formats.flow.execution import execution_of
from flowmill.formats.flow.files import flow_of
from flowmill.formats.flow.names import run_names
from flowmill.formats.workflow.scope import WorkflowScope
from flowmill.triggers.upstream import journal_of

Language = Literal["python", "pebble"]
Moment = Literal["before", "after"]


class Seen(NamedTuple):
    state: Values
    run: Values

    def secret(self, name: str) -> str | None:
        raise FlowmillError("expression-forbidden", f"${name[:60]} is a secret, which cannot be tried here")


async def evaluate(mill: Flowmill, run: Run, source: str, language: Language, path: str, moment: Moment) -> Any:
    masked = mill.secrets.redactor.masked
    journal = [_masked(record, masked) for record in await journal_of(run.id, mill.services)]
    paths = dict.fromkeys(record.path for record in journal)
    if path not in paths:
        raise NotFound("unknown-task", f"the run has no task {path[:200]!r}", nearest(path, list(paths)[1:1000]))
    state, about = await (_of_flow if run.kind == "flow" else _of_workflow)(mill, run, journal, path, moment)
    seen = Seen(masked(state), masked(about))
    if language == "pebble":
        return await asyncio.to_thread(lambda: compile_template(source).render(seen.state))
    return await asyncio.to_thread(lambda: compile_expression(source, bare_words=False)(seen.state, seen))


def _masked(record: Record, masked: Any) -> Record:
    fields = records.plain(replace(record, results=None))
    fields[records.VALUE_FIELDS] = map(masked, fields[records.VALUE_FIELDS])
    return records.from_plain(*fields)


async def _of_workflow(mill: Flowmill, run: Run, journal: list[Record], path: str, moment: Moment) -> Seen:
    plan, history = await mill.catalog.plan(run.kind, run.name, run.version), History(journal)
    first = plan.open(run, history.inputs, history.inherited)
    assert isinstance(first, WorkflowScope)
    has_settings = any(each.get("context") for each in mill.settings.namespaces.values())
    if (root := history.tasks.get(ROOT)) and (has_settings or MASK in repr(history.inputs)):
        root.record = _declared_in_the_open(root.record, first.without_settings())
    scope = await scope_at(run, plan, history, first.without_settings(), path, after=moment == "after")
    return Seen(dict(scope.state), scope.run | {"event": None})


def _declared_in_the_open(root: Record, scope: WorkflowScope) -> Record:
    """No view shows a run's declared inputs. One that cannot be made again from what is shown is masked."""
    details = root.details or {}
    start = details.get(DECISION) or {}
    again: Values = {}
    with suppress(FlowmillError):
        again = scope.declared_after(start)

    def shown(inputs: Values) -> Values:
        return {key: value if key in again and again[key] == value else MASK for key, value in inputs.items()}

    if start:
        details = {**details, DECISION: {**start, "inputs": shown(start["inputs"])}}
    return replace(root, inputs=shown(root.inputs or {}), details=details)


async def _of_flow(mill: Flowmill, run: Run, journal: list[Record], path: str, moment: Moment) -> Seen:
    """A flow's task sees whatever has ended, so the state is that of the journal up to there."""
    definition = await mill.store.definitions.get("flow", run.name, run.version)
    assert definition
    own = [place for place, record in enumerate(journal) if record.path == path]
    end = own[-1] + 1 if moment == "after" else own[0]
    earlier = [record for place, record in enumerate(journal) if record.path == ROOT or place < end]
    flow = flow_of(definition)
    names = run_names(execution_of(flow, run, journal if (path, moment) == (ROOT, "after") else earlier))
    names |= {"flow": {"id": flow.id, "namespace": flow.namespace, "revision": run.revision}, "vars": flow.variables}
    if item := journal[own[0]].inputs if path else None:
        names["taskrun"] = item
    return Seen(names, {})
