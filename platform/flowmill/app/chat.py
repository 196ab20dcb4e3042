"""One turn of a conversation with any workflow or agent, with the answer's text as it comes."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakKeyDictionary

from flowmill.access.roster import Reach
from flowmill.app.chat_answer import answer_of
from flowmill.app.chat_source import Source, find_source
from flowmill.app.chat_text import AnswerReader
from flowmill.app.feed import feed
from flowmill.app.mill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.codec import Values
from flowmill.core.definition import Definition, Kind
from flowmill.core.plan import Plan
from flowmill.core.run import Event
from flowmill.engine.active import ActiveRun

__all__ = ["Turn", "answer_of", "chat_models", "plan_of", "streamed_turn"]

_sources: WeakKeyDictionary[Flowmill, dict[tuple[Kind, str], tuple[int, Source | None]]] = WeakKeyDictionary()


class Turn:
    """Iterate over it for the pieces of the answer, as `str`, among the other events that were asked for.

    That ends with the run, whose outcome is `await turn.active.result()`. If it went well, the pieces add up to
    `answer_of(run)`, unless `diverged`.
    """

    def __init__(self, active: ActiveRun, source: Source | None, events: AsyncIterator[list[Event]]) -> None:
        self.active = active
        self.diverged = False
        """The answer does not continue the pieces that were given, as after a reply that had to be corrected."""
        self._reader = AnswerReader(source.field, source.trimmed) if source else None
        self._events = events

    async def __aiter__(self) -> AsyncIterator[str | Event]:
        given: list[str] = []
        async for events in self._events:
            for event in events:
                if event.kind != "text":
                    yield event
                elif self._reader and (piece := self._reader.read(event.data)):
                    given.append(piece)
                    yield piece
        run = await self.active.result()
        if run.state.ok:
            answer, sent = answer_of(run), "".join(given)
            self.diverged = not answer.startswith(sent)
            if not self.diverged and len(answer) > len(sent):
                yield answer[len(sent) :]


async def chat_models(ops: Operations) -> list[Definition]:
    """The workflows and agents that the actor may run, by name. A workflow hides an agent of its name."""
    await ops.mill.refresh()
    current = ops.mill.store.definitions.current
    found = {each.name: each for each in (*await current("agent"), *await current("workflow"))}
    return [
        found[name] for name in sorted(found) if ops.actor.may_run(name) and ops.actor.reach(found[name]) is Reach.EDIT
    ]


async def plan_of(ops: Operations, name: str, kind: Kind | None = None) -> Plan:
    """What a run of `name` would follow now, if the actor may start one."""
    ops.actor.require_run(name)
    await ops.mill.refresh()
    plan = await ops.mill.catalog.plan(kind, name)
    await ops.mill.teams.admit(plan, ops.actor.origin)
    return plan


@asynccontextmanager
async def streamed_turn(
    ops: Operations,
    name: str,
    inputs: Values,
    *,
    kind: Kind | None = None,
    also: Callable[[Event], bool] | None = None,
) -> AsyncIterator[Turn]:
    """Start a run. `also` picks the events wanted besides its text. Leaving early does not stop the run.

    Hand out the run's id only after `turn.active.saved()`, or after the first piece.
    """
    plan = await plan_of(ops, name, kind)
    source = await _source_of(ops.mill, plan)
    active = await ops.runs.begin(name, inputs, kind=plan.kind)
    if active.run.version != plan.version:
        source = None  # edited just now, so what was worked out may not hold
    streamed = active.walk.family.streamed = (source.task,) if source else ()

    def wanted(event: Event) -> bool:
        return (event.run.name, event.path) in streamed if event.kind == "text" else bool(also and also(event))

    with feed(active, wanted) as events:
        yield Turn(active, source, events)


async def _source_of(mill: Flowmill, plan: Plan) -> Source | None:
    known, key = _sources.setdefault(mill, {}), (plan.kind, plan.name)
    if key not in known or known[key][0] != plan.version:
        known[key] = plan.version, await find_source(mill.catalog, plan)
    return known[key][1]
