"""Numbered sources in, and out those of them that the answer marks."""

import re
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError

RULE = "After each statement that comes from one of these sources, write its number in brackets, like [1]."
_CODE_OR_MARK = re.compile(r"```.*?```|`[^`\n]*`| ?\[(\d{1,4}(?:, ?\d{1,4})*)\]", re.DOTALL)


def documents_in(value: Any) -> list[Any]:
    if value is None or isinstance(value, list | tuple):
        return list(value or ())
    if isinstance(value, dict):
        return [value]
    raise FlowmillError("bad-value", f"`cite` gave {value!r:.60}", "give a list of documents, as a search does")


def listing(documents: list[Any]) -> str:
    """Each as JSON on one line, so that no document can pass for two."""
    if not documents:
        return "Sources: none were found."
    lines = (f"[{number}] {to_json(_shown(each)).decode()}" for number, each in enumerate(documents, 1))
    return "\n".join(["Sources:", *lines, "", RULE])


def cited(value: Any, documents: list[Any]) -> Values:
    """The answer with its `citations`, in order of first mention. A mark that matches no document is not among them."""
    marks = (mark for text in _texts(value) for mark in _CODE_OR_MARK.findall(text) if mark)
    numbers = dict.fromkeys(int(number) for mark in marks for number in mark.split(","))
    found = [_as_map(documents[number - 1]) | {"number": number} for number in numbers if 0 < number <= len(documents)]
    return (value if isinstance(value, dict) else {"result": value}) | {"citations": found}


def unmarked(text: str) -> str:
    """For a later turn, in which the numbers stand for other documents."""
    return _CODE_OR_MARK.sub(lambda match: "" if match[1] else match[0], text)


def _shown(document: Any) -> Any:
    """Of a stored document, only what says something to a model."""
    if isinstance(document, dict) and {"name", "value"} <= document.keys():
        return {key: document[key] for key in ("name", "metadata", "value") if document.get(key)}
    return document


def _as_map(document: Any) -> Values:
    return document if isinstance(document, dict) else {"value": document}


def _texts(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in _texts(item)]
    return [value] if isinstance(value, str) else []
