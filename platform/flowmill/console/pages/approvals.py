"""The inbox of questions that the visitor may answer."""

from functools import partial

from nicegui import ui

from flowmill.app.inbox import QuestionPage, QuestionView
from flowmill.console import kit
from flowmill.console.forms import answer_form
from flowmill.console.frame import Entry, page
from flowmill.console.live import Live, Parts, watched
from flowmill.console.visit import Visit

SHOWN = 25
ADVICE = "A `wait` task with `resume`, or a flow's `Pause`, puts its question here for those who may answer it."


@page("/approvals", "Approvals", Entry(104, "approval"))
async def approvals(visit: Visit) -> None:
    async def load() -> QuestionPage:
        return await (await visit.ops()).runs.questions(limit=SHOWN)

    def follow(found: QuestionPage) -> None:
        wanted = {(each["run"]["id"], each["task"], each["message"]): each for each in found["questions"]}
        cards.show({key: partial(_card, visit, each, live) for key, each in wanted.items()})
        if found["more"]:
            ui.label(f"These are the {SHOWN} oldest. Others follow as you answer.").classes("muted")
        elif not wanted:
            with kit.card():
                advice = ADVICE if visit.actor.has("runner") else "Answering takes the role runner. Ask an admin."
                kit.empty("Nothing is waiting for you", advice, "task_alt")

    kit.heading("Approvals", "Runs that wait for your answer, oldest first.")
    live = await watched(visit, load, 3)
    cards = Parts()
    live.part(follow)


def _card(visit: Visit, question: QuestionView, live: Live[QuestionPage]) -> None:
    run = question["run"]
    with ui.element("article").classes("card question"):
        with kit.stack():
            with kit.text("h2", ""):
                ui.link(run["name"], kit.run_url(run["id"]))
            kit.facts(
                [
                    ("Task", question["task"]),
                    ("Asked", lambda: kit.when(question["asked"])),
                    ("Started by", run["user"]),
                    ("Open until", question["until"] and (lambda: kit.when(question["until"]))),
                    ("Approvers", ", ".join(question["approvers"] or ())),
                ]
            )
        answer_form(visit, run["id"], question, live.refresh)
