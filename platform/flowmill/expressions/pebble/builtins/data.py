"""Filters and functions that read and write JSON, YAML and Ion."""

import json
from typing import Any

from flowmill.expressions.pebble.ion import read_ion, to_ion
from flowmill.expressions.pebble.library import filter_, function
from flowmill.expressions.pebble.scope import Scope
from flowmill.expressions.pebble.values import json_text, refuse


@filter_("toJson", "json", nulls=True)
def write_json(scope: Scope, value: Any) -> str:
    return json_text(scope.bounded(value))


@function("fromJson", "json")
def read_json(json_: Any) -> Any:
    if not isinstance(json_, str):
        return json_
    try:
        return json.loads(json_.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        refuse(f"the text is not JSON: {error}", "check it first with 'is json'")


@filter_("toIon", nulls=True)
def write_ion(scope: Scope, value: Any) -> str:
    return to_ion(scope.bounded(value))


@function("fromIon")
def from_ion(ion: str | None, all_rows: bool = False) -> Any:
    if ion is None:
        return None
    rows = read_ion(str.__str__(ion))
    return list(rows) if all_rows else next(rows, None)
