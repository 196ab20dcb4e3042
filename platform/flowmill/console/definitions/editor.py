"""The editor beside its graph: checks, completes and saves what the browser sends."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from nicegui import ui

from flowmill.app.catalog import RUNNABLE
from flowmill.app.completion import Completion, complete
from flowmill.app.diffs import unified
from flowmill.app.outline import NodeView, nodes_in
from flowmill.app.views import ProblemView, problem_view
from flowmill.console import kit
from flowmill.console.definitions.code import Code, Version
from flowmill.console.definitions.differences import side_by_side
from flowmill.console.definitions.shown import Shown, look_up
from flowmill.console.definitions.starters import CONNECTOR_ATTACHMENT, STARTERS
from flowmill.console.graph import Graph
from flowmill.console.live import in_turn
from flowmill.console.visit import Visit
from flowmill.core.definition import Kind
from flowmill.core.ids import derived_id
from flowmill.core.problem import Conflict, Invalid

Reply = dict[str, Any] | None
WATCH_SECONDS = 5


class Editor:
    """Without `shown`, for a new definition."""

    def __init__(
        self, visit: Visit, kind: Kind, shown: Shown | None, on_change: Callable[[Shown], None] | None = None
    ) -> None:
        self._visit, self._kind, self._shown, self._on_change = visit, kind, shown, on_change
        self._lines: dict[str, int] = {}
        self._others = ui.label().classes("notice")
        self._others.set_visibility(False)
        key = derived_id(visit.actor.origin.user, kind, shown.name if shown else "")
        with ui.element().classes("workbench"):
            self._code = Code(self._stored, key, is_new=not shown, locked=self._is_locked, attached=self._language)
            with ui.element().classes("graph-side") as beside, kit.card("Graph", flush=True):
                self._stale = ui.label("As the text last stood without errors.").classes("notice")
                self._graph = Graph(on_click=self._go)
        self._stale.set_visibility(False)
        beside.set_visibility(kind in RUNNABLE)
        self._code.answer("check", self._check)
        self._code.answer("complete", self._complete)
        self._code.answer("save", self._save)
        self._code.answer(
            "discard", lambda: kit.confirm("Discard the unsaved edit?", "The stored text stays.", "Discard")
        )
        if shown:
            visit.every(WATCH_SECONDS, self._catch_up)

    def open_at(self, line: int) -> None:
        self._code.props["line"] = line

    @property
    def _stored(self) -> Version:
        if not self._shown:
            attachment = CONNECTOR_ATTACHMENT if self._kind == "connector" else ""
            return Version(revision=0, stamp="", source=STARTERS[self._kind], attachment=attachment)
        detail = self._shown.detail
        source, attachment = detail["source"], detail["attachment"]
        return Version(
            revision=detail["revision"], stamp=derived_id(source, attachment), source=source, attachment=attachment
        )

    @property
    def _is_locked(self) -> bool:
        return self._shown is not None and (self._shown.is_archived or not self._shown.may_change(self._visit))

    @property
    def _language(self) -> str | None:
        if self._kind != "connector":
            return None
        return "Python" if self._shown and self._shown.detail["body"].get("filetype") == "pyscript" else "YAML"

    @in_turn
    async def _catch_up(self) -> None:
        """With what is stored now."""
        if self._shown and (now := await look_up(self._visit, self._kind, self._shown.name)) != self._shown:
            self._shown = now
            self._code.props.update(stored=self._stored, locked=self._is_locked, attached=self._language)
            if self._on_change:
                self._on_change(now)

    def _go(self, path: str) -> None:
        self._graph.select(path)
        self._code.run_method("go", self._lines.get(path))

    def _own(self, outlines: list[NodeView]) -> NodeView | None:
        name = self._shown and self._shown.name
        return next((each for each in outlines if (each["type"], each["name"]) == (self._kind, name)), None)

    async def _check(self, source: str, attachment: str | None, judge: bool) -> list[ProblemView]:
        """A text that cannot be changed here is drawn, but not held to the strict rules of saving."""
        definitions = (await self._visit.ops()).definitions
        if attachment is None and not self._shown:
            attachment = self._stored["attachment"]
        problems = await definitions.validate(source, attachment=attachment) if judge else []
        try:
            outlines = await definitions.outline_source(source)
        except Invalid:  # it lacks what the settings' defaults were to give, which is among `problems`
            outlines = []
        own = self._own(outlines)
        if drawn := own or next((each for each in outlines if each["blocks"]), None):
            self._graph.show(drawn)
            self._lines = {node["path"]: node["line"] for node in nodes_in(drawn)}
        self._stale.set_visibility(not drawn and bool(self._lines))
        if outlines:
            self._others.text = (
                f"This text holds {len(outlines)} definitions. Saving here changes only this {self._kind}."
            )
            self._others.set_visibility(judge and own is not None and len(outlines) > 1)
        return problems

    async def _complete(self, before: str, after: str) -> Completion:
        ops, names = await self._visit.ops(), defaultdict[str, list[str]](list)
        for each in await ops.definitions.list(builtin=True):
            names[each["kind"]].append(each["name"])
            names["namespace"] += filter(None, [each["namespace"]])
        names["secret"] = sorted({each["name"].rpartition(".")[2] for each in await ops.secrets.list()})
        return await asyncio.to_thread(complete, before, after, names, is_flow=self._kind == "flow")

    async def _save(self, source: str, attachment: str | None, stamp: str) -> Reply:
        if attachment is None and self._kind == "connector":
            attachment = self._stored["attachment"]
        try:
            outlines = await (await self._visit.ops()).definitions.outline_source(source)
            if self._own(outlines):
                return await self._save_over(source, attachment, stamp)
            return await self._save_new(source, attachment, outlines)
        except Invalid as error:
            return _refused([*map(problem_view, error.problems)])

    async def _save_over(self, source: str, attachment: str | None, stamp: str) -> Reply:
        assert self._shown
        await self._catch_up()
        while stamp != self._stored["stamp"]:  # it may change again while the user chooses
            stamp = self._stored["stamp"]
            if (choice := await self._choose(source, attachment)) != "mine":
                return {"theirs": self._stored} if choice == "theirs" else None
            await self._catch_up()
        definitions, only = (await self._visit.ops()).definitions, f"{self._kind}:{self._shown.name}"
        base = 0 if self._shown.is_archived else self._stored["revision"]
        [saved] = (await definitions.save(source, attachment=attachment, base_revision=base, only=only))["definitions"]
        await self._catch_up()
        kit.tell(f"Saved {'in' if saved['change'] == 'unchanged' else 'as'} revision {saved['revision']}.")
        return {"saved": {"stamp": self._stored["stamp"]}}

    async def _save_new(self, source: str, attachment: str | None, outlines: list[NodeView]) -> Reply:
        definitions = (await self._visit.ops()).definitions
        if errors := [p for p in await definitions.validate(source, attachment=attachment) if p["severity"] == "error"]:
            return _refused(errors)
        taken = {(each["kind"], each["name"]) for each in await definitions.list()}
        new = [each for each in outlines if (each["type"], each["name"]) not in taken]
        # The rest of a stored text is not this page's to save.
        wanted = new[:1] if self._shown and new else outlines
        if clash := next((each for each in wanted if each not in new), None):
            raise Conflict("name-taken", f"there is a {clash['type']} {clash['name']!r} already", "choose another name")
        kind, name = wanted[0]["type"], wanted[0]["name"]
        stays = f"The text has another name now. {self._shown and self._shown.name} stays as it is."
        if self._shown and not await kit.confirm(f"Save as the new {kind} {name}?", stays, "Save as new"):
            return None
        alone: dict[str, Any] = {"base_revision": 0, "only": f"{kind}:{name}"} if len(wanted) == 1 else {}
        await (await self._visit.ops()).definitions.save(source, attachment=attachment, **alone)
        return {"moved": kit.definition_url(kind, name)}

    async def _choose(self, source: str, attachment: str | None) -> str | None:
        assert self._shown
        theirs, detail = self._stored, self._shown.detail
        pairs = {"source": (theirs["source"], source), "attachment": (theirs["attachment"], attachment or "")}
        diff = await asyncio.to_thread(lambda: "".join(unified(*pair, part, part) for part, pair in pairs.items()))
        by = f", from {detail['file']}" if detail["in_project"] else f", by {detail['author']}" * bool(detail["author"])
        with kit.dialog("It has changed since your edit began") as asking:
            with ui.element().props("tabindex=0").classes("compared"):
                side_by_side(diff, f"Stored: revision {detail['revision']}{by}", "Yours")
            with kit.line().classes("end"):
                kit.button("Keep editing", asking.close).props("autofocus")
                kit.button("Drop mine, take the stored text", lambda: asking.submit("theirs"), tone="danger")
                if not self._shown.is_fixed:
                    kit.button("Save mine over it", lambda: asking.submit("mine"), tone="primary")
        choice: str | None = await asking
        return choice


def _refused(problems: list[ProblemView]) -> Reply:
    kit.tell("Not saved.", "Put the problems right first", bad=True)
    return {"problems": problems}
