"""One batch, from listing its input to writing its results."""

import asyncio
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import fields

from flowmill.batch import destination
from flowmill.batch.checkpoint import OVER_BUDGET, Checkpoint
from flowmill.batch.direct import Direct
from flowmill.batch.inputs import Input, Item, list_source
from flowmill.batch.keepers import Keepers
from flowmill.batch.options import Options, read_options
from flowmill.batch.record import Record
from flowmill.batch.spread import Shards, Spread
from flowmill.batch.tally import Tally
from flowmill.batch.task import BatchTask
from flowmill.batch.work import PromptWork, Work, work_for
from flowmill.core.budget import Budget
from flowmill.core.codec import Values, encode
from flowmill.core.ids import derived_id, digest
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import ROWS_FAILED
from flowmill.core.usage import total
from flowmill.engine.attempt import Attempt
from flowmill.files import Access, Source
from flowmill.files.rows import Layout
from flowmill.tasks.base import TaskScope

MARKS = r"\[\d+\]|\{\d+\}|[@~!]\d+"
"""What a path says of items, rounds, visits and tries."""
GRANTED = "granted-paths"
"""The key under which a door hands a run the local paths that the person at this machine named."""


def options_of(task: BatchTask, scope: TaskScope) -> Options:
    given = {each.name: getattr(task.config, each.name) for each in fields(Options)}
    return read_options({key: value and value(scope.state, scope) for key, value in given.items()}, task.config.at)


async def run_batch(task: BatchTask, attempt: Attempt, scope: TaskScope) -> Values:
    options = options_of(task, scope)
    await attempt.settle()
    store, job_id = scope.services.store, derived_id(attempt.run.id, attempt.walk.name, attempt.path)
    checkpoint = Checkpoint(attempt, store, job_id, await store.batches.state(job_id))
    job = Job(options, await work_for(task, options, attempt, scope), checkpoint, attempt, scope)
    if options.estimate:
        return await job.estimate()
    await checkpoint.open()
    try:
        return await job.run()
    finally:
        attempt.spend_up_to(checkpoint.state.usages())
        await checkpoint.close()


