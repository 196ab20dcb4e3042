"""The table of definitions, with its filters."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.catalog import RUNNABLE
from flowmill.app.views import DefinitionView, RunView
from flowmill.app.wording import state_of
from flowmill.console import kit
from flowmill.console.controls import remember
from flowmill.console.definitions.about import labels
from flowmill.console.listing import counted_pager
from flowmill.console.visit import Visit
from flowmill.core.definition import KINDS
from flowmill.core.namespaces import lineage

PAGE = 40
SHELVES = {"": "Stored", "all": "Stored and built in", "archived": "Archived"}


@dataclass
class Filters:
    q: str
    kind: str
    namespace: str
    label: str
    show: str
    skip: int

    def admits(self, each: DefinitionView) -> bool:
        text = " ".join([each["name"], each["title"], each["namespace"], *_labels(each)]).lower()
        return (
            self.kind in ("", each["kind"])
            and self.namespace in ("", *lineage(each["namespace"]))
            and self.label in ("", *_labels(each))
            and all(word in text for word in self.q.lower().split())
        )


class Listing:
    def __init__(self, visit: Visit, filters: Filters) -> None:
        self._visit, self._filters = visit, filters
        self._turn = 0
        filters.show = filters.show if filters.show in SHELVES else ""
        with kit.line().classes("definition-filters"):
            search = ui.input(placeholder="Search names, titles and labels", value=filters.q)
            search.props('type=search debounce=200 aria-label="Search definitions"').classes("grow")
            search.on_value_change(lambda event: self._change(q=event.value or ""))
            self._select("kind", "Kind", _choices("Any kind", KINDS, filters.kind))
            self._namespaces = self._select("namespace", "Namespace", _choices("", (), filters.namespace))
            self._labels = self._select("label", "Label", _choices("", (), filters.label))
            self._select("show", "Show", SHELVES)
        self._place = kit.stack()

    async def draw(self) -> None:
        turn = self._turn = self._turn + 1
        ops, filters = await self._visit.ops(), self._filters
        if filters.show == "archived":
            every = await ops.definitions.archived()
        else:
            every = await ops.definitions.list(builtin=filters.show == "all")
        found = sorted(filter(filters.admits, every), key=_order)
        start = max(min(filters.skip, (len(found) - 1) // PAGE * PAGE), 0)
        rows = []
        for each in found[start : start + PAGE]:
            runs: list[RunView] = []
            if each["kind"] in RUNNABLE:
                runs = (await ops.runs.list(name=each["name"], kind=each["kind"], children=True, limit=1))["runs"]
            rows.append(_row(each, runs))
        if turn != self._turn:
            return
        namespaces = sorted({namespace for each in every for namespace in lineage(each["namespace"])})
        self._namespaces.set_options(_choices("Any namespace", namespaces, filters.namespace))
        given = sorted({label for each in every for label in _labels(each)})
        self._labels.set_options(_choices("Any label", given, filters.label))
        with self._place.clear(), kit.card(flush=True):
            if rows:
                kit.table(("Name", "Kind", "Namespace", "Labels", "Last run", "From", "Saved"), rows)
                counted_pager(start, PAGE, len(found), lambda skip: self._address(skip=skip))
            else:
                self._empty(bool(every))

    def _select(self, key: str, name: str, choices: dict[str, str]) -> ui.select:
        made = ui.select(choices, value=getattr(self._filters, key), on_change=lambda e: self._change(**{key: e.value}))
        made.props["aria-label"] = name
        return made

    async def _change(self, **changes: Any) -> None:
        self._filters = replace(self._filters, skip=0, **changes)
        remember(self._address())
        await self.draw()

    def _address(self, **changes: Any) -> str:
        return kit.url("definitions", **asdict(self._filters) | changes)

    def _empty(self, is_filtered: bool) -> None:
        if is_filtered:
            with kit.empty("Nothing matches", "Try fewer words, or another filter.", "search_off"):
                kit.link_button("Clear the filters", kit.url("definitions", show=self._filters.show))
        elif self._filters.show == "archived":
            kit.empty(
                "Nothing is archived", "A definition that you archive waits here until it is restored.", "archive"
            )
        else:
            advice = "Install a template, write one of your own, or put a YAML file in the project's folder."
            with kit.empty("No definitions yet", advice, "account_tree"):
                kit.link_button("Browse templates", kit.url("templates"), tone="primary")
                if self._visit.actor.has("editor"):
                    kit.link_button("Write a workflow", kit.url("definitions", "workflow"))


def _order(each: DefinitionView) -> tuple[bool, str, bool, str]:
    return not each["revision"], each["namespace"], each["kind"] not in RUNNABLE, each["name"]


def _labels(each: DefinitionView) -> list[str]:
    return [f"{key}={value}" for key, value in each["labels"].items()]


def _choices(anything: str, values: Iterable[str], chosen: str) -> dict[str, str]:
    return {value: value or anything for value in ("", *values, chosen)}


def _row(each: DefinitionView, runs: list[RunView]) -> list[kit.Cell]:
    def name() -> None:
        ui.link(each["name"], kit.definition_url(each["kind"], each["name"]))
        if each["title"]:
            ui.label(each["title"]).classes("muted small cut")

    def last_run() -> None:
        with kit.line().classes("no-wrap"):
            with ui.link(target=kit.run_url(runs[0]["id"])):
                kit.state(state_of(runs[0]))
            kit.when(runs[0]["created"]).classes("muted small")

    origin = (
        each["file"] if each["in_project"] else f"template {each['template']}" if each["template"] else each["author"]
    )
    return [
        name,
        each["kind"],
        each["namespace"],
        partial(labels, each["labels"]),
        last_run if runs else None,
        origin if each["revision"] else "built in",
        partial(kit.when, each["saved"]) if each["revision"] else None,
    ]
