"""The pictures and PDFs that `config.attachments` names."""

import asyncio
from typing import Any

from flowmill.core.problem import FlowmillError, NotFound
from flowmill.engine.attempt import Attempt
from flowmill.models.media import Media, read_media
from flowmill.tasks.base import TaskScope

MOST_FILES = 20
MOST_MB = 20


def places_in(value: Any) -> list[str]:
    places = [each for each in (value if isinstance(value, list | tuple) else [value]) if each not in (None, "")]
    if not all(isinstance(place, str) for place in places):
        raise FlowmillError("bad-value", f"`attachments` gave {value!r:.60}", "give a path or URL, or a list of them")
    _check(len(places), 0)
    return places


async def load(places: list[str], attempt: Attempt, scope: TaskScope) -> list[Media]:
    from flowmill.files import Access

    files, access = scope.services.files, Access(scope.variables, attempt)
    found: list[tuple[str, bytes]] = []
    for place in places:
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


async def _download(place: str, attempt: Attempt, scope: TaskScope) -> tuple[str, bytes]:
    from flowmill.connectors.restapi.direct import direct_request, parse_url

    url = parse_url(place)
    login = scope.variables(f"{url.scheme}://{url.host_port_subcomponent}")
    request = direct_request("GET", url, {}, None, login, attempt.idempotency_key)
    return url.name or str(url.host), (await scope.services.connectors.send(request, attempt)).body


def _check(count: int, size: int) -> None:
    if count > MOST_FILES or size > MOST_MB * 2**20:
        cause = f"a prompt takes at most {MOST_FILES} attachments, of {MOST_MB} MB in all"
        raise FlowmillError("attachments-too-large", cause, "attach fewer or smaller files, or use `foreach`")
