"""What a workflow, agent or skill takes from its caller, as a JSON Schema for forms."""

import ast
import re
from contextlib import suppress
from itertools import islice
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError
from flowmill.expressions.python.source import parse
from flowmill.formats.workflow.specs import Agent, Parameter, Workflow
from flowmill.tasks.schemas import properties_of

READ = re.compile(r"""\$\s*(?:\.get\(|\[)\s*['"]([^'"]+)['"]\s*(?:,\s*([^\s)]+))?""")
"""A key that an expression reads from `$`, and the start of its default."""
QUOTED = re.compile(r"""(?<=['"({])\s*([\w-]+)\s*(?=['")}\\])""")
"""Whatever else may be a key, as in `$.(key)`, `context['key']` and `$.fill('{key}')`."""
SPELLINGS = {"str": "string", "float": "number", "int": "integer", "bool": "boolean", "list": "array", "dict": "object"}
TYPES = {str: "string", int: "number", float: "number", bool: "boolean", list: "array", dict: "object"}


def input_schema(runnable: Workflow | Agent) -> Values:
    """By the name that the caller uses, which in `city: $.get('town')` is `town`. `schema.inputs` comes first."""
    written = runnable.schema.inputs if isinstance(runnable, Workflow) else {}
    properties, required = properties_of(written), list(written.get("required", ()))
    found: dict[str, Values] = {}
    for key, given in (runnable.inputs if isinstance(runnable, Workflow) else runnable.context_agent).items():
        if isinstance(given, Parameter):
            found[key] = _declared(given)
            required += [key] * (given.required and given.default is None)
            continue
        for read in reads_in(given.source):
            found[read[1]] = found.get(read[1]) or _like(_default(given.source, read))
            required += [read[1]] * (given.source.strip() == f"{read[0]}]")
    for key, described in found.items():
        properties[key] = properties.get(key) or described
    for key in properties_of(written).keys() & runnable.context.keys():
        properties[key] = properties[key] | {"default": runnable.context[key]}
    required = [key for key in dict.fromkeys(required) if key not in runnable.context]
    return written | {"type": "object", "properties": properties, "required": required}


def reads_in(source: str) -> list[re.Match[str]]:
    starts = (dollar.start() for dollar in re.finditer(r"\$", source))  # a default may be another read
    return list(filter(None, (READ.match(source, start) for start in starts)))


def may_read(source: str) -> list[str]:
    """Every key that an expression can be seen to read, and perhaps a few that it does not."""
    return list(dict.fromkeys([*(read[1] for read in reads_in(source)), *QUOTED.findall(source)]))


def _declared(given: Parameter) -> Values:
    schema = _like(given.default) | {key: given.written[key] for key in given.inert if key in given.written}
    if given.type not in ("", "any"):
        schema["type"] = SPELLINGS.get(given.type, given.type)
    if "example" in schema:
        schema["examples"] = [schema.pop("example")]
    return schema | ({"description": given.description} if given.description else {})


def _like(default: Any) -> Values:
    """An empty default only tells the type."""
    if type(default) not in TYPES:
        return {}
    return {"type": TYPES[type(default)]} | ({} if default in ("", [], {}) else {"default": default})


def _default(source: str, read: re.Match[str]) -> Any:
    """None unless it is a literal, which may itself hold brackets."""
    rest = source[read.start(2) :] if read[2] else ""
    for end in islice(re.finditer(r"\)", rest), 20):
        with suppress(ValueError, FlowmillError, TypeError):
            return ast.literal_eval(parse(rest[: end.start()]))
    return None
