"""A job's side of `only-new`: taking files from the record, and handing back what is left of them."""

from collections.abc import Sequence

from flowmill.batch.checkpoint import NOT_SENT, OUTAGE, OVER_BUDGET, Checkpoint
from flowmill.batch.claims import Leftover
from flowmill.batch.inputs import Input
from flowmill.core.codec import Values
from flowmill.engine.attempt import Attempt
from flowmill.files import Source
from flowmill.stores.batches import BatchStore, Claim


class Record:
    def __init__(self, name: str, batches: BatchStore, checkpoint: Checkpoint) -> None:
        self.name = name
        self.leftovers: list[Leftover] = []
        """For each source that was taken, which of its rows are new."""
        self._batches = batches
        self._checkpoint = checkpoint

    async def claim(self, sources: list[Source], recipe: str, attempt: Attempt) -> list[Source]:
        files = [(source.url, source.version) for source in sources]
        claims, held = await attempt.commit(self._batches.claiming(self.name, self._checkpoint.job, files))
        if claims:
            await self._checkpoint.move(self._batches.inheriting(self.name, self._checkpoint.job, recipe))
        for run_id, count in held.items():
            attempt.log("info", f"files that the unfinished run {run_id} holds were left to it: {count:,}")
        return self._taken(sources, claims)

    async def peek(self, sources: list[Source]) -> list[Source]:
        """What `claim` would give if no other run held a file."""
        known = {claim[:2]: claim for claim in await self._batches.claims(self.name)}
        claims = [known.get((s.url, s.version), Claim(s.url, s.version, None, True, None)) for s in sources]
        return self._taken(sources, [claim for claim in claims if claim.is_open])

    async def left_after(self, rows: Input) -> tuple[Values, bool]:
        """What the pass leaves to do, as a plain value, and whether any row was tried in a way that counts."""
        ends, last = [*rows.firsts[1:], rows.count], len(rows.firsts) - 1
        left = [
            old.next(end - first, rows.cut_at if number == last else None)
            for number, (old, first, end) in enumerate(zip(self.leftovers, rows.firsts, ends, strict=False))
        ]
        all_failed, untried = self._checkpoint.state.failed == rows.count, 0
        async for page in self._checkpoint.pages(rows.count, failed=True):
            for row in page:
                error, tries = row.result.decode(), self.leftovers[row.source].tries.get(row.position, 0)
                # Where nothing at all got through, the provider was down, and that is not held against a new row.
                if error in (OVER_BUDGET, NOT_SENT) or (error.startswith(OUTAGE) and all_failed and not tries):
                    left[row.source].unsent(row.position, tries)
                    untried += 1
                else:
                    left[row.source].failed(row.position, tries + 1, error)
        files = [[s.url, s.version, new.is_open, new.encoded()] for s, new in zip(rows.sources, left, strict=False)]
        is_open = rows.cut_at is not None or any(new.is_open for new in left)
        return {"files": files, "is_open": is_open}, untried < rows.count

    async def release(self, job: str, left: Values) -> None:
        """End a job's pass, with what `left_after` gave it. This job's state is committed with that."""
        files = {(url, version): (is_open, body) for url, version, is_open, body in left["files"]}
        shrinking = self._batches.shrinking(job, keep_spares=left["is_open"])
        _, more = await self._checkpoint.commit(self._batches.releasing(self.name, job, files), shrinking)
        if more:
            await self._checkpoint.move(shrinking)

    async def holders(self) -> set[str]:
        """The other jobs that have taken files and not handed them back."""
        return {claim.job for claim in await self._batches.claims(self.name) if claim.job} - {self._checkpoint.job}

    def _taken(self, sources: list[Source], claims: Sequence[Claim]) -> list[Source]:
        bodies = {(claim.url, claim.version): claim.body for claim in claims}
        sources = [source for source in sources if (source.url, source.version) in bodies]
        self.leftovers = [Leftover.decoded(bodies[source.url, source.version]) for source in sources]
        return sources
