"""Checks the names in a test against the definitions, before anything runs."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, cast

from flowmill.app.catalog import RUNNABLE
from flowmill.app.mill import Flowmill
from flowmill.app.outline import nodes_in, outline_of
from flowmill.core.definition import Definition, Kind
from flowmill.core.problem import FlowmillError, Problem, nearest
from flowmill.formats.workflow import spec_of
from flowmill.formats.workflow.specs import Runnable
from flowmill.formats.workflow.tests import EarlierRun, Expectation, Test
from flowmill.gallery.listings import problems_in
from flowmill.tasks.agents.tools import tool_name
from flowmill.tasks.prompt import PromptTask
from flowmill.testing.places import APPROVE, NOTIFY, bare

ANY = "*"
"""In place of tools whose names only a run can tell."""
_HOLDING = ("tasks", "parallel", "case")


class Within(NamedTuple):
    tasks: set[str]
    holders: set[str]
    """Workflows and groups."""


class Names:
    def __init__(self, mill: Flowmill) -> None:
        self._mill = mill
        self._within: dict[str, Within] = {}

    async def problems(self, test: Test, workflow: str) -> AsyncIterator[Problem]:
        if not workflow:
            yield Problem("missing-key", "this test has no `workflow`", "add `workflow:`", test.at)
            return
        known, tasks, catalog = set[str](), {NOTIFY}, self._mill.catalog
        runs: list[EarlierRun | Test] = [*test.before, test]
        for holder in runs:
            try:
                name = holder.workflow or workflow
                await catalog.plan(None, name)
                definition = await catalog.require(RUNNABLE, name)
                within = await self._names_within(definition)
                known, tasks = known | within.holders, tasks | within.tasks
            except FlowmillError as error:
                at = test.locate(holder.written, "workflow")
                for problem in problems_in(error):
                    yield replace(problem, at=problem.at or at)
                return
        named = [(name, test.locate(test.written["mocks"], name)) for name in test.mocks]
        named += [(each.task, each.at) for each in test.expectations if isinstance(each, Expectation) and each.task]
        for name, at in () if ANY in tasks else named:
            *above, own = [name] if name in tasks else map(bare, name.split("/"))
            if own in known and own not in tasks:
                yield Problem("unknown-task", f"{own!r} only holds tasks", "name one of those", at)
            for step in (step for step in (*above, own) if step not in known | tasks):
                cause = f"{workflow!r} has no task {step!r}, and nor has anything that it calls"
                yield Problem("unknown-task", cause, nearest(step, tasks - {NOTIFY}), at)
        kept = definition.body.get("keep") or {}
        for key in test.keep.keys() - kept:
            fix = nearest(key, kept, "add it to the workflow's `keep`")
            yield Problem("unknown-key", f"{workflow!r} keeps no {key!r}", fix, test.locate(test.keep, key))

    async def _names_within(self, definition: Definition) -> Within:
        """Its own, and those within whatever it calls."""
        if definition.name in self._within:
            return self._within[definition.name]
        names = self._within[definition.name] = Within(set(), set())
        waiting, seen = [definition], set[Any]()
        for each in waiting:
            names.holders.update(each.name.split("/"))
            names.tasks.update(start + tool for tool in _tools_in(each) for start in ("", APPROVE))
            for node in nodes_in(outline_of(each, self._mill)):
                holds = any(block["role"] in _HOLDING for block in node["blocks"]) and node["type"] != "Pause"
                in_path = bare(node["path"].rpartition("/")[2])
                (names.holders if holds else names.tasks).update((node["name"], in_path))
                for kind, name in {(cast(Kind, use["kind"]), use["name"]) for use in node["uses"]} - seen:
                    seen.add((kind, name))
                    if kind in RUNNABLE and (found := await self._mill.catalog.find(kind, name)):
                        waiting.append(found)
        return names


def _tools_in(definition: Definition) -> Iterator[str]:
    found = spec_of(definition)
    for task in found.steps() if isinstance(found, Runnable) else ():
        for use in task.tool_uses if isinstance(task, PromptTask) else ():
            yield ANY if use.mcp or not (use.name or use.workflow) else tool_name(use.name or use.workflow_name)
