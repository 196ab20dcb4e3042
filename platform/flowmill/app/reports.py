"""Views that take more than one look at the store."""

from contextlib import suppress

from flowmill.access.rights import Actor
from flowmill.app.catalog import RUNNABLE
from flowmill.app.mill import Flowmill
from flowmill.app.views import RunDetail, RunView, run_detail, run_view
from flowmill.core.definition import KINDS, Definition, Kind
from flowmill.core.problem import FlowmillError, Invalid, NotFound, nearest
from flowmill.core.run import Run
from flowmill.formats.workflow.files import references
from flowmill.gallery.library import builtin
from flowmill.stores.runs import RunFilter


async def list_runs(mill: Flowmill, where: RunFilter, limit: int) -> list[RunView]:
    runs = await mill.runs.find(where, limit)
    stranded = {run.id for run in await mill.runs.unfinished([run.id for run in runs])}
    return [run_view(run, interrupted=run.id in stranded) for run in runs]


async def describe_run(mill: Flowmill, run: Run) -> RunDetail:
    if run.is_settled:
        return run_detail(run)
    interrupted = bool(await mill.runs.unfinished([run.id]))
    # A run under way is asked about often, and may share a recent look at the project's files.
    await (mill.sync() if interrupted or run.state.finished else mill.refresh())
    return run_detail(run, interrupted=interrupted, edited=await _edited_since(mill, run))


async def revisions(
    mill: Flowmill, actor: Actor, name: str, kind: Kind | None = None, only: int | None = None
) -> list[Definition]:
    """Oldest first, or `only` the one of that number. `kind` is needed where several kinds have the name."""
    definitions = mill.store.definitions
    found = {each: got for each in ([kind] if kind else KINDS) if (got := await definitions.revisions(each, name))}
    found = {each: history for each, history in found.items() if actor.reach(history[-1])}
    found = found or {each: [own] for each in ([kind] if kind else KINDS) if (own := builtin(each, name))}
    if not found:
        fix = nearest(
            name,
            {d.name for d in await definitions.current(kind) if actor.reach(d)},
            "`flowmill definitions` lists them",
        )
        raise NotFound("unknown-definition", f"there is no {kind or 'definition'} {name[:200]!r}", fix)
    if len(found) > 1:
        fix = f"give its kind: add --kind {' or '.join(found)}"
        raise FlowmillError("ambiguous-name", f"{name!r} names several things", fix)
    [history] = found.values()
    if chosen := [
        definition for definition in history if only in (None, definition.revision) and actor.reach(definition)
    ]:
        return chosen
    raise NotFound("unknown-revision", f"{name!r} has no revision {only}", f"its last is {history[-1].revision}")


async def _edited_since(mill: Flowmill, run: Run) -> list[str]:
    definitions, edited = mill.store.definitions, []
    used = [(run.kind, run.name)]
    for kind, name in used:  # grows as it is walked
        if (then := await definitions.get(kind, name, run.version)) is None:
            continue
        now = await definitions.get(kind, name)
        if now and now.revision != then.revision:
            edited.append(f"{kind} {name}")
        if kind in RUNNABLE:
            with suppress(Invalid):  # an earlier release stored it, and its runs are still to be shown
                used += sorted({(reference.kind, reference.name) for reference in references(then)}.difference(used))
    return edited
