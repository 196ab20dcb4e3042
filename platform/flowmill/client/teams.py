"""Sharing, costs and the audit log."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from flowmill.client.calls import Calls, Flavour, Subject, answer, endpoint, get, path, put

if TYPE_CHECKING:
    from collections.abc import Sequence
    from datetime import datetime

    from flowmill.app.operations.teams import DeedPage, Shareable, SharingView, TotalView
    from flowmill.stores.totals import Dimension


class Teams(Subject[Flavour]):
    """`kind` is that of a definition, or `namespace`."""

    @endpoint
    def sharing(self, name: str, *, kind: Shareable | None = None) -> Calls[SharingView]:
        return answer(get(path("sharing", name), {"kind": kind}))

    @endpoint
    def namespaces(self) -> Calls[builtins.list[SharingView]]:
        """Those with an owner that you reach."""
        return answer(get(path("namespaces")))

    @endpoint
    def share(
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
    ) -> Calls[SharingView]:
        """Changes what is given."""
        people = {"owner": owner, "delegates": delegates, "shared": shared}
        body = {**people, "public": public, "as_owner": as_owner, "billing": billing}
        return answer(put(path("sharing", name), {"kind": kind}, body=body))

    @endpoint
    def totals(
        self, by: Sequence[Dimension] = ("project",), *, since: datetime | None = None, until: datetime | None = None
    ) -> Calls[builtins.list[TotalView]]:
        """Runs, time, tokens and cost of the finished runs that you may see."""
        return answer(get(path("totals"), {"by": list(by), "since": since, "until": until}))

    @endpoint
    def audit(
        self,
        *,
        user: str | None = None,
        action: str | None = None,
        subject: str | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> Calls[DeedPage]:
        """Newest first."""
        query = {"user": user, "action": action, "subject": subject, "before": before, "limit": limit}
        return answer(get(path("audit"), query))
