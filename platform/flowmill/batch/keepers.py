"""Whose an `only-new` record is. It names files and quotes errors, and whoever writes in it makes rows be skipped."""

from flowmill.access.roster import USER
from flowmill.access.teams import OWN_RUNS, Teams
from flowmill.core.codec import decode, encode
from flowmill.core.problem import Denied
from flowmill.engine.attempt import Attempt
from flowmill.stores.store import Store


class Keepers:
    """A task's own record begins with its workflow's name. Any other follows the workflow that was first to use it,
    or the user, for a batch that was started by hand."""

    def __init__(self, store: Store, teams: Teams) -> None:
        self._store, self._teams = store, teams
        self._shelf = store.shelf("record keepers")

    async def key_of(self, record: str) -> str:
        """Of the grant that rules it."""
        workflow, user = decode(noted) if (noted := await self._shelf.get(record)) else (record.partition("/")[0], "")
        return USER + user if user else await self._teams.key_of("workflow", workflow)

    async def admit(self, record: str, attempt: Attempt) -> None:
        """Raises unless this task may use the record."""
        plan, run = attempt.walk.plan, attempt.run
        if not await self._is_taken(record, plan.name):
            first = encode([plan.name, run.account if run.audience == OWN_RUNS else ""])
            await attempt.commit(self._shelf.updating(record, lambda noted: noted or first))
        if not await self._teams.may_change(await self.key_of(record), plan, run):
            cause = f"the only-new record {record[:200]!r} is someone else's"
            raise Denied("not-yours", cause, "give yours another name")

    async def _is_taken(self, record: str, workflow: str) -> bool:
        return bool(
            record.partition("/")[0] == workflow
            or await self._shelf.get(record)
            or ("/" in record and await self.key_of(record))
            or record in await self._store.batches.records()
        )
