"""A job's parts at providers: creates each at most once, waits for them, and stores what they bring."""

import asyncio
import time
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any

from flowmill.batch.checkpoint import Checkpoint
from flowmill.batch.parts import Part, Spool
from flowmill.batch.results import MOST_ROUNDS, Results
from flowmill.batch.tally import Tally
from flowmill.core.budget import Replies
from flowmill.core.caller import Progress
from flowmill.core.problem import FlowmillError
from flowmill.engine.attempt import Attempt
from flowmill.models import ModelChoice, Models
from flowmill.models.batches.api import BatchApi, Intent, Remote
from flowmill.models.daily import today
from flowmill.models.failures import Passing
from flowmill.stores.batches import BatchStore
from flowmill.stores.write import Write

_COURTESY = 10.0
"""Seconds for a call whose failure loses nothing."""


class Pending:
    def __init__(
        self,
        attempt: Attempt,
        choice: ModelChoice,
        checkpoint: Checkpoint,
        tally: Tally,
        models: Models,
        store: BatchStore,
    ) -> None:
        self._attempt, self._choice, self._checkpoint, self._tally = attempt, choice, checkpoint, tally
        self._models, self._store = models, store
        self._longest_wait = max(models.settings.batch_poll_seconds, 0.01)
        self._apis: dict[str, BatchApi] = {}
        self._parts: dict[str, Part] = {}
        self._done: dict[str, int] = {}
        self._unfound_since: dict[str, float] = {}
        self._is_troubled = False
        self._replies = Replies.by_model(checkpoint.state.usages())
        self.round = 1
        self.stop: FlowmillError | None = None
        """A failure that the job cannot get past."""
        self.setback: FlowmillError | None = None
        """The last reason why a part was not taken."""
        self.taken = 0
        """Rows of the parts that the provider has worked through."""

    async def api(self, model: str) -> BatchApi:
        if model not in self._apis:
            self._apis[model] = await self._models.batch_api(self._choice, model, self._tally)
        return self._apis[model]

    def replies(self, model: str) -> Replies:
        return self._replies.setdefault(model, Replies())

    async def load(self) -> None:
        for token, stored in (await self._store.parts(self._checkpoint.job)).items():
            self._parts[token] = part = Part.decoded(stored)
            self._charge(part.reserved)

    async def submit(self, part: Part, spool: Spool) -> bool:
        """Whether it is known to have been created. If not, `stop` or `setback` says why."""
        api, daily = await self.api(part.model), self._models.daily
        await self._attempt.settle()
        try:
            async with api.calling():
                part.file = await api.upload(part.token, spool.rewound())
            part.at, part.day = time.time(), today() if daily else ""
            holding = [daily.holding(part.day, part.reserved, spool.needed)] if daily else []
            await self._checkpoint.commit(*holding, self._putting(part))
        except FlowmillError as error:
            await self._delete_file(part)
            return self._refused(error)

        self._parts[part.token] = part
        self._charge(part.reserved)
        try:
            async with api.calling():
                part.id = await self._attempt.in_flight(api.create(part.token, part.file, spool.rewound()))
        except FlowmillError as error:
            # After any of these the batch may exist, so the part stays, to be looked for.
            if error.code not in ("provider-down", "provider-unreachable", "bad-reply"):
                await self._close(part, 0.0)
            return self._refused(error)
        await self._checkpoint.commit(self._putting(part))
        self._tally.log("info", f"sent {part.rows:,} rows to {part.model} as the batch {part.id}")
        return True

    async def collect(self) -> None:
        """Returns once no part is left."""
        wait = 0.0
        while self._parts:
            async with self._attempt.waiting():
                ended: list[tuple[Part, Remote | None]] = []
                while not ended:
                    await asyncio.sleep(wait)
                    wait = min(max(1.0, wait * 1.5), self._longest_wait)
                    ended = await self._ended()
            for part, remote in ended:
                try:
                    await (self._store_results(part, remote) if remote else self._close(part, 0.0))
                except FlowmillError as error:
                    self._bear(error)
        self._done.clear()

    async def cancel(self) -> None:
        """The parts stay, since what is finished will be billed, and a resume collects it."""

        async def cancel(part: Part) -> None:
            try:
                api = await self.api(part.model)
                async with asyncio.timeout(_COURTESY), api.calling():
                    if isinstance(batch := part.id or await self._find(part, api), str):
                        await api.cancel(batch)
            except (FlowmillError, TimeoutError):
                self._tally.log("warning", f"the batch {part.id} could not be cancelled at {part.model}")

        await asyncio.gather(*map(cancel, self._parts.values()))

    async def _ended(self) -> list[tuple[Part, Remote | None]]:
        """With None for a part that the provider does not have."""
        ended = []
        for part in self._parts.values():
            try:
                remote = await self._look(part)
            except FlowmillError as error:
                self._bear(error)
                continue
            if remote is None or remote.ended:
                ended.append((part, remote))
            self._done[part.token] = remote.done if remote else 0
        state = self._checkpoint.state
        total = max(state.expected or 0, state.done + sum(part.rows for part in self._parts.values()))
        done = min(total, state.done + sum(self._done.values()))
        self._tally.progress(Progress(self._attempt.path, done, total, "rows", state.failed, state.cost))
        return ended

    async def _look(self, part: Part) -> Remote | None:
        api = await self.api(part.model)
        if not part.id:
            async with api.calling():
                found = await self._find(part, api)
            if not isinstance(found, str):
                # A batch that has only just been created may not be listed yet.
                since = self._unfound_since.setdefault(part.token, now := time.monotonic())
                return None if found is None and now - since >= self._longest_wait else Remote("", ended=False)
            part.id = found
            await self._checkpoint.commit(self._putting(part))
        try:
            async with api.calling():
                return await api.look(part.id)
        except FlowmillError as error:
            await self._unless_gone(part, error)
            return None

    async def _find(self, part: Part, api: BatchApi) -> object:
        return await api.find(Intent(part.token, part.rows, part.at), {each.id for each in self._parts.values()})

    async def _unless_gone(self, part: Part, error: FlowmillError) -> None:
        """Raises, but for a batch that the provider has now twice not known: once may be a change of account."""
        if error.code != "model-not-found":
            raise error
        if not part.was_missed:
            part.was_missed = True
            await self._checkpoint.commit(self._putting(part))
            cause = f"{part.model} does not have the batch {part.id} or its results"
            fix = "if the key or base URL was changed, put it back; then resume, which sends again what is still lost"
            raise FlowmillError("provider-batch-lost", cause, fix)

    async def _store_results(self, part: Part, remote: Remote) -> None:
        api, checkpoint = await self.api(part.model), self._checkpoint
        # A resume starts the count of rounds afresh.
        number = part.round if part.restarts == self._attempt.round else 0
        price, seen = await api.line.price(), self.replies(part.model)
        results = Results(part, api, price, seen, checkpoint, is_last=number >= MOST_ROUNDS)
        with TemporaryFile(dir=self._models.settings.home) as file:
            try:
                async with api.calling():
                    await api.download(remote, file)
            except FlowmillError as error:
                await self._unless_gone(part, error)
                await self._close(part, 0.0)
                return
            file.seek(0)
            for spares in results.spares(remote, file):
                await self._attempt.commit(self._store.sparing(checkpoint.job, spares))

        if results.usage.calls:
            checkpoint.spend(results.usage)
        await self._close(part, results.charge)
        self._is_troubled = False
        self._done[part.token] = part.rows - results.unanswered
        self.taken += 0 if remote.failure else part.rows
        if failure := results.stop or remote.failure:
            self._refused(failure)
        if results.unanswered:
            self.round = max(self.round, number + 1)
            self._tally.log("warning", f"the batch {part.id} left {results.unanswered:,} rows, which are sent again")

    async def _close(self, part: Part, cost: float) -> None:
        """One commit forgets the part and counts its cost, so that it is counted once."""
        daily = self._models.daily
        settling = [daily.settling(part.day, part.reserved, cost)] if daily and part.day else []
        await self._checkpoint.commit(*settling, self._store.putting_part(self._checkpoint.job, part.token, None))
        del self._parts[part.token]
        self._charge(cost - part.reserved)
        await self._delete_file(part)

    async def _delete_file(self, part: Part) -> None:
        if part.file:
            api = await self.api(part.model)
            with suppress(FlowmillError, TimeoutError):  # the provider lets it expire
                async with asyncio.timeout(_COURTESY), api.calling():
                    await api.delete(part.file)

    def _refused(self, error: FlowmillError) -> bool:
        if self._attempt.walk.journal.failure:
            raise error
        if isinstance(error, Passing) or error.code in ("over-budget", "bad-reply"):
            self.setback = error
        elif not self.stop:
            self.stop = error
            if self._parts:
                self._tally.log("warning", f"{error.problem.cause}; the job stops once its other batches have ended")
        return False

    def _bear(self, error: FlowmillError) -> None:
        """A passing fault is waited out, however long it lasts."""
        if not isinstance(error, Passing) and error.code != "bad-reply":
            raise error
        if not self._is_troubled:
            self._tally.log("warning", f"{error.problem.cause}; the batch is still waited for")
        self._is_troubled = True

    def _charge(self, amount: float) -> None:
        if budget := self._tally.budget:
            budget.spent += amount

    def _putting(self, part: Part) -> Write[Any]:
        return self._store.putting_part(self._checkpoint.job, part.token, part.encoded())
