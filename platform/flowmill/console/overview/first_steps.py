"""The overview of a server that has run nothing yet."""

from nicegui import ui

from flowmill.console import kit
from flowmill.console.visit import Visit


async def first_steps(visit: Visit) -> None:
    ops, may_edit = await visit.ops(), visit.actor.has("editor")
    has_definitions, has_secrets = bool(await ops.definitions.list()), bool(await ops.secrets.list())
    steps = [
        ("Install a template", "Or write a workflow of your own.", "templates", has_definitions, may_edit),
        ("Set a model's key", "Such as OPENAI_API_KEY. It is stored encrypted.", "secrets", has_secrets, may_edit),
        ("Start a run", "Fill in its inputs, and watch each task as it goes.", "runs/new", False, True),
    ]
    kit.heading("Welcome to Flowmill", "Once something has run, this page shows runs, failures and costs.")
    with ui.element().classes("launch"), kit.card("Getting started"):
        if not visit.actor.has("runner"):
            with kit.empty(
                "Nothing has run yet", "Your role lets you look at what others define and run.", "visibility"
            ):
                kit.link_button("Open the definitions", kit.url("definitions"))
            return
        with ui.element("ol").classes("steps"):
            for title, advice, path, is_done, _ in (step for step in steps if step[-1]):
                with ui.element("li").classes("done" * is_done), ui.element().classes("grow"):
                    ui.link(title, f"/{path}")
                    ui.label("Done." if is_done else advice).classes("muted")
