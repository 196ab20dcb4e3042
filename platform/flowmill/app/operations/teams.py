"""Sharing, what each project has spent, and the audit log."""

import builtins
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal, TypedDict

from flowmill.access.roster import NAMESPACE, Grant, Reach, domain_of
from flowmill.access.users import check_project
from flowmill.app.audit import audited
from flowmill.app.operations import Subject
from flowmill.app.reports import revisions
from flowmill.app.views import Json, epoch, iso_time
from flowmill.core.definition import Kind
from flowmill.core.namespaces import check_namespace
from flowmill.core.problem import Denied, FlowmillError
from flowmill.stores.audit import DeedFilter
from flowmill.stores.totals import HOUR, Dimension

Shareable = Kind | Literal["namespace"]
DOMAIN = re.compile(r"@[\w-]+(\.[\w-]+)+")
MOST_LISTED = 1000


class SharingView(TypedDict):
    kind: str
    name: str
    owner: str | None
    """None if it is common, and so open to every user as far as their role goes."""
    delegates: list[str]
    shared: list[str]
    public: bool
    as_owner: bool
    billing: str
    within: str | None
    """A namespace around it, whose members reach it too."""
    reach: Literal["view", "call", "edit"]
    """Yours."""


class TotalView(TypedDict):
    group: dict[str, str]
    """Its value for each of `by`."""
    runs: int
    seconds: float
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float
    unpriced_calls: int
    """Calls whose price is not known, and so is not in `cost`."""


class DeedView(TypedDict):
    id: str
    time: str
    user: str
    """Empty for someone at the server's machine."""
    token: str
    action: str
    subject: str
    details: Json
    error: str | None
    """The code that it was refused or failed with."""


class DeedPage(TypedDict):
    deeds: list[DeedView]
    next: str | None
    """Pass it as `before` for the next page."""


