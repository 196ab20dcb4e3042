"""From a conversation to the inputs of a workflow or agent, which may not have been written for one."""

from functools import lru_cache
from typing import NamedTuple

from flowmill.core.codec import Values
from flowmill.core.plan import Plan
from flowmill.core.problem import FlowmillError
from flowmill.formats.workflow.input_schema import READ
from flowmill.formats.workflow.specs import Agent, Parameter, Workflow

USERS_WORDS = ("input_message", "user_message", "question", "query")
USUAL_NAMES = (*USERS_WORDS, "prompt", "message", "input", "text")
_TEXT_DEFAULT = ("'", '"', "None")


class Input(NamedTuple):
    has_default: bool
    takes_text: bool


def chat_inputs(plan: Plan, messages: list[Values], given: Values, hints: Values) -> Values:
    """`messages`, all of `given`, and those of `hints` that the definition declares.

    The last user message also goes to the one input that it can be meant for. Where that could be several, the
    request is refused.
    """
    declared = _declared(plan.root.task)
    inputs = {key: value for key, value in hints.items() if key in declared} | given | {"messages": messages}
    if not (key := _meant_for(plan.name, declared, inputs)):
        return inputs
    said = next((message["content"] for message in reversed(messages) if message["role"] == "user"), None)
    if said is None:
        cause = f"{plan.name!r} takes the last user message as `{key}`, and there is none"
        raise FlowmillError("no-user-message", cause, "add a message with the role `user`")
    return inputs | {key: said}


def is_for_chat(runnable: Workflow | Agent) -> bool:
    """Whether its inputs show that it was written to be talked to."""
    return not _declared(runnable).keys().isdisjoint(("messages", "message", *USERS_WORDS))


def _meant_for(name: str, declared: dict[str, Input], inputs: Values) -> str | None:
    texts = [key for key, each in declared.items() if each.takes_text and key != "thread_id"]
    if "messages" in declared:
        texts = [key for key in USERS_WORDS if key in texts]
    usual = [key for key in USUAL_NAMES if key in texts]
    needed = [key for key in texts if not declared[key].has_default]
    candidates = [key for key in usual[:1] or needed or texts if key not in inputs]
    if len(candidates) > 1:
        cause = f"{name!r} has several inputs that the message could be meant for: {', '.join(candidates)}"
        raise FlowmillError("ambiguous-input", cause, "give all but one of them in `metadata`")
    return candidates[0] if candidates else None


@lru_cache(512)
def _declared(runnable: Workflow | Agent) -> dict[str, Input]:
    """By the name that the caller uses, which in `city: $.get('town')` is `town`."""
    found = {}
    for key, given in (runnable.inputs if isinstance(runnable, Workflow) else runnable.context_agent).items():
        if isinstance(given, Parameter):
            is_text = given.type in ("", "str", "string", "any") and isinstance(given.default, str | None)
            found[key] = Input(given.default is not None, is_text)
        else:
            for name, default in READ.findall(given.source):
                found[name] = Input(bool(default), not default or default.startswith(_TEXT_DEFAULT))
    return found
