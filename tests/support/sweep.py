"""Runs every workflow and agent in a gallery, on data guessed from its own expressions."""

import json
import shutil
from collections import Counter, defaultdict, namedtuple
from contextlib import suppress
from datetime import datetime, timedelta

from flowmill.core.problem import FlowmillError, Invalid
from flowmill.formats.workflow import read_definitions, spec_of
from flowmill.formats.workflow.scope import WorkflowScope
from flowmill.tasks.base import task_types
from flowmill.tasks.connector import ConnectorTask
from flowmill.tasks.document import DocumentTask
from tests.support.definitions import write
from tests.support.gallery import connectors_and_secrets
from tests.support.shapes import Shape, guess

# "stocked": a search that finds nothing is given a document. "forced": so, and every condition counts as true.
MODES = ("stocked", "empty", "forced")
SCRIPT = """
import json
def reply(request):
    with open({path!r}) as file:
        return {{"status": True, "data": json.load(file)}}
globals().update(dict.fromkeys({commands!r}, reply))
"""


Outcome = namedtuple("Outcome", "definition mode run problems")


class Sweep:
    def __init__(self, world, gallery, folder, monkeypatch):
        self.world, self.mode = world, MODES[0]
        self.runs = []  # of Outcome
        self.unreadable, self.tasks, self.executed = [], set(), defaultdict(set)
        self._results, self._payloads = {}, {}
        self._reply = folder / "reply.json"
        self.root = shutil.copytree(gallery, folder / "gallery", copy_function=shutil.copyfile)
        world.provider.embed = lambda request: [[1.0, 0.0]] * len(request.texts)  # so that every search finds
        for cls in task_types().values():
            monkeypatch.setattr(cls, "run", self._watched(cls.run))
        admits = WorkflowScope._admits
        monkeypatch.setattr(WorkflowScope, "_admits", lambda *given: admits(*given) or self.mode == "forced")

    async def run_all(self):
        templates = self._read()
        for files in templates.values():
            await self._install(files)
        mappings = {d.name: spec_of(d) for d in await self.world.mill.store.definitions.current("mapping")}
        everything = [d for files in templates.values() for found in files.values() for d in found]
        clashing = {
            name for name, count in Counter(d.name for d in everything if d.kind == "connector").items() if count > 1
        }
        for definition in filter(_runnable, everything):
            self._payloads[definition.name] = self._payloads[definition.at] = guess(
                spec_of(definition), mappings, self._results
            )
        shared_connectors = [d.at.file for d in everything if d.kind == "connector" and d.name in clashing]
        for files in templates.values():
            # Names clash between templates: a template's own definitions win, and then the shared connectors.
            await self._install([*shared_connectors, *files])
            for path, found in files.items():
                for definition in filter(_runnable, found):
                    await self._install([path])
                    await self._run(definition)

    def _read(self):
        """Definitions by file, by template. Every script is replaced, so that none of the gallery's code runs."""
        templates, commands, used = defaultdict(dict), set(), set()
        for path in sorted(self.root.rglob("*.yml")):
            found, problems = read_definitions(path.read_text(), str(path))
            self.unreadable += [p for p in problems if p.severity == "error" and p.code != "no-definition"]
            if found:
                templates[path.relative_to(self.root).parts[:2]][path] = found
            for definition in filter(_runnable, found):
                commands |= {reference.command for reference in spec_of(definition).references()}
                used |= {task.connector.name for task in spec_of(definition).steps() if isinstance(task, ConnectorTask)}
        # Some connectors belong to templates that this copy of the gallery lacks.
        for name in sorted(used - connectors_and_secrets()[0]):
            (self.root / "absent.py").touch()
            path = write(self.root, {"connector": {"name": name, "filetype": "pyscript", "filename": "absent.py"}})
            templates["absent"][path] = []
        for path in self.root.rglob("*.py"):
            path.write_text(SCRIPT.format(path=str(self._reply), commands=sorted(commands)))
        return templates

    async def _install(self, paths):
        for path in paths:
            try:
                await self.world.mill.install(path)
            except Invalid as refusal:
                self.unreadable.append(refusal.problem)

    async def _run(self, definition):
        mill, steps = self.world.mill, spec_of(definition).steps()
        own = {task.at for task in steps} if definition.kind == "workflow" else set()
        self.tasks |= own
        payload = {}
        for name in [*(() if own else (step.name for step in steps)), definition.at]:
            payload |= self._payloads.get(name, Shape("dict")).sample()
        for self.mode in MODES:
            problems = []

            def listen(event, problems=problems):
                if event.kind == "end" and event.data.error:
                    problems.append(event.data.error)

            await mill.documents.delete({"name": {"$exists": True}})
            try:
                run = await mill.run(definition.name, payload, kind=definition.kind, listener=listen)
            except FlowmillError as error:
                run, problems = None, [error.problem]
            self.runs.append(Outcome(definition, self.mode, run, problems))
            if own <= set().union(*self.executed.values()) and (not problems or self.mode == "empty"):
                break

    def _watched(self, run):
        async def watched(task, attempt, scope):
            sample = self._results.get(task.at, Shape()).mark("dict" if task.type == "document" else None)
            if isinstance(task, ConnectorTask):
                reply = sample.sample() if sample.kinds != {None} else {"id": "1"}
                self.world.api.on("*", reply)
                self._reply.write_text(json.dumps(reply))
            elif isinstance(task, DocumentTask) and task.config.action == "search" and self.mode != "empty":
                await self._stock(task, attempt, scope, sample.field("documents").field(...))
            result = await run(task, attempt, scope)
            self.executed[self.mode].add(task.at)
            return result

        return watched

    async def _stock(self, task, attempt, scope, shape):
        documents, filters = self.world.mill.documents, task._search_filters(scope)
        if await documents.count(filters):
            return
        document = {"name": "sample", "value": shape.field("value").mark("dict").sample()}
        document["metadata"] = shape.field("metadata").mark("dict").sample()
        _satisfy(document, filters)
        embed = task._embed(attempt, scope) if task.config.search_vector and "search-query" in task.inputs else None
        saved = await documents.save(str(document["name"]), document["value"], document["metadata"], embed=embed)
        for key in {"_id", "document_id"} & task.filters.keys():
            # The id that the workflow asks for was made up, so it is pointed at this document.
            scope.state = _replaced(scope.state, task.filters[key], saved["_id"])


