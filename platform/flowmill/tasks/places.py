"""Keeps a caller's text from choosing which files a task reaches, with credentials that the caller lacks."""

import re
from collections.abc import Callable
from typing import Any

from flowmill.access.rights import ENVIRONMENT
from flowmill.access.roster import Reach
from flowmill.access.users import Users
from flowmill.core.problem import FlowmillError, Position
from flowmill.core.run import LOCAL, Run
from flowmill.engine import records
from flowmill.engine.attempt import Attempt
from flowmill.expressions.authored import each_text, marking_expression, own, pieces, plain
from flowmill.files.local import run_file
from flowmill.files.patterns import is_glob
from flowmill.tasks.base import TaskScope

_CLIMBS = re.compile(r"(^|[/\\])\.\.([/\\]|$)")


def check_climb(place: str, key: str) -> None:
    if _CLIMBS.search(place):
        cause = f"`{key}` holds `..`, which could lead out of its folder"
        raise FlowmillError("bad-url", cause, "give the path without it")


async def check_places(
    written: Any,
    at: Position,
    attempt: Attempt,
    scope: TaskScope,
    *,
    among: Callable[[Any], Any] = lambda value: value,
    globs: bool = True,
) -> None:
    """Raises if the caller gave the start of a place, or a wildcard in it. `among` picks the places from the value."""

    def marked(text: str) -> Any:
        return marking_expression(text, at)(scope.state, scope) if "$." in text else own(text)

    if "$." not in str(written) or (origin := attempt.run.origin) == LOCAL or origin.token == ENVIRONMENT:
        return
    root = await _root(attempt, scope)
    if not (said := await _said_by_outsider(root, scope)):
        return
    for each in _texts(among(each_text(written, marked))):
        is_chosen = _starts_with_any(each, said) or (globs and _is_widened(each, said))
        if is_chosen and not run_file(place := plain(each), attempt):
            definition = await scope.services.look_up(root.kind, root.name, root.version)
            if not re.search(f"['\"]{re.escape(place)}\\\\?['\"]", str(definition.written)):  # as a default is
                cause = f"{place.partition('?')[0]!r:.200} comes from the caller, who may not choose a path"
                fix = 'give an upload; or in the workflow spell out the folder, as in f"inbox/{$.(name)}"'
                raise FlowmillError("place-not-allowed", cause, fix, at)


def _starts_with_any(marked: str, said: set[str]) -> bool:
    parts, place = pieces(marked), _bare(plain(marked))
    return bool(parts) and not parts[0][1] and any(place.startswith(text) or place in text for text in said)


def _is_widened(marked: str, said: set[str]) -> bool:
    wild = [_bare(piece) for piece, is_authors in pieces(marked) if not is_authors and is_glob(piece)]
    return any(is_glob(text) and (text in piece or piece in text) for piece in wild for text in said)


async def _root(attempt: Attempt, scope: TaskScope) -> Run:
    """With its inputs. Those of a child are its parent's choice."""
    if (root_id := attempt.walk.family.root) == attempt.run.id:
        return attempt.run
    await attempt.settle()
    runs = scope.services.store.runs
    root = await runs.get(root_id)
    assert root
    first, *_ = await records.load(runs, attempt.walk.ports.sealer, root_id, await runs.ends(root_id))
    root.inputs = first.inputs or {}
    return root


async def _said_by_outsider(root: Run, scope: TaskScope) -> set[str]:
    """Nothing, if whoever started the run could as well have written the path into the definition."""
    services = scope.services
    if not root.origin.token:
        event = scope.run["event"] if isinstance(scope.run["event"], dict) else {}
        is_sent = "headers" in event  # to a webhook or a broker
        return {*map(_bare, _texts([root.inputs, event.get("body")]))} - {""} if is_sent else set()
    actor = await Users(services.store, services.settings).actor_of(root.origin)
    key = await services.teams.key_of(root.kind, root.name)
    if actor and actor.has("editor") and actor.roster.reach(actor.account, key) is Reach.EDIT:
        return set()
    return {*map(_bare, _texts(root.inputs))} - {""}


def _texts(value: Any) -> list[str]:
    found: list[str] = []
    each_text(value, found.append)
    return found


def _bare(text: str) -> str:
    return text.strip().strip("/").casefold()
