"""A run and its records as the format's execution JSON."""

import re
import time
from collections.abc import Iterable
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.run import ROOT, Record, Run, State
from flowmill.engine.history import DECISION, INHERITED, QUESTION, merged
from flowmill.formats.flow.dynamic import iso_duration
from flowmill.formats.flow.names import instant, labels_of
from flowmill.formats.flow.scope import HIDDEN, METRICS, STATES, TRIGGER, original_id, task_run_id
from flowmill.formats.flow.sla import OVERDUE, VIOLATED
from flowmill.formats.flow.specs import Flow

__all__ = ["TRIGGER", "execution_of", "state_of", "task_id_of", "task_run_id"]

MARKS = re.compile(r"[\[{~!].*")
ROUND_OR_HANDLING = re.compile(r"(\{|!!?)(\d+)")
NOTICEABLE_WAIT = 0.25
"""Seconds in a lane from which a run's history says that it was queued."""

Change = tuple[str, float]


def execution_of(flow: Flow, run: Run, records: list[Record]) -> Values:
    """`flow` is the revision that the run uses (`files.flow_of(definition)`), and `records` its whole journal.

    Nothing is masked.
    """
    tasks = _attempts(records)
    root = [record for record in records if record.path == ROOT]
    details = {key: value for record in root for key, value in (record.details or {}).items()}
    shown = [path for path in _standing(tasks, run) if not task_id_of(path).startswith(HIDDEN)]
    specs = {task.id: task for task in flow.all_tasks()}
    outputs = run.outputs or (root[-1].outputs if root and run.state.finished else None)
    return _without_empty(
        {
            "id": run.id,
            "namespace": flow.namespace,
            "flowId": flow.id,
            "flowRevision": run.revision,
            "inputs": details.get(DECISION) or run.inputs or (root[0].inputs if root else None) or {},
            "outputs": outputs or None,
            "labels": [{"key": key, "value": value} for key, value in labels_of(run).items()],
            "trigger": details.get(INHERITED, {}).get(TRIGGER),
            "parentId": run.labels.get("system.replayOf"),
            "originalId": original_id(run),
            "deleted": False,
            "state": _state(_run_history(run, records, tasks)),
            "taskRunList": [_task_run(run, tasks[path], specs.get(task_id_of(path))) for path in shown],
        }
    )


def state_of(run: Run, records: Iterable[Record] | None = None) -> str:
    """By the format's names. Only with `records` is a run that sleeps or waits to retry told from a paused one."""
    if run.state is State.QUEUED:
        return "RESTARTED" if run.restarts else "QUEUED" if _has_queued(run) else "CREATED"
    if run.state is State.PAUSED and records is not None:
        last = [attempts[-1] for attempts in _attempts(records).values()]
        if not any(record.state is State.PAUSED and _asks(record) for record in last):
            return "RETRYING" if any(record.state is State.RETRYING for record in last) else "RUNNING"
    by_rule = run.state is State.CANCELLED and run.error and run.error.code in ("concurrency-limit", VIOLATED)
    if by_rule or (run.state is State.FAILED and not run.restarts and run.labels.get(OVERDUE) == "CANCEL"):
        return "CANCELLED"
    return STATES[run.state]


def task_id_of(path: str) -> str:
    return MARKS.sub("", path.rpartition("/")[2])


def _attempts(records: Iterable[Record]) -> dict[str, list[Record]]:
    tasks: dict[str, list[Record]] = {}
    for record in records:
        if record.path != ROOT:
            attempts = tasks.setdefault(record.path, [])
            if attempts and attempts[-1].attempt == record.attempt:
                attempts[-1] = merged(attempts[-1], record)
            else:
                attempts.append(record)
    return tasks


def _standing(tasks: dict[str, list[Record]], run: Run) -> list[str]:
    """In the order they started, less earlier rounds of a WaitFor and the closing tasks from before a restart."""
    marks = {path: [((path[: m.start()], m[1]), int(m[2])) for m in ROUND_OR_HANDLING.finditer(path)] for path in tasks}
    latest: dict[tuple[str, str], int] = {}
    for key, number in (mark for each in marks.values() for mark in each):
        latest[key] = max(latest.get(key, 0), number)
    for owner, mark in latest:
        state, error = (tasks[owner][-1].state, tasks[owner][-1].error) if owner in tasks else (run.state, run.error)
        if mark == "!" and state.ok and not error:
            latest[owner, mark] = 0
    paths = [path for path in tasks if all(latest[key] == number for key, number in marks[path])]
    return sorted(paths, key=lambda path: tasks[path][0].started)


