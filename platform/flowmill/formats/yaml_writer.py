"""Plain values as YAML that a person would like to edit, and that `load_yaml` reads back equal."""

import re
from typing import Any

import yaml

from flowmill.core.problem import FlowmillError
from flowmill.formats.yaml import MAX_DEPTH
from flowmill.formats.yaml_errors import NO_BREAK_SPACE

# PyYAML quotes by the rules of YAML 1.1, in which `1e3` and `0o7` are text.
_NUMBER_LIKE = re.compile(r"[-+]?\.?[0-9][0-9a-fA-Fox.+-]*")
_RARE_BREAK = re.compile("[\x85\u2028\u2029]")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        looks_wrong = not style and (data.startswith("'") or NO_BREAK_SPACE.match(data))
        if looks_wrong or _NUMBER_LIKE.fullmatch(data) or _RARE_BREAK.search(data):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def dump_yaml(value: Any) -> str:
    try:
        return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    except RecursionError:
        cause = f"the values are nested over {MAX_DEPTH} levels deep"
        raise FlowmillError("yaml-too-deep", cause, "flatten them") from None
