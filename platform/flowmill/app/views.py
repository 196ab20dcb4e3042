"""What doors show: plain forms that JSON can carry as they are. Times are ISO 8601, in UTC."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal, NotRequired, TypedDict

from flowmill.core.definition import Definition
from flowmill.core.jsontext import jsonable
from flowmill.core.problem import Problem
from flowmill.core.run import LogLine, Record, Run
from flowmill.core.usage import Usage

if TYPE_CHECKING:
    from flowmill.access.secrets import SecretName
    from flowmill.app.templates import Installed
    from flowmill.stores.definitions import Saved
    from flowmill.stores.documents import Collection, Document

Json = dict[str, Any]


class ProblemView(TypedDict):
    code: str
    severity: Literal["error", "warning"]
    cause: str
    fix: str
    file: str | None
    line: int | None
    column: int | None


class UsageView(TypedDict):
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None


class RunView(TypedDict):
    id: str
    kind: str
    name: str
    revision: int
    state: str
    interrupted: bool
    """Unfinished, with nobody to carry it on."""
    parent: str | None
    user: str
    """Who started it. Empty for someone at the server's machine."""
    project: str
    """The one that pays."""
    labels: dict[str, str]
    created: str
    started: str | None
    finished: str | None
    seconds: float | None
    usage: list[UsageView]
    error: ProblemView | None


class RunDetail(RunView):
    inputs: Json
    outputs: Json
    edited: list[str]
    """For a run that can be resumed, the definitions it uses that have changed since, each as `kind name`."""


class TaskView(TypedDict):
    path: str
    attempt: int
    state: str
    started: str
    finished: str | None
    seconds: float | None
    inputs: Json
    outputs: Json
    details: Json
    usage: list[UsageView]
    error: ProblemView | None


class LogView(TypedDict):
    time: str
    level: str
    path: str
    message: str


class DefinitionView(TypedDict):
    kind: str
    name: str
    revision: int
    title: str
    namespace: str
    labels: dict[str, str]
    saved: str
    author: str
    """Empty for someone at the server's machine, and for a project's file."""
    file: str
    line: int
    template: str | None
    in_project: bool


class DefinitionDetail(DefinitionView):
    source: str
    """The text of the file that holds it, perhaps among others."""
    body: Json
    """What stands under its root key."""
    attachment: str
    """A connector's script or OpenAPI document."""


class SavedView(TypedDict):
    kind: str
    name: str
    revision: int
    change: str


class InstalledView(TypedDict):
    template: str | None
    definitions: list[SavedView]
    documents: list[str]
    warnings: list[ProblemView]
    missing_secrets: list[str]
    host_code: list[str]


class CollectionView(TypedDict):
    name: str
    documents: int
    embedded: int
    model: str | None


class DocumentView(TypedDict):
    _id: str
    name: str
    value: Any
    metadata: Json
    created: str
    updated: str
    similarity_score: NotRequired[float]
    score: NotRequired[float]
    """What a hybrid or reranked search is ordered by."""


class SecretView(TypedDict):
    name: str
    source: str


class CheckView(TypedDict):
    name: str
    status: Literal["ok", "warning", "error"]
    detail: str
    fix: str


def problem_view(problem: Problem) -> ProblemView:
    file, line, column = problem.at or ("", 0, 0)
    return ProblemView(
        code=problem.code,
        severity=problem.severity,
        cause=problem.cause,
        fix=problem.fix,
        file=file or None,
        line=line or None,
        column=column or None,
    )


def run_view(run: Run, *, interrupted: bool = False) -> RunView:
    return RunView(
        id=run.id,
        kind=run.kind,
        name=run.name,
        revision=run.revision,
        state=run.state.value,
        interrupted=interrupted,
        parent=run.parent,
        user=run.origin.user,
        project=run.project,
        labels=run.labels,
        created=iso_time(run.created),
        started=iso_time(run.started) if run.started else None,
        finished=iso_time(run.finished) if run.finished else None,
        seconds=_seconds(run.started, run.finished),
        usage=_usage(run.usage),
        error=problem_view(run.error) if run.error else None,
    )


