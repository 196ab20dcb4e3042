"""Looking at runs, and steering them. What is shown here has its secrets masked."""

from dataclasses import replace
from typing import Any

from flowmill.access.redaction import Redactor
from flowmill.core.codec import Blob, Values
from flowmill.core.problem import FlowmillError
from flowmill.core.run import ROOT, LogLine, Record, Run, State
from flowmill.core.usage import by_model
from flowmill.engine import records
from flowmill.engine.engine import Engine, unknown_run
from flowmill.engine.history import RENEWED, SIGNATURE, merged
from flowmill.engine.walk import Listener
from flowmill.stores.runs import RunFilter, RunStore


class Runs:
    """Wherever a run's id is wanted, the start of it will do if only one run has it."""

    def __init__(self, store: RunStore, engine: Engine, redactor: Redactor) -> None:
        self._store = store
        self._engine = engine
        self._redactor = redactor

    async def find(self, where: RunFilter | None = None, limit: int = 50) -> list[Run]:
        """Newest first, without their inputs and outputs."""
        return await self._store.find(where or RunFilter(), limit)

    async def unfinished(self) -> list[Run]:
        """Runs that a crash or a shutdown left with nobody to carry them on, oldest first."""
        return await self._engine.unfinished()

    async def get(self, run_id: str, *, whole: bool = False) -> Run:
        """Unless `whole`, a large value is shown as a note of its size."""
        run = await self._engine.with_values(await self._find(run_id), whole=whole)
        run.inputs, run.outputs = self._shown(run.inputs), self._shown(run.outputs)
        if active := self._engine.active.get(run.id):
            run.usage = by_model(active.walk.spent)
        return run

    async def tasks(self, run_id: str, *, whole: bool = False) -> list[Record]:
        """One record for each attempt at each task and item, in the order they were first recorded."""
        run = await self._find(run_id)
        attempts: dict[tuple[str, int], Record] = {}
        for record in await records.load(
            self._store, self._redactor, run.id, await self._store.entries(run.id), whole=whole
        ):
            if record.path != ROOT:
                earlier = attempts.get(key := (record.path, record.attempt))
                attempts[key] = merged(earlier, record) if earlier else record
        return [self._shown_record(record, run, attempts) for record in attempts.values()]

    async def logs(self, run_id: str) -> list[LogLine]:
        """The lines of the run and of its children, by time."""
        run = await self._find(run_id)
        lines = await self._store.logs(run.id)
        for child in await self._store.find(RunFilter(parent=run.id), limit=2**31):
            lines += [line._replace(path=f"{child.name}/{line.path}") for line in await self.logs(child.id)]
        return sorted(lines, key=lambda line: line.time)

    async def cancel(self, run_id: str) -> Run:
        """Stop a run in this or any other process. Raises `Conflict` if it had finished."""
        return await self._engine.cancel((await self._find(run_id)).id)

    async def resume(
        self, run_id: str, *, latest: bool = False, fresh: bool = False, listener: Listener | None = None
    ) -> Run:
        """Carry an interrupted, failed or cancelled run to its end. Finished tasks are not run again.

        With `latest`, the rest of it uses the definitions as they are now. With `fresh`, failed tasks make their
        calls again even where a result was kept.
        """
        active = await self._engine.resume((await self._find(run_id)).id, latest=latest, fresh=fresh)
        if listener:
            active.listen(listener)
        return await active.result()

    async def _find(self, run_id: str) -> Run:
        if active := self._engine.active.get(run_id):
            await active.saved()
        matches = await self._store.matching(run_id) if run_id.isascii() and run_id else []
        if len(matches) > 1:
            raise FlowmillError("ambiguous-run", f"several runs start with {run_id!r}", "give more of the id")
        if matches and (run := await self._store.get(matches[0])):
            return run
        raise unknown_run(run_id[:60])

    def _shown_record(self, record: Record, run: Run, attempts: dict[tuple[str, int], Record]) -> Record:
        left_off = run.state.finished or (record.path, record.attempt + 1) in attempts
        return replace(
            record,
            state=State.CANCELLED if record.state is State.RUNNING and left_off else record.state,
            inputs=self._shown(record.inputs),
            outputs=self._shown(record.outputs),
            results=self._shown(record.results),
            details={k: v for k, v in self._shown(record.details).items() if k not in (SIGNATURE, RENEWED)},
        )

    def _shown(self, values: Values | None) -> Values:
        shown: Values = self._redactor.masked({key: _described(value) for key, value in (values or {}).items()})
        return shown


def _described(value: Any) -> Any:
    return f"<{value.size:,} bytes>" if type(value) is Blob else value
