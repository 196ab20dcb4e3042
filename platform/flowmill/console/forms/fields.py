"""One control for each kind of property that a JSON Schema can describe."""

from contextlib import suppress
from datetime import UTC, datetime, time
from typing import Any

from nicegui import events, ui
from nicegui.elements.mixins.value_element import ValueElement

from flowmill.app.views import Json
from flowmill.console import kit
from flowmill.console.typed_json import as_json, from_json
from flowmill.console.visit import Visit

LONG_TEXT = 80


class Field:
    """Text. To `read` and `write`, None stands for a field that is left empty."""

    hint = ""

    def __init__(self, visit: Visit, key: str, schema: Json, *, required: bool = False) -> None:
        self.key, self.schema, self.required, self._visit = key, schema, required, visit
        self.title = str(schema.get("title") or key)
        with ui.element().classes("field") as self.box:
            with kit.line():
                ui.label(self.title).classes("name")
                if note := " · ".join(filter(None, ("required" * required, self.hint))):
                    ui.label(note).classes("muted small")
            self.control = self._control()
            self.control.props["aria-label"] = self.title
            if description := schema.get("description"):
                kit.markdown(str(description)).classes("muted small")
            self._error = ui.label().props("role=alert").classes("wrong small")
        self.control.on_value_change(lambda: self.complain(""))

    def complain(self, cause: str) -> None:
        self._error.text = kit.sentence(cause)

    def holds(self, value: Any) -> bool:
        """Write the value, unless it would be read back as another. Then the field is left empty."""
        self.write(value)
        with suppress(ValueError):
            if value is not None and as_json(self.read()) == as_json(value):
                return True
        self.write(None)
        return False

    def write(self, value: Any) -> None:
        self.control.value = "" if value is None else self._shown(value)

    def read(self) -> Any:
        """Raises `ValueError`."""
        text = str(self.control.value or "")
        return self._parsed(text) if text.strip() else None

    def _control(self) -> ValueElement[Any]:
        is_long = len(str(self.schema.get("default") or "")) > LONG_TEXT or self.schema.get("format") == "textarea"
        # It grows with its text, and a one-line field would drop the line breaks of what is pasted.
        made = ui.textarea().props("autogrow").classes("long" * is_long)
        if isinstance(examples := self.schema.get("examples"), list) and examples:
            made.props["placeholder"] = self._shown(examples[0])
        return made

    def _shown(self, value: Any) -> str:
        return value if isinstance(value, str) else as_json(value, None)

    def _parsed(self, text: str) -> Any:
        return text


class Text(Field):
    def read(self) -> Any:
        """Clearing a default asks for no text, and not for the default."""
        return str(self.control.value or "") or ("" if self.schema.get("default") else None)


class Anything(Field):
    hint = "text, or JSON"

    def _shown(self, value: Any) -> str:
        return value if isinstance(value, str) and self._parsed(value) == value else as_json(value, None)

    def _parsed(self, text: str) -> Any:
        try:
            return from_json(text)
        except ValueError:
            return text


class Structure(Field):
    hint = "JSON"

    def _control(self) -> ValueElement[Any]:
        return super()._control().props("spellcheck=false").classes("json")

    def _shown(self, value: Any) -> str:
        return short if len(short := as_json(value, None)) <= LONG_TEXT else as_json(value)

    def _parsed(self, text: str) -> Any:
        return from_json(text)


class Lines(Structure):
    """A list of plain values."""

    hint = "one on each line, or a JSON list"

    def _parsed(self, text: str) -> Any:
        if text.lstrip().startswith("["):
            return from_json(text)
        read = _number if type_of(self.schema.get("items")) in ("number", "integer") else str
        return [read(line.strip()) for line in text.splitlines() if line.strip()]


class Number(Field):
    hint = "number"

    def _control(self) -> ValueElement[Any]:
        return ui.input().props("inputmode=decimal").classes("short")

    def _parsed(self, text: str) -> Any:
        return _number(text.strip())


class Secret(Field):
    hint = "secret"

    def _control(self) -> ValueElement[Any]:
        return ui.input(password=True).props("autocomplete=new-password")


class Day(Field):
    kind = "date"

    def _control(self) -> ValueElement[Any]:
        return ui.input().props(f"type={self.kind} step=1").classes("short")


