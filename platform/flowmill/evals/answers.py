"""Gets one variant's answer to every row, as a batch job that starts with what earlier runs have paid for."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from flowmill.batch.checkpoint import OUTAGE, OVER_BUDGET, Checkpoint
from flowmill.batch.claims import END
from flowmill.batch.direct import Direct
from flowmill.batch.inputs import Input, Item
from flowmill.batch.meter import Meter, Metered, MeteredCheckpoint
from flowmill.batch.options import Options
from flowmill.batch.tally import Tally
from flowmill.batch.task import BatchConfig, BatchTask
from flowmill.batch.work import Work, work_for
from flowmill.core.caller import Level, Progress
from flowmill.core.codec import decode, encode
from flowmill.core.ids import derived_id, digest
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.evals.recipe import recipe_of
from flowmill.evals.spec import Eval, Instruction, Variant
from flowmill.expressions.python import compile_value
from flowmill.stores.batches import Spare, Status, StoredRow
from flowmill.tasks.base import TaskScope

HOLDERS = "eval answers"
"""A shelf. For an eval and a recipe, the jobs that hold its answers, newest first."""
LOCAL_AT_ONCE = 4
"""A local model queues any more, and the wait would be counted as its latency."""


class Answers:
    def __init__(
        self, variant: Variant, work: Work, checkpoint: Checkpoint, attempt: Attempt, scope: TaskScope
    ) -> None:
        self.variant, self.work, self.checkpoint = variant, work, checkpoint
        self._attempt, self._services = attempt, scope.services
        self._batches = scope.services.store.batches
        self._holders = scope.services.store.shelf(HOLDERS)
        self._key = ""
        self._at_once = scope.services.settings.batch_concurrency

    @classmethod
    async def opened(cls, subject: Eval, variant: Variant, attempt: Attempt, scope: TaskScope) -> "Answers":
        """Raises for a prompt, workflow or model that cannot be had, before any variant is paid for."""
        prompt = variant.prompt.written if isinstance(variant.prompt, Instruction) else variant.prompt
        options = Options([], prompt=prompt, workflow=variant.workflow, columns=subject.sent_to(variant))
        # A cached reply would show as free and instant.
        use = replace(variant.connector, cache=False)
        task = BatchTask(name=variant.label, config=BatchConfig(source=compile_value([])), connector=use)
        work = await work_for(task, options, attempt, scope)
        recipe = await recipe_of(variant, work, attempt, scope)
        store, job = scope.services.store, derived_id(attempt.run.id, variant.label)
        checkpoint = MeteredCheckpoint(attempt, store, job, await store.batches.state(job))
        checkpoint.state.task = variant.label
        answers = cls(variant, work, checkpoint, attempt, scope)
        answers._key = derived_id(subject.name, attempt.run.audience, recipe.digest)
        answers._at_once = subject.concurrency or (LOCAL_AT_ONCE if recipe.is_local else answers._at_once)
        await checkpoint.open()
        if checkpoint.state.recipe not in ("", answers._key):  # it was resumed on newer definitions
            await checkpoint.move(store.batches.clearing(job))
            checkpoint.state.recipe = ""
        return answers

    async def gather(self, rows: Input, sent: Sequence[str], *, again: bool) -> None:
        """Returns once each row has an answer or an error. `sent` are the columns that an answer depends on."""
        checkpoint, state, job = self.checkpoint, self.checkpoint.state, self.checkpoint.job
        if not state.recipe:
            await self._inherit(again)
        fingerprint = digest(encode([[source.url, source.version] for source in rows.sources]))
        if state.fingerprint not in ("", fingerprint):
            await checkpoint.move(self._batches.setting_aside(job))
        state.recipe, state.fingerprint, state.result = self._key, fingerprint, None
        await checkpoint.commit()
        tally = VariantTally(self._attempt, checkpoint)

        async def unfinished() -> AsyncGenerator[list[Item], None]:
            state.done = state.failed = 0
            has_spares = await self._batches.has_spares(job)
            async with aclosing(rows.pages()) as pages:
                async for page in pages:
                    for item in page:
                        with suppress(LookupError, TypeError):  # so a corrected label costs nothing
                            item.digest = digest(to_json([item.value[column] for column in sent]))
                    yield await checkpoint.unfinished(page, has_spares=has_spares)
                    tally.report(rows)

        direct = Direct(self._attempt, Metered(self.work), checkpoint, tally, lambda: tally.report(rows), ends=False)
        await direct.send(unfinished(), self._at_once)
        tally.report(rows, now=True)
        if refusal := direct.over_budget:
            raise FlowmillError(refusal.code, f"{refusal.cause}, so {self.variant.label!r} is unfinished", refusal.fix)
        state.result = {"total": rows.count, "file": None}
        # A job that has all the rows stands in for those before it.
        await checkpoint.commit(*([self._holders.putting(self._key, encode([job]))] if rows.cut_at is None else []))

    async def _inherit(self, again: bool) -> None:
        job, batches = self.checkpoint.job, self._batches
        noted = None if again else await self._holders.get(self._key)
        earlier = [each for each in (decode(noted) if noted else ()) if each != job and await batches.state(each)]
        for holder in earlier:
            start = 0
            while page := await batches.rows(holder, start, END, 2000):
                await self._attempt.commit(batches.sparing(job, list(_worth_keeping(page))))
                start = page[-1].number + 1
        await self._attempt.commit(self._holders.putting(self._key, encode([job, *earlier])))


class VariantTally(Tally):
    def progress(self, progress: Progress) -> None:
        super().progress(progress._replace(label=self._checkpoint.state.task))

    def log(self, level: Level, message: str) -> None:
        super().log(level, f"{self._checkpoint.state.task}: {message}")


def _worth_keeping(rows: Sequence[StoredRow]) -> Iterator[Spare]:
    """A reply that was paid for and was no good stays a failure: more tries would flatter the variant."""
    for row in rows:
        if row.status == Status.DONE:
            yield Spare(row.digest, row.number, row.status, row.result, row.journal)
        elif (meter := Meter.decoded(row.journal)).journal:
            yield Spare(row.digest, row.number, Status.BEGUN.value, b"", row.journal)
        elif meter.usage and row.status == Status.FAILED and not row.result.decode().startswith((OUTAGE, OVER_BUDGET)):
            yield Spare(row.digest, row.number, row.status, row.result, row.journal)
