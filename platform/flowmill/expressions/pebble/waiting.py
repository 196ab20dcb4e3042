"""Rendering with functions that wait, though closures cannot.

A rendering stops at such a call and starts again once the answer is known. That would be quadratic over many calls,
so after a few the rendering moves to a thread, which takes turns with the event loop and never runs beside it.
"""

from collections.abc import Callable, Mapping
from contextvars import copy_context
from queue import SimpleQueue
from threading import Thread
from typing import Any

from flowmill.expressions.pebble.scope import Functions, Node, Pending, Scope

_RESTARTS = 4


async def evaluate(node: Node, context: Mapping[str, Any], functions: Functions) -> Any:
    answers: list[Any] = []

    def fresh() -> Scope:
        scope = Scope()
        scope.names, scope.supplied, scope.answers = context, functions, answers
        return scope

    for _ in range(_RESTARTS):
        try:
            return node(fresh())
        except Pending as pending:
            result = pending.result
        answers.append(await result)
    return await _in_turns(node, fresh())


async def _in_turns(node: Node, scope: Scope) -> Any:
    """Evaluate on a thread, which hands each call of a function back to this task."""
    to_loop: SimpleQueue[tuple[str, Any]] = SimpleQueue()
    to_thread: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def relay(call: Callable[[], Any]) -> Any:
        to_loop.put(("call", call))
        answer, error = to_thread.get()
        if error:
            raise error
        return answer

    def work() -> None:
        try:
            to_loop.put(("value", node(scope)))
        except BaseException as error:
            to_loop.put(("error", error))

    scope.relay = relay
    Thread(target=copy_context().run, args=(work,), name="pebble", daemon=True).start()
    while True:
        kind, content = to_loop.get()
        if kind == "value":
            return content
        if kind == "error":
            raise content
        try:
            answer = content()
            to_thread.put((await answer if hasattr(answer, "__await__") else answer, None))
        except BaseException as error:  # cancellation too: it unwinds the thread, and comes back
            to_thread.put((None, error))
