"""Keeps an outsider's run to the places that its definitions name.

A caller's text can be decoded, or passed through a file or a model, so no comparison finds all that came from it.
A place that begins with a value is therefore refused unless the author's own words account for it.
"""

import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import orjson

from flowmill.core.jsontext import to_json
from flowmill.core.library import template_folder
from flowmill.core.namespaces import lineage
from flowmill.core.problem import FlowmillError, NotFound, Position
from flowmill.core.run import Run, family_folder
from flowmill.engine.attempt import Attempt
from flowmill.expressions.authored import each_text, marking_expression, own, pieces, plain
from flowmill.files.bounds import real
from flowmill.files.local import is_under, real_root, rehomed, run_file
from flowmill.files.patterns import is_glob
from flowmill.tasks.base import Foreach, Services, TaskScope
from flowmill.tasks.named_places import NamedPlaces, bare, names_in
from flowmill.tasks.outsiders import is_operators, outsider_of
from flowmill.tasks.spec import Spec

CLIMBS = re.compile(r"(^|[/\\])\.\.([/\\]|$)")
_SECRET = re.compile(r"\$([A-Za-z_]\w*)")
_CALLED = ("workflow", "agent", "skill", "flow")


async def check_places(
    config: Spec,
    attempt: Attempt,
    scope: TaskScope,
    *,
    reads: Collection[str] = (),
    writes: Collection[str] = (),
    among: Callable[[Any], Any] = lambda value: value,
) -> None:
    """`admit_places` for these fields of `config`. `among` picks the places out of a field's value."""
    dollar = "$" if isinstance(config, Foreach) else "$."  # what makes a text an expression

    def marked(text: str) -> Any:
        return marking_expression(text, config.at)(scope.state, scope) if dollar in text else own(text)

    def places(fields: Collection[str]) -> list[str]:
        computed = (written[field] for field in fields if dollar in str(written.get(field)))
        return [place for each in computed for place in _texts(among(each_text(each, marked)))]

    if not is_operators(attempt):
        written = {config.aliases.get(key, key.replace("-", "_")): value for key, value in config.written.items()}
        await admit_places(attempt, scope.services, config.at, reads=places(reads), writes=places(writes))


def admitter(attempt: Attempt, services: Services, at: Position) -> Callable[[list[str]], Awaitable[None]]:
    """For `Access`, where only the service finds out which values name files."""
    return partial(admit_places, attempt, services, at)


async def admit_places(
    attempt: Attempt, services: Services, at: Position | None, reads: Iterable[str] = (), writes: Iterable[str] = ()
) -> None:
    """Raises for a place that an outsider may have chosen. The places are marked text."""
    if is_operators(attempt):
        return
    # Most places begin with the author's text, and need no look at who started the run or with what.
    doubtful = [
        (each, wild)
        for is_read, places in ((True, reads), (False, writes))
        for each in places
        if (wild := _wild_values(each) if is_read else []) or _start(each) or CLIMBS.search(plain(each))
        if not _is_the_runs(plain(each), attempt, services, is_read=is_read)
    ]
    if not doubtful or not (outsider := await outsider_of(attempt, services)):
        return
    named = await _named(outsider.root, attempt, services)
    said = {bare(text).strip("/").casefold() for text in _texts(outsider.sent)} - {""}
    for each, wild in doubtful:
        if not _is_named(each, wild, named, said, _spellings(plain(each), attempt, services)):
            cause = f"{plain(each).partition('?')[0]!r:.200} may be the caller's choice, who may not choose a path"
            fix = 'give an upload; or in the definition spell out the folder, as in f"inbox/{$.(name)}"'
            raise FlowmillError("place-not-allowed", cause, fix, at)


def _is_named(marked: str, wild: list[str], named: NamedPlaces, said: set[str], spellings: list[str]) -> bool:
    if any(map(named.is_whole, spellings)):
        return True
    if CLIMBS.search(place := plain(marked)):
        return False
    if not all(map(named.is_whole, wild)) and not any(map(named.has_glob, spellings)):
        return False
    if not (start := _start(marked)) or named.is_whole(start):
        return True
    # A folder that one task names is not thereby open to what the caller types for another.
    place = bare(place).strip("/").casefold()
    return any(map(named.holds, spellings)) and not any(place.startswith(text) or place in text for text in said)


def _start(marked: str) -> str:
    """The value that it begins with, if it does not begin with the author's text."""
    return next((piece for piece, is_authors in pieces(marked)[:1] if not is_authors), "")


def _wild_values(marked: str) -> list[str]:
    return [piece for piece, is_authors in pieces(marked) if not is_authors and is_glob(piece)]


def _is_the_runs(place: str, attempt: Attempt, services: Services, *, is_read: bool) -> bool:
    """Whether it is an upload, or in the run's folder."""
    if "\0" in place:
        return False
    if not os.path.isabs(place):  # which is looked for in the project first
        project = services.settings.project
        return is_read and not (project and os.path.lexists(project / place)) and bool(run_file(place, attempt))
    folder = real(family_folder(attempt.folder()))
    return is_under(real(rehomed(place, services.settings.home)), folder) or bool(run_file(place, attempt))


def _spellings(place: str, attempt: Attempt, services: Services) -> list[str]:
    """A task gives the whole path of a file that its definition named from the project, or among the samples."""
    roots = services.settings.project, attempt.samples and template_folder(attempt.samples)
    return [place, *(place.removeprefix(f"{real_root(root)}/") for root in roots if root)]


async def _named(root: Run, attempt: Attempt, services: Services) -> NamedPlaces:
    """By the definitions that the run may call, and by the settings and secrets that those are given."""
    settings, plan = services.settings, attempt.walk.plan
    names = [*names_in([dict(settings.flow_globals), list(settings.plugin_defaults)])]
    wanted = [(root.kind, root.name, root.version), (plan.kind, plan.name, attempt.run.version)]
    for kind, name, version in wanted:  # grows as it is walked
        with suppress(NotFound):
            found = await services.look_up(kind, name, version)
            written, secrets = _read(to_json(found.written))
            values = await services.secrets.values(secrets, found.namespace)
            shared = [settings.namespaces.get(each) for each in lineage(found.namespace)]
            names += [*written, *filter(None, values.values()), *names_in(shared)]
            called = {(each.kind, each.name, version) for each in found.references() if each.kind in _CALLED}
            wanted += called.difference(wanted)
    return NamedPlaces(names)


@lru_cache(256)
def _read(definition: bytes) -> tuple[list[str], list[str]]:
    """The places and the secrets that it names."""
    written = orjson.loads(definition)
    return [*names_in(written)], [match[1] for text in _texts(written) if (match := _SECRET.fullmatch(text.strip()))]


def _texts(value: Any) -> list[str]:
    found: list[str] = []
    each_text(value, found.append)
    return found
