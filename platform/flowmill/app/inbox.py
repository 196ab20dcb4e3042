"""The open questions of all runs."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import TypedDict

from flowmill.access.rights import Actor
from flowmill.app.mill import Flowmill
from flowmill.app.views import RunView, iso_time, run_view
from flowmill.app.waits import WaitView, require_answerer, waits_of
from flowmill.core.problem import Denied
from flowmill.core.run import Run
from flowmill.tasks.questions import ASKING


class QuestionView(WaitView):
    run: RunView
    """The one to answer. The question may be a child's."""
    asked: str


class QuestionPage(TypedDict):
    questions: list[QuestionView]
    more: bool


async def questions_for(mill: Flowmill, actor: Actor, limit: int) -> QuestionPage:
    found: list[QuestionView] = []
    async for run, since in _asking(mill):
        if not (actor.may_see(run) and actor.may_run(run.name)):
            continue
        for wait in (wait for wait in await waits_of(mill, run) if wait.question):
            with suppress(Denied):
                require_answerer(actor, run, wait)
                found.append(QuestionView(**wait.view(actor), run=run_view(run), asked=iso_time(since)))
        if len(found) > limit:
            break
    return QuestionPage(questions=mill.secrets.redactor.masked(found[:limit]), more=len(found) > limit)


async def _asking(mill: Flowmill) -> AsyncIterator[tuple[Run, float]]:
    """Each run at the top of one that asks, and since when, oldest first. Hints of runs that have ended are dropped."""
    store, shelf, seen = mill.store, mill.store.shelf(ASKING), set()
    for since, key in sorted((float(value), key) for key, value in (await shelf.items()).items()):
        run = await store.runs.get(key.partition("/")[0])
        if run is None or run.state.finished:
            await store.commit(shelf.deleting(key))
            continue
        while run.parent and (parent := await store.runs.get(run.parent)):
            run = parent
        if run.id not in seen:
            seen.add(run.id)
            yield run, since
