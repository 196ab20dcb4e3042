"""The form that starts a batch, once it has shown what that would cost."""

from typing import cast

from nicegui import ui

from flowmill.access.rights import BATCH_WORKFLOW
from flowmill.app.batch_views import BatchOptions
from flowmill.app.views import DefinitionView, Json
from flowmill.app.wording import dollars
from flowmill.console import kit
from flowmill.console.forms import Form
from flowmill.console.visit import Visit
from flowmill.core.problem import FlowmillError


async def start_form(visit: Visit) -> None:
    async def send(values: Json) -> None:
        again, options = values.get("again") is True, _options(values)
        found = await (await visit.ops()).batches.estimate(options)
        if error := found["error"]:
            raise FlowmillError(error["code"], error["cause"], error["fix"])
        if await _agreed(found["estimate"] or {}):
            started = await (await visit.ops()).batches.start(options, again=again, wait=False)
            form.close()
            ui.navigate.to(kit.url("batches", started["id"]))

    visit.actor.require_run(BATCH_WORKFLOW)
    definitions = await (await visit.ops()).definitions.list(builtin=True)
    kit.heading("New batch", "You see an estimate before any model is called.", above=("Batches", kit.url("batches")))
    with ui.element().classes("launch paired"), kit.card():
        form = Form(visit, _schema(definitions))
        form.action("Estimate", send, icon="calculate")


def _schema(definitions: list[DefinitionView]) -> Json:
    def names(kind: str) -> list[str]:
        return [each["name"] for each in definitions if each["kind"] == kind and each["name"] != BATCH_WORKFLOW]

    def field(kind: str, title: str, description: str, **more: object) -> Json:
        return {"type": kind, "title": title, "description": description, **more}

    properties = {
        "from": field("string", "Rows", "A file, folder or glob in the project or a bucket.", format="file"),
        "instruction": field("string", "Instruction", "What to ask about each row.", format="textarea"),
        "prompt": field("string", "Or a prompt", "", enum=names("prompt")),
        "workflow": field("string", "Or a workflow", "", enum=names("workflow")),
        "model": field("string", "Model", "By default, the server's."),
        "to": field("string", "Results", "A file or a folder. By default, the run's own."),
        "budget": field("number", "Budget", "In US dollars. Rows beyond it are not sent.", exclusiveMinimum=0),
        "limit": field("integer", "Only the first rows", "For a trial.", minimum=1),
        "mode": field("string", "Mode", "A provider's batch API is slower, at half the price.", default="direct")
        | {"enum": ["direct", "provider", "auto"]},
        "only_new": field("boolean", "Only new rows", "Leave out those that an earlier run has done.", default=False),
        "again": field("boolean", "Pay again", "Otherwise the same job goes on where it was.", default=False),
    }
    return {"properties": properties, "required": ["from"]}


def _options(values: Json) -> BatchOptions:
    options = {key: value for key, value in values.items() if key not in ("instruction", "again")}
    if sum(bool(values.get(key)) for key in ("instruction", "prompt", "workflow", "embed")) != 1:
        cause = "a batch takes one of an instruction, a prompt and a workflow"
        raise FlowmillError("bad-value", cause, "give exactly one")
    if values.get("instruction"):
        options["prompt"] = {"instruction": values["instruction"]}
    return cast(BatchOptions, options)


async def _agreed(estimate: Json) -> bool:
    with kit.dialog("Estimate") as asking:
        kit.facts(
            [
                ("Cost", "not known" if estimate["cost"] is None else dollars(estimate["cost"])),
                ("Rows", estimate["rows"]),
                ("Calls", estimate["calls"]),
                ("Tokens in", estimate["input_tokens"]),
                ("Tokens out", estimate["output_tokens"]),
                ("Model", ", ".join(estimate["models"])),
            ]
        )
        if estimate["broken"]:
            broken = f"{estimate['broken']:,} of the rows would fail. The first is {estimate['first_broken']}"
            ui.label(broken).classes("problem warning")
        with ui.element("ul").classes("muted small assumed"):
            for assumed in estimate["assumes"]:
                with ui.element("li"):
                    kit.markdown(kit.sentence(assumed))
        with kit.line().classes("end"):
            kit.button("Not now", asking.close).props("autofocus")
            kit.button("Start the batch", lambda: asking.submit(True), tone="primary")
    return bool(await asking)
