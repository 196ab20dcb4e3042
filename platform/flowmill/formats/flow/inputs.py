"""Typed inputs: how they are declared, and what is made of the values given."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, time
from typing import Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Invalid, Problem, nearest
from flowmill.expressions.pebble import compile_template, to_text
from flowmill.expressions.python.patterns import compile_regex, matches_whole
from flowmill.formats.flow.dynamic import iso_duration, json_value, seconds_of
from flowmill.formats.flow.names import nested
from flowmill.formats.reader import BOOLEANS
from flowmill.formats.yaml import load_yaml
from flowmill.tasks.spec import Spec, spec

ValueType = Literal[
    "STRING", "INT", "FLOAT", "BOOLEAN", "BOOL", "DATETIME", "DATE", "TIME", "DURATION", "FILE", "JSON", "YAML", "URI",
    "EMAIL", "SECRET", "ARRAY", "ENUM", "SELECT", "MULTISELECT",
]  # fmt: skip
DOTTED_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,149}")


class Triggered(dict[str, Any]):
    """The inputs that a trigger gives. They may lack required ones."""


@spec
class Input(Spec):
    aliases: ClassVar = {"name": "id"}
    inert: ClassVar = ("displayName", "dependsOn", "allowedFileExtensions", "prefill", "isRadio")

    id: str
    type: ValueType
    description: str = ""
    required: bool = True
    defaults: str | list[Any] | dict[str, Any] | None = None
    """A number is kept as it was written, so that the text 3.10 does not become 3.1."""
    item_type: ValueType | None = None
    values: list[str] | None = None
    options: list[str] | None = None
    allow_custom_value: bool = False
    auto_select_first: bool = False
    validator: str = ""
    min: str | None = None
    max: str | None = None
    after: str | None = None
    before: str | None = None
    extension: str = ".upl"

    def problems(self) -> Iterable[Problem]:
        for cause, fix in self._mistakes():
            yield Problem("bad-input-spec", f"the input {self.id[:60]!r} {cause}", fix, self.at)

    def _mistakes(self) -> Iterable[tuple[str, str]]:
        if not DOTTED_ID.fullmatch(self.id):
            yield "has a bad id", "use letters, digits, `_`, `-` and `.`"
        if self.type == "FILE" and self.defaults is not None:
            yield "is a FILE, which can have no `defaults`", "remove them"
        if self.type == "ARRAY" and self.item_type in (None, "ARRAY", "MULTISELECT", "FILE"):
            yield "needs an `itemType` that is no list or file", "write `itemType: STRING`, or use `type: JSON`"
        if self.type in ("ENUM", "SELECT", "MULTISELECT") and not (self.values or self.options):
            yield "has no `values`", "list what may be chosen"
        try:
            if self.validator:
                compile_regex(self.validator)
            for bound in filter(None, (self.min, self.max, self.after, self.before)):
                _rank(self.type, bound)
        except (ValueError, FlowmillError) as error:
            yield f"has a bad limit or `validator`: {_reason(error)}", "correct it"

    def check(self, given: Any) -> Any:
        """Raises `ValueError` or `FlowmillError`."""
        value = typed(self.type, given, self.item_type)
        choices = self.values or self.options
        if choices and not self.allow_custom_value:
            for chosen in map(to_text, value if isinstance(value, list) else [value]):
                if chosen not in choices:
                    raise FlowmillError("bad-input", "it is not among its `values`", nearest(chosen, choices))
        if self.validator and not matches_whole(self.validator, to_text(value)):
            raise ValueError(f"it must match {self.validator}")
        low, high = self.min or self.after, self.max or self.before
        if low and _rank(self.type, value) < _rank(self.type, low):
            raise ValueError(f"it must be {low} or {'more' if self.min else 'later'}")
        if high and _rank(self.type, value) > _rank(self.type, high):
            raise ValueError(f"it must be {high} or {'less' if self.max else 'earlier'}")
        return value

    def default(self, earlier: Values) -> Any:
        """`earlier` are the inputs above it. Text and documents are never rendered, since braces are valid in them."""
        if self.defaults is None:
            return self.values[0] if self.auto_select_first and self.values else None
        if self.type in READERS and isinstance(self.defaults, str) and "{" in self.defaults:
            return compile_template(self.defaults, self.at).render({"inputs": nested(earlier.items())})
        return self.defaults

    def given_in(self, values: Mapping[str, Any]) -> Any:
        """Under its whole id, or nested by the dots in it."""
        if self.id in values:
            return values[self.id]
        found: Any = values
        for part in self.id.split("."):
            found = found.get(part) if isinstance(found, Mapping) else None
        return found


def admit(inputs: list[Input], given: Mapping[str, Any], guard: Callable[..., None] | None = None) -> Values:
    """The values as a run has them. Raises `Invalid`, naming each bad one. `guard` is told of the secret ones.

    A FILE is the URI of a stored file, or else its content, which the run stores as it starts.
    """
    values: Values = {}
    problems = []
    for each in inputs:
        value = each.given_in(given)
        try:
            # A form sends an empty field for what was left out.
            if value is None or (value == "" and each.type not in ("STRING", "FILE")):
                value = each.default(values)
            if value is None and each.required and not isinstance(given, Triggered):
                problems.append(_missing(each, given.keys() - {other.id for other in inputs}))
            values[each.id] = None if value is None else each.check(value)
        except (ValueError, TypeError, FlowmillError) as error:  # a JSON value may have no order with its limit
            shown = "" if each.type == "SECRET" or value is None else f" {value!r:.60}"
            fix = error.problem.fix if isinstance(error, FlowmillError) else ""
            cause = f"the input {each.id!r} cannot be{shown or ' that'}: {_reason(error)}"
            problems.append(Problem("bad-input", cause, fix or f"give a valid {each.type}"))
        if guard and each.type == "SECRET" and (secret := values.get(each.id)):
            guard(secret, passing=True)
    if problems:
        raise Invalid(problems)
    return nested(values.items())


def _missing(wanted: Input, undeclared: set[str]) -> Problem:
    from difflib import get_close_matches

    close = get_close_matches(wanted.id, undeclared, n=1)
    fix = f"write {wanted.id!r} in place of {close[0][:60]!r}" if close else f"give it, as in {wanted.id}=..."
    return Problem("missing-input", f"the input {wanted.id!r} is required", fix)


def typed(kind: str, value: Any, item_type: str | None = None) -> Any:
    """Dates, times and durations are kept as ISO 8601 text."""
    if kind == "FILE" and isinstance(value, bytes):
        return value
    value = value.decode() if isinstance(value, bytes) else value
    if kind in ("JSON", "YAML", "ARRAY", "MULTISELECT"):
        if isinstance(value, str):
            value = load_yaml(value, "").value if kind == "YAML" else json_value(value)
        if kind in ("JSON", "YAML"):
            return value
        if not isinstance(value, list | tuple):
            raise ValueError("it is not a list")
        return [typed(item_type, item) if item_type else item for item in value]
    text = to_text(value)
    return READERS[kind](text.strip()) if kind in READERS else text


def _shaped(pattern: str, what: str, read: Callable[[str], Any] = str) -> Callable[[str], Any]:
    def check(text: str) -> Any:
        if not re.fullmatch(pattern, text, re.IGNORECASE):
            raise ValueError(f"it is not {what}")
        return read(text)

    return check


def _float(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("it is not a finite number")
    return number


def _instant(text: str) -> str:
    moment = datetime.fromisoformat(text)
    try:
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except OverflowError:
        raise ValueError("it is not in the years 1 to 9999") from None
    digits = "milliseconds" if moment.microsecond and not moment.microsecond % 1000 else "auto"
    return moment.replace(tzinfo=None).isoformat(timespec=digits) + "Z"


_boolean = _shaped("|".join(BOOLEANS), "true or false", lambda text: BOOLEANS[text.lower()])
READERS: dict[str, Callable[[str], Any]] = {
    "INT": _shaped(r"[-+]?[0-9]+", "a whole number", int),
    "FLOAT": _float,
    "BOOLEAN": _boolean,
    "BOOL": _boolean,
    "DATETIME": _instant,
    "DATE": lambda text: date.fromisoformat(text).isoformat(),
    "TIME": lambda text: time.fromisoformat(text).replace(tzinfo=None).isoformat(),
    "DURATION": lambda text: iso_duration(seconds_of(text)),
    "URI": _shaped(r"[a-z][a-z0-9+.-]*://\S+", "a URI"),
    "EMAIL": _shaped(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+", "an email address"),
}


def _rank(kind: str, value: Any) -> Any:
    """What a value is compared by."""
    value = typed(kind, value)
    return seconds_of(value) if kind == "DURATION" else datetime.fromisoformat(value) if kind == "DATETIME" else value


def _reason(error: Exception) -> str:
    return error.problem.cause if isinstance(error, FlowmillError) else str(error)[:200]
