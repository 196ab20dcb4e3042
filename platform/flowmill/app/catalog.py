"""Finds definitions by name, and turns those that can be run into plans."""

from collections import ChainMap, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from flowmill.access.secrets import Secrets
from flowmill.core.definition import Definition, Kind
from flowmill.core.jsontext import to_json
from flowmill.core.library import template_folder
from flowmill.core.plan import Plan
from flowmill.core.problem import FlowmillError, NotFound, Problem, nearest, refuse_errors
from flowmill.core.run import SAMPLES
from flowmill.core.settings import Settings
from flowmill.formats.workflow import secret_names, spec_of
from flowmill.formats.workflow.compiler import compile_plan
from flowmill.formats.workflow.notices import Notify
from flowmill.formats.workflow.specs import Runnable
from flowmill.stores.store import Store

if TYPE_CHECKING:
    from flowmill.formats.flow.services import FlowServices

RUNNABLE: tuple[Kind, ...] = ("workflow", "agent", "skill", "flow")
MOST_PLANS = 2000


class Compiled(NamedTuple):
    plan: Plan
    uses: list[tuple[Kind, str]]
    secrets: set[str]
    around: Sequence[str] = ()
    """The namespaces whose secrets it reads. They change when one gets an owner."""


class Catalog:
    def __init__(self, store: Store, services: "FlowServices", secrets: Secrets, settings: Settings) -> None:
        self.problems_of: Callable[[Kind, str], list[Problem]] | None = None
        """What is wrong with the project file that a definition should mirror."""
        self.notify: dict[tuple[Kind, str, int], list[Notify]] = {}
        """Of each revision that has been compiled."""
        self._store = store
        self._definitions = store.definitions
        self._services = services
        self._secrets = secrets
        self._settings = settings
        self._secret_values: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
        """By namespace."""
        self._plans: dict[tuple[Kind | None, str, int, int], Compiled] = {}

    async def find(self, kind: Kind, name: str, version: int | None = None) -> Definition | None:
        """As of `version`; else as installed since, which is how a missing one is put right; else the built-in one."""
        found = await self._definitions.get(kind, name, version)
        if found is None and version is not None:
            found = await self._definitions.get(kind, name)
        if found is None:
            from flowmill.gallery.library import builtin

            found = builtin(kind, name)
        return found

    async def plan(self, kind: Kind | None, name: str, version: int | None = None) -> Plan:
        latest = await self._definitions.version()
        key = (kind, name, latest if version is None else version, latest)
        compiled = self._plans.get(key)
        if not compiled or (compiled.around and compiled.around != await self._secrets.around(compiled.plan.namespace)):
            if len(self._plans) >= MOST_PLANS:
                self._plans.clear()
            compiled = self._plans[key] = await self._compile(kind, name, key[2])
        if version is None and self.problems_of:
            refuse_errors(list(dict.fromkeys(p for use in compiled.uses for p in self.problems_of(*use))))
        if compiled.secrets:
            await self._read_secrets(compiled.secrets, compiled.around)
        return compiled.plan

    async def _read_secrets(self, names: set[str], namespaces: Sequence[str]) -> None:
        self._secret_values[""].update(await self._secrets.values(names))
        for each in namespaces:
            for name in names:
                if (value := await self._secrets.get(f"{each}.{name}")) is None:
                    self._secret_values[each].pop(name, None)
                else:
                    self._secret_values[each][name] = value

    async def _compile(self, kind: Kind | None, name: str, version: int) -> Compiled:
        definition = await self.require((kind,) if kind else RUNNABLE, name, version)
        compiled = await self._compile_found(definition, version)
        is_fixed = bool(definition.project_file) or not definition.revision
        plan = replace(compiled.plan, namespace=definition.namespace, is_fixed=is_fixed)
        if samples := not is_fixed and await self._builtin_source(definition):
            plan = replace(plan, labels={**plan.labels, SAMPLES: samples})
        return compiled._replace(plan=plan)

    async def _builtin_source(self, definition: Definition) -> str:
        """The built-in template that it was installed from, if any, even if it has been edited since."""
        template = definition.template
        if not template and definition.revision > 1:
            revisions = await self._definitions.revisions(definition.kind, definition.name)
            template = next((each.template for each in reversed(revisions) if each.template), "")
        if not template:
            return ""
        from flowmill.gallery.records import RECORDS, Record

        stored = await self._store.shelf(RECORDS).get(template)
        location = Record.decoded(stored).location if stored else ""
        return location if template_folder(location) else ""

    async def _compile_found(self, definition: Definition, version: int) -> Compiled:
        name = definition.name
        if definition.kind == "flow":
            return Compiled(self._compile_flow(definition, version), [("flow", name)], set())
        defaults = self._settings.defaults
        runnable = spec_of(definition, to_json(defaults).decode() if defaults else "")
        if definition.kind == "eval":
            from flowmill.formats.workflow.evals import workflow_for

            runnable = workflow_for(runnable)
        assert isinstance(runnable, Runnable)
        self.notify[definition.kind, name, definition.revision] = runnable.notify
        if not runnable.body():
            what = "tasks" if definition.kind == "workflow" else "workflows"
            raise FlowmillError("nothing-to-run", f"{name!r} has no `{what}`", f"add `{what}:`", definition.at)
        used = dict.fromkeys((reference.kind, reference.name) for reference in runnable.references())
        # A child workflow is looked up when it starts, at its parent's version.
        found = [await self.find(*use, version) for use in used if use[0] not in RUNNABLE]
        linked = {(each.kind, each.name): spec_of(each) for each in found if each}
        secrets = {secret for each in (definition, *found) if each for secret in secret_names(each.body)}
        secrets.update(secret_names(defaults))
        # An agent hands down secrets by name, to workflows that may lie in another namespace.
        around = await self._secrets.around(definition.namespace)
        values = ChainMap(*(self._secret_values[each] for each in (*around, "")))
        plan = compile_plan(runnable, version, linked, self._services, values, self._secrets.redactor)
        parts = tuple((each.kind, each.name, each.namespace) for each in found if each)
        return Compiled(replace(plan, parts=parts), [(definition.kind, name), *used], secrets, around)

    def _compile_flow(self, definition: Definition, version: int) -> Plan:
        from flowmill.formats.flow.compiler import compile_flow
        from flowmill.formats.flow.files import flow_of

        return compile_flow(flow_of(definition, self._settings), self._services, version)

    async def require(self, kinds: tuple[Kind, ...], name: str, version: int | None = None) -> Definition:
        """`find`, for the first of these kinds that has the name."""
        for each in kinds:
            if found := await self.find(each, name, version):
                return found
        if self.problems_of:
            refuse_errors([problem for each in kinds for problem in self.problems_of(each, name)])
        key = (await self._services.teams.roster()).key
        known = [found for each in kinds for found in await self._definitions.current(each)]
        names = [found.name for found in known if not key(found.kind, found.name, found.namespace)]
        fix = nearest(name, names, "" if 0 < len(names) <= 20 else "`flowmill install` the template that defines it")
        raise unknown_definition(("flow",) if "flow" in kinds and "/" in name else kinds, name, fix)


def unknown_definition(kinds: tuple[Kind, ...], name: str, fix: str) -> NotFound:
    return NotFound(f"unknown-{kinds[0]}", f"there is no {' or '.join(kinds[:2])} {name[:200]!r}", fix)
