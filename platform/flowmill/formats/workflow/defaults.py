"""Lays `defaults` under a workflow's tasks before they are read, and remembers where each key was written."""

from typing import Any

from flowmill.core.codec import Values
from flowmill.core.problem import Position
from flowmill.formats.reader import Slot
from flowmill.formats.yaml import Yaml, load_yaml

SETTINGS_FILE = "flowmill.yml"
TASK_LISTS = ("tasks", "errors", "finally")


class Defaulted(Yaml):
    """A file, which also answers for the maps and lists made here."""

    def __init__(self, yaml: Yaml, project_defaults: str) -> None:
        """`project_defaults` is JSON."""
        self._project = load_yaml(project_defaults or "{}", SETTINGS_FILE)
        super().__init__(yaml.value, yaml.problems, yaml.file, yaml._containers | self._project._containers)
        self._made: dict[int, tuple[Any, ...]] = {}
        """Each new container, then those that it came from, the strongest first."""

    def filled(self, slot: Slot) -> Slot:
        """The slot of a workflow, with its tasks' defaults written out."""
        written = slot.value
        if not (isinstance(written, dict) and (written.get("defaults") or self._project.value)):
            return slot
        own = written.get("defaults")
        defaults = self._over(own, self._project.value) if isinstance(own, dict) else self._project.value
        workflow = self._with_tasks(written, defaults, in_handler=False)
        return slot._replace(container=self._new({slot.key: workflow}, slot.container))

    def at(self, container: Any, key: str | int) -> Position:
        return self._position(super().at, container, key)

    def key_at(self, mapping: Any, key: str) -> Position:
        return self._position(super().key_at, mapping, key)

    def text(self, container: Any, key: str | int) -> str:
        return super().text(self._source(container, key), key)

    def _position(self, find: Any, container: Any, key: str | int) -> Position:
        source = self._source(container, key)
        return Position(SETTINGS_FILE) if id(source) in self._project._containers else find(source, key)

    def _source(self, container: Any, key: str | int) -> Any:
        while id(container) in self._made:
            _, *sources = self._made[id(container)]
            container = next((each for each in sources if isinstance(each, dict) and key in each), sources[0])
        return container

    def _with_tasks(self, owner: Values, defaults: Values, *, in_handler: bool) -> Values:
        lists = {}
        for key in TASK_LISTS:
            if isinstance(tasks := owner.get(key), list):
                filled = [self._task(task, defaults, in_handler or key != "tasks") for task in tasks]
                lists[key] = self._new(filled, tasks)
        return self._new(owner | lists, owner)  # type: ignore[no-any-return]

    def _task(self, task: Any, defaults: Values, in_handler: bool) -> Any:
        if not isinstance(task, dict):
            return task
        if isinstance(given := defaults.get(str(task.get("type"))), dict):
            # A default that brought tasks to the tasks that it brings would have no end.
            left_out = TASK_LISTS if in_handler else ("tasks",)
            task = self._over(task, self._new({key: given[key] for key in given if key not in left_out}, given))
        return self._with_tasks(task, defaults, in_handler=in_handler)

    def _over(self, own: Values, under: Values) -> Values:
        spelt = {key.replace("-", "_"): key for key in own}
        merged = dict(own)
        for key, value in under.items():
            if (mine := key if key in own else spelt.get(key.replace("-", "_"))) is None:
                merged[key] = value
            elif isinstance(value, dict) and isinstance(own[mine], dict):
                merged[mine] = self._over(own[mine], value)
        return self._new(merged, own, under)  # type: ignore[no-any-return]

    def _new(self, container: Any, *sources: Any) -> Any:
        self._made[id(container)] = (container, *sources)
        return container
