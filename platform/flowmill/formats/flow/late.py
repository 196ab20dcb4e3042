"""Numbers, durations, booleans and choices that are written as templates, and so known only when their task starts."""

from collections.abc import Container
from copy import copy
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin

from flowmill.core.problem import FlowmillError, nearest
from flowmill.formats.flow.context import Context
from flowmill.formats.flow.dynamic import Dynamic, Seconds, seconds_of
from flowmill.formats.flow.inputs import typed
from flowmill.tasks.spec import Spec

S = TypeVar("S", bound=Spec)
KINDS = {bool: "BOOLEAN", int: "INT", float: "FLOAT"}


def plain_kind(hint: Any) -> Any:
    """`bool`, `int`, `float`, `Seconds` or a `Literal`, if the hint is one of them or that or None."""
    if NoneType in (options := get_args(hint)) and len(options) == 2:
        hint = options[0]
    return hint if hint in KINDS or hint == Seconds or get_origin(hint) is Literal else None


class Late:
    """Stands in a spec's field until `settled` replaces it."""

    def __init__(self, label: str, kind: Any, template: Dynamic) -> None:
        self._label, self._kind, self._template = label, kind, template

    async def value(self, context: Context) -> Any:
        """None if it renders to nothing."""
        if not (text := (await context.text(self._template)).strip()):
            return None
        if self._kind == Seconds:
            return seconds_of(text, self._template.at)
        choices = {each.lower(): each for each in get_args(self._kind)}
        if text.lower() in choices:
            return choices[text.lower()]
        cause, at = f"{self._label} cannot be {text[:60]!r}", self._template.at
        if choices:
            raise FlowmillError("bad-value", cause, nearest(text, choices.values()), at)
        try:
            return typed(KINDS[self._kind], text)
        except ValueError as error:
            raise FlowmillError("bad-value", f"{cause}: {error}", "correct its template", at) from None


def has_late(value: Any) -> bool:
    return isinstance(value, Late) or (isinstance(value, Spec) and any(map(has_late, vars(value).values())))


def unsettled(spec: S) -> S:
    """A copy with the property's default for every `Late`."""
    result = copy(spec)
    for name, value in vars(spec).items():
        if has_late(value):
            setattr(result, name, unsettled(value) if isinstance(value, Spec) else getattr(type(spec), name, None))
    return result


async def settled(spec: S, context: Context, only: Container[str] | None = None) -> S:
    """A copy with every `Late` rendered, at any depth. One that gives nothing leaves the property's default."""
    result = copy(spec)
    for name, value in vars(spec).items():
        if only is not None and name not in only:
            continue
        if isinstance(value, Late):
            given = await value.value(context)
            setattr(result, name, getattr(type(spec), name, None) if given is None else given)
        elif has_late(value):
            setattr(result, name, await settled(value, context))
    return result
