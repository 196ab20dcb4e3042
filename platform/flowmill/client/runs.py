"""Runs and their logs."""

from __future__ import annotations

import builtins
import os
from datetime import datetime
from typing import TYPE_CHECKING

from flowmill.client.calls import (
    Call,
    Calls,
    Flavour,
    Stream,
    Subject,
    answer,
    endpoint,
    get,
    path,
    post,
    streaming,
)
from flowmill.client.events import Events
from flowmill.core.problem import FlowmillError

if TYPE_CHECKING:
    from flowmill.app.inbox import QuestionPage
    from flowmill.app.operations.runs import EventView, LogPage, RunPage
    from flowmill.app.views import Json, LogView, RunDetail, TaskView
    from flowmill.app.waits import WaitView
    from flowmill.core.caller import Level
    from flowmill.core.definition import Kind
    from flowmill.core.run import State


class Runs(Subject[Flavour]):
    """A run that fails is returned, with its `error`. Waiting goes on through a restart of the server."""

    @endpoint
    def start(
        self,
        name: str,
        inputs: Json | None = None,
        *,
        kind: Kind | None = None,
        wait: bool = True,
        idempotency_key: str | None = None,
    ) -> Calls[RunDetail]:
        """With an `idempotency_key` that this user has sent before, gives the run that it started then."""
        return answer(starting(name, inputs, kind, wait, idempotency_key))

    @endpoint
    def result(self, run_id: str) -> Calls[RunDetail]:
        """Wait for the run's end."""
        return _result(run_id)

    @endpoint
    def get(self, run_id: str, *, whole: bool = False) -> Calls[RunDetail]:
        """Unless `whole`, a value of 32 KB or more is shown as a note of its size."""
        return answer(get(path("runs", run_id), {"whole": whole}))

    @endpoint
    def list(
        self,
        *,
        name: str | None = None,
        kind: Kind | None = None,
        state: State | None = None,
        user: str | None = None,
        parent: str | None = None,
        children: bool = False,
        labels: dict[str, str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        before: str | None = None,
        limit: int = 50,
    ) -> Calls[RunPage]:
        """Newest first. For the next page, pass `next` as `before`."""
        which = {"name": name, "kind": kind, "state": state, "user": user, "parent": parent, "children": children}
        when = {"since": since, "until": until, "before": before, "limit": limit}
        label = [f"{key}={value}" for key, value in labels.items()] if labels else None
        return answer(get(path("runs"), {**which, **when, "label": label}))

    @endpoint
    def tasks(self, run_id: str, *, whole: bool = False) -> Calls[builtins.list[TaskView]]:
        return answer(get(path("runs", run_id, "tasks"), {"whole": whole}))

    @endpoint
    def logs(self, run_id: str) -> Calls[builtins.list[LogView]]:
        return answer(get(path("runs", run_id, "logs")))

    @endpoint
    def search_logs(
        self,
        words: str = "",
        *,
        level: Level | None = None,
        name: str | None = None,
        run: str | None = None,
        task: str | None = None,
        before: int | None = None,
        limit: int = 100,
    ) -> Calls[LogPage]:
        """Lines of any run that hold all of `words`, newest first."""
        query = {"words": words, "level": level, "name": name, "run": run, "task": task}
        return answer(get(path("logs"), {**query, "before": before, "limit": limit}))

    @streaming
    def follow(self, run_id: str) -> Stream[EventView]:
        """The run's tasks and log from its start, its text and progress from now on, and last the run itself."""
        return Events(run_id)

    @endpoint
    def cancel(self, run_id: str) -> Calls[RunDetail]:
        return answer(post(path("runs", run_id, "cancel")))

    @endpoint
    def label(self, run_id: str, labels: dict[str, str | None]) -> Calls[RunDetail]:
        """Set labels on a run that has ended. None removes one."""
        return answer(post(path("runs", run_id, "labels"), body={"labels": labels}, repeatable=True))

    @endpoint
    def questions(self, *, limit: int = 50) -> Calls[QuestionPage]:
        """The questions of all runs that you may answer, oldest first."""
        return answer(get(path("questions"), {"limit": limit}))

    @endpoint
    def unfinished(self) -> Calls[dict[str, int]]:
        """How many runs are `queued`, `running` and `paused`, children left out."""
        return answer(get(path("unfinished")))

    @endpoint
    def waits(self, run_id: str) -> Calls[builtins.list[WaitView]]:
        """What the run and its children are waiting for: answers, other runs, and times."""
        return answer(get(path("runs", run_id, "waits")))

    @endpoint
    def answer(self, run_id: str, answer: Json, *, task: str | None = None) -> Calls[RunDetail]:
        """Answer the question that the run, or a child of it, is waiting on. `task` picks one of several."""
        run: RunDetail = yield post(path("runs", run_id, "answer"), body={"answer": answer, "task": task})
        return run

    @endpoint
    def kept(self, name: str) -> Calls[Json]:
        """The values under a workflow's `keep`, as its next run will find them."""
        return answer(get(path("keep", name)))

    @endpoint
    def reset_kept(self, name: str, *, keys: builtins.list[str] | None = None) -> Calls[Json]:
        """Put these keys, or all, back to their first values. Gives `kept`."""
        return answer(post(path("keep", name, "reset"), body={"keys": keys}))

    @endpoint
    def reset_counter(self, name: str, *, kind: Kind | None = None) -> Calls[None]:
        """The next run of this workflow or agent has the `number` 1, and no `previous-start`."""
        return answer(post(path("counters", name, "reset"), {"kind": kind}))

    @endpoint
    def resume(self, run_id: str, *, latest: bool = False, fresh: bool = False, wait: bool = True) -> Calls[RunDetail]:
        return _steer(run_id, "resume", {"latest": latest, "fresh": fresh}, wait)

    @endpoint
    def replay(
        self, run_id: str, *, task: str | None = None, latest: bool = False, wait: bool = True
    ) -> Calls[RunDetail]:
        """A new run on the same inputs. With `task`, what came before that task is taken over and not run again."""
        return _steer(run_id, "replay", {"task": task, "latest": latest}, wait)

    @endpoint
    def prune(self, *, days: float, keep: int = 0) -> Calls[int]:
        """Delete finished runs older than `days`, or not among the last `keep`; 0 sets no limit. Gives how many."""
        return answer(post(path("runs", "prune"), body={"days": days, "keep": keep}, waits=True), "deleted")


def starting(name: str, inputs: Json | None, kind: Kind | None, wait: bool, key: str | None) -> Call:
    """It always has a key, so making it again can only find the run that it started."""
    headers = key_header(os.urandom(16).hex() if key is None else key)
    body = {"name": name, "inputs": inputs or {}, "kind": kind, "wait": wait}
    return post(path("runs"), body=body, headers=headers, repeatable=True, waits=wait)


def key_header(key: str) -> dict[str, str]:
    if not (key and key.isascii() and key.isprintable() and key == key.strip()):
        raise FlowmillError("bad-idempotency-key", f"{key[:60]!r} cannot be sent as a key", "use letters and digits")
    return {"Idempotency-Key": key}


def _steer(run_id: str, action: str, body: Json, wait: bool) -> Calls[RunDetail]:
    # The action cannot be repeated safely, but the wait can, so they are two calls.
    run: RunDetail = yield post(path("runs", run_id, action), body={**body, "wait": False})
    return (yield from _result(run["id"])) if wait else run


def _result(run_id: str) -> Calls[RunDetail]:
    return answer(get(path("runs", run_id, "result"), waits=True))