class Time(Day):
    kind = "time"

    def _parsed(self, text: str) -> Any:
        return time.fromisoformat(text).isoformat()


class Moment(Day):
    kind, hint = "datetime-local", "in UTC"

    def _shown(self, value: Any) -> str:
        try:
            moment = datetime.fromisoformat(str(value))
        except ValueError:
            return ""
        return (moment.astimezone(UTC) if moment.tzinfo else moment).replace(tzinfo=None).isoformat()[:23]

    def _parsed(self, text: str) -> Any:
        return f"{datetime.fromisoformat(text).isoformat()}Z"


class File(Field):
    hint = "upload a file, or give its path"

    def _control(self) -> ValueElement[Any]:
        with kit.line():
            path = ui.input().classes("grow")
            upload = ui.upload(auto_upload=True, on_upload=self._store).classes("hidden")
            upload.on("failed", lambda: self.complain("the upload failed: is it over `max-request-mb`?"), [])
            picker = f"getElement({upload.id}).$refs.qRef"
            button = kit.button("Upload", icon="upload")
            button.on("click", js_handler=f"() => {{ {picker}.reset(); {picker}.pickFiles(); }}")
            button.props["aria-label"] = f"Upload {self.title}"
        return path

    async def _store(self, event: events.UploadEventArguments) -> None:
        stored = await (await self._visit.ops()).files.upload(event.file.name, await event.file.read())
        self.write(stored["reference"])
        kit.tell(f"Uploaded {stored['name']}")


class Choice(Field):
    """The browser holds only the position of a choice, which may be any value."""

    @property
    def choices(self) -> list[Any]:
        return list(self.schema["enum"])

    def _control(self) -> ValueElement[Any]:
        return ui.select(dict(enumerate(map(self._shown, self.choices))), clearable=self._may_clear)

    @property
    def _may_clear(self) -> bool:
        return not self.required and "default" not in self.schema

    def write(self, value: Any) -> None:
        self.control.value = self.choices.index(value) if value in self.choices else None

    def read(self) -> Any:
        return None if self.control.value is None else self.choices[self.control.value]


class YesOrNo(Choice):
    @property
    def choices(self) -> list[Any]:
        return [True, False]

    def _control(self) -> ValueElement[Any]:
        return ui.toggle({0: "Yes", 1: "No"}, clearable=self._may_clear).props("role=group")


class Choices(Field):
    def _control(self) -> ValueElement[Any]:
        options = dict(enumerate(map(self._shown, self.schema["items"]["enum"])))
        return ui.select(options, multiple=True)

    def write(self, value: Any) -> None:
        choices = self.schema["items"]["enum"]
        self.control.value = [choices.index(each) for each in value if each in choices] if type(value) is list else []

    def read(self) -> Any:
        chosen = [self.schema["items"]["enum"][index] for index in self.control.value or ()]
        return chosen if chosen or self.schema.get("default") else None


FORMATS: dict[str, type[Field]] = {"file": File, "secret": Secret, "date": Day, "time": Time, "date-time": Moment}
TYPES: dict[str, type[Field]] = {
    "string": Text,
    "number": Number,
    "integer": Number,
    "boolean": YesOrNo,
    "object": Structure,
}


def field_type(schema: Json) -> type[Field]:
    kind, items = type_of(schema), schema.get("items")
    if isinstance(schema.get("enum"), list):
        return Choice
    if kind == "array":
        if isinstance(items, dict) and isinstance(items.get("enum"), list):
            return Choices
        return Lines if type_of(items) in ("", "string", "number", "integer") else Structure
    return FORMATS.get(str(schema.get("format"))) or TYPES.get(kind, Anything)


def type_of(schema: Any) -> str:
    """Its one type apart from null. Empty if it has none, or several."""
    given = schema.get("type") if isinstance(schema, dict) else None
    kinds = [kind for kind in (given if isinstance(given, list) else [given]) if kind not in (None, "null")]
    return str(kinds[0]) if len(kinds) == 1 else ""


def _number(text: str) -> Any:
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return from_json(as_json(float(text)))
    raise ValueError(f"{text[:40]!r} is not a number: write one such as 1500 or 0.25")
