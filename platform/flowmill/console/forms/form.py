"""A form for the object that a JSON Schema describes, with a second view of it as JSON."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from nicegui import ui

from flowmill.app.views import Json, problem_view
from flowmill.console import kit
from flowmill.console.forms.fields import Field, Secret, field_type
from flowmill.console.typed_json import as_json, object_in
from flowmill.console.visit import Visit
from flowmill.core.problem import FlowmillError, Invalid, Problem, Unauthenticated
from flowmill.tasks.schemas import defaults_of, misfit, properties_of

Send = Callable[[Json], Awaitable[object]]


def required_by(schema: Json) -> list[str]:
    return [str(key) for key in given] if isinstance(given := schema.get("required"), list) else []


def described_by(schema: Json) -> dict[str, Json]:
    """Its properties, and the keys that it only requires."""
    properties = properties_of(schema)
    return properties | {key: {} for key in required_by(schema) if key not in properties}


class Form:
    """Starts from `values`, laid over the defaults. Add its buttons with `action`. Unless `raw`, it has no JSON."""

    def __init__(self, visit: Visit, schema: Json, values: Json | None = None, *, raw: bool = True) -> None:
        self._schema, self._is_sending, self._is_closed = schema, False, False
        self._others: Json = {}
        """What was given as JSON, and no field can hold."""
        described, required = described_by(schema), required_by(schema)
        with ui.element().classes("stack form"):
            with kit.stack() as self._fields_view:
                self.fields: list[Field] = [
                    field_type(each)(visit, key, each, required=key in required and "default" not in each)
                    for key, each in described.items()
                ]
                self._others_note = ui.label().classes("muted small note")
            self._json = ui.textarea().props("autogrow spellcheck=false aria-label=JSON").classes("json long")
            self._problems = kit.stack().classes("note")
            with kit.line().classes("buttons"):
                self.buttons = kit.line().classes("grow")
                self._switch = kit.button("Edit as JSON", self._switch_view, icon="data_object").classes("quiet")
        self._json.visible, self._switch.visible = False, raw
        with _unsent(self.fields):
            self._write({key: each for key, each in defaults_of(schema).items() if each is not None} | (values or {}))

    def action(
        self, label: str, send: Send, *, icon: str = "", tone: kit.Tone = "primary", fixed: Json | None = None
    ) -> ui.button:
        """A button that sends the values, with `fixed`, if they fit. What `send` refuses is shown in the form."""

        async def submit() -> None:
            if self._is_sending or self._is_closed or (values := self._checked()) is None:
                return
            self._is_sending = True
            button.props("loading")
            try:
                await send(values | (fixed or {}))
            except Unauthenticated:
                raise
            except FlowmillError as error:
                self._refuse(error.problems if isinstance(error, Invalid) else [error.problem])
            finally:
                self._is_sending = False
                button.props(remove="loading")

        with self.buttons:
            button = kit.button(label, submit, icon=icon, tone=tone)
        return button

    def close(self) -> None:
        """A second click, while the next page loads, sends nothing."""
        self._is_closed = True

    def _write(self, values: Json) -> None:
        written = [field for field in self.fields if field.key in values or not isinstance(field, Secret)]
        held = {field.key for field in written if field.holds(values.get(field.key))}
        self._others = {key: value for key, value in values.items() if key not in held}
        self._others_note.text = f"Also given, as JSON: {', '.join(self._others)}" if self._others else ""

    def _read(self, *, whole: bool) -> Json | None:
        """None if a field is at fault, which then says why. Unless `whole`, it need only be readable."""
        values, faulty = dict(self._others), []
        for field in self.fields:
            if field.key in self._others and field.control.value in (None, "", []):
                continue
            try:
                value = field.read()
                wrong = self._misfit(field, value) if whole else ""
            except ValueError as error:
                value, wrong = None, str(error)
            field.complain(wrong)
            faulty += [field] * bool(wrong)
            if value is not None:
                values[field.key] = value
        if faulty:
            _reveal(faulty[0].box)
        return None if faulty else values

    def _misfit(self, field: Field, value: Any) -> str:
        if value is None:
            return "this is required" * field.required
        shared = {key: self._schema[key] for key in ("$defs", "definitions") if key in self._schema}
        with suppress(FlowmillError):  # it refers to another part of the schema, and is checked with the rest
            if not isinstance(field, Secret):  # the message would show it
                return misfit(field.schema | shared, value) or ""
        return ""

    def _read_json(self) -> Json | None:
        try:
            return object_in(self._json.value or "", "this")
        except FlowmillError as error:
            self._refuse([error.problem])
            return None

    def _checked(self) -> Json | None:
        self._problems.clear()
        if not self._json.visible:
            return self._read(whole=True)
        values = self._read_json()
        return None if values is None else self._secrets() | values

    def _secrets(self) -> Json:
        """They stay out of the JSON, where anyone could read them."""
        return {field.key: value for field in self.fields if isinstance(field, Secret) and (value := field.read())}

    def _switch_view(self) -> None:
        self._problems.clear()
        to_json = not self._json.visible
        if (values := self._read(whole=False) if to_json else self._read_json()) is None:
            return
        if to_json:
            secrets = self._secrets()
            self._json.value = as_json({key: value for key, value in values.items() if key not in secrets})
        else:
            self._write(values)
        self._json.visible, self._fields_view.visible = to_json, not to_json
        self._switch.text = "Edit as a form" if to_json else "Edit as JSON"

    def _refuse(self, problems: list[Problem]) -> None:
        for problem in problems:
            named = [field for field in self.fields if problem.cause.startswith(f"the input {field.key!r}")]
            if named and not self._json.visible:
                named[0].complain(problem.cause)
                _reveal(named[0].box)
            else:
                with self._problems:
                    kit.problem(problem_view(problem))
                _reveal(self._problems)


@contextmanager
def _unsent(fields: list[Field]) -> Iterator[None]:
    """New controls arrive with their values. Sent again once the page connects, these would wipe what was typed."""
    for field in fields:
        field.control._send_update_on_value_change = False
    yield
    for field in fields:
        field.control._send_update_on_value_change = True


def _reveal(element: ui.element) -> None:
    element.client.run_javascript(f"getHtmlElement({element.id})?.scrollIntoView({{block: 'center'}})")
