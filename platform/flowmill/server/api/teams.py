"""Routes for sharing, costs and the audit log."""

from datetime import datetime
from typing import Annotated

from fastapi import Query

from flowmill.app.operations.teams import DeedPage, Shareable, SharingView, TotalView
from flowmill.server.api.routing import Fields, Limit, subject
from flowmill.server.protocol import Ops
from flowmill.stores.totals import Dimension

router = subject("teams")


class Sharing(Fields):
    """What is left out stays as it is."""

    owner: str | None = None
    """Takes an admin."""
    delegates: list[str] | None = None
    """They may do all that the owner may."""
    shared: list[str] | None = None
    """Users, and domains as `@example.com`. They may look at it and its runs, and call it from their own workflows."""
    public: bool | None = None
    """Those who view the owner's project may look at it and its runs."""
    as_owner: bool | None = None
    """Every run has the owner's rights, and not the caller's. Takes an admin."""
    billing: str | None = None
    """Whose project pays: `caller`, `owner`, or a project's name."""


@router.get("/sharing/{name:path}")
async def get_sharing(ops: Ops, name: str, kind: Shareable | None = None) -> SharingView:
    """Who reaches a definition, or with `kind=namespace` a namespace."""
    return await ops.teams.sharing(name, kind=kind)


@router.put("/sharing/{name:path}")
async def share(ops: Ops, name: str, body: Sharing, kind: Shareable | None = None) -> SharingView:
    return await ops.teams.share(name, kind=kind, **dict(body))


@router.get("/namespaces")
async def list_namespaces(ops: Ops) -> list[SharingView]:
    """Those with an owner that you reach."""
    return await ops.teams.namespaces()


@router.get("/totals")
async def get_totals(
    ops: Ops,
    by: Annotated[list[Dimension] | None, Query()] = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[TotalView]:
    """Runs, time, tokens and cost of the finished runs that you may see. By default by project."""
    return await ops.teams.totals(by or ["project"], since=since, until=until)


@router.get("/audit")
async def read_audit_log(
    ops: Ops,
    user: str | None = None,
    action: str | None = None,
    subject: str | None = None,
    before: str | None = None,
    limit: Limit = 50,
) -> DeedPage:
    """Changes, and refused attempts at them, newest first."""
    return await ops.teams.audit(user=user, action=action, subject=subject, before=before, limit=limit)
