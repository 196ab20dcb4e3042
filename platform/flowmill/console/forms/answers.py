"""The form that answers a run's question."""

from collections.abc import Awaitable, Callable

from nicegui import ui

from flowmill.app.views import Json
from flowmill.app.waits import WaitView, is_named
from flowmill.console import kit
from flowmill.console.forms.fields import type_of
from flowmill.console.forms.form import Form, described_by
from flowmill.console.visit import Visit

VERDICTS = ("ok", "approve", "approved")
"""Keys that take a yes or a no, where the schema gives them no type."""


def answer_form(
    visit: Visit, run_id: str, wait: WaitView, answered: Callable[[], Awaitable[object]] | None = None
) -> None:
    """The question's message, and its form if the visitor may answer. `answered` is called once they have."""
    schema = wait["schema"] or {}
    verdict = _verdict(schema)

    async def send(answer: Json) -> None:
        await (await visit.ops()).runs.answer(run_id, answer, task=wait["task"])
        kit.tell(("Approved" if answer[verdict] else "Refused") if verdict else "Answered")
        if answered:
            await answered()

    with kit.stack():
        if wait["message"]:
            kit.markdown(wait["message"])
        if not visit.actor.has("runner"):
            ui.label("Answering takes the role runner.").classes("muted")
        elif wait["approvers"] is not None and not is_named(visit.actor, wait["approvers"]):
            ui.label(f"Only {', '.join(wait['approvers'] or ['someone at the server'])} may answer.").classes("muted")
        elif verdict:
            rest = {key: each for key, each in described_by(schema).items() if key != verdict}
            required = [key for key in schema.get("required", ()) if key != verdict]
            form = Form(visit, schema | {"properties": rest, "required": required}, raw=bool(rest))
            form.action("Approve", send, icon="check", fixed={verdict: True})
            form.action("Refuse", send, icon="close", tone="danger", fixed={verdict: False})
        else:
            Form(visit, schema).action("Answer" if described_by(schema) else "Continue", send, icon="check")


def _verdict(schema: Json) -> str | None:
    """The key of a yes or a no that is the answer: the only field, the only boolean that is required, or so named."""
    described = described_by(schema)
    booleans = [key for key, each in described.items() if type_of(each) == "boolean" or (key in VERDICTS and not each)]
    decisive = [key for key in booleans if key in VERDICTS] or [
        key for key in booleans if len(described) == 1 or schema.get("required") == [key]
    ]
    return decisive[0] if len(decisive) == 1 else None
