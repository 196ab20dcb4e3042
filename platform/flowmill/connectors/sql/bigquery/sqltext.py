"""A query's placeholders. Values become parameters, and names are quoted."""

import re
from itertools import pairwise
from typing import Any

from flowmill.connectors.sql.statements import Syntax, rendered, statements
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError

_QUOTED = "|".join(rf"(?:[rRbB]{{1,2}})?{mark}(?:\\.|[^\\])*?{mark}" for mark in ("'''", '"""', "'", '"', "`"))


class _Standard(Syntax):
    def name(self, name: Any) -> str:
        return f"`{_checked(name)}`"


class _Legacy(Syntax):
    def dotted(self, name: Any) -> str:
        return f"[{_checked(name)}]"


STANDARD = _Standard(_QUOTED, r"(?:--|\#)[^\r\n]*", nests_comments=False)
_LEGACY = _Legacy(_QUOTED, r"(?:--|\#|//)[^\r\n]*", nests_comments=False)


def bind(text: str, values: Values | None, *, legacy: bool = False) -> tuple[str, Values]:
    """The text as BigQuery takes it, and the values of its parameters."""
    if values is None:
        return text, {}
    syntax = _LEGACY if legacy else STANDARD
    used: Values = {}

    def parameter(value: Any) -> str:
        if legacy:
            cause = "legacy SQL has no parameters, so no value can be bound"
            raise FlowmillError("bad-sql", cause, "remove `legacy` and write the query in GoogleSQL")
        # A parameter needs a type, whereas these two literals take the type of their place.
        if value is None or value in ([], ()):
            return "NULL" if value is None else "([])"
        used[name := f"flowmill_{len(used)}"] = value
        return f"@{name}"

    def among(items: list[Any], negated: bool) -> str:
        return f"{'NOT ' * negated}IN UNNEST({parameter(items)})"

    parts = statements(text, syntax)
    text = ";\n".join(rendered(part.tokens, values, syntax, parameter, among) for part in parts)
    pairs = (pair for part in parts for pair in pairwise(part.tokens))
    native = {word.text for sign, word in pairs if sign.text == "@" and word.text in values and not legacy}
    return text, used | {name: values[name] for name in sorted(native)}


def _checked(name: Any) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[^`\\\[\]\x00-\x1f]{1,1500}", name):
        cause = f"{name!r:.60} cannot name a table or column"
        raise FlowmillError("bad-identifier", cause, "give a text without backticks, backslashes or brackets")
    return name
