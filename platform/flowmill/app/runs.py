"""Looking at runs, and steering them. What is shown here has its secrets masked."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from flowmill.access.redaction import Redactor
from flowmill.app.ledger import Ledgers
from flowmill.core.codec import Blob, Values
from flowmill.core.ids import digest
from flowmill.core.problem import FlowmillError
from flowmill.core.run import ROOT, LogLine, Record, Run, Sight, State, run_folder
from flowmill.core.usage import by_model
from flowmill.engine import records
from flowmill.engine.engine import Engine, unknown_run
from flowmill.engine.history import PRIVATE, merged
from flowmill.engine.ports import Listener
from flowmill.stores.runs import RunFilter
from flowmill.stores.store import Store
from flowmill.stores.write import Write

MOST_FAMILY = 200


class Runs:
    """Wherever a run's id is wanted, the start of it will do if only one run has it."""

    def __init__(
        self, store: Store, engine: Engine, redactor: Redactor, home: Path, refresh: Callable[[], Awaitable[None]]
    ) -> None:
        self._store = store.runs
        self._commit = store.commit
        self._expired = store.shelf("expired runs")
        """Those whose files are still to be removed."""
        self._home = home
        self._refresh = refresh
        self._engine = engine
        self._redactor = redactor
        self.on_expiry: Callable[[list[str]], Awaitable[None]] | None = None
        """Deletes what these runs have elsewhere."""
        self.ledgers = Ledgers(store.runs, redactor)

    async def find(self, where: RunFilter | None = None, limit: int = 50, offset: int = 0) -> list[Run]:
        """Newest first, without their inputs and outputs."""
        return await self._store.find(where or RunFilter(), limit, offset)

    async def unfinished(self, among: Sequence[str] | None = None) -> list[Run]:
        """Runs that a crash or a shutdown left with nobody to carry them on, oldest first."""
        return await self._engine.unfinished(among)

    async def get(self, run_id: str, *, whole: bool = False) -> Run:
        """Unless `whole`, a large value is shown as a note of its size."""
        run = await self._engine.with_values(await self.locate(run_id), whole=whole)
        run.inputs, run.outputs = self._shown(run.inputs), self._shown(run.outputs)
        if active := self._engine.active.get(run.id):
            run.usage = by_model(active.walk.spent)
        return run

    async def tasks(self, run_id: str, *, whole: bool = False) -> list[Record]:
        """One record for each attempt at each task and item, in the order they were first recorded."""
        run = await self.locate(run_id)
        return await self.read_tasks(run, await self._store.entries(run.id), whole=whole)

    async def read_tasks(self, run: Run, entries: list[bytes], *, whole: bool = False) -> list[Record]:
        """`tasks`, for a stretch of the run's journal."""
        attempts: dict[tuple[str, int], Record] = {}
        for record in await records.load(self._store, self._redactor, run.id, entries, whole=whole):
            if record.path != ROOT:
                earlier = attempts.get(key := (record.path, record.attempt))
                attempts[key] = merged(earlier, record) if earlier else record
        return [self._shown_record(record, run, attempts) for record in attempts.values()]

    async def logs(self, run_id: str, sight: Sight | None = None) -> list[LogLine]:
        """The lines of the run and of its children, by time."""
        run = await self.locate(run_id)
        lines = [*await self._store.logs(run.id), *await self.children_logs(run.id, sight)]
        return sorted(lines, key=lambda line: line.time)

    async def children_logs(self, run_id: str, sight: Sight | None = None) -> list[LogLine]:
        lines = []
        for child in reversed(await self._store.find(RunFilter(parent=run_id, sight=sight), limit=2**31)):
            lines += [line._replace(path=f"{child.name}/{line.path}") for line in await self.logs(child.id, sight)]
        return lines

    async def family(self, run_id: str, sight: Sight | None = None) -> list[str]:
        """Its id and those of the runs below it, nearest first, up to `MOST_FAMILY`."""
        ids = [run_id]
        for each in ids:  # grows as it is walked
            if room := 1 + MOST_FAMILY - len(ids):
                ids += [child.id for child in await self._store.find(RunFilter(parent=each, sight=sight), room)]
        return ids

    async def holds_secrets(self, run: Run) -> bool:
        journal = await records.load(self._store, self._redactor, run.id, await self._store.entries(run.id))
        return self._redactor.is_in([records.plain(record) for record in journal])

    async def cancel(self, run_id: str) -> Run:
        """Stop a run in this or any other process. Raises `Conflict` if it had finished."""
        return await self._engine.cancel((await self.locate(run_id)).id)

    async def resume(
        self, run_id: str, *, latest: bool = False, fresh: bool = False, listener: Listener | None = None
    ) -> Run:
        """Carry an interrupted, failed or cancelled run to its end. Finished tasks are not run again.

        With `latest`, the rest of it uses the definitions as they are now. With `fresh`, failed tasks make their
        calls again even where a result was kept.
        """
        if latest:
            await self._refresh()
        active = await self._engine.resume((await self.locate(run_id)).id, latest=latest, fresh=fresh)
        if listener:
            active.listen(listener)
        return await active.result()

    async def prune(self, days: float, keep: int) -> int:
        """Delete finished runs that are older than `days` or not among the last `keep`, with their files."""
        count, before = 0, time.time() - days * 86400 if days else 0
        last: set[str] = set()
        await self._remove_files()  # those that a crash or an outage left
        while gone := await self._commit(self._store.expiring(before, keep, self._noting)):
            count, last = count + len(set(gone) - last), set(gone)  # one with a large batch goes in several steps
            await self._remove_files()
        return count

    async def locate(self, run_id: str, sight: Sight | None = None) -> Run:
        """As `find` gives it."""
        if active := self._engine.active.get(run_id):
            await active.saved()
        matches = await self._store.matching(run_id) if run_id.isascii() and run_id else []
        runs = [run for each in matches if (run := await self._store.get(each)) and (not sight or sight.shows(run))]
        if len(runs) > 1:
            raise FlowmillError("ambiguous-run", f"several runs start with {run_id!r}", "give more of the id")
        if runs:
            return runs[0]
        raise unknown_run(run_id[:60])

    def _noting(self, run_ids: list[str]) -> Write[None]:
        listed = " ".join(run_ids).encode()
        return self._expired.putting(digest(listed), listed, ranked=False)

    async def _remove_files(self) -> None:
        from flowmill.files.local import remove_folders

        for key, listed in (await self._expired.items()).items():
            run_ids = listed.decode().split()
            await asyncio.to_thread(remove_folders, [run_folder(self._home, run_id) for run_id in run_ids])
            if self.on_expiry:
                await self.on_expiry(run_ids)
            await self._commit(self._expired.deleting(key))

    def _shown_record(self, record: Record, run: Run, attempts: dict[tuple[str, int], Record]) -> Record:
        left_off = run.state.finished or (record.path, record.attempt + 1) in attempts
        return replace(
            record,
            state=State.CANCELLED if left_off and not record.state.finished else record.state,
            inputs=self._shown(record.inputs),
            outputs=self._shown(record.outputs),
            results=self._shown(record.results),
            details={k: v for k, v in self._shown(record.details).items() if k not in PRIVATE},
        )

    def _shown(self, values: Values | None) -> Values:
        shown: Values = self._redactor.masked({key: _described(value) for key, value in (values or {}).items()})
        return shown


def _described(value: Any) -> Any:
    return f"<{value.size:,} bytes>" if type(value) is Blob else value
