"""The editor in the browser, which holds the text and its drafts. The server sees the text only when it is sent."""

from collections.abc import Awaitable, Callable
from typing import Any, TypedDict

import nicegui.elements.codemirror  # noqa: F401 - it serves the CodeMirror that code.js imports
import orjson
from nicegui import ui
from nicegui.events import GenericEventArguments

from flowmill.core.problem import FlowmillError

MOST_PIECES = 500


class Version(TypedDict):
    revision: int
    stamp: str
    """It changes with the text. A revision does not, if only comments or layout changed."""
    source: str
    attachment: str


class Code(ui.element, component="code.js", dependencies=["drafts.js", "mirror.js"]):
    def __init__(self, stored: Version, draft_key: str, *, is_new: bool, locked: bool, attached: str | None) -> None:
        """`attached` is the attachment's language, if it may have one."""
        super().__init__()
        self.props.update({"stored": stored, "draft-key": draft_key, "is-new": is_new, "locked": locked})
        self.props["attached"] = attached
        self._pieces: list[str] = []
        self.on("piece", self._gather)

    def answer(self, request: str, reply: Callable[..., Awaitable[Any]]) -> None:
        """`reply` takes the request's fields, and what it gives goes back to the browser. A failure gives None."""

        async def respond(number: int, fields: dict[str, Any]) -> None:
            result = None
            try:
                result = await reply(**fields)
            finally:
                self.run_method("answered", number, result)

        def hear(event: GenericEventArguments) -> Awaitable[None]:
            pieces, self._pieces = self._pieces, []
            if len(pieces) != event.args["pieces"]:
                self.run_method("answered", event.args["number"], None)
                raise FlowmillError("text-lost", "the text did not arrive whole", "try again, or shorten it")
            return respond(event.args["number"], orjson.loads("".join(pieces)))

        self.on(request, hear)

    def _gather(self, event: GenericEventArguments) -> None:
        """A message holds at most a megabyte, and an attachment may be larger."""
        if event.args["index"] < MOST_PIECES:
            self._pieces[event.args["index"] :] = [event.args["text"]]
