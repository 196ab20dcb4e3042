"""The `document` task: search, save, update, delete and sync stored documents."""

from collections.abc import Iterable
from dataclasses import field, replace
from functools import lru_cache, partial
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Position, Problem
from flowmill.documents import Document, Embed, Put
from flowmill.documents.bounds import PERSONAL, Bounds, bounds_in
from flowmill.documents.requests import check_target, read_count, read_sort
from flowmill.documents.texts import NoRun
from flowmill.engine.attempt import Attempt
from flowmill.expressions.python import DROPPED, Expression, compile_expression
from flowmill.stores.filters import parse
from flowmill.stores.write import Write
from flowmill.tasks.base import Getter, Task, TaskScope, falling_back, task
from flowmill.tasks.document_config import DocumentConfig, value_of
from flowmill.tasks.document_search import search_for_query
from flowmill.tasks.spec import Expressions, evaluate, spec

IDS = ("_id", "document_id")


@task("document")
@spec
class DocumentTask(Task):
    """Find or write documents. The result is `{'documents': [...]}`, or for a sync what it did."""

    config: DocumentConfig
    filters: Expressions = field(default_factory=dict)
    """Paths such as `name` or `value.status`, each with a value or a condition. All must hold."""
    documents: Expressions = field(default_factory=dict)
    """Values to write, by document name. For a bulk action, the list under `items`."""
    metadata: Expressions = field(default_factory=dict)
    """Goes with each document that is written."""
    document_name: Expression | None = None
    """The name that a bulk action or a sync writes under."""
    sorters: list[Any] | Expression | None = None
    """The same as `config.search-sorters`."""

    async def run(self, attempt: Attempt, scope: TaskScope) -> Values:
        action, service = self.config.action, scope.services.documents
        bounds = bounds_in(attempt.walk.plan, await scope.services.teams.roster())
        if bounds.home.startswith(PERSONAL) and await self._means_common(bounds, attempt, scope):
            bounds = bounds._replace(home="")
        if action == "search":
            await attempt.see_own_writes()
            filters = bounds.filters(self._search_filters(scope), reading=True)
            return {"documents": bounds.shown(await self._search(attempt, scope, filters))}
        if action == "sync":
            return await self._sync(attempt, scope, bounds)
        if action == "delete":
            filters = evaluate(self.filters, scope.state, scope)

            async def deleting() -> Write[list[Document]]:
                check_target(filters)
                await service.sweep()
                return service.deleting(bounds.filters(filters))

            return {"documents": bounds.shown(await attempt.write(filters, deleting))}
        puts = self._items(scope) if action.startswith("bulk") else self._named(scope)
        embed = self._embed(attempt, scope) if value_of(self.config.embed_vector, scope) else None
        if embed:
            await attempt.see_own_writes()  # or a text that was just embedded would be paid for again
        request = [[put.name, put.value, put.metadata, put.replaces] for put in puts]
        written = await attempt.write(
            request, lambda: service.putting([*map(bounds.put, puts)], embed, self.config.ttl)
        )
        return {"documents": bounds.shown(written)}

    def getter(self, result: Any, scope: TaskScope) -> Getter:
        return falling_back(result, scope)

    async def _means_common(self, own: Bounds, attempt: Attempt, scope: TaskScope) -> bool:
        """Whether it asks for common documents and none of its owner's. A change must name the document by its id."""
        if self.config.action == "search":
            filters = self._search_filters(scope)
        elif self.config.action in ("update", "delete") and not self.filters.keys().isdisjoint(IDS):
            filters = evaluate(self.filters, scope.state, scope)
        else:
            return False
        await attempt.see_own_writes()
        find = partial(scope.services.documents.search, limit=1)
        return not await find(own.filters(filters)) and bool(await find(own._replace(home="").filters(filters)))

    async def _search(self, attempt: Attempt, scope: TaskScope, filters: Values) -> list[Document]:
        config = self.config
        limit = value_of(config.search_limit, scope, scope.inputs.get("search-limit"))
        limit = None if limit is None else read_count("search-limit", limit)
        if value_of(config.search_vector, scope) or value_of(config.search_hybrid, scope):
            return await search_for_query(config, attempt, scope, filters, limit, self._embed(attempt, scope))
        sort = config.search_sorters or self.sorters
        sort = value_of(sort, scope) if isinstance(sort, Expression) else sort
        return await scope.services.documents.search(filters, sort=sort, limit=10 if limit is None else limit)

    async def _sync(self, attempt: Attempt, scope: TaskScope, bounds: Bounds) -> Values:
        from flowmill.documents.sync.mirror import Mirror, SyncRequest
        from flowmill.files import Access
        from flowmill.tasks.places import check_places

        config, services = self.config, scope.services
        await check_places(config, attempt, scope, reads=["source"])
        # Nothing is journaled: a sync that is resumed finds in the store what it has done and paid for.
        embed = self._embed(attempt, scope)._replace(once=lambda _, call: attempt.in_flight(call()))
        request = SyncRequest(
            value_of(config.source, scope),
            bounds.put(Put(value_of(self.document_name, scope), None)).name,
            embed if value_of(config.embed_vector, scope, True) else None,
            config.chunk_size,
            evaluate(self.metadata, scope.state, scope),
        )
        await attempt.settle()
        await attempt.see_own_writes()
        mirror = Mirror(request, services.documents, services.store, services.settings, attempt.commit)
        synced = await mirror.run(services.files, Access(scope.variables, attempt))
        for each in synced["failed"]:
            attempt.log("warning", str(Problem(each["code"], each["cause"], each["fix"])))
        if failed := synced["failed"]:
            cause = failed[0]["cause"] + (f" (and {len(failed) - 1:,} more, named in the log)" if failed[1:] else "")
            attempt.warn(Problem("files-not-synced", attempt.walk.ports.sealer.mask(cause), failed[0]["fix"], self.at))
        return dict(synced)

    def _search_filters(self, scope: TaskScope) -> Values:
        filters = {}
        for path, expression in self.filters.items():
            # Dropping an id would turn "this one" into "any".
            condition = (expression if path in IDS else expression.evaluate_filter)(scope.state, scope)
            if condition is not DROPPED:
                filters[path] = condition
        if given := self.inputs.get("name"):
            name = given.evaluate_filter(scope.state, scope) if given.spells_none else scope.inputs["name"]
            if name is not DROPPED:
                return {"name": name, "$and": [filters]} if "name" in filters else {"name": name, **filters}
        return filters

    def _named(self, scope: TaskScope) -> list[Put]:
        state = scope.state
        metadata = evaluate(self.metadata, state, scope) if self.metadata else None
        if not self.documents:
            given = scope.inputs
            return [Put(given["name"], given.get("value"), given.get("metadata", metadata))]
        values = [(_name(name, scope, self.at), value(state, scope)) for name, value in self.documents.items()]
        if self.config.action == "save":
            return [Put(name, value, metadata) for name, value in values]
        force = bool(value_of(self.config.force_update, scope))
        if not self.filters:
            return [Put(name, value, metadata, "same-metadata", force) for name, value in values]
        filters = evaluate(self.filters, state, scope)
        if len(values) == 1 and not filters.keys().isdisjoint(("name", *IDS)):
            return [Put(*values[0], metadata, filters, force)]
        # Another collection's document with the same metadata must not be overwritten.
        return [Put(name, value, metadata, {"name": name, "$and": [filters]}, force) for name, value in values]

    def _items(self, scope: TaskScope) -> list[Put]:
        items = self.documents["items"](scope.state, scope) or []
        if not isinstance(items, list | tuple):
            cause = f"`documents.items` is a {type(items).__name__}, not a list"
            raise FlowmillError("bad-value", cause, "put a single item in [brackets]", self.documents["items"].at)
        if not items:
            return []
        name, shared = value_of(self.document_name, scope), evaluate(self.metadata, scope.state, scope)
        force, adding = bool(value_of(self.config.force_update, scope)), self.config.action == "bulk-save"
        puts = []
        for item in items:
            own = item.get("metadata") if isinstance(item, dict) else None
            if isinstance(own, dict) and own:
                puts.append(Put(name, item, shared | own, "nothing" if adding else "same-metadata", force))
            else:
                puts.append(Put(name, item, shared, "nothing" if adding else "same-content", force))
        return puts

    def _embed(self, attempt: Attempt, scope: TaskScope) -> Embed:
        connector = self.connector or self.config.connector
        choice = connector.model_choice(scope) if connector else None
        return Embed(choice, attempt, self.config.embed_selector, scope, attempt.once)

    def problems(self) -> Iterable[Problem]:
        action = self.config.action
        needs = {
            "`document_name`": action.startswith(("bulk", "sync")) and not self.document_name,
            "`from` in `config`": action == "sync" and not self.config.source,
            "`documents.items`": action.startswith("bulk") and "items" not in self.documents,
            "`documents`": action == "update" and not self.documents,
            "`documents`, or `name` and `value` in `inputs`": (
                action == "save" and not self.documents and "name" not in self.inputs
            ),
            "`filters`": action == "delete" and not self.filters,
        }
        for key in (key for key, lacking in needs.items() if lacking):
            yield Problem("missing-key", f"the action {action} needs {key}", "add it", self.at)
        try:
            for sort in (self.config.search_sorters, self.sorters):
                read_sort(sort if isinstance(sort, list) else None)
            for name in self.documents:
                _template(name, self.at)
        except FlowmillError as error:
            yield replace(error.problem, at=self.at)
        for path, expression in self.filters.items():
            try:
                parse({path: expression({}, NoRun())})
            except FlowmillError as error:
                if error.code == "unknown-operator":  # anything else may come of having no inputs yet
                    yield replace(error.problem, at=expression.at or self.at)


def _name(written: str, scope: TaskScope, at: Position) -> Any:
    template = _template(written, at)
    return template(scope.state, scope) if template else written


@lru_cache(1024)
def _template(name: str, at: Position) -> Expression | None:
    """A document's name may hold expressions in braces, as an f-string does."""
    return compile_expression(f'f"""{name}"""', at) if "{$" in name else None
