"""Carries out one conformance case, and asserts all that it expects."""

import asyncio
import re
from base64 import b64encode
from urllib.parse import parse_qsl

import pytest

from flowmill import Flowmill
from flowmill.app.operations import Operations
from flowmill.core.problem import Invalid
from flowmill.formats.flow.execution import task_id_of
from flowmill.formats.flow.inputs import Triggered
from flowmill.formats.flow.scope import LEVELS
from flowmill.formats.flow.storage import locate
from flowmill.stores.runs import RunFilter
from flowmill.triggers.relay import Relay
from flowmill.triggers.webhooks import Call
from tests.support.flows import ENDS, execution, journal_of, save, until

DESCRIPTIVE = {"name", "file", "id", "namespace", "needs", "types", "source_test", "note", "reason", "do"}
GIVEN = {"inputs", "files", "labels", "setup", "skip_input_validation", "webhook", "from_task", "flow_id", "nth"}
EXPECTED = {
    "state", "task_runs", "assertions", "logs", "rejected_input", "then", "other_executions", "all_execution_states",
    "overlapping_run", "count", "invalid",
}  # fmt: skip


async def carry_out(case, folder, home):
    setup = case.get("setup", {})
    secrets = {f"SECRET_{name}": b64encode(value.encode()).decode() for name, value in setup.get("secrets", {}).items()}
    async with Flowmill(home, environ=setup.get("env", {}) | secrets, flow_globals=setup.get("globals")) as mill:
        if case.get("invalid"):
            with pytest.raises(Invalid):
                await mill.install(folder / case["file"])
            return
        for file in (case["file"], *case["needs"]):
            await save(mill, (folder / file).read_text(), file)
        for namespace, pairs in setup.get("kv", {}).items():
            for key, value in pairs.items():
                await mill.store.commit(mill.services.kv.setting(namespace, key, value))
        async with Relay(mill.services, mill.engine, mill.outbox).working() as relay:
            trial = Trial(mill, relay, case)
            for step in (case, *case.get("then", ())):
                await trial.take(step)


