"""The scope as it was at some point of a run. The journal is only replayed: no task works, and nothing is written."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar, cast

from flowmill.core.plan import Node, Plan, Scope
from flowmill.core.problem import NotFound
from flowmill.core.run import ROOT, Run
from flowmill.engine.history import History
from flowmill.engine.lines import Lines
from flowmill.engine.outcome import Line, Outcome
from flowmill.engine.ports import Family
from flowmill.engine.walk import Walk

S = TypeVar("S", bound=Scope)


class _Arrived(Exception):
    """Holds the scope."""


class _NoJournal:
    async def committed(self, ticket: int) -> None:
        await asyncio.sleep(0)  # a long loop lets other runs have their turn here


class _Watching(Walk):
    watch: Callable[[Node, Scope, str, Line], Awaitable[Outcome]]
    target: str

    def visit(self, node: Node, scope: Scope, path: str, line: Line) -> Awaitable[Outcome]:
        is_target = path == self.target and node.task is not None
        return self.watch(node, scope, path, line) if is_target else super().visit(node, scope, path, line)


async def scope_at(run: Run, plan: Plan, history: History, scope: S, path: str, *, after: bool) -> S:
    """`scope` is a new one. Before a task, it is as the task's inputs find it. `ROOT` stands for the whole run."""

    async def watch(node: Node, here: Scope, path: str, line: Line) -> Outcome:
        if after:
            await Walk.visit(walk, node, here, path, line)
        elif past := history.tasks.get(path):
            here.reenter(node, path, past.record.attempt, past.record.inputs or {} if path == ROOT else {})
        raise _Arrived(here)

    run, nothing, journal = replace(run), cast(Any, None), cast(Any, _NoJournal())
    walk = _Watching(run, plan, history, journal, Lines(nothing, run, journal, None), Family(run.id, []), nothing, [])
    walk.watch, walk.target = watch, path
    try:
        await walk.visit(plan.root, scope, ROOT, Line(history.floor, replaying=True))
    except _Arrived as arrived:
        return cast(S, arrived.args[0])
    raise NotFound("unknown-task", f"{path[:200]!r} is of an earlier try, whose state was dropped", "pick a later one")