def _task_run(run: Run, attempts: list[Record], task: Any) -> Values:
    last, namespace_and_id = attempts[-1], run.name.partition("/")
    above = MARKS.sub("", (parts := last.path.rpartition("/")[0].rpartition("/"))[2])
    above = "" if above.startswith(HIDDEN) else above
    outputs = last.outputs
    if not outputs and task and DECISION in (last.details or {}) and not last.state.finished:
        outputs = task.outputs_while_running((last.details or {})[DECISION])
    histories = [_attempt_history(run, record, record is last) for record in attempts]
    whole = [("CREATED", attempts[0].started)]
    for record, history in zip(attempts, histories, strict=True):
        whole += history[1:] + ([("RETRYING", history[-1][1])] if record.state is State.RETRYING else [])
    return _without_empty(
        {
            "id": task_run_id(run.id, last.path),
            "executionId": run.id,
            "namespace": namespace_and_id[0],
            "flowId": namespace_and_id[2],
            "taskId": task_id_of(last.path),
            "parentTaskRunId": task_run_id(run.id, parts[0] + parts[1] + above) if above else None,
            "value": (last.inputs or {}).get("value"),
            "attempts": [
                _without_empty({"state": _state(history), METRICS: (record.details or {}).get(METRICS)})
                for record, history in zip(attempts, histories, strict=True)
            ],
            "outputs": outputs or None,
            "state": _state(whole),
        }
    )


def _attempt_history(run: Run, record: Record, is_last: bool) -> list[Change]:
    history = [("CREATED", record.started)]
    if record.state is not State.SKIPPED:
        history.append(("RUNNING", record.started))
    if _asks(record):
        history.append(("PAUSED", record.started))
    if record.state.finished:
        state = "FAILED" if record.state is State.RETRYING else STATES[record.state]
        history.append((state, record.finished or record.started))
    elif run.state.finished or not is_last:
        history.append(("KILLED", run.finished or record.started))
    elif _asks(record) and record.state is State.RUNNING:
        history.append(("RUNNING", record.started))
    return history


def _run_history(run: Run, records: list[Record], tasks: dict[str, list[Record]]) -> list[Change]:
    history = [("CREATED", run.created)]
    if _has_queued(run):
        history.append(("QUEUED", run.created))
    if run.started:
        middle = [("RUNNING", run.started)]
        for record in (record for attempts in tasks.values() for record in attempts if _asks(record)):
            middle.append(("PAUSED", record.started))
            if record.state is not State.PAUSED:
                below = (each[0].started for path, each in tasks.items() if path.startswith(f"{record.path}/"))
                middle.append(("RUNNING", min(below, default=record.finished or time.time())))
        for record in records[1:]:
            if record.path == ROOT and record.state is State.QUEUED:
                middle += [("RESTARTED", record.started), ("RUNNING", record.started)]
            elif record.path == ROOT and record.finished and record is not records[-1]:
                middle.append((STATES[record.state], record.finished))
        history += sorted(middle, key=lambda change: change[1])
    if (current := state_of(run, records)) != history[-1][0]:
        history.append((current, run.finished or history[-1][1]))
    return history


def _has_queued(run: Run) -> bool:
    is_refused = run.error is not None and run.error.code == "concurrency-limit"
    waited = (run.started or run.finished or time.time()) - run.created
    return bool(run.lane) and not is_refused and waited > NOTICEABLE_WAIT


def _asks(record: Record) -> bool:
    return QUESTION in (record.details or ())


def _state(history: list[Change]) -> Values:
    (_, start), (current, end) = history[0], history[-1]
    has_ended = current in ("SUCCESS", "WARNING", "FAILED", "KILLED", "CANCELLED", "RETRIED", "SKIPPED")
    return _without_empty(
        {
            "current": current,
            "histories": [{"state": state, "date": instant(moment)} for state, moment in history],
            "startDate": instant(start),
            "endDate": instant(end) if has_ended else None,
            "duration": iso_duration(max((end if has_ended else time.time()) - start, 0)),
        }
    )


def _without_empty(values: Values) -> Values:
    return {key: value for key, value in values.items() if value is not None}
