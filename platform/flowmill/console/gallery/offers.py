"""The templates that a source offers, as cards."""

from functools import partial

from nicegui import ui

from flowmill.app.operations.templates import OfferView
from flowmill.app.wording import counted
from flowmill.console import asking, kit, listing
from flowmill.console.controls import matches
from flowmill.console.gallery.preview import carry_out, needs_a_look, show_preview, template_url
from flowmill.console.gallery.sources import Source
from flowmill.console.visit import Visit

MOST_SHOWN = 60
FEW = 9


def show_offers(visit: Visit, offers: list[OfferView], source: Source | None = None) -> None:
    """With no `source`, they are the built-in ones."""

    def show(words: str) -> None:
        found = [each for each in offers if matches(words, each["title"], each["description"], each["path"])]
        cards.clear()
        with cards:
            for offer in found[:MOST_SHOWN]:
                _card(visit, offer, source)
        rest = f"Search to see the other {counted(len(found) - MOST_SHOWN, 'template')}."
        note.text = rest if len(found) > MOST_SHOWN else "" if found else "No template has those words."

    with kit.line():
        kit.text("h2", f"From {source.title}" if source else "Built in").classes("grow")
        if len(offers) > FEW:
            search = listing.search_field("Search templates", "").props("debounce=200")
            search.on_value_change(lambda: show(search.value or ""))
    cards, note = ui.element().classes("offers"), ui.label().classes("muted")
    show("")


def _card(visit: Visit, offer: OfferView, source: Source | None) -> None:
    title = offer["title"] or offer["path"] or "Template"
    place, folder = (source, offer["path"] or None) if source else (Source("", offer["path"]), None)
    install = partial(place.install, visit, folder)

    def button(label: str, *, at_once: bool) -> None:
        async def begin() -> None:
            with asking.busy(made):
                plan = await install(preview=True)
                if at_once and not needs_a_look(plan):
                    await carry_out(install, plan)
                else:
                    show_preview(visit, title, plan, install)

        made = kit.button(label, begin, tone="primary" if at_once else "plain")
        made.props["aria-label"] = f"{label} {title}"

    with kit.card(title) as header:
        with header:
            ui.label(offer["version"]).classes("muted small")
        ui.label(offer["description"]).classes("muted about")
        for problem in offer["problems"][:1]:
            kit.problem(problem)
        with kit.line():
            for kind in dict.fromkeys(each["type"] for each in offer["datasets"] if each["type"]):
                kit.tag(kind)
        with kit.line().classes("end last"):
            if offer["installed_as"]:
                kit.state("success").set_text("installed")
                ui.element().classes("grow")
            if visit.actor.has("editor"):
                button("Preview", at_once=False)
                if not offer["installed_as"]:
                    button("Install", at_once=True)
            if offer["installed_as"]:
                kit.link_button("Open", template_url(offer["installed_as"])).props["aria-label"] = f"Open {title}"
