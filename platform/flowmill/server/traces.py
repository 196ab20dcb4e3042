"""OpenTelemetry traces, built from a run's journal after it has ended. They hold no inputs, outputs or messages."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from flowmill.app.mill import Flowmill
from flowmill.core.extras import extra
from flowmill.core.run import Record, Run, State
from flowmill.core.usage import total
from flowmill.engine.history import CHILD

log = logging.getLogger("flowmill")

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
MOST_WAITING = 10_000
RUNS_AT_ONCE = 100
SPANS_AT_ONCE = 512
FLUSH_SECONDS = 3.0


class Span(NamedTuple):
    name: str
    start: float
    end: float
    attributes: dict[str, Any]
    children: list["Span"]


class Exporter:
    def __init__(self, environ: Mapping[str, str]) -> None:
        with extra("otel"):
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import SimpleSpanProcessor
            from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
            from opentelemetry.util.re import parse_env_headers
        headers = dict(parse_env_headers(environ.get("OTEL_EXPORTER_OTLP_HEADERS", ""), liberal=True))
        self._remote = OTLPSpanExporter(f"{environ[ENDPOINT].rstrip('/')}/v1/traces", headers=headers)
        # The SDK's own batching drops what does not fit its queue, and one long loop would not.
        self._made = InMemorySpanExporter()
        resource = Resource.create({"service.name": environ.get("OTEL_SERVICE_NAME") or "flowmill"})
        provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        provider.add_span_processor(SimpleSpanProcessor(self._made))
        self._tracer = provider.get_tracer("flowmill")

    def send(self, roots: list[Span]) -> None:
        """Blocks."""
        self._made.clear()
        for root in roots:
            self._make(root, None)
        spans = self._made.get_finished_spans()
        for start in range(0, len(spans), SPANS_AT_ONCE):
            self._remote.export(spans[start : start + SPANS_AT_ONCE])

    def close(self) -> None:
        self._remote.shutdown()  # type: ignore[no-untyped-call]

    def _make(self, span: Span, parent: Any) -> None:
        from opentelemetry.trace import StatusCode, set_span_in_context

        made = self._tracer.start_span(span.name, parent, attributes=span.attributes, start_time=int(span.start * 1e9))
        if span.attributes["flowmill.state"] == State.FAILED:
            made.set_status(StatusCode.ERROR)
        for child in span.children:
            self._make(child, set_span_in_context(made))
        made.end(int(span.end * 1e9))


@asynccontextmanager
async def tracing(mill: Flowmill) -> AsyncIterator[None]:
    """Does nothing unless the endpoint is set. If the collector falls far behind, runs go untraced and never wait."""
    if not mill.settings.environ.get(ENDPOINT):
        yield
        return
    exporter = Exporter(mill.settings.environ)
    ended: asyncio.Queue[str] = asyncio.Queue(MOST_WAITING)

    def observe(run: Run) -> None:
        if run.parent is None and not ended.full():
            ended.put_nowait(run.id)

    mill.engine.observers.append(observe)
    sender = asyncio.create_task(_send(mill, ended, exporter))
    try:
        yield
    finally:
        mill.engine.observers.remove(observe)
        with suppress(TimeoutError):
            await asyncio.wait_for(ended.join(), FLUSH_SECONDS)
        sender.cancel()
        exporter.close()


async def _send(mill: Flowmill, ended: asyncio.Queue[str], exporter: Exporter) -> None:
    while True:
        ids = [await ended.get(), *(ended.get_nowait() for _ in range(min(ended.qsize(), RUNS_AT_ONCE)))]
        try:
            roots = [span for run_id in ids for span in await _run_span(mill, run_id)]
            await asyncio.to_thread(exporter.send, roots)
        except Exception:
            log.exception("The traces of %d runs could not be sent", len(ids))
        for _ in ids:
            ended.task_done()


async def _run_span(mill: Flowmill, run_id: str) -> list[Span]:
    """Empty if the run is gone, or was never begun."""
    if (run := await mill.store.runs.get(run_id)) is None:
        return []
    start = run.started or run.created
    end = run.finished or start
    tasks: list[Span] = []
    latest: dict[str, Span] = {}
    callers: dict[str, Span] = {}
    for record in await mill.runs.tasks(run.id):
        attributes = _outcome(record) | {"flowmill.task": record.path, "flowmill.attempt": record.attempt}
        name, item, _ = record.path.partition("[")
        span = latest[record.path] = Span(name, record.started, record.finished or end, attributes, [])
        (latest[name].children if item and name in latest else tasks).append(span)
        if child := (record.details or {}).get(CHILD):
            callers[child] = span
    for child, caller in callers.items():
        caller.children.extend(await _run_span(mill, child))
    attributes = _outcome(run) | {"flowmill.run": run.id, "flowmill.revision": run.revision}
    return [Span(f"{run.kind} {run.name}", start, end, attributes, tasks)]


def _outcome(of: Run | Record) -> dict[str, Any]:
    attributes: dict[str, Any] = {"flowmill.state": of.state.value}
    if of.error:
        attributes["error.type"] = of.error.code
    if of.usage:
        spent = total(of.usage)
        attributes["flowmill.models"] = [usage.model for usage in of.usage]
        attributes |= {"flowmill.input_tokens": spent.input_tokens, "flowmill.output_tokens": spent.output_tokens}
    return attributes
