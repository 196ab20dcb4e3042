"""What the server has done since it started, for Prometheus."""

from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any

from fastapi import FastAPI
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector

from flowmill.access.rights import Actor
from flowmill.access.roster import NAMESPACE
from flowmill.app.mill import Flowmill
from flowmill.core.run import Run
from flowmill.core.usage import Usage
from flowmill.engine.gate import Gate
from flowmill.server.traces import tracing

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600)
MOST_REMEMBERED = 10_000
MOST_VALUES = 1000
OTHER = "(other)"


class _Capped(set[str]):
    """The values of one label. Each costs memory here and in Prometheus for good, and users choose them."""

    def label(self, value: str) -> str:
        if len(self) < MOST_VALUES:
            self.add(value)
        return value if value in self else OTHER


class _Without(Collector):
    def __init__(self, whole: Collector, names: set[str]) -> None:
        self._whole, self._names = whole, names

    def collect(self) -> Iterator[Metric]:
        for metric in self._whole.collect():
            metric.samples = [each for each in metric.samples if each.labels.get("name") not in self._names]
            yield metric


def _series(metric: Counter | Histogram, *labels: str) -> Any:
    return metric.labels(*labels)


class Metrics:
    def __init__(self, gate: Gate) -> None:
        self._registry = own = CollectorRegistry()
        self._runs = Counter("flowmill_runs", "Runs that ended, children too.", ["name", "state"], registry=own)
        self._seconds = Histogram(
            "flowmill_run_seconds", "How long runs took.", ["name"], buckets=SECONDS, registry=own
        )
        self._calls = Counter("flowmill_model_calls", "Model calls.", ["model"], registry=own)
        self._tokens = Counter("flowmill_model_tokens", "Tokens.", ["model", "direction"], registry=own)
        self._cost = Counter("flowmill_model_cost_usd", "Cost, where a price is known.", ["model"], registry=own)
        Gauge("flowmill_runs_running", "Runs under way, without children.", registry=own).set_function(
            lambda: gate.running
        )
        Gauge("flowmill_runs_queued", "Runs that wait for their turn.", registry=own).set_function(lambda: gate.queued)
        ProcessCollector(registry=own)
        self._series = cache(_series)  # finding one takes longer than counting
        self._names, self._models = _Capped(), _Capped()
        self._counted: OrderedDict[str, list[Usage]] = OrderedDict()
        """What has been counted for runs that may be resumed, and would then end again with the whole sum."""

    def observe(self, run: Run) -> None:
        name = self._names.label(run.name)
        self._series(self._runs, name, run.state.value).inc()
        if run.started and run.finished:
            self._series(self._seconds, name).observe(run.finished - run.started)
        if run.usage and run.parent is None:  # a run's usage includes its children's
            self._spend(run)

    async def text(self, mill: Flowmill, actor: Actor) -> bytes:
        """Without the series of definitions that the actor may not see."""
        roster, hidden = actor.roster, set()
        if roster.grants:
            owned = (key for key in roster.grants if not key.startswith(NAMESPACE))  # archived ones too
            hidden = {key.partition(":")[2] for key in owned if not roster.reach(actor.account, key)}
            hidden |= {each.name for each in await mill.store.definitions.current() if not actor.reach(each)}
        return generate_latest(_Without(self._registry, hidden))

    def _spend(self, run: Run) -> None:
        earlier = {usage.model: usage for usage in self._counted.pop(run.id, ())}
        for usage in run.usage:
            new = usage.less(earlier[usage.model]) if usage.model in earlier else usage
            model = self._models.label(new.model)
            self._series(self._calls, model).inc(max(new.calls, 0))
            self._series(self._tokens, model, "input").inc(max(new.input_tokens, 0))
            self._series(self._tokens, model, "output").inc(max(new.output_tokens, 0))
            if new.cost is not None:
                self._series(self._cost, model).inc(max(new.cost, 0))
        if not run.state.ok:
            self._counted[run.id] = run.usage
            if len(self._counted) > MOST_REMEMBERED:
                self._counted.popitem(last=False)


@asynccontextmanager
async def observing(app: FastAPI) -> AsyncIterator[None]:
    """Keep metrics, and send traces if they are asked for, of the runs that end within the block."""
    mill: Flowmill = app.state.mill
    metrics = app.state.metrics = Metrics(mill.engine.gate)
    mill.engine.observers.append(metrics.observe)
    try:
        async with tracing(mill):
            yield
    finally:
        mill.engine.observers.remove(metrics.observe)
