"""What an install or an upgrade would do, shown before it is done."""

from collections.abc import Awaitable, Callable
from functools import partial

from nicegui import ui

from flowmill.app.operations.templates import InstallView, RemovalView
from flowmill.app.wording import counted
from flowmill.console import asking, kit
from flowmill.console.visit import Visit

Install = Callable[..., Awaitable[InstallView]]
"""An operation with its source filled in. It takes `preview` and `replace`."""

CHANGES = {"added": "new", "changed": "replaces", "unchanged": "same"}


def template_url(name: str) -> str:
    return kit.url("templates", name)


def needs_a_look(plan: InstallView) -> bool:
    replaces = any(each["change"] == "changed" for each in plan["definitions"])
    return bool(replaces or plan["host_code"] or plan["warnings"] or plan["archived"] or plan["deleted_documents"])


async def carry_out(install: Install, plan: InstallView) -> None:
    """Another template's work is replaced only if `plan` warned of that. Goes on to the next steps."""
    done = await install(replace=any(each["code"].startswith("replaces-") for each in plan["warnings"]))
    ui.navigate.to(template_url(done["template"]) if done["template"] else kit.url("definitions"))


def show_preview(visit: Visit, title: str, plan: InstallView, install: Install, action: str = "Install") -> None:
    with asking.form(title, action, partial(carry_out, install, plan)), ui.element().classes("preview"):
        with kit.stack().props("tabindex=0 autofocus"):
            kit.markdown(plan["readme"] or "It has no README.")
        with kit.stack():
            _cautions(visit, plan)
            _needs(plan)
            _changes(plan)
            show_removal(plan, "Would be")


def show_removal(removal: RemovalView, tense: str) -> None:
    kit.facts(
        [
            (f"{tense} archived", ", ".join(each["name"] for each in removal["archived"])),
            (f"{tense} put back as before", ", ".join(each["name"] for each in removal["restored"])),
            (f"{tense} deleted", ", ".join(sorted(set(removal["deleted_documents"])))),
        ]
    )
    if removal["kept"]:
        kit.table([f"{tense} kept", "Why"], [(each["name"], each["reason"]) for each in removal["kept"]])


def _cautions(visit: Visit, plan: InstallView) -> None:
    if plan["host_code"]:
        with ui.element().props("role=alert").classes("problem warning"):
            ui.label(f"It has code that runs on the server, with the server's rights: {', '.join(plan['host_code'])}")
            ui.label("Install it only if you trust it." if visit.actor.run_code else "That takes the run-code right.")
    for warning in plan["warnings"][: asking.MOST_PROBLEMS]:
        kit.problem(warning)
    if (more := len(plan["warnings"]) - asking.MOST_PROBLEMS) > 0:
        ui.label(f"And {counted(more, 'more warning')}.").classes("muted")


def _needs(plan: InstallView) -> None:
    def secrets() -> None:
        for name in plan["secrets"]:
            kit.tag(f"{name} (not set)" if name in plan["missing_secrets"] else name)

    versions = " → ".join(dict.fromkeys(filter(None, [plan["previous_version"], plan["version"]])))
    kit.facts(
        [
            ("Version", versions),
            ("Models", ", ".join(plan["models"]) or "none"),
            ("Secrets", secrets if plan["secrets"] else "none"),
            ("Documents", len(plan["documents"]) or None),
        ]
    )


def _changes(plan: InstallView) -> None:
    holders = {(each["kind"], each["name"]): each["template"] for each in plan["replaced"]}
    rows = []
    for each in plan["definitions"]:
        change = CHANGES.get(each["change"], each["change"])
        if each["change"] == "changed":
            holder = holders.get((each["kind"], each["name"]))
            change += f" that of {holder}" if holder else " the current one"
        rows.append((each["name"], each["kind"], change))
    if rows:
        kit.table(["Definition", "Kind", "Change"], rows)
