"""Starting batches, and looking at those of any run."""

import builtins
from typing import Any

import orjson

from flowmill.access.rights import BATCH_WORKFLOW
from flowmill.app.batch_views import (
    AnsweredRowView,
    BatchOptions,
    BatchView,
    EstimateView,
    FailedRowPage,
    FailedRowView,
    JobPage,
    JobView,
    ListedJob,
)
from flowmill.app.batches import checked, inputs_for, job_key, local_paths, plain_error, run_id_of
from flowmill.app.operations.batch_records import RecordOperations
from flowmill.app.operations.runs import RunOperations
from flowmill.app.views import Json, RunView, run_view
from flowmill.batch.checkpoint import JobState
from flowmill.batch.claims import END
from flowmill.batch.job import GRANTED
from flowmill.core.codec import decode
from flowmill.core.ids import derived_id, new_id
from flowmill.core.problem import Conflict, FlowmillError, NotFound, nearest
from flowmill.core.run import LOCAL
from flowmill.engine.active import ActiveRun
from flowmill.stores.batches import Status

CHAINS = "batch-repeats"
SAMPLED = 1000
"""How many of a job's first rows a sample is taken from."""


class BatchOperations(RecordOperations):
    """A batch that fails is returned, with its `error`."""

    async def start(
        self, batch: BatchOptions, *, again: bool = False, wait: bool = True, idempotency_key: str | None = None
    ) -> BatchView:
        """The same job, sent again by the same user, goes on where it was. With `again`, it is paid for anew.

        With an `idempotency_key` it is a job of its own, and a key that was sent before only gives that job.
        """
        if idempotency_key is None:
            run_id = (await (await self.begin(batch, again=again)).saved()).id
        else:
            run_id = await self._start_once(batch, idempotency_key)
        if wait:
            await self._runs.result(run_id)
        return await self.get(run_id)

    async def begin(self, batch: BatchOptions, *, again: bool = False) -> ActiveRun:
        """For a door that follows the run itself."""
        options, engine = await self._admitted(batch), self._mill.engine
        run_id = await self._run_id(options, again=again)
        inputs = inputs_for(options, run_id)
        if started := await self._launch_if_new(inputs, run_id):
            return started
        if (active := engine.active.get(run_id)) and active.run.inputs == inputs:
            return active
        return await engine.start_over(run_id, inputs, self._granted(inputs))

    async def estimate(self, batch: BatchOptions) -> EstimateView:
        """Tokens and cost, with no call to a model. It is a run of its own, so the job's run is left as it is."""
        options = await self._admitted(batch)
        inputs = inputs_for(options, await self._run_id(options))
        run = await (await self._launch({**inputs, "estimate": True}, new_id())).result()
        return {**run_view(plain_error(run)), "estimate": run.outputs.get("result")}

    async def get(self, run_id: str) -> BatchView:
        """How far the batch tasks of any run have got."""
        run = await self._runs.locate(run_id)
        run = await self._mill.runs.get(run.id)
        interrupted = bool(await self._mill.runs.unfinished([run.id]))
        return {**run_view(plain_error(run), interrupted=interrupted), "jobs": await self._jobs(run.id)}

    async def failures(self, run_id: str, *, job: str | None = None, start: int = 0, limit: int = 100) -> FailedRowPage:
        """Failed rows from the index `start` on. `job` is needed only where the run has several."""
        if (job := await self._job(run_id, job)) is None:
            return FailedRowPage(rows=[], next=None)
        batches = self._mill.store.batches
        found = await batches.rows(job, start, END, limit, failed=True)
        after = await batches.rows(job, found[-1].number + 1, END, 1, failed=True) if found else []
        rows = [FailedRowView(index=r.number, input=self._shown(r.input), error=r.result.decode()) for r in found]
        return FailedRowPage(rows=rows, next=after[0].number if after else None)

    async def sample(self, run_id: str, *, job: str | None = None, limit: int = 10) -> builtins.list[AnsweredRowView]:
        """The first rows that have an answer. Under `only-new` there are none once their file is written."""
        self._actor.require("viewer")
        job = await self._job(run_id, job)
        rows = await self._mill.store.batches.rows(job, 0, END, max(limit, SAMPLED)) if job else []
        return [
            AnsweredRowView(index=row.number, input=self._shown(row.input), output=self._shown(row.result))
            for row in [row for row in rows if row.status == Status.DONE][:limit]
        ]

    async def list(self, *, before: int | None = None, limit: int = 50) -> JobPage:
        """The batch tasks of all runs, newest first."""
        self._actor.require("viewer")
        found: builtins.list[tuple[int, ListedJob]] = []
        while len(found) <= limit and (page := await self._mill.store.batches.latest(before, limit + 1)):
            before = page[-1].number
            for number, job, run_id, stored in page:
                if top := await self._top_of(run_id):
                    found.append((number, ListedJob(**self._job_view(job, run_id, stored), of=top)))
        jobs = [job for _, job in found[:limit]]
        return JobPage(jobs=jobs, next=found[limit - 1][0] if len(found) > limit else None)

    async def retry(self, run_id: str, *, wait: bool = True) -> BatchView:
        """Send the rows that failed or were left, and write the results again."""
        return await self.get((await self._runs.resume(run_id, wait=wait))["id"])

    @property
    def _runs(self) -> RunOperations:
        return RunOperations(self._mill, self._actor)

    async def _admitted(self, batch: BatchOptions) -> Json:
        self._actor.require_run(BATCH_WORKFLOW)
        options = checked(batch)
        await self._mill.refresh()
        self._runs.check_room()
        return options

    async def _run_id(self, options: Json, *, again: bool = False) -> str:
        store, key = self._mill.store, job_key(self._actor.origin.user, options)
        chains = store.shelf(CHAINS)
        repeats = int(await chains.get(key) or 0)
        if again and (last := await store.runs.get(run_id_of(key, repeats))):
            # It may hold files of a record and batches at a provider, and a server would go on with it.
            if not last.state.finished and not await self._mill.engine.end_stranded(last):
                raise Conflict("run-running", f"run {last.id} is still running", f"flowmill runs cancel {last.id}")
            await chains.put(key, b"%d" % (repeats := repeats + 1))
        return run_id_of(key, repeats)

    async def _start_once(self, batch: BatchOptions, key: str) -> str:
        options = await self._admitted(batch)
        run_id = derived_id("batch-key", self._actor.origin.user, key)
        inputs = inputs_for(options, await self._run_id(options))
        if not await self._launch_if_new(inputs, run_id):
            run = await self._mill.engine.with_values(await self._mill.runs.locate(run_id))
            if inputs != run.inputs:
                raise Conflict("key-reused", "this idempotency key was sent with another request", "use a new key")
        return run_id

    async def _launch_if_new(self, inputs: Json, run_id: str) -> ActiveRun | None:
        if run_id in self._mill.engine.active or await self._mill.store.runs.get(run_id):
            return None
        try:
            return await self._launch(inputs, run_id)
        except Conflict as conflict:
            if conflict.code != "run-exists":
                raise
            return None

    async def _launch(self, inputs: Json, run_id: str) -> ActiveRun:
        origin, granted = self._actor.origin, self._granted(inputs)
        return await self._mill.engine.start("workflow", BATCH_WORKFLOW, inputs, origin, run_id, granted)

    def _granted(self, inputs: Json) -> Json:
        return {GRANTED: local_paths(inputs)} if self._actor.origin == LOCAL else {}

    async def _top_of(self, run_id: str) -> RunView | None:
        """The highest of the runs above this one that the actor sees. None unless they see this one."""
        get, top = self._mill.store.runs.get, None
        run = await get(run_id)
        while run and self._actor.may_see(run):
            top, run = run, await get(run.parent) if run.parent else None
        if top is None:
            return None
        return run_view(plain_error(top), interrupted=bool(await self._mill.runs.unfinished([top.id])))

    async def _job(self, run_id: str, job: str | None) -> str | None:
        jobs = [each["id"] for each in await self._jobs((await self._runs.locate(run_id)).id)]
        if job is None and len(jobs) > 1:
            raise FlowmillError("ambiguous-job", "this run has several batches", f"name a job, such as {jobs[0]}")
        if job is not None and job not in jobs:
            raise NotFound("unknown-job", f"this run has no job {job[:60]!r}", nearest(job, jobs))
        return job or next(iter(jobs), None)

    def _shown(self, sealed: bytes) -> Any:
        redactor = self._mill.secrets.redactor
        return redactor.masked(orjson.loads(redactor.unseal(sealed)))

    def _job_view(self, job: str, run_id: str, stored: bytes) -> JobView:
        redactor = self._mill.secrets.redactor
        view: JobView = redactor.masked(_job_view(job, run_id, JobState(**decode(redactor.unseal(stored)))))
        return view

    async def _jobs(self, run_id: str) -> builtins.list[JobView]:
        store, seen = self._mill.store, {run_id: True}

        async def sees(each: str) -> bool:
            """It, and every run between."""
            if each not in seen:
                run = await store.runs.get(each)
                seen[each] = bool(run and run.parent and self._actor.may_see(run) and await sees(run.parent))
            return seen[each]

        family = await store.batches.in_family(run_id)
        return [self._job_view(job, each, stored) for _, job, each, stored in family if await sees(each)]


def _job_view(job: str, run_id: str, state: JobState) -> JobView:
    result = state.result
    return JobView(
        id=job,
        run=run_id,
        task=state.task,
        done=result["total"] if result else state.done,
        failed=state.failed,
        total=result["total"] if result else state.expected,
        cost=state.cost,
        file=result["file"] if result else None,
    )
