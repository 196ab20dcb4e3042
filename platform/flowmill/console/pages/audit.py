"""Who changed what, and who tried to."""

from functools import partial

from nicegui import ui

from flowmill.app.operations.teams import DeedView
from flowmill.console import kit, listing
from flowmill.console.frame import Entry, page
from flowmill.console.visit import Visit
from flowmill.core.jsontext import to_json

PAGE = 50


@page("/audit", "Audit log", Entry(302, "history", "admin"))
async def audit(visit: Visit, user: str = "", action: str = "", subject: str = "", before: str = "") -> None:
    ops = await visit.ops()
    found = await ops.teams.audit(
        user=user or None, action=action or None, subject=subject or None, before=before or None, limit=PAGE
    )
    given = {"action": action, "user": user, "subject": subject}
    address = partial(kit.url, "audit", **given)

    def row(deed: DeedView) -> list[kit.Cell]:
        def narrowing(key: str, value: str) -> kit.Cell:
            return partial(ui.link, value, address(**{key: value})) if value else None

        return [
            partial(kit.when, deed["time"]),
            narrowing("user", deed["user"]) or "at the server",
            narrowing("action", deed["action"]),
            narrowing("subject", deed["subject"]),
            partial(_details, deed),
        ]

    kit.heading("Audit log", "Every change, and every attempt that was refused. Values are never noted.")
    with listing.filters(lambda: kit.url("audit", **{key: each.value.strip() for key, each in fields.items()})):
        examples = {"action": "secret or user.save"}
        fields = {key: listing.search_field(key.title(), given[key], examples.get(key, "")) for key in given}
    with kit.card(flush=True):
        if found["deeds"]:
            kit.table(["When", "User", "Action", "Subject", "Details"], map(row, found["deeds"]))
        elif any(given.values()):
            with kit.empty("Nothing matches", "A user and a subject must be given whole.", "search_off"):
                kit.link_button("Show all", kit.url("audit"))
        else:
            kit.empty("Nothing has been changed yet", "Install a template, and it will be noted here.", "history")
        listing.pager(address() if before else None, found["next"] and address(before=found["next"]))


def _details(deed: DeedView) -> None:
    with kit.line():
        if deed["error"]:
            kit.state("error").set_text(deed["error"])
        for key, value in deed["details"].items():
            if value not in ("", []):
                kit.tag(f"{key}: {value if isinstance(value, str) else to_json(value).decode()}")
