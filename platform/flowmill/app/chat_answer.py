"""Which of a run's outputs is its answer in a conversation."""

from typing import Any

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.run import Run
from flowmill.formats.workflow.specs import STATUS

ANSWER_KEYS = ("response_text", "content", "message", "result", "answer")
NEVER_THE_ANSWER = (STATUS, "thread_id", "document_id")
EMPTY: tuple[Any, ...] = (None, "", [], {})


def answer_of(run: Run) -> str:
    return answer_in(run.kind, run.inputs, run.outputs)


def answer_in(kind: str, inputs: Values, outputs: Values) -> str:
    if kind != "workflow":
        # An agent's outputs are its whole state, and what the user said is no answer.
        outputs = {key: value for key, value in outputs.items() if key not in inputs or inputs[key] != value}
    answer = pick_answer(outputs)
    return answer if isinstance(answer, str) else to_json(answer).decode()


def pick_answer(outputs: Values) -> Any:
    """The first of `ANSWER_KEYS` that is not empty, else the only assistant message or text, else them all."""
    for key in ANSWER_KEYS:
        if outputs.get(key) not in EMPTY:
            return _said(outputs[key]) or outputs[key]
    others = [outputs[key] for key in outputs if key not in NEVER_THE_ANSWER and outputs[key] not in EMPTY]
    texts = [*filter(None, map(_said, others))] or [value for value in others if isinstance(value, str)]
    return texts[0] if len(texts) == 1 else {key: outputs[key] for key in outputs if key != STATUS}


def _said(value: Any) -> Any:
    """The content of an assistant's message, also of one that is alone in a list, ready to be added to a thread."""
    message = value[0] if isinstance(value, list) and len(value) == 1 else value
    return message.get("content") if isinstance(message, dict) and message.get("role") == "assistant" else None
