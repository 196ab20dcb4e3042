"""A playground for any workflow or agent."""

from nicegui import ui

from flowmill.app.conversation import exchanges_of, partners
from flowmill.console import kit
from flowmill.console.chat.talk import ID_SEPARATOR, MOST_TURNS, Talk
from flowmill.console.frame import Entry, page
from flowmill.console.visit import Visit
from flowmill.core.problem import nearest


@page("/chat", "Chat", Entry(200, "forum", "runner"))
async def chat(visit: Visit, model: str = "", runs: str = "") -> None:
    ops = await visit.ops()
    ops.actor.require("runner")
    names = await partners(ops)
    model = model or next((name for name, chats in names.items() if chats), "")
    with kit.heading("Chat"):
        if names:
            picker = ui.select(list(names), value=model if model in names else None, with_input=True).classes("picker")
            picker.props["aria-label"] = "Workflow or agent"
            picker.on_value_change(lambda: ui.navigate.to(kit.url("chat", model=picker.value)))
        if model in names:
            kit.link_button("New chat", kit.url("chat", model=model), icon="add")
    if model in names:
        earlier = await exchanges_of(ops, model, filter(None, runs.split(ID_SEPARATOR)[-MOST_TURNS:]))
        with ui.element("section").classes("card flush chat"):
            Talk(visit, model, earlier)
    elif model:
        with kit.card():
            kit.empty(f"You cannot run {model}", kit.sentence(nearest(model, names, "pick another above")), "forum")
    else:
        advice = "Install a template that chats, or write a workflow with the input `messages`."
        with kit.card(), kit.empty("Nothing here is made for chat yet", advice, "forum"):
            kit.link_button("See the templates", kit.url("templates"), tone="primary")