class Job:
    def __init__(
        self, options: Options, work: Work, checkpoint: Checkpoint, attempt: Attempt, scope: TaskScope
    ) -> None:
        self._options, self._work, self._checkpoint, self._attempt = options, work, checkpoint, attempt
        self._state = checkpoint.state
        self._services = scope.services
        self._batches = scope.services.store.batches
        self._keepers = Keepers(scope.services.store, scope.services.teams)
        self._files = scope.services.files
        self._access = Access(scope.variables, attempt, tuple(scope.inherited.get(GRANTED, ())))
        self._recipe = digest(encode([work.recipe, work.answerer]))
        self._limit = options.limit
        self._record = Record(self._record_name(), self._batches, checkpoint) if options.only_new else None
        self._over_budget: Problem | None = None
        self._shards = Shards(attempt, checkpoint, scope.services)

    async def run(self) -> Values:
        state = self._state
        await self._shards.collect()
        if self._record:
            await self._keepers.admit(self._record.name, self._attempt)
            await self._note_landings(self._record)
        if state.result and state.round == self._attempt.round:
            return self._outcome()  # it was only the task's record that a crash lost
        sources = await self._list()
        if not sources and not state.result:
            state.result = self._result(None, self._input([]))
            return self._outcome()
        url = await destination.checked(self._options, self._attempt, self._files, self._access, self._checkpoint.job)
        sources = await self._without_results(sources, url)
        if self._record:
            sources = await self._record.claim(sources, digest(encode(self._work.recipe)), self._attempt)
        await self._begin(sources)
        rows = self._input(sources)
        await self._send(rows)
        await self._finish(rows, url)
        return self._outcome()

    async def estimate(self) -> Values:
        from flowmill.batch.estimate import estimate

        sources = await self._without_results(await self._list(), "")
        if self._record:
            await self._keepers.admit(self._record.name, self._attempt)
            sources = await self._record.peek(sources)
        by_provider = self._provider_work() is not None
        return await estimate(self._input(sources), self._work, self._services.models, by_provider=by_provider)

    async def _note_landings(self, record: Record) -> None:
        """A result that has appeared counts, even if its run stopped before it could note that."""
        state, checkpoint = self._state, self._checkpoint
        landing, state.landing = await destination.landed(state, self._files, self._access), None
        if landing:
            state.result, state.round = landing["result"], self._attempt.round
            await record.release(checkpoint.job, landing["left"])
        for job in await record.holders():
            if landing := await destination.landed(await checkpoint.state_of(job), self._files, self._access):
                await record.release(job, landing["left"])

    async def _list(self) -> list[Source]:
        source = self._options.source
        return [list_source(source)] if isinstance(source, list) else await self._files.list(source, self._access)

    def _record_name(self) -> str:
        if isinstance(given := self._options.only_new, str):
            return given
        # The turns of a loop may ask different things about the same files.
        path = self._attempt.path
        own = f"{self._attempt.walk.plan.name}/{re.sub(MARKS, '', path)}"
        return f"{own}/{self._recipe[:8]}" if "[" in path else own

    async def _without_results(self, sources: list[Source], url: str) -> list[Source]:
        """Results may be written under the prefix that is read. Another batch's, elsewhere, are plain input."""
        folder, urls = (url or self._options.to).rpartition("/")[0], [source.url for source in sources]
        writers = await self._batches.writers(urls)
        own, named = self._record and self._record.name, str(self._options.source).rpartition("/")[2]
        results = {
            each
            for each, record in writers.items()
            if (record == own or each.rpartition("/")[0] == folder) and each.rpartition("/")[2] != named
        }
        if url in urls and url not in results:
            raise FlowmillError("bad-value", f"the batch would overwrite its input {url}", "give another `to`")
        return [source for source in sources if source.url not in results]

    def _input(self, sources: list[Source]) -> Input:
        options = self._options
        layout = Layout(options.format, options.delimiter, options.header, frozenset(self._work.columns))
        rows = options.source if isinstance(options.source, list) else None
        leftovers = self._record.leftovers if self._record else None
        files, access, patience = self._files, self._access, self._services.settings.store_patience
        return Input(
            files, access, sources, layout, rows=rows, leftovers=leftovers, limit=self._limit, patience=patience
        )

    async def _begin(self, sources: list[Source]) -> None:
        """Square the stored rows with the input as it is now."""
        state, options, job = self._state, self._options, self._checkpoint.job
        leftovers = [each.encoded() for each in self._record.leftovers] if self._record else []
        layout = [options.format, options.delimiter, options.header]
        fingerprint = digest(encode([[[source.url, source.version] for source in sources], leftovers, layout]))
        last, move = state.result, self._checkpoint.move
        whole = last is not None and not last["failed"]
        # A plain resume goes on from what was spent. Only a new request has its budget anew.
        if last and self._attempt.is_renewed and (whole or self._record):
            state.cost_before = total(state.usages()).cost or 0.0
        if last and self._record:
            await move(self._batches.setting_aside(job))
            state.passes, state.destination = state.passes + 1, ""
        elif whole and self._recipe != state.recipe:
            await move(self._batches.clearing(job))
        else:
            if last and whole and self._limit and fingerprint == state.fingerprint:
                self._limit = max(self._limit, last["total"])  # a trial does not cut a finished result short
            if state.fingerprint and fingerprint != state.fingerprint:
                await move(self._batches.setting_aside(job))
            if state.recipe and self._recipe != state.recipe:
                self._attempt.log("warning", "what is asked has changed, and finished rows keep their earlier answers")
        state.fingerprint, state.recipe, state.result = fingerprint, self._recipe, None
        await self._checkpoint.commit()

    async def _send(self, rows: Input) -> None:
        options, attempt = self._options, self._attempt
        if options.budget:
            attempt.budget = Budget(options.budget, self._state.cost or 0.0, self._state.usages())
        tally = Tally(attempt, self._checkpoint)

        async def unfinished() -> AsyncGenerator[list[Item], None]:
            self._state.done = self._state.failed = 0
            has_spares = await self._batches.has_spares(self._checkpoint.job)
            async with aclosing(rows.pages()) as pages:
                async for page in pages:
                    yield await self._checkpoint.unfinished(page, has_spares=has_spares)
                    tally.report(rows)

        work = self._provider_work()
        # Batches that an earlier attempt left with a provider are paid for, whatever the mode is now.
        if work or await self._batches.parts(self._checkpoint.job):
            from flowmill.batch.provider import ByProvider

            provider = ByProvider(attempt, self._work, self._checkpoint, tally, self._services)
            if work and not await provider.is_served():
                self._no_batch_api()
                work = None
            await (provider.send(unfinished) if work else provider.collect())
            self._over_budget = provider.over_budget
        if not work:
            parts = attempt, self._work, self._checkpoint, tally, lambda: tally.report(rows)
            # A budget is kept by one process, which sets each call's cost aside before it is made.
            if self._services.store.handover and not (attempt.budget or attempt.walk.name):
                direct: Direct = Spread(self._shards, *parts, ends=bool(self._record))
            else:
                direct = Direct(*parts, ends=bool(self._record))
            await direct.send(unfinished(), options.concurrency or self._services.settings.batch_concurrency)
            self._over_budget = direct.over_budget
        tally.report(rows, now=True)

    def _provider_work(self) -> PromptWork | None:
        if self._options.mode != "direct" and isinstance(self._work, PromptWork):
            if self._services.models.offers_batches(self._work.choice):
                return self._work
            self._no_batch_api()
        return None

    def _no_batch_api(self) -> None:
        model = self._services.models.chat_model(self._work.choice)
        cause = f"the server of {model} has no batch API that Flowmill can use"
        if self._options.mode == "provider":
            raise FlowmillError("no-batch-api", cause, "write `mode: auto`, or use OpenAI, Anthropic or Gemini")
        self._attempt.log("info", f"{cause}, so each row is a call of its own, at the full price")

    async def _finish(self, rows: Input, url: str) -> None:
        state, checkpoint, record = self._state, self._checkpoint, self._record
        await self._count_failures(rows)
        left, has_news = await record.left_after(rows) if record else ({}, rows.count > 0)
        if has_news and not (record and state.destination):
            store, name = self._services.store, record.name if record else ""
            url = await destination.unused(url, name, checkpoint, store, self._files, self._access) if record else url
            state.destination = url
            await checkpoint.commit(self._batches.reserving(url, checkpoint.job, name))
        result = self._result(state.destination if has_news else None, rows)
        if record and has_news:
            state.landing = {"result": result, "left": left}
            await checkpoint.commit()
        writer = destination.Writer(checkpoint, rows.count)

        async def write_and_note() -> None:
            if has_news:
                await writer.write(state.destination, self._files, self._access, self._services.settings.store_patience)
            state.result, state.round, state.landing = result, self._attempt.round, None
            await (record.release(checkpoint.job, left) if record else checkpoint.commit())

        # The writer's thread cannot be cancelled, and the run must not end while its file may yet appear.
        writing = asyncio.create_task(write_and_note())
        try:
            await asyncio.shield(writing)
        except asyncio.CancelledError:
            writer.abandoned = True
            with suppress(FlowmillError):
                await writing
            raise

    async def _count_failures(self, rows: Input) -> None:
        state = self._state
        state.failed, state.unsent, state.first_error = 0, 0, ""
        async for page in self._checkpoint.pages(rows.count, failed=True):
            for row in page:
                unsent = (error := row.result.decode()) == OVER_BUDGET
                state.failed, state.unsent = state.failed + 1, state.unsent + unsent
                state.first_error = state.first_error or ("" if unsent else f"row {row.number}: {error}")

    def _result(self, file: str | None, rows: Input) -> Values:
        sources = [{"url": s.url, "index": first} for s, first in zip(rows.sources, rows.firsts, strict=False)]
        return {
            "file": file,
            "sources": sources,
            "total": rows.count,
            "failed": self._state.failed,
            "cost": self._state.cost if self._state.usage else 0.0,
        }

    def _outcome(self) -> Values:
        state, result = self._state, self._state.result or {}
        count, failed, file = result["total"], result["failed"], result["file"]
        self._attempt.note("batch", {key: value for key, value in result.items() if key != "sources"})
        if failed and state.unsent:
            reason = self._over_budget or Problem("", "the budget is used up", "raise it, then resume the run")
            cause = f"{reason.cause}: {state.unsent:,} of {count:,} rows were not sent"
            raise FlowmillError("over-budget", f"{cause}, and the rest are in {file}" if file else cause, reason.fix)
        if failed:
            shown = f", as {file} shows" if file else ""
            cause = f"{failed:,} of {count:,} rows failed{shown}; the first is {state.first_error}"
            if failed == count:
                raise FlowmillError(ROWS_FAILED, cause, "put the cause right, then resume the run")
            self._attempt.warn(Problem(ROWS_FAILED, cause, "a resume tries just those again"))
        return result
