"""Notes who changes what, and who tries to."""

import time
from collections.abc import Callable, Coroutine
from functools import wraps
from inspect import signature
from typing import Any, Concatenate, ParamSpec, TypeVar

from flowmill.app.operations import Subject
from flowmill.core.ids import new_id
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import FlowmillError
from flowmill.stores.audit import Deed

S = TypeVar("S", bound=Subject)
P = ParamSpec("P")
R = TypeVar("R")
Method = Callable[Concatenate[S, P], Coroutine[Any, Any, R]]

LONGEST = 300


def audited(
    action: str, *noted: str, named: Callable[[Any], str] | None = None
) -> Callable[[Method[S, P, R]], Method[S, P, R]]:
    """For an operation. Of its parameters only those `noted` are kept. The first is the subject, unless that is
    `named` by the result. The note is queued ahead of the change, so no change is on disk without it."""

    def wrap(method: Method[S, P, R]) -> Method[S, P, R]:
        parameters = signature(method)

        @wraps(method)
        async def noting(self: S, /, *args: P.args, **kwargs: P.kwargs) -> R:
            given, store = parameters.bind(self, *args, **kwargs).arguments, self._mill.store
            details = {name: _short(given[name]) for name in noted if given.get(name) is not None}
            subject = str(details.pop(noted[0], "")) if noted and not named else ""
            deed = Deed(new_id(), time.time(), *self._actor.origin, action, subject, details)
            ahead = store.commit(store.audit.noting(deed))
            try:
                result = await method(self, *args, **kwargs)
            except FlowmillError as error:
                await ahead
                await store.commit(store.audit.noting(deed._replace(error=error.code)))
                raise
            await ahead
            if named:
                await store.commit(store.audit.noting(deed._replace(subject=_short(named(result)))))
            return result

        return noting

    return wrap


def _short(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_short(each) for each in value[:100]]
    return value[:LONGEST].encode(errors="replace").decode() if isinstance(value, str) else jsonable(value)
