"""Listing, making and revoking tokens."""

from functools import partial

from nicegui import ui

from flowmill.access.rights import ROLES
from flowmill.app.operations.users import IssuedToken, TokenView
from flowmill.console import asking, kit
from flowmill.console.live import Redraw
from flowmill.console.visit import Visit

LIFETIMES = {1: "In a day", 7: "In 7 days", 30: "In 30 days", 90: "In 90 days", 365: "In a year", 0: "Never"}


def tokens_card(visit: Visit, tokens: list[TokenView], users: list[str], redraw: Redraw) -> None:
    async def revoke(token: TokenView) -> None:
        is_ours = token["id"] == visit.actor.origin.token
        consequence = "Whatever uses it is refused from now on." + " You are signed in with it." * is_ours
        if await kit.confirm(f"Revoke {_title(token)}?", consequence, "Revoke"):
            await (await visit.ops()).users.revoke(token["id"])
            await redraw()

    def row(token: TokenView) -> list[kit.Cell]:
        def label() -> None:
            with kit.line():
                if token["label"]:
                    ui.label(token["label"])
                ui.label(token["id"]).classes("muted mono")
                if token["id"] == visit.actor.origin.token:
                    kit.tag("this session")

        def actions() -> None:
            kit.button("Revoke", partial(revoke, token), tone="danger").props["aria-label"] = f"Revoke {_title(token)}"

        expires = partial(kit.when, token["expires"]) if token["expires"] else "never"
        return [label, token["user"], _limits(token), partial(kit.when, token["created"]), expires, actions]

    with kit.card("Tokens" if visit.actor.has("admin") else "Your tokens", flush=True) as header:
        with header:
            kit.button("Make a token", lambda: ask_token(visit, users, redraw), icon="key")
        if tokens:
            kit.table(["Token", "User", "Limited to", "Made", "Expires", ">"], map(row, reversed(tokens)))
        else:
            kit.empty("No tokens yet", "A token signs a person in, and lets a program call the API.", "key")


def ask_token(visit: Visit, users: list[str], redraw: Redraw, user: str = "") -> None:
    me = visit.actor.origin.user

    async def issue() -> None:
        issued = await (await visit.ops()).users.issue(
            whose.value,
            label=label.value.strip(),
            role=role.value or None,
            workflows=asking.names_in(workflows.value) or None,
            days=days.value or None,
        )
        _show_once(issued)
        await redraw()

    with asking.form("Make a token", "Make", issue):
        label = asking.field("Label", hint="What it is for.").props("autofocus")
        whose = ui.select(sorted({me, *users}), label="User", value=user or me, with_input=True)
        whose.set_visibility(bool(users))
        roles = {"": "The user's"} | {each: f"At most {each}" for each in ROLES[:-1] if visit.actor.has(each)}
        role = ui.select(roles, label="Role", value="")
        workflows = asking.field("Only these workflows", hint="With names here, it can run them and do nothing else.")
        days = ui.select(LIFETIMES, label="Expires", value=90)


def _show_once(issued: IssuedToken) -> None:
    with kit.dialog(f"A token for {issued['user']}") as dialog:
        dialog.props("no-backdrop-dismiss")
        ui.label("Copy it now. It is shown only this once.")
        kit.value(issued["secret"]).classes("issued")
        with kit.line().classes("end"):
            kit.button("Done", dialog.close)
            copy = kit.button("Copy", icon="content_copy", tone="primary").props("autofocus")
            copy.on("click", js_handler="copyIssued")


def _title(token: TokenView) -> str:
    return token["label"] or token["id"]


def _limits(token: TokenView) -> str:
    return ", ".join(filter(None, [token["role"], *(token["workflows"] or ()), token["bucket"]]))
