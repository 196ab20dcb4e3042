"""The pictures and PDFs that `config.attachments` names."""

import asyncio
import re
from typing import Any
from urllib.parse import unquote

from flowmill.core.problem import FlowmillError, NotFound
from flowmill.engine.attempt import Attempt
from flowmill.files import Access
from flowmill.files.bounds import real
from flowmill.files.local import run_file
from flowmill.models.media import Media, read_media
from flowmill.tasks.agents.specs import PromptConfig
from flowmill.tasks.base import TaskScope

MOST_FILES = 20
MOST_MB = 20
_CLIMBS = re.compile(r"(^|[/\\{,])\.\.($|[/\\},;?#])")


def places_in(value: Any) -> list[str]:
    places = [each for each in _listed(value) if each not in (None, "")]
    if not all(isinstance(place, str) for place in places):
        raise FlowmillError("bad-value", f"`attachments` gave {value!r:.60}", "give a path or URL, or a list of them")
    _check(len(places), 0)
    return places


async def load(places: list[str], config: PromptConfig, attempt: Attempt, scope: TaskScope) -> list[Media]:
    files, access = scope.services.files, Access(scope.variables, attempt)
    found: list[tuple[str, bytes]] = []
    for place in [_admitted(place, config, attempt, scope) for place in places]:
        size = sum(len(data) for _, data in found)
        if place.lower().startswith(("http://", "https://")):
            found.append(await _download(place, attempt, scope))
            _check(len(found), size + len(found[-1][1]))
            continue
        if not (sources := await files.list(place, access)):
            raise NotFound("file-not-found", f"no file to attach matches {place!r:.200}", "check the pattern")
        _check(len(found) + len(sources), size + sum(source.size for source in sources))
        found += [(source.url.rpartition("/")[2], await files.read(source, access)) for source in sources]
    return [await asyncio.to_thread(read_media, name, data) for name, data in found]


def _admitted(place: str, config: PromptConfig, attempt: Attempt, scope: TaskScope) -> str:
    """A computed place may be the caller's choice, and the model would tell them what is there."""
    written = config.written["attachments"]
    if "$." not in str(written) or place in _listed(written):
        return place
    if any(_is_under(place, folder, scope) for folder in _listed(config.attach_from) if folder):
        return place
    if own := run_file(place, attempt):
        return str(own)
    cause = f"the attachment {place.partition('?')[0]!r:.200} is not an upload, a file of this run, or in `attach-from`"
    fix = "name the folder or URL that it may come from, as in `attach-from: [scans/]`"
    raise FlowmillError("attachment-not-allowed", cause, fix, config.at)


def _is_under(place: str, folder: str, scope: TaskScope) -> bool:
    if _CLIMBS.search(unquote(place)) or not unquote(place).isprintable():
        return False
    if "://" in place or "://" in folder:
        return place.startswith(folder.removesuffix("/") + "/")
    project = scope.services.settings.project
    return project is not None and real(project / place).is_relative_to(real(project / folder))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


async def _download(place: str, attempt: Attempt, scope: TaskScope) -> tuple[str, bytes]:
    from flowmill.connectors.restapi.direct import direct_request, login_name, parse_url

    url = parse_url(place)
    login = scope.variables(login_name(url))
    request = direct_request("GET", url, {}, None, login, attempt.idempotency_key)
    return url.name or str(url.host), (await scope.services.connectors.send(request, attempt)).body


def _check(count: int, size: int) -> None:
    if count > MOST_FILES or size > MOST_MB * 2**20:
        cause = f"a prompt takes at most {MOST_FILES} attachments, of {MOST_MB} MB in all"
        raise FlowmillError("attachments-too-large", cause, "attach fewer or smaller files, or use `foreach`")
