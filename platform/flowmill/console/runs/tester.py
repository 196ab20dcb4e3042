"""Tries expressions on the state that a run had."""

from typing import TYPE_CHECKING

from nicegui import ui

from flowmill.app.views import problem_view
from flowmill.console import kit
from flowmill.console.controls import choice
from flowmill.console.live import Part, in_turn
from flowmill.console.runs.gantt import is_repeated
from flowmill.core.problem import FlowmillError

if TYPE_CHECKING:
    from flowmill.console.runs.run import RunScreen

LANGUAGES = {"python": "Python", "pebble": "Pebble"}
WHOLE_STATE = {"python": "$", "pebble": "{{ printContext() }}"}


class Tester:
    def __init__(self, screen: "RunScreen") -> None:
        self._screen = screen
        first = "pebble" if screen.run["kind"] == "flow" else "python"
        with ui.element().classes("beside"):
            with kit.card():
                with kit.line():
                    self._language = choice("Language", LANGUAGES, first, self._try)
                    self._moment = choice("Moment", {"after": "After", "before": "Before"}, "", self._try)
                    self._task = choice("Task", self._tasks(), screen.task, self._try).classes("grow")
                self._source = ui.textarea(placeholder=WHOLE_STATE[first]).classes("source")
                self._source.props("aria-label=Expression rows=6 spellcheck=false")
                self._source.on("keydown.ctrl.enter", self._try).on("keydown.meta.enter", self._try)
                with kit.line():
                    kit.button("Evaluate", self._try, icon="play_arrow", tone="primary")
                    ui.label("Ctrl+Enter. Nothing is changed, and secrets are masked.").classes("muted small")
            with kit.card("Result") as header:
                with header:
                    self._type = kit.tag("")
                self._result = Part()
        self._is_new = True

    async def refresh(self) -> None:
        if (tasks := self._tasks()) != self._task.options:
            self._task.set_options(tasks)
        if self._is_new and not self._screen.is_partial:
            self._is_new = False
            await self._try()

    def _tasks(self) -> dict[str, str]:
        paths = [step["path"] for step in self._screen.steps if not is_repeated(step)]
        picked = [self._screen.task] if self._screen.task and "*" not in self._screen.task else []
        return {"": "the whole run"} | {path: path for path in (*paths, *picked)}

    @in_turn
    async def _try(self) -> None:
        """With nothing typed, it shows the whole state."""
        language, ops = self._language.value, await self._screen.visit.ops()
        # An update would send the text back as it was here, over what has been typed since.
        if self._source.props["placeholder"] != WHOLE_STATE[language]:
            self._source.props["placeholder"] = WHOLE_STATE[language]
        source = self._source.value.strip()
        try:
            found = await ops.steps.evaluate(
                self._screen.run["id"],
                source or WHOLE_STATE["python"],
                language=language if source else "python",
                task=self._task.value or None,
                moment=self._moment.value,
            )
        except FlowmillError as error:
            self._type.text = "error"
            self._result.show(kit.problem, problem_view(error.problem))
        else:
            self._type.text = found["type"]
            self._result.show(lambda: kit.value(found["value"]))
