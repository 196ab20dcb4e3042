"""What a notice says. It names tasks and keys, and quotes no input, output or setting."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

from flowmill.core.codec import Values
from flowmill.core.definition import Definition
from flowmill.core.problem import Problem
from flowmill.triggers.notices import Note

LONGEST_CAUSE = 1000
MOST_CHANGES = 20
HEADLINES = {"failed": "failed", "success": "succeeded", "warning": "succeeded, with warnings", "": "is late"}


class News(NamedTuple):
    subject: str
    text: str
    facts: Values
    """The same, for a program."""


def news_of_run(note: Note) -> News:
    subject = f"{note.kind.title()} {note.name} {HEADLINES[note.state]}"
    what = f"had not finished after {_span(note.after)}, at" if note.after else "ended at"
    lines = [f"Run {note.run} (revision {note.revision}) {what} {_moment(note.time)}."]
    facts = _facts(note.event, note.kind, note.name, note.revision, note.time) | {"run": note.run}
    if note.error:
        problem = Problem.from_plain(note.error)
        cause = problem.cause[:LONGEST_CAUSE]
        lines += [""]
        told = {"Error": f"{cause} [{problem.code}]", "Where": problem.at, "Fix": problem.fix}
        lines += [f"{label}: {text}" for label, text in told.items() if text]
        facts |= {"error": {"code": problem.code, "cause": cause, "fix": problem.fix}}
    lines += ["", f"To look at it: flowmill runs show {note.run}"]
    if note.event == "failure" and note.scope != "child":
        lines.append(f"To go on from there: flowmill runs resume {note.run}")
    return News(subject, "\n".join(lines), facts)


def news_of_save(new: Definition, old: Definition | None) -> News:
    who = f"from the file {new.project_file}" if new.project_file else f"by {new.author or 'someone at the machine'}"
    changes = _changes(old.body, new.body) if old else []
    lines = [f"Revision {new.revision} was saved {who} at {_moment(new.saved)}.", *(f"- {each}" for each in changes)]
    if len(changes) > MOST_CHANGES:
        lines[MOST_CHANGES + 1 :] = [f"- and {len(changes) - MOST_CHANGES} more"]
    facts = _facts("save", new.kind, new.name, new.revision, new.saved) | {"author": new.author, "changes": changes}
    return News(f"{new.kind.title()} {new.name} was {'changed' if old else 'added'}", "\n".join(lines), facts)


def _changes(old: Values, new: Values) -> list[str]:
    before, after = _parts(old), _parts(new)
    changes = [f"removed {part}" for part in before if part not in after]
    changes += [
        f"{'changed' if part in before else 'added'} {part}" for part in after if before.get(part) != after[part]
    ]
    return changes or ["changed the order of its parts"]


def _parts(body: Values) -> dict[str, Any]:
    parts = {f"`{key}`": value for key, value in body.items() if key not in ("tasks", "workflows")}
    for step in body.get("tasks") or body.get("workflows") or ():
        parts.setdefault(f"the task {step.get('name')}", []).append(step)
    return parts


def _facts(event: str, kind: str, name: str, revision: int, moment: float) -> Values:
    when = datetime.fromtimestamp(moment, UTC).isoformat(timespec="seconds")
    return {"event": event, "kind": kind, "name": name, "revision": revision, "time": when}


def _moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"


def _span(seconds: float) -> str:
    size, unit = next((each for each in ((86400, "d"), (3600, "h"), (60, "m")) if seconds % each[0] == 0), (1, "s"))
    return f"{seconds / size:g}{unit}"
