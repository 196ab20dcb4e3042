"""Running evals, and looking at what they found."""

import builtins
from typing import Any

import orjson

from flowmill.app.eval_views import (
    AnswerView,
    DifferingPage,
    DifferingRowView,
    EvalRunDetail,
    EvalRunView,
    EvalView,
)
from flowmill.app.operations import Subject
from flowmill.app.operations.batches import BatchOperations
from flowmill.app.operations.runs import RunOperations
from flowmill.app.views import Json, RunView
from flowmill.core.definition import Definition
from flowmill.core.ids import derived_id
from flowmill.core.problem import NotFound
from flowmill.core.run import Run
from flowmill.evals.results import Mark, VariantResult
from flowmill.evals.running import check_limit
from flowmill.evals.spec import Eval
from flowmill.formats.workflow import spec_of
from flowmill.stores.batches import Status
from flowmill.stores.runs import RunFilter

RECENT = 20
"""How many of an eval's runs are searched for unfinished ones."""


class EvalOperations(Subject):
    """An eval is a definition and each of its runs is a run, so both are seen by whoever may see any other."""

    async def list(self) -> builtins.list[EvalView]:
        """By name, each with its last run."""
        self._actor.require("viewer")
        await self._mill.refresh()
        found = await self._mill.store.definitions.current("eval")
        return [await self._eval_view(each) for each in sorted(found, key=lambda d: d.name) if self._actor.reach(each)]

    async def start(
        self, name: str, *, limit: int | None = None, again: bool = False, wait: bool = True
    ) -> EvalRunDetail:
        """Pays only for answers that no earlier run has, unless `again`. An unfinished run just like it goes on."""
        self._actor.require("runner")
        check_limit(limit)
        await self._mill.refresh()
        self._runs.check_room()
        run_id = await self._begin(name, {"limit": limit, "again": again})
        if wait:
            await self._runs.result(run_id)
        return await self.get(run_id)

    async def history(self, name: str, *, limit: int = 20) -> builtins.list[EvalRunView]:
        """Newest first."""
        self._actor.require("viewer")
        runs = (await self._runs.list(name=name, kind="eval", limit=limit))["runs"]
        return [await self._run_view(run) for run in runs]

    async def get(self, run_id: str) -> EvalRunDetail:
        """The result of a run, or how far it has got."""
        batch = await BatchOperations(self._mill, self._actor).get((await self._located(run_id)).id)
        jobs = [job for job in batch["jobs"] if job["id"] == derived_id(batch["id"], job["task"])]
        return {**await self._run_view(batch), "jobs": jobs}

    async def rows(self, run_id: str, *, start: int = 0, limit: int = 20) -> DifferingPage:
        """Those on which the variants differ, with each one's answer. `start` counts among them."""
        outputs = (await self._mill.runs.get((await self._located(run_id)).id, whole=True)).outputs
        differing = outputs.get("differing") or []
        rows = [await self._row(outputs["result"]["variants"], *each) for each in differing[start : start + limit]]
        return DifferingPage(rows=rows, next=start + limit if start + limit < len(differing) else None)

    @property
    def _runs(self) -> RunOperations:
        return RunOperations(self._mill, self._actor)

    async def _begin(self, name: str, inputs: Json) -> str:
        engine, origin = self._mill.engine, self._actor.origin
        plan = await self._mill.catalog.plan("eval", name)
        await self._mill.teams.admit(plan, origin)
        latest = await self._mill.store.runs.find(self._runs.visible(RunFilter(name, "eval")), RECENT)
        same = None
        for run in (run for run in latest if not run.state.finished):
            asked = run.version, run.origin.user, (await engine.with_values(run)).inputs
            if same is None and asked == (plan.version, origin.user, inputs):
                same = run.id
            elif await engine.unfinished([run.id]):
                await engine.end_stranded(run)  # its answers are taken over
        if same:
            if await engine.unfinished([same]):
                await (await engine.resume(same, only_unfinished=True)).saved()
            return same
        # Runs of one eval take turns, or each would pay for the same answers.
        active = await engine.start("eval", name, inputs, origin, lane=derived_id("eval", name))
        return (await active.saved()).id

    async def _located(self, run_id: str) -> Run:
        self._actor.require("viewer")
        if (run := await self._runs.locate(run_id)).kind != "eval":
            raise NotFound("not-an-eval", f"run {run.id} is not an eval's", f"flowmill runs show {run.id}")
        return run

    async def _eval_view(self, definition: Definition) -> EvalView:
        found = spec_of(definition)
        assert isinstance(found, Eval)
        return EvalView(
            name=found.name,
            title=found.title,
            description=found.description,
            file=definition.at.file,
            variants=[variant.label for variant in found.variants],
            last=next(iter(await self.history(found.name, limit=1)), None),
        )

    async def _run_view(self, view: RunView) -> EvalRunView:
        run = await self._mill.runs.get(view["id"])
        if not isinstance(run.outputs.get("result") or {}, dict):  # it is so large that it is stored apart
            run = await self._mill.runs.get(run.id, whole=True)
        result = run.outputs.get("result") if view["finished"] else None
        return {**view, "limit": run.inputs.get("limit"), "result": result}

    async def _row(
        self, variants: builtins.list[VariantResult], index: int, marks: builtins.list[Mark]
    ) -> DifferingRowView:
        redactor, batches = self._mill.secrets.redactor, self._mill.store.batches

        def shown(sealed: bytes) -> Any:
            return redactor.masked(orjson.loads(redactor.unseal(sealed)))

        answers = []
        for variant, mark in zip(variants, marks, strict=True):
            (row,) = await batches.rows(variant["job"], index, index + 1, 1)
            output = shown(row.result) if row.status == Status.DONE else None
            answers.append(
                AnswerView(variant=variant["name"], output=output, scores=mark["scores"], error=mark["error"])
            )
        return DifferingRowView(index=index, input=shown(row.input), answers=answers)
