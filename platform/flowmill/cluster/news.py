"""A run's live events, on their way from a worker to the process that started it."""

import asyncio
from typing import Any

from flowmill.core.caller import Progress
from flowmill.core.codec import decode, encode
from flowmill.core.problem import FlowmillError
from flowmill.core.run import ROOT, Event, LogLine, Run
from flowmill.engine import records
from flowmill.stores.handover import Handover
from flowmill.stores.store import Store

GATHERING = 0.03
"""Seconds for which events wait for others to share their commit."""


class Announcer:
    """A listener. A run's last events are committed ahead of its end, so whoever sees the end has them all."""

    def __init__(self, store: Store, handover: Handover, sealer: records.Sealer, channel: str) -> None:
        self._store, self._handover, self._sealer, self._channel = store, handover, sealer, channel
        self._pending: list[bytes] = []

    def __call__(self, event: Event) -> None:
        kind, run, path, data = event
        if not self._pending:
            asyncio.get_running_loop().call_later(GATHERING, self._send)
        plain = records.plain(data) if kind == "end" else list(data) if isinstance(data, tuple) else data
        who = [run.id, run.kind, run.name, run.revision, run.version, run.created, run.parent, run.depth]
        try:
            self._pending.append(encode([kind, who, path, plain]))
        except FlowmillError:
            return  # the journal refuses it too, and the task fails for that
        if kind == "end" and path == ROOT:
            self._send()

    def _send(self) -> None:
        if self._pending:
            news, self._pending = self._sealer.seal(encode(self._pending)), []
            sent = self._store.commit(self._handover.announcing(self._channel, news))
            sent.add_done_callback(lambda done: done.exception())  # events are a courtesy


def events_in(news: bytes, sealer: records.Sealer, own: Run) -> list[Event]:
    return [_event(own, *decode(each)) for each in decode(sealer.unseal(news))]


def _event(own: Run, kind: Any, who: list[Any], path: str, data: Any) -> Event:
    *first, parent, depth = who
    run = own if first[0] == own.id else Run(*first)
    run.parent, run.depth = parent, depth
    read: Any = {"end": records.from_plain, "progress": Progress, "log": LogLine}.get(kind)
    return Event(kind, run, path, read(*data) if read else data)