def _runnable(definition):
    return definition.kind in ("workflow", "agent")


def _replaced(state, expression, document_id):
    key = expression.source.strip().removeprefix("$.get('").removesuffix("')")
    return state | {key: document_id} if isinstance(state.get(key), str) else state


def _satisfy(document, filters):
    for path, condition in filters.items():
        if path in ("$or", "$and"):
            for part in condition[:1]:
                _satisfy(document, part)
            continue
        *steps, last = path.split(".")
        with suppress(AttributeError, TypeError, IndexError):
            holder = document
            for step in steps:
                holder = holder.setdefault(step, {})
                holder = holder[0] if isinstance(holder, list) else holder
            is_operator = isinstance(condition, dict) and any(key.startswith("$") for key in condition)
            for operator, value in condition.items() if is_operator else [("$eq", condition)]:
                if operator in ("$ne", "$nin") or (operator == "$exists" and not value):
                    if holder.get(last) == value or operator != "$ne":
                        holder.pop(last, None)
                elif operator == "$exists":
                    holder.setdefault(last, "1")
                else:
                    holder[last] = value[0] if operator == "$in" else _beside(value, operator)


def _beside(value, operator):
    step = {"$gt": 1, "$lt": -1}.get(operator, 0)
    if isinstance(value, str) and step:
        with suppress(ValueError):
            return (datetime.fromisoformat(value) + timedelta(minutes=step)).isoformat()
        return value
    return value + (timedelta(minutes=step) if isinstance(value, datetime) else step) if step else value
