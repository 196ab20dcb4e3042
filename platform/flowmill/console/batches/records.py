"""What `only-new` remembers."""

from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.batch_views import RecordedFileView, RecordView
from flowmill.app.wording import counted
from flowmill.console import kit
from flowmill.console.live import Live, watched
from flowmill.console.visit import Visit

MOST_FILES = 100
MOST_ROWS = 3
ADVICE = "With `only-new: true`, a batch remembers here which rows it has done, and later runs take only the others."


async def list_records(visit: Visit) -> None:
    async def load() -> list[RecordView]:
        return await (await visit.ops()).batches.records()

    def row(record: RecordView) -> list[kit.Cell]:
        name = partial(ui.link, record["name"], kit.url("batches", record=record["name"]))
        buttons = partial(_buttons, visit, live, record["name"], None, record["given_up"])
        return [name, record["files"], record["open_files"], record["done"], record["given_up"], buttons]

    def draw(records: list[RecordView]) -> None:
        if records:
            kit.table(["Record", ">Files", ">With new rows", ">Rows done", ">Given up", "Actions"], map(row, records))
        else:
            kit.empty("Nothing is remembered yet", ADVICE, "fact_check")

    live = await watched(visit, load, 10)
    with kit.card(flush=True):
        live.part(draw)


async def list_files(visit: Visit, name: str) -> None:
    async def load() -> list[RecordedFileView]:
        batches = (await visit.ops()).batches
        is_known = any(record["name"] == name for record in await batches.records())  # a reset may have emptied it
        return sorted(await batches.record(name), key=lambda file: not file["given_up"]) if is_known else []

    def row(file: RecordedFileView) -> list[kit.Cell]:
        given_up, standing = len(file["given_up"]), "held" if file["held"] else "rows left" * file["untried"]
        buttons = partial(_buttons, visit, live, name, file["url"], given_up)
        return [partial(_file, file), standing, file["done"], file["to_retry"], given_up, buttons]

    def draw(files: list[RecordedFileView]) -> None:
        if not files:
            kit.empty("This record is empty", "The next run takes every row as new.", "fact_check")
            return
        kit.table(["File", "Note", ">Rows done", ">To retry", ">Given up", "Actions"], map(row, files[:MOST_FILES]))
        if len(files) > MOST_FILES:
            ui.label(f"And {counted(len(files) - MOST_FILES, 'more file')}.").classes("muted aside")

    kit.heading(name, "The files of this record.", above=("Only-new records", kit.url("batches", tab="records")))
    live = await watched(visit, load, 10)
    with kit.card(flush=True):
        live.part(draw)


def _file(file: RecordedFileView) -> None:
    kit.text("code", file["url"])
    for each in file["given_up"][:MOST_ROWS]:
        ui.label(f"Row {each['row']:,}: {each['error'][:300]}").classes("small failing")


def _buttons(visit: Visit, live: Live[Any], name: str, file: str | None, given_up: int) -> None:
    async def retry() -> None:
        rows = await (await visit.ops()).batches.retry_given_up(name, file=file)
        kit.tell(f"The next run tries {counted(rows, 'row')} again")

    async def reset() -> None:
        if await kit.confirm(f"Reset {file or name}?", "The next run pays for all its rows again.", "Reset"):
            files = await (await visit.ops()).batches.reset(name, file=file)
            kit.tell(f"Reset {counted(files, 'file')}", "" if files else "A run is at work on it")

    if visit.actor.has("editor"):
        with kit.line():
            if given_up:
                button = kit.button("Retry given up", live.handler(retry))
                button.props["aria-label"] = f"Retry given up rows of {file or name}"
            kit.button("Reset", live.handler(reset), tone="danger").props["aria-label"] = f"Reset {file or name}"
