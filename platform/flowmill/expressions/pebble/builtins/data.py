"""Filters and functions that read, query and write JSON, YAML and Ion."""

import json
import re
from datetime import date, datetime
from functools import cache
from textwrap import indent
from typing import Any

from flowmill.expressions.pebble.ion import read_ion, to_ion
from flowmill.expressions.pebble.jq_process import run_jq
from flowmill.expressions.pebble.library import filter_, function
from flowmill.expressions.pebble.scope import Scope
from flowmill.expressions.pebble.values import json_text, kind_of, refuse
from flowmill.expressions.python.limits import too_much

MAX_YAML = 5_000_000

# YAML 1.2's reading of bare words, by which `no`, `12:30` and `2025-01-01` are text.
_YAML_WORDS = {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(?:0|[1-9][0-9]*)|0x[0-9a-fA-F]+",
    "float": r"[-+]?(?:(?:\.[0-9]+|[0-9]+\.[0-9]*)(?:[eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
}
_JAVA_CLASSES = {
    "text": "java.lang.String",
    "a boolean": "java.lang.Boolean",
    "a list": "java.util.ArrayList",
    "a map": "java.util.LinkedHashMap",
    "a time": "java.time.LocalTime",
    "a duration": "java.time.Duration",
    "bytes": "[B",
}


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


@filter_("jq")
def jq(scope: Scope, value: Any, expression: str) -> list[Any]:
    document = value.removeprefix("\ufeff") if isinstance(value, str) else write_json(scope, value)
    return run_jq(scope, str.__str__(expression), document)


@filter_("yaml")
def write_yaml(scope: Scope, value: Any) -> str:
    import yaml

    simple = json.loads(write_json(scope, value))
    text = yaml.dump(simple, Dumper=_yaml_dumper(), sort_keys=False, allow_unicode=True, width=2**30)
    return indent(text, " ") if simple and isinstance(simple, list) else re.sub(r"(?<=\n)\.\.\.\n\Z", "", text)


@cache
def _yaml_dumper() -> Any:
    import yaml

    class Dumper(yaml.CSafeDumper):
        """Also quotes `1e3`, which only YAML 1.2 takes for a number."""

    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(f"(?:{_YAML_WORDS['float']})$"), None)
    return Dumper


@cache
def _yaml_loader() -> Any:
    import yaml

    # Python's composer, since the one in C overflows its stack on deep nesting.
    class Loader(yaml.composer.Composer, yaml.CSafeLoader):
        def __init__(self, scope: Scope, text: str) -> None:
            yaml.CSafeLoader.__init__(self, text)
            yaml.composer.Composer.__init__(self)
            self.scope = scope

        def compose_node(self, parent: Any, index: Any) -> Any:
            self.scope.step(128)
            return super().compose_node(parent, index)

        def flatten_mapping(self, node: Any) -> None:
            """Merge keys are not followed: chains of them grow exponentially."""

    Loader.yaml_implicit_resolvers = {
        None: [(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{words})$")) for tag, words in _YAML_WORDS.items()]
    }
    return Loader


@function("yaml")
def read_yaml(scope: Scope, yaml_: str | None) -> Any:
    import yaml

    if yaml_ is None:
        return None
    if len(yaml_) > MAX_YAML:
        too_much(f"yaml() is given more than {MAX_YAML:,} characters")
    scope.step(len(yaml_) >> 4)
    scope.shares = True  # through aliases
    try:
        return _yaml_loader()(scope, str.__str__(yaml_)).get_single_data()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        refuse("the text is not YAML" + (f" (line {mark.line + 1})" if mark else ""), "check its indents and quotes")


@filter_("className")
def class_name(value: Any) -> str:
    """The Java class that flows written for other engines compare with."""
    if isinstance(value, date):
        return "java.time.Instant" if isinstance(value, datetime) else "java.time.LocalDate"
    if type(value) is int:
        return "java.lang.Integer" if -(2**31) <= value < 2**31 else "java.lang.Long"
    return _JAVA_CLASSES.get(kind_of(value), "java.lang.Double")