class TeamOperations(Subject):
    """`kind` is that of a definition, or `namespace`. It is needed where several kinds have the name."""

    async def sharing(self, name: str, *, kind: Shareable | None = None) -> SharingView:
        self._actor.require("viewer")
        return await self._view(*await self._find(name, kind))

    async def namespaces(self) -> builtins.list[SharingView]:
        """Those with an owner that you reach."""
        self._actor.require("viewer")
        guards = (await self._mill.teams.roster()).guards
        return [await self._view("namespace", each, each) for each in sorted(guards) if self._actor.reach_in(each)]

    @audited("share", "name", "kind", "owner", "delegates", "shared", "public", "as_owner", "billing")
    async def share(
        self,
        name: str,
        *,
        kind: Shareable | None = None,
        owner: str | None = None,
        delegates: builtins.list[str] | None = None,
        shared: builtins.list[str] | None = None,
        public: bool | None = None,
        as_owner: bool | None = None,
        billing: str | None = None,
    ) -> SharingView:
        """Changes what is given. `owner` and `as_owner` take an admin, as does giving an owner to what is common."""
        actor, grants = self._actor, self._mill.users.grants
        actor.require("editor")
        kind, name, namespace = await self._find(name, kind)
        roster, key = await grants.roster(), f"{kind}:{name}"
        actor.require_edit(ruling := key if key in roster.grants else roster.namespace_key(namespace))
        old = roster.grants.get(key) or Grant(roster.owner(ruling), namespace=namespace if kind != "namespace" else "")
        if kind == "namespace" and ruling and ruling != key and owner is None:
            old = roster.grants[ruling]  # it leaves the namespace around it, and so takes that one's members along
        if not ruling and owner is None:
            fix = f"an admin gives it one with `flowmill share {name} --kind {kind} --owner USER`"
            raise FlowmillError("no-owner", f"the {kind} {name!r} has no owner, and so is open to every user", fix)
        if (owner is not None and (not ruling or owner != old.owner)) or as_owner not in (None, old.as_owner):
            actor.require("admin")
        shared = shared and [each.lower() if each.startswith("@") else each for each in shared]
        await self._check_names({*filter(None, [owner]), *(delegates or ())} - {old.owner, *old.delegates})
        await self._check_names({*(shared or ())} - {*old.shared}, domains=True)
        self._check_billing(billing, old)
        given = {"owner": owner, "delegates": delegates, "shared": shared, "public": public}
        changes: Json = {k: v for k, v in {**given, "as_owner": as_owner, "billing": billing}.items() if v is not None}
        await self._mill.store.commit(grants.changing(key, lambda grant: (grant or old)._replace(**changes)))
        return await self._view(kind, name, namespace)

    async def totals(
        self, by: Sequence[Dimension] = ("project",), *, since: datetime | None = None, until: datetime | None = None
    ) -> builtins.list[TotalView]:
        """Over the finished runs that you may see, expired ones too, by the hour in which each was created."""
        self._actor.require("viewer")
        by, first = list(dict.fromkeys(by)), (epoch(since) or 0) // HOUR * HOUR
        found = await self._mill.store.runs.totals(by, first, epoch(until) or 2**40, self._actor.sight)
        views = []
        for values, sums in sorted(found.items()):
            group = {key: iso_time(v) if key in ("hour", "day") else v for key, v in zip(by, values, strict=True)}
            rounded = sums._replace(cost=round(sums.cost, 9), seconds=round(sums.seconds, 3))
            views.append(TotalView(group=group, **rounded._asdict()))  # type: ignore[typeddict-item]
        return views

    async def audit(
        self,
        *,
        user: str | None = None,
        action: str | None = None,
        subject: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> DeedPage:
        """Newest first. `action` may be the start of one, such as `secret`."""
        self._actor.require("admin")
        found = await self._mill.store.audit.find(DeedFilter(user, action, subject, before), limit + 1)
        plain = [{**deed._asdict(), "time": iso_time(deed.time), "error": deed.error or None} for deed in found[:limit]]
        deeds = self._mill.secrets.redactor.masked(plain)
        return DeedPage(deeds=deeds, next=found[limit - 1].id if len(found) > limit else None)

    async def _find(self, name: str, kind: Shareable | None) -> tuple[Shareable, str, str]:
        """Its kind, name and namespace."""
        if kind == "namespace":
            check_namespace(name)
            self._actor.require_in(name, Reach.CALL)
            return kind, name, name
        await self._mill.refresh()
        found = (await revisions(self._mill, self._actor, name, kind))[-1]
        if not found.revision:
            raise FlowmillError("built-in", f"the {found.kind} {name!r} is built in", "copy it to a name of your own")
        return found.kind, name, found.namespace

    async def _view(self, kind: Shareable, name: str, namespace: str) -> SharingView:
        roster = await self._mill.teams.roster()
        key = roster.key(kind, name, namespace)
        grant = roster.grants.get(key) or Grant("")
        within = roster.guard(namespace)
        return SharingView(
            kind=kind,
            name=name,
            owner=grant.owner or None,
            delegates=list(grant.delegates),
            shared=list(grant.shared),
            public=grant.public,
            as_owner=grant.as_owner,
            billing=grant.billing,
            within=within if within and NAMESPACE + within != f"{kind}:{name}" else None,
            reach=("view", "view", "call", "edit")[roster.reach(self._actor.account, key)],
        )

    async def _check_names(self, names: set[str], *, domains: bool = False) -> None:
        if len(names) > MOST_LISTED:
            raise FlowmillError("bad-value", f"a list takes at most {MOST_LISTED:,} names", "share with a domain")
        people = (await self._mill.teams.roster()).people
        for name in sorted(names):
            if domains and DOMAIN.fullmatch(name):
                if name != domain_of(self._actor.origin.user) and not self._actor.has("admin"):
                    raise Denied("other-domain", f"{name} is not your own domain", "ask an admin to share with it")
            elif not name or name not in people:
                fix = "give a user's name" + (", or a domain as @example.com" if domains else "")
                raise FlowmillError("unknown-user", f"there is no user {name[:100]!r}", fix)

    def _check_billing(self, billing: str | None, old: Grant) -> None:
        if billing is None or billing in ("caller", "owner", old.billing):
            return
        check_project(billing)
        if billing != self._actor.roster.person(self._actor.account).project:
            self._actor.require("admin")
