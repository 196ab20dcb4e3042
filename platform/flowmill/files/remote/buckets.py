"""The buckets in use, each connected once for each set of credentials."""

import asyncio
import json
import re
from importlib import import_module

from obstore.exceptions import BaseError

from flowmill.core.problem import FlowmillError
from flowmill.files.remote.bucket import Bucket
from flowmill.files.remote.host import Given, Host, refuse_unknown
from flowmill.files.source import Access

MOST_KEPT = 256


class Buckets:
    """Each scheme has a module of its name here, with `VARIABLES` and `connect`."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._kept: dict[tuple[object, ...], asyncio.Task[Bucket]] = {}

    async def get(self, scheme: str, name: str, access: Access) -> Bucket:
        if not re.fullmatch(r"[A-Za-z0-9$][\w.-]{0,254}", name, re.ASCII):
            # The name stays out of the message: people put keys there.
            fix = f"write {scheme}://bucket/key, and give keys and endpoints in context-variables"
            raise FlowmillError("bad-url", f"what follows {scheme}:// is not a bucket's name", fix)
        variables = access.variables(f"{scheme}://{name}")
        given = {key: _text(value) for key, value in variables.items()}
        key = (scheme, name, *sorted(given.items()))
        task = self._kept.pop(key, None)
        if task is None or (task.done() and (task.cancelled() or task.exception() or task.result().is_stale)):
            task = asyncio.create_task(self._connect(scheme, name, given))
        self._kept[key] = task
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        return await asyncio.shield(task)

    async def _connect(self, scheme: str, name: str, given: Given) -> Bucket:
        cloud, root = import_module(f"{__package__}.{scheme}"), f"{scheme}://{name}"
        refuse_unknown(root, given, cloud.VARIABLES)
        try:
            return Bucket(root, await cloud.connect(name, {k: v for k, v in given.items() if v}, self._host))
        except (BaseError, ValueError, OSError) as error:
            # Its words may quote a key.
            reason = error.strerror if isinstance(error, OSError) else "they are not in the form expected"
            cause = f"the credentials for {root} cannot be read: {reason}"
            raise FlowmillError("bad-credentials", cause, "copy them again, whole") from None


def _text(value: object) -> str:
    """A key file may be given as a mapping, and an id as a number."""
    return json.dumps(value) if isinstance(value, dict) else "" if value is None else str(value).strip()
