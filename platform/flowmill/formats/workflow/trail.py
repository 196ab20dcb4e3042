"""What a line of execution knows of its way so far, apart from the state. `$.run` shows most of it."""

from collections.abc import Mapping
from typing import NamedTuple

from flowmill.core.plan import Node


class Trail(NamedTuple):
    item: int | None = None
    """Its place in the innermost loop."""
    error: str | None = None
    """That of the last task that ran."""
    errors: Mapping[str, str] = {}
    handled: tuple[tuple[Node, str], ...] = ()
    """The failures whose `errors` are running, the innermost last."""
    folder: tuple[Node, str] | None = None
    """The outermost group with `shared-folder`, and its folder's name."""

    @property
    def last_error(self) -> str | None:
        return self.error or (self.handled[-1][1] if self.handled else None)

    def handling(self, node: Node, error: str) -> "Trail":
        errors = {**self.errors, node.task.name: error}
        return self._replace(error=error, errors=errors, handled=(*self.handled, (node, error)))

    def past(self, node: Node, error: str | None, *, ran: bool) -> "Trail":
        folder = None if self.folder and self.folder[0] is node else self.folder
        if not ran:
            return self._replace(folder=folder)
        errors, name = self.errors, node.task.name
        if name in errors:
            errors = {other: text for other, text in errors.items() if other != name}
        if error:
            errors = {**errors, name: error}
        return Trail(self.item, error, errors, tuple(each for each in self.handled if each[0] is not node), folder)


CLEAR = Trail()