class Trial:
    def __init__(self, mill, relay, case):
        self.mill, self.relay, self.case = mill, relay, case
        self.executions = Operations(mill).executions
        self.run_id = None

    async def take(self, step):
        act = self.webhook if "webhook" in step else getattr(self, step.get("do", "run"))
        if "rejected_input" in step:
            before = await self.mill.runs.find()
            with pytest.raises(Invalid, match=f"'{step['rejected_input']}'"):
                await act(step)
            assert len(await self.mill.runs.find()) == len(before)
            return
        await act(step)
        if self.run_id is None:
            return
        if overlapping := step.get("overlapping_run"):
            await until(self.mill, self.run_id, ("RUNNING", "PAUSED"))
            second = await self.start(step)
            await self.check(overlapping, await until(self.mill, second))
        found = await until(self.mill, self.run_id, (*ENDS, "PAUSED") if step.get("state") == "PAUSED" else ENDS)
        await self.check(step, found)

    async def start(self, step):
        given = self.given(step if "inputs" in step or "id" in step else self.case)
        inputs = Triggered(given) if self.case.get("skip_input_validation") else given
        name = f"{self.case['namespace']}/{step.get('id', self.case['id'])}"
        active = await self.mill.engine.start("flow", name, inputs, labels=step.get("labels"))
        return (await active.saved()).id

    def given(self, step):
        return step.get("inputs", {}) | {name: text.encode() for name, text in step.get("files", {}).items()}

    async def run(self, step):
        self.run_id = await self.start(step)

    async def wait(self, step):
        pass

    async def resume(self, step):
        await self.executions.resume(self.run_id, self.given(step))

    async def restart(self, step):
        await (await self.mill.engine.resume(self.run_id)).result()

    async def replay(self, step):
        paths = (record.path for record in await journal_of(self.mill, self.run_id))
        path = next(path for path in paths if task_id_of(path) == step["from_task"])
        old, self.run_id = self.run_id, (await (await self.mill.engine.replay(self.run_id, path)).result()).id
        assert (await execution(self.mill, self.run_id))["parentId"] == old != self.run_id

    async def webhook(self, step):
        call, name = step["webhook"], f"{step['namespace']}/{step['id']}"
        body, query = call.get("body", "").encode(), parse_qsl(call.get("query", ""))
        started = await self.executions.webhook(name, call["key"], Call([], query, lambda: asyncio.sleep(0, body)))
        assert (started is not None) == call.get("creates_execution", True)
        self.run_id = started and started["id"]

    async def check(self, expected, found):
        assert expected.keys() <= DESCRIPTIVE | GIVEN | EXPECTED
        errors = [record.error.cause for record in await journal_of(self.mill, found["id"]) if record.error]
        assert found["state"]["current"] == expected.get("state", found["state"]["current"]), errors
        names = [each["taskId"] for each in found["taskRunList"]]
        assert len(names) == expected.get("task_runs", len(names)), (names, errors)
        for assertion in expected.get("assertions", ()):
            value = _value(found, assertion)
            assert self.holds(value, assertion), (assertion, value, errors)
        lines = await self.mill.store.runs.logs(found["id"])
        for wanted in expected.get("logs", ()):
            assert _is_logged(wanted, lines), (wanted, [line.message for line in lines])
        if "all_execution_states" in expected:
            states = [each["state"]["current"] for each in await self.all_of(found["flowId"])]
            assert sorted(states) == sorted(expected["all_execution_states"])
        for other in expected.get("other_executions", ()):
            others = await self.all_of(other["flow_id"])
            assert len(others) == other["count"] if "count" in other else others, (other["flow_id"], len(others))
            if "count" not in other:
                await self.check(other, others[other.get("nth", 0)])

    async def all_of(self, flow_id):
        """Oldest first, once nothing is under way."""
        while True:
            before = await self.mill.runs.find(RunFilter(children=True), limit=1000)
            await self.relay.pass_on()
            runs = await self.mill.runs.find(RunFilter(children=True), limit=1000)
            if len(runs) == len(before) and all(run.state.finished for run in before):
                break
            await asyncio.sleep(0.1)
        runs = sorted((run for run in runs if run.name.endswith(f"/{flow_id}")), key=lambda run: run.created)
        return [await execution(self.mill, run.id) for run in runs]

    def holds(self, value, assertion):
        def stored():
            return locate(self.mill.settings.home, value).read_text()

        checks = {
            "equals": lambda wanted: value == wanted and type(value) is type(wanted),
            "contains": lambda wanted: value is not None and wanted in value,
            "starts_with": lambda wanted: str(value).startswith(wanted),
            "matches": lambda wanted: re.search(wanted, str(value)),
            "min": lambda wanted: value >= wanted,
            "absent": lambda wanted: value is None,
            "file_equals": lambda wanted: stored() == wanted,
            "file_lines": lambda wanted: len(stored().splitlines()) == wanted,
        }
        (name,) = assertion.keys() - {"task_id", "path", "values", "nth"}
        return checks[name](assertion[name])


def _value(found, assertion):
    path = assertion["path"]
    if assertion["task_id"] is None:
        value = found | {"labels": {label["key"]: label["value"] for label in found["labels"]}}
    else:
        values = {None: []}
        for each in found["taskRunList"]:
            values[each["id"]] = values[each.get("parentTaskRunId")] + ([each["value"]] if "value" in each else [])
        runs = [each for each in found["taskRunList"] if each["taskId"] == assertion["task_id"]]
        runs = [each for each in runs if values[each["id"]] == assertion.get("values", values[each["id"]])]
        if path == "runs":
            return len(runs)
        assert runs, (assertion, [each["taskId"] for each in found["taskRunList"]])
        value = runs[assertion.get("nth", 0)]
        if path in ("state", "attempts"):
            return value["state"]["current"] if path == "state" else len(value["attempts"])
    for key in path.split(".") if isinstance(path, str) else path:
        value = value[int(key)] if isinstance(value, list) else (value or {}).get(key)
    return value


def _is_logged(wanted, lines):
    lines = [line for line in lines if task_id_of(line.path) == wanted.get("task_id", task_id_of(line.path))]
    if wanted.get("absent"):
        return not lines
    texts = [line.message for line in lines if "level" not in wanted or line.level == LEVELS[wanted["level"]]]
    return wanted["equals"] in texts if "equals" in wanted else any(wanted["contains"] in text for text in texts)
