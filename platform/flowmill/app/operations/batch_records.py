"""What `only-new` remembers of the files that batches have read."""

from flowmill.app.audit import audited
from flowmill.app.batch_views import (
    GivenUpView,
    RecordedFileView,
    RecordView,
)
from flowmill.app.operations import Subject
from flowmill.batch.claims import Leftover
from flowmill.batch.keepers import Keepers
from flowmill.core.problem import NotFound, nearest
from flowmill.stores.batches import Claim


class RecordOperations(Subject):
    """Doors reach these through `batches`."""

    async def records(self) -> list[RecordView]:
        """What `only-new` remembers, for every workflow's batch tasks and every job."""
        self._actor.require("viewer")
        return [_record_view(name, await self._mill.store.batches.claims(name)) for name in await self._records()]

    async def record(self, name: str) -> list[RecordedFileView]:
        self._actor.require("viewer")
        return [_file_view(claim) for claim in await self._claims(name)]

    @audited("batch-record.reset", "name", "file")
    async def reset(self, name: str, *, file: str | None = None) -> int:
        """Make a record's rows new again, or one file's, unless a run is at work on them. Gives how many files."""
        self._actor.require("editor")
        await self._claims_of(name, file)
        return await self._mill.store.commit(self._mill.store.batches.forgetting(name, file))

    @audited("batch-record.retry", "name", "file")
    async def retry_given_up(self, name: str, *, file: str | None = None) -> int:
        """Make a record's given-up rows new again, or one file's, unless a run is at work on it. Gives how many."""
        self._actor.require("editor")
        store, left = self._mill.store, {c: Leftover.decoded(c.body) for c in await self._claims_of(name, file)}
        claims = [claim for claim in left if left[claim].given_up]
        bodies = [left[claim].reopened().encoded() for claim in claims]
        reopened = await store.commit(store.batches.reopening(name, claims, bodies))
        return sum(len(left[claim].given_up) for claim in reopened)

    async def _claims_of(self, name: str, file: str | None) -> list[Claim]:
        claims = await self._claims(name)
        self._actor.require_edit(await self._key_of(name))
        if file is not None and file not in (urls := {claim.url for claim in claims}):
            raise NotFound("unknown-file", f"the record has no file {file[:200]!r}", nearest(file, urls))
        return [claim for claim in claims if file in (None, claim.url)]

    async def _records(self) -> list[str]:
        actor, names = self._actor, await self._mill.store.batches.records()
        return [name for name in names if actor.roster.reach(actor.account, await self._key_of(name))]

    async def _key_of(self, record: str) -> str:
        return await Keepers(self._mill.store, self._mill.teams).key_of(record)

    async def _claims(self, name: str) -> list[Claim]:
        if name in (known := await self._records()):
            return await self._mill.store.batches.claims(name)
        fix = nearest(name, known, "`flowmill batches records` lists them")
        raise NotFound("unknown-record", f"there is no only-new record {name[:200]!r}", fix)


def _file_view(claim: Claim) -> RecordedFileView:
    left = Leftover.decoded(claim.body)
    return RecordedFileView(
        url=claim.url,
        version=claim.version,
        done=left.done,
        to_retry=len(left.tries),
        untried=bool(left.untried),
        held=claim.job is not None,
        given_up=[GivenUpView(row=row, error=error) for row, error in sorted(left.given_up.items())],
    )


def _record_view(name: str, claims: list[Claim]) -> RecordView:
    left = [Leftover.decoded(claim.body) for claim in claims]
    return RecordView(
        name=name,
        files=len(left),
        open_files=sum(each.is_open for each in left),
        done=sum(each.done for each in left),
        given_up=sum(len(each.given_up) for each in left),
    )
