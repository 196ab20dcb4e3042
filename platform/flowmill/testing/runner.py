"""Runs the tests of some files, one after another."""

import asyncio
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from flowmill.access.secrets import PREFIX
from flowmill.app.mill import Flowmill
from flowmill.app.settings import load_settings
from flowmill.core.problem import FlowmillError, Problem, refuse_errors
from flowmill.core.settings import Settings
from flowmill.testing.fixtures import fixture_problems
from flowmill.testing.names import Names
from flowmill.testing.sandbox import Sandbox
from flowmill.testing.suites import Suite, find_suites, shown
from flowmill.testing.trial import Trial


class Result(NamedTuple):
    file: str
    line: int
    name: str
    workflow: str
    seconds: float
    failures: list[Problem]
    recorded: int = 0
    """How many calls were saved."""


def run_tests(sources: Sequence[str] = (), words: str = "", *, record: bool = False) -> Iterator[Result]:
    """Call it outside any event loop. A bad file raises `Invalid`, and before any test has run where that can be told.

    A test is picked if each of `words` is in its name, its workflow's or its file's.
    """
    suites = [picked for suite in find_suites(sources) if (picked := _picked(suite, words)).tests]
    if not suites:
        cause = f"no test matches {words!r}" if words else "there are no tests"
        raise FlowmillError("no-tests", cause, "use other words" if words else "write some under the root key `tests`")
    with TemporaryDirectory(prefix="flowmill-test-") as scratch:
        sandboxes, problems = {}, []
        for number, root in enumerate(dict.fromkeys(suite.root for suite in suites)):
            (folder := Path(scratch, str(number)).resolve()).mkdir()
            sandboxes[root] = Sandbox(root, folder)
            problems += asyncio.run(_prepare(sandboxes[root], [suite for suite in suites if suite.root == root]))
        refuse_errors(list(dict.fromkeys(problems)))
        for suite in suites:
            sandbox = sandboxes[suite.root]
            real = sandbox.confined(asyncio.run(_real_settings(suite.root))) if record else None
            for test in suite.tests:
                began, trial = time.monotonic(), Trial(test, suite, sandbox, real)
                failures = trial.run()
                about = shown(suite.file), test.at.line, test.name, suite.workflow_of(test)
                yield Result(*about, time.monotonic() - began, failures, trial.recording.saved)


def _picked(suite: Suite, words: str) -> Suite:
    wanted = words.casefold().split()
    texts = {test: f"{test.name} {suite.workflow_of(test)} {suite.file.name}".casefold() for test in suite.tests}
    return replace(suite, tests=[test for test, text in texts.items() if all(word in text for word in wanted)])


async def _prepare(sandbox: Sandbox, suites: list[Suite]) -> list[Problem]:
    async with Flowmill.of(sandbox.settings) as mill:
        await sandbox.load(mill)
        names, problems = Names(mill), list[Problem]()
        for suite in suites:
            for test in suite.tests:
                problems += [problem async for problem in names.problems(test, suite.workflow_of(test))]
                problems += fixture_problems(test, suite)
        return problems


async def _real_settings(root: Path) -> Settings:
    """With the project's keys, and its vault's secrets as if they were in the environment."""
    from flowmill.access.secrets import Secrets
    from flowmill.access.users import Users
    from flowmill.stores.opening import open_store

    settings = load_settings(project=root)
    if not (settings.store or settings.home.exists()):
        return settings
    store = await open_store(settings)
    try:
        vault = Secrets(store, settings, Users(store, settings).grants.roster)
        secrets = {PREFIX + name: await vault.get(name) or "" for name, _ in await vault.names()}
    finally:
        await store.close()
    return replace(settings, environ={**settings.environ, **secrets})