def run_detail(run: Run, *, interrupted: bool = False, edited: Sequence[str] = ()) -> RunDetail:
    view = run_view(run, interrupted=interrupted)
    return {**view, "inputs": jsonable(run.inputs), "outputs": jsonable(run.outputs), "edited": list(edited)}


def task_view(record: Record) -> TaskView:
    return TaskView(
        path=record.path,
        attempt=record.attempt,
        state=record.state.value,
        started=iso_time(record.started),
        finished=iso_time(record.finished) if record.finished else None,
        seconds=_seconds(record.started, record.finished),
        inputs=jsonable(record.inputs or {}),
        outputs=jsonable(record.outputs or {}),
        details=jsonable(record.details or {}),
        usage=_usage(record.usage or ()),
        error=problem_view(record.error) if record.error else None,
    )


def log_view(line: LogLine) -> LogView:
    return LogView(time=iso_time(line.time), level=line.level, path=line.path, message=line.message)


def definition_view(definition: Definition) -> DefinitionView:
    return DefinitionView(
        kind=definition.kind,
        name=definition.name,
        revision=definition.revision,
        title=str(definition.body.get("title") or ""),
        namespace=definition.namespace,
        labels=_labels(definition.body.get("labels")),
        saved=iso_time(definition.saved),
        author=definition.author,
        file=definition.at.file,
        line=definition.at.line,
        template=definition.template or None,
        in_project=bool(definition.project_file),
    )


def definition_detail(definition: Definition) -> DefinitionDetail:
    view, body = definition_view(definition), jsonable(definition.body)
    return {**view, "source": definition.source, "body": body, "attachment": definition.attachment}


def saved_view(saved: "Saved") -> SavedView:
    return SavedView(kind=saved.kind, name=saved.name, revision=saved.revision, change=saved.change)


def installed_view(installed: "Installed", secrets: Iterable["SecretName"]) -> InstalledView:
    """`secrets` are those that have a value."""
    return InstalledView(
        template=installed.template or None,
        definitions=[saved_view(saved) for saved in installed.definitions],
        documents=installed.documents,
        warnings=[problem_view(warning) for warning in installed.warnings],
        missing_secrets=sorted(set(installed.secrets) - {secret.name for secret in secrets}),
        host_code=installed.host_code,
    )


def collection_view(collection: "Collection") -> CollectionView:
    name, documents, embedded, model = collection
    return CollectionView(name=name, documents=documents, embedded=embedded, model=model)


def document_view(document: "Document") -> DocumentView:
    view = DocumentView(
        _id=document["_id"],
        name=document["name"],
        value=jsonable(document["value"]),
        metadata=jsonable(document["metadata"]),
        created=document["created"].replace(tzinfo=UTC).isoformat(),
        updated=document["updated"].replace(tzinfo=UTC).isoformat(),
    )
    if "similarity_score" in document:
        view["similarity_score"] = document["similarity_score"]
    if "score" in document:
        view["score"] = document["score"]
    return view


def secret_view(secret: "SecretName") -> SecretView:
    return SecretView(name=secret.name, source=secret.source)


def _labels(written: Any) -> dict[str, str]:
    """A flow may write them as a list."""
    if isinstance(written, list):
        written = {each.get("key"): each.get("value") for each in written if isinstance(each, dict)}
    return {str(key): str(value) for key, value in written.items()} if isinstance(written, dict) else {}


def _usage(usage: Iterable[Usage]) -> list[UsageView]:
    return [
        UsageView(model=u.model, calls=u.calls, input_tokens=u.input_tokens, output_tokens=u.output_tokens, cost=u.cost)
        for u in usage
    ]


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def epoch(moment: datetime | None) -> float | None:
    """A time with no zone is in UTC."""
    return None if moment is None else moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _seconds(started: float | None, finished: float | None) -> float | None:
    return round(finished - started, 6) if started and finished else None
