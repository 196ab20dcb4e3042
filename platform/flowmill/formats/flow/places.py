"""Properties that name a bucket, a server, a database or a path, which an outsider is not to choose."""

import re
from copy import copy
from typing import Any

from flowmill.expressions.authored import each_text, marking_template, own
from flowmill.formats.flow.dynamic import Dynamic, unpacked
from flowmill.formats.flow.scope import FlowScope
from flowmill.tasks.outsiders import is_operators

# A template that begins with what only an editor or the operator sets.
_SETTLED = re.compile(
    r"""\s*\{\{\s*((secret|kv)\(\s*(['"])[\w.-]+\3\s*\)|(vars|globals|envs|namespace|flow)\.[\w.-]+)\s*\}\}"""
)


async def marked(value: Dynamic | None, scope: FlowScope) -> Any:
    """Rendered, with the author's own words told from the values in them."""
    if value is None or value.is_constant:
        return own(value and value.tree)
    marking = copy(value)
    marking.tree = each_text(value.written, lambda text: marking_template(text, value.at) if "{" in text else own(text))
    return await scope.render(marking)


async def place(value: Dynamic | None, scope: FlowScope, *, is_within: bool = False) -> str:
    """Its text, if `check_place` has nothing against it."""
    await check_place(value, scope, is_within=is_within)
    return await scope.text(value)


async def check_place(value: list[Dynamic] | Dynamic | None, scope: FlowScope, *, is_within: bool = False) -> None:
    """For one place or a list. With `is_within`, another property has named the server, and only `..` is refused."""
    if isinstance(value, list):
        for each in value:
            await check_place(each, scope, is_within=is_within)
        return
    if value is None or value.is_constant or scope.attempt is None or is_operators(scope.attempt):
        return
    from flowmill.tasks.places import admit_places

    found = await marked(value, scope)
    listed = unpacked(found)
    is_begun = is_within or (isinstance(value.written, str) and _SETTLED.match(value.written))
    start = own("/") if is_begun else ""
    places = [start + str(each) for each in (listed if isinstance(listed, list) else [found])]
    await admit_places(scope.attempt, scope.services, value.at, writes=places)
