"""Checks the names in a test against the definitions, before anything runs."""

from collections.abc import AsyncIterator
from dataclasses import replace

from flowmill.app.catalog import RUNNABLE
from flowmill.app.mill import Flowmill
from flowmill.app.outline import nodes_in, outline_of
from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError, Problem, nearest
from flowmill.formats.workflow.tests import Expectation, Test
from flowmill.gallery.listings import problems_in
from flowmill.testing.places import NOTIFY, bare


class Names:
    def __init__(self, mill: Flowmill) -> None:
        self._mill = mill
        self._within: dict[str, set[str]] = {}

    async def problems(self, test: Test, workflow: str) -> AsyncIterator[Problem]:
        if not workflow:
            yield Problem("missing-key", "this test has no `workflow`", "add `workflow:`", test.at)
            return
        known, catalog = {NOTIFY}, self._mill.catalog
        for holder in (*test.before, test):
            try:
                name = holder.workflow or workflow
                await catalog.plan(None, name)
                definition = await catalog.require(RUNNABLE, name)
                known |= await self._names_within(definition)
            except FlowmillError as error:
                at = test.locate(holder.written, "workflow")
                for problem in problems_in(error):
                    yield replace(problem, at=problem.at or at)
                return
        named = [(name, test.locate(test.written["mocks"], name)) for name in test.mocks]
        named += [(each.task, each.at) for each in test.expectations if isinstance(each, Expectation) and each.task]
        for name, at in named:
            for step in [] if name in known else map(bare, name.split("/")):
                if step not in known:
                    cause = f"{workflow!r} has no task {step!r}, and nor has anything that it calls"
                    yield Problem("unknown-task", cause, nearest(step, known - {NOTIFY}), at)
        kept = definition.body.get("keep") or {}
        for key in test.keep.keys() - kept:
            fix = nearest(key, kept, "add it to the workflow's `keep`")
            yield Problem("unknown-key", f"{workflow!r} keeps no {key!r}", fix, test.locate(test.keep, key))

    async def _names_within(self, definition: Definition) -> set[str]:
        """Its own, its tasks', and those within whatever it calls."""
        if definition.name not in self._within:
            names, waiting, seen = set[str](), [definition], set()
            for each in waiting:
                names.update(each.name.split("/"))
                for node in nodes_in(outline_of(each, self._mill)):
                    names.update((node["name"], bare(node["path"].rpartition("/")[2])))
                    for use in ((use["kind"], use["name"]) for use in node["uses"]):
                        if use[0] in RUNNABLE and use not in seen and (found := await self._mill.catalog.find(*use)):
                            seen.add(use)
                            waiting.append(found)
            self._within[definition.name] = names
        return self._within[definition.name]
