"""Keeps a caller's text from choosing which files a task reaches, with credentials that the caller lacks."""

import re
from collections.abc import Callable, Collection
from typing import Any

from flowmill.access.rights import ENVIRONMENT
from flowmill.access.roster import Reach
from flowmill.access.users import Users
from flowmill.core.problem import FlowmillError
from flowmill.core.run import LOCAL, Run
from flowmill.engine import records
from flowmill.engine.attempt import Attempt
from flowmill.expressions.authored import each_text, marking_expression, own, pieces, plain
from flowmill.files.local import run_file
from flowmill.files.patterns import is_glob
from flowmill.tasks.base import Foreach, TaskScope
from flowmill.tasks.spec import Spec

CLIMBS = re.compile(r"(^|[/\\])\.\.([/\\]|$)")


async def check_places(
    config: Spec,
    attempt: Attempt,
    scope: TaskScope,
    *,
    reads: Collection[str] = (),
    writes: Collection[str] = (),
    among: Callable[[Any], Any] = lambda value: value,
) -> None:
    """Raises if the caller gave the start of a place, `..` in it, or a wildcard in one that is read.

    `reads` and `writes` name fields of `config`, and `among` picks the places out of a field's value.
    """
    dollar = "$" if isinstance(config, Foreach) else "$."  # what makes a text an expression

    def marked(text: str) -> Any:
        return marking_expression(text, config.at)(scope.state, scope) if dollar in text else own(text)

    if (origin := attempt.run.origin) == LOCAL or origin.token == ENVIRONMENT:
        return
    written = {config.aliases.get(key, key.replace("-", "_")): value for key, value in config.written.items()}
    # Most places begin with the author's text, and need no look at who started the run or with what.
    doubtful = [
        (each, wild)
        for field in (*reads, *writes)
        if dollar in str(written.get(field))
        for each in _texts(among(each_text(written[field], marked)))
        if (wild := _wild_values(each) if field in reads else []) or _is_open(each) or CLIMBS.search(plain(each))
        if not run_file(plain(each), attempt)
    ]
    if not doubtful or not (said := await _said_by_outsider(root := await _root(attempt, scope), scope)):
        return
    definition = str((await scope.services.look_up(root.kind, root.name, root.version)).written)
    for each, wild in doubtful:
        is_spelt_out = re.search(rf"['\"]{re.escape(plain(each))}\\?['\"]", definition)  # as a default is
        if _is_chosen(each, wild, said) and not is_spelt_out:
            cause = f"{plain(each).partition('?')[0]!r:.200} comes from the caller, who may not choose a path"
            fix = 'give an upload; or in the workflow spell out the folder, as in f"inbox/{$.(name)}"'
            raise FlowmillError("place-not-allowed", cause, fix, config.at)


def _is_open(marked: str) -> bool:
    """Whether it begins with a value, and not with the author's text."""
    return any(not is_authors for _, is_authors in pieces(marked)[:1])


def _wild_values(marked: str) -> list[str]:
    return [_bare(piece) for piece, is_authors in pieces(marked) if not is_authors and is_glob(piece)]


def _is_chosen(marked: str, wild: list[str], said: set[str]) -> bool:
    place = _bare(plain(marked))
    return (
        bool(CLIMBS.search(place))
        or any(is_glob(text) and (text in piece or piece in text) for piece in wild for text in said)
        or (_is_open(marked) and any(place.startswith(text) or place in text for text in said))
    )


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
