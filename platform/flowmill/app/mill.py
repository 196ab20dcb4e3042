"""The Python API."""

import asyncio
import gc
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from flowmill.access.secrets import Secrets
from flowmill.access.teams import Teams
from flowmill.access.users import Users
from flowmill.app.catalog import Catalog
from flowmill.app.runs import Runs
from flowmill.app.services import Services
from flowmill.app.settings import load_settings
from flowmill.core.definition import Kind
from flowmill.core.extras import extra
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import Run
from flowmill.core.settings import Settings
from flowmill.engine.active import ActiveRun
from flowmill.engine.engine import Engine
from flowmill.engine.ports import Listener
from flowmill.files.mending import mend_after_crashes
from flowmill.stores.opening import open_store
from flowmill.stores.store import Store
from flowmill.stores.write import Write
from flowmill.triggers.notices import Notices
from flowmill.triggers.outbox import Outbox

if TYPE_CHECKING:
    from flowmill.app.project import Project
    from flowmill.app.templates import Installed, Templates
    from flowmill.cluster.engine import ClusterEngine
    from flowmill.documents import Documents
    from flowmill.triggers.events import Events

# Calls in flight hold many objects and few cycles. At Python's default the collector takes a fifth of a loop's time.
YOUNG_OBJECTS = 50_000
# Enough to show the most deeply nested value that can be stored.
DEEPEST_CALLS = 3000

Pathish = str | Path


class Flowmill:
    """Installs and runs workflows. Use it with `async with`; runs that are unfinished at the end can be resumed.

    `home` is where state lives. `project` is a folder of YAML files, which are read again whenever they change.
    `environ` stands in for the process's environment. Any setting may be given by its name.
    """

    def __init__(
        self,
        home: Pathish | None = None,
        project: Pathish | None = None,
        environ: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        self.settings = load_settings(home, project, environ, **settings)
        self.serving = False
        """In a server, runs share a recent look at the project's files. Elsewhere each run takes its own."""
        self.make_services: Callable[[Settings, Store, Secrets, Teams], Services] = Services
        self._next_sync = 0.0
        self._syncing = asyncio.Lock()
        self._is_restoring = False

    @classmethod
    def of(cls, settings: Settings, *, restoring: bool = False) -> Self:
        """With settings that are loaded already. Only if `restoring` does it open a store that is half restored."""
        mill = cls(settings.home, None, {})
        mill.settings, mill._is_restoring = settings, restoring
        return mill

    async def __aenter__(self) -> Self:
        settings = self.settings
        if 0 < gc.get_threshold()[0] < YOUNG_OBJECTS:
            gc.set_threshold(YOUNG_OBJECTS)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), DEEPEST_CALLS))
        engine_kind = _cluster_engine(settings)
        self.store: Store = await open_store(settings, restoring=self._is_restoring)
        mend_after_crashes(settings.home)
        self.users = Users(self.store, settings)
        self.secrets = Secrets(self.store, settings, self.users.grants.roster)
        self.teams = Teams(self.users.grants, self.store.definitions)
        self.services = self.make_services(settings, self.store, self.secrets, self.teams)
        self.catalog = self.services.catalog = Catalog(self.store, self.services, self.secrets, settings)
        parts = self.store, self.catalog, self.teams, self.secrets.redactor, settings
        self.cluster = engine_kind(*parts) if engine_kind else None
        self.engine: Engine = self.cluster or Engine(*parts)
        self.outbox = Outbox(self.store)
        self.notices = Notices(self.services, self.catalog.notify)
        self.engine.witness = self._witness
        self.engine.observers.append(self.notices.run_ended)
        self.runs = Runs(self.store, self.engine, self.secrets.redactor, settings.home, self.refresh)
        if mirror := self.services.mirror:
            self.engine.share_files(mirror)
            self.runs.on_expiry = mirror.delete
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.engine.close()
            await self.notices.close()
            await self.services.close()
        finally:
            await self.store.close()

    async def run(
        self,
        name: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        kind: Kind | None = None,
        listener: Listener | None = None,
    ) -> Run:
        """Run a workflow, agent or skill to its end. A failed run is returned, with its `error`, and not raised."""
        return await (await self._start(name, inputs, kind, listener)).result()

    async def start(
        self,
        name: str,
        inputs: Mapping[str, Any] | None = None,
        *,
        kind: Kind | None = None,
        listener: Listener | None = None,
    ) -> ActiveRun:
        """Start a run, and return as soon as it is on disk."""
        active = await self._start(name, inputs, kind, listener)
        await active.saved()
        return active

    async def install(
        self,
        source: Pathish | bytes,
        *,
        template: str | None = None,
        branch: str | None = None,
        token: str | None = None,
        replace: bool = True,
        overwrite: bool = False,
    ) -> "Installed":
        """Install from a folder, file, zip, git URL or built-in name. If anything is refused, nothing changes."""
        return await self.templates.install(
            source, template=template, branch=branch, token=token, replace=replace, overwrite=overwrite
        )

    async def validate(self, paths: Iterable[Pathish], *, strict: bool = False) -> list[Problem]:
        return await self.templates.validate(paths, strict=strict)

    async def sync(self) -> list[Problem]:
        """Take in edits to the project's files, as each new run does, and return what is wrong with them."""
        async with self._syncing:  # so that runs keep the order in which they were asked for
            problems = await self._project.sync() if self.settings.project else []
            await self.outbox.refresh()
            return problems

    async def refresh(self) -> None:
        """`sync`, before a run. A server spends at most a fiftieth of its time on this."""
        if not self.serving:
            await self.sync()
        elif (start := time.monotonic()) >= self._next_sync:
            await self.sync()
            self._next_sync = start + min(50 * (time.monotonic() - start), 0.5)

    @property
    def documents(self) -> "Documents":
        return self.services.documents

    @cached_property
    def events(self) -> "Events":
        from flowmill.triggers.events import Events

        return Events(self.services, self.engine)

    @cached_property
    def templates(self) -> "Templates":
        from flowmill.app.claims import claims_for
        from flowmill.app.templates import Templates

        return Templates(self.settings, self.store, lambda: self.documents, partial(claims_for, self))

    @cached_property
    def _project(self) -> "Project":
        from flowmill.app.project import Project

        project = Project(self.settings, self.store, lambda: self.documents)
        self.catalog.problems_of = project.problems_of
        return project

    def _witness(self, run: Run) -> Write[Any] | None:
        change, notice = self.outbox.noting(run), self.notices.noting(run)
        return self.store.together(change, notice) if change and notice else change or notice

    async def _start(
        self, name: str, inputs: Mapping[str, Any] | None, kind: Kind | None, listener: Listener | None
    ) -> ActiveRun:
        await self.refresh()
        active = await self.engine.start(kind, name, dict(inputs or {}))
        if listener:
            active.listen(listener)
        return active


def _cluster_engine(settings: Settings) -> "type[ClusterEngine] | None":
    if not settings.temporal:
        return None
    needs = {"FLOWMILL_STORE": settings.store, "FLOWMILL_VAULT_KEY": settings.environ.get("FLOWMILL_VAULT_KEY")}
    for name in (name for name, given in needs.items() if not given):
        raise FlowmillError("bad-setting", f"a cluster needs {name}", "set it to the same value on every machine")
    with extra("cluster"):
        from flowmill.cluster.engine import ClusterEngine
    return ClusterEngine
