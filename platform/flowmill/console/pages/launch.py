"""The form that starts a run."""

from typing import Any, cast

from nicegui import ui

from flowmill.access.redaction import MASK
from flowmill.app.catalog import RUNNABLE
from flowmill.app.views import DefinitionView, Json
from flowmill.console import controls, kit
from flowmill.console.forms import Form
from flowmill.console.frame import page
from flowmill.console.typed_json import as_json
from flowmill.console.visit import Visit
from flowmill.core.definition import Kind
from flowmill.core.problem import FlowmillError, nearest
from flowmill.tasks.schemas import defaults_of, properties_of

MOST_LISTED = 100


@page("/runs/new", "New run")
async def launch(visit: Visit, kind: str = "", name: str = "", like: str = "", q: str = "") -> None:
    ops, given = await visit.ops(), {}
    if like:
        earlier = await ops.runs.get(like, whole=True)
        kind, name, given = kind or earlier["kind"], name or earlier["name"], earlier["inputs"]
    if not name:
        visit.actor.require("runner")
        _chooser([each for each in await ops.definitions.list() if each["kind"] in RUNNABLE], q)
        return
    if kind and kind not in RUNNABLE:
        raise FlowmillError("not-runnable", f"a {kind[:40]} cannot be run", nearest(kind, RUNNABLE))
    visit.actor.require_run(name)
    found = await ops.definitions.inputs(name, kind=kind if kind in RUNNABLE else None)
    schema, defaults = found["schema"], defaults_of(found["schema"])

    async def start(values: Json) -> None:
        # A default is the definition's to apply: sent as an input, it would also reach an agent's workflows.
        inputs = {k: v for k, v in values.items() if k not in defaults or as_json(v) != as_json(defaults[k])}
        run = await (await visit.ops()).runs.start(name, inputs, kind=cast(Kind, found["kind"]), wait=False)
        form.close()
        ui.navigate.to(kit.run_url(run["id"]))

    with kit.heading(f"Run {name}", found["title"] * (found["title"] != name), above=("Runs", kit.url("runs"))):
        kit.link_button("Definition", kit.definition_url(found["kind"], name), icon="code")
    with kit.stack().classes("launch"):
        if found["description"]:
            kit.markdown(found["description"]).classes("muted")
        _missing_secrets(found["missing_secrets"])
        with kit.card("Inputs"):
            values = _by_field(given, schema) if found["kind"] == "flow" else given
            if masked := [key for key, value in values.items() if MASK in as_json(value)]:
                ui.label(f"Give these again, since they held secrets: {', '.join(masked)}").classes("muted")
            if not schema["properties"]:
                ui.label("It declares no inputs. To give some all the same, edit them as JSON.").classes("muted")
            form = Form(visit, schema, {key: value for key, value in values.items() if key not in masked})
            form.action("Start", start, icon="play_arrow")


def _by_field(inputs: Json, schema: Json) -> Json:
    """A flow's run has its inputs nested by the dots in their ids."""
    values = {}
    for key in properties_of(schema):
        found: Any = inputs
        for part in key.split("."):
            found = found.get(part) if isinstance(found, dict) else None
        if found is not None:
            values[key] = found
    return values


def _missing_secrets(names: list[str]) -> None:
    if names:
        with ui.element().props("role=status").classes("problem warning"):
            ui.label("These secrets are not set yet. A task that needs one will fail.")
            with kit.line():
                for name in names:
                    ui.link(name, kit.url("secrets", name=name)).classes("mono")


def _chooser(runnable: list[DefinitionView], words: str) -> None:
    def show(words: str) -> None:
        found = [each for each in runnable if controls.matches(words, each["name"], each["title"], each["kind"])]
        with listing.clear():
            if not found:
                kit.empty("Nothing matches", "Try fewer words.", "search")
                return
            kit.table(["Name", "Title", "Kind"], map(_row, found[:MOST_LISTED]))
            if len(found) > MOST_LISTED:
                ui.label(f"Search to find the other {len(found) - MOST_LISTED:,}.").classes("muted aside")

    actions = kit.heading("New run", "Choose what to run.", above=("Runs", kit.url("runs")))
    with kit.card(flush=True):
        if not runnable:
            with kit.empty("Nothing to run yet", "Install a template, or write a workflow.", "play_circle"):
                kit.link_button("Browse templates", kit.url("templates"), tone="primary")
            return
        listing = ui.element()
    with actions:
        controls.search("Search", words, lambda words: kit.url("runs", "new", q=words), show)
    show(words)


def _row(each: DefinitionView) -> list[kit.Cell]:
    return [lambda: ui.link(each["name"], kit.launch_url(each["kind"], each["name"])), each["title"], each["kind"]]
