"""A conversation that is kept nowhere but in its runs."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from flowmill.app.chat import chat_models, plan_of
from flowmill.app.chat_answer import answer_in
from flowmill.app.chat_inputs import chat_inputs, is_for_chat
from flowmill.app.operations import Operations
from flowmill.app.views import RunDetail
from flowmill.core.codec import Values
from flowmill.core.problem import NotFound
from flowmill.core.run import State
from flowmill.formats.workflow import spec_of
from flowmill.formats.workflow.specs import Agent, Workflow


class Exchange(NamedTuple):
    """A user's message, and the run that it started."""

    said: str
    run: RunDetail

    @property
    def answer(self) -> str | None:
        """None unless the run ended well."""
        run = self.run
        return answer_in(run["kind"], run["inputs"], run["outputs"]) if State(run["state"]).ok else None

    @property
    def other_inputs(self) -> Values:
        inputs = self.run["inputs"].items()
        return {key: value for key, value in inputs if key not in ("messages", "thread_id") and value != self.said}


async def partners(ops: Operations) -> dict[str, bool]:
    """The names that the actor may talk to, and whether each was written for that. Those that were come first."""
    models = await chat_models(ops)
    specs = await asyncio.to_thread(lambda: {each.name: spec_of(each) for each in models})
    found = {name: isinstance(spec, Workflow | Agent) and is_for_chat(spec) for name, spec in specs.items()}
    return dict(sorted(found.items(), key=lambda each: not each[1]))


async def exchanges_of(ops: Operations, name: str, run_ids: Iterable[str]) -> list[Exchange]:
    """Leaves out runs that have expired, that the actor may not see, or that were no turn with `name`."""
    found = []
    for run_id in run_ids:
        with suppress(NotFound):
            run = await ops.runs.get(run_id, whole=True)
            match run["inputs"].get("messages"):
                case [*_, {"content": str(said)}] if run["name"] == name:
                    found.append(Exchange(said, run))
    return found


async def next_inputs(ops: Operations, name: str, earlier: Sequence[Exchange], said: str, given: Values) -> Values:
    """Exchanges that got no answer are left out. Whatever keeps its own thread is sent only what is new."""
    messages: list[Values] = []
    thread = None
    for each in earlier:
        if (answer := each.answer) is not None:
            messages += [{"role": "user", "content": each.said}, {"role": "assistant", "content": answer}]
            thread = each.run["outputs"].get("thread_id") or thread
    if thread:
        messages, given = [], given | {"thread_id": str(thread)}
    return chat_inputs(await plan_of(ops, name), [*messages, {"role": "user", "content": said}], given, {})
