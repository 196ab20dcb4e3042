"""What a run may reach, whose account it has, and who sees it."""

from flowmill.access.grants import Grants
from flowmill.access.rights import BATCH_WORKFLOW, account_of, not_yours
from flowmill.access.roster import NOBODY, PROJECT, USER, Reach, Roster
from flowmill.core.definition import Kind
from flowmill.core.plan import Plan, Standing
from flowmill.core.problem import Denied, NotFound
from flowmill.core.run import Origin, Run, Sight
from flowmill.stores.definitions import DefinitionStore

OWN_RUNS = USER
"""An audience of nobody but whoever started the run."""


class Teams:
    """The engine's `Warden`. A call takes the right of both the run's account and the calling definition's owner,
    so that nobody who runs another's workflow lends it their own rights."""

    def __init__(self, grants: Grants, definitions: DefinitionStore) -> None:
        self.roster = grants.roster
        self._definitions = definitions

    async def admit(self, plan: Plan, origin: Origin) -> Standing:
        roster, account = await self.roster(), account_of(origin)
        person = roster.person(account)
        if not (roster.grants or person.project):
            return Standing(account)
        key = _key(roster, plan)
        _require(roster, account, plan.kind, plan.name, key, Reach.EDIT if origin.token else Reach.CALL)
        audience = key or (person.project and PROJECT + person.project)
        if plan.name == BATCH_WORKFLOW and not person.is_admin and roster.grants:
            audience = OWN_RUNS  # its inputs name the prompt or workflow, which may be private
        standing = _standing(roster, key, account, person.project)._replace(audience=audience)
        _check_parts(roster, plan, standing.account)
        return standing

    async def admit_call(self, plan: Plan, caller: Plan, run: Run) -> Standing:
        roster = await self.roster()
        if not roster.grants:
            return Standing(run.account, run.project, run.audience, run.guard)
        key, keeper = _key(roster, plan), _keeper(roster, caller, run.account)
        for account in (run.account, keeper):
            _require(roster, account, plan.kind, plan.name, key, Reach.CALL)
        account = _standing(roster, key, run.account, run.project).account
        _check_parts(roster, plan, account)
        needed = (key, roster.namespace_key(plan.namespace))
        inherits = all(roster.reach(keeper, each) is Reach.EDIT for each in needed)
        return Standing(account, run.project, run.audience, _guard(roster, key, run), inherits)

    async def admit_use(self, kind: Kind, name: str, caller: Plan, run: Run) -> None:
        roster = await self.roster()
        _require(roster, _keeper(roster, caller, run.account), kind, name, await self.key_of(kind, name), Reach.CALL)

    async def reaches_run(self, other: Run, caller: Plan, run: Run, reach: Reach = Reach.VIEW) -> bool:
        """Whether a task of `run` may look at `other`, or with `Reach.EDIT` steer it."""
        roster = await self.roster()
        if other.id == run.id:
            return True
        key = other.guard or other.audience
        return all(
            _sees(roster, account, other)
            and (reach is Reach.VIEW or key not in roster.grants or roster.reach(account, key) >= reach)
            for account in (run.account, _keeper(roster, caller, run.account))
        )

    async def require_edit(self, kind: Kind, name: str, caller: Plan, run: Run) -> None:
        roster, key = await self.roster(), await self.key_of(kind, name)
        if (kind, name) != (caller.kind, caller.name):
            for account in (run.account, _keeper(roster, caller, run.account)):
                _require(roster, account, kind, name, key, Reach.EDIT)

    async def may_change(self, key: str, caller: Plan, run: Run) -> bool:
        """Whether `caller` may change state that this key rules, whoever has called it."""
        roster = await self.roster()
        return key == _key(roster, caller) or all(
            roster.reach(account, key) is Reach.EDIT for account in (run.account, _keeper(roster, caller, run.account))
        )

    async def require_namespace(self, wanted: str, own: str) -> None:
        """A definition reaches what is common, and the namespace that it lies within."""
        roster = await self.roster()
        if roster.guard(wanted) not in ("", roster.guard(own)):
            raise not_yours(roster.namespace_key(wanted), roster)

    async def owner_of(self, kind: Kind, name: str) -> str:
        """Empty for a common definition."""
        key = await self.key_of(kind, name)
        return key and (await self.roster()).owner(key)

    async def trigger_origin(self, kind: Kind, name: str, origin: Origin) -> Origin:
        """Who a trigger of this definition starts runs as: its owner, or `origin` if it is common."""
        if not (owner := await self.owner_of(kind, name)):
            return origin
        if owner not in (await self.roster()).people:
            fix = f"an admin gives it another with `flowmill share {name} --owner USER`"
            raise Denied("owner-gone", f"the {kind} {name!r} belongs to {owner}, who is no longer a user", fix)
        return Origin(owner)

    async def may_follow(self, kind: Kind, name: str, upstream: Run) -> bool:
        """Whether a trigger of this definition may hear of a run."""
        return _sees(await self.roster(), await self.owner_of(kind, name) or NOBODY, upstream)

    async def key_of(self, kind: Kind, name: str) -> str:
        """Of the grant that rules the definition."""
        roster = await self.roster()
        found = await self._definitions.get(kind, name) if roster.guards else None
        return roster.key(kind, name, found.namespace if found else "")


def _key(roster: Roster, plan: Plan) -> str:
    return roster.key(plan.kind, plan.name, plan.namespace)


def _keeper(roster: Roster, plan: Plan, account: str) -> str:
    """Who answers for what a plan does. Any editor may have written a common one, unless it is fixed."""
    key = _key(roster, plan)
    return account if plan.is_fixed and not key else roster.owner(key)


def _guard(roster: Roster, key: str, parent: Run) -> str:
    """Of a child run, which holds what its parent gave it, and so is hidden from whoever the parent is hidden from."""
    if not (key and parent.guard) or key == parent.guard:
        return key or parent.guard
    onlookers = (each for each in roster.people if each == parent.origin.user or roster.reach(each, parent.audience))
    return roster.stricter(key, parent.guard, onlookers)


def _standing(roster: Roster, key: str, account: str, project: str) -> Standing:
    if not key:
        return Standing(account, project)
    grant = roster.grants[key]
    billed = {"caller": project, "owner": roster.person(grant.owner).project}.get(grant.billing, grant.billing)
    return Standing(grant.owner if grant.as_owner else account, billed)


def _check_parts(roster: Roster, plan: Plan, account: str) -> None:
    keeper = _keeper(roster, plan, account)
    for kind, name, namespace in plan.parts:
        _require(roster, keeper, kind, name, roster.key(kind, name, namespace), Reach.CALL)


def _sees(roster: Roster, account: str, run: Run) -> bool:
    keys = roster.audiences(account)
    return keys is None or Sight(account, keys).shows(run)


def _require(roster: Roster, account: str, kind: Kind, name: str, key: str, needed: Reach) -> None:
    reach = roster.reach(account, key)
    if reach is Reach.NONE:
        raise NotFound(f"unknown-{kind}", f"there is no {kind} {name[:200]!r}", "check the name, or have it shared")
    if reach < needed:
        may = "call it from a workflow of your own" if reach is Reach.CALL else "look at it"
        cause = f"the {kind} {name!r} belongs to {roster.owner(key)}, and you may only {may}"
        raise Denied("not-yours", cause, "ask to be made a delegate")
