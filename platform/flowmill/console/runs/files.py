"""A run's files, with a preview of the one that is picked."""

from functools import partial
from typing import Any

from nicegui import ui

from flowmill.app.operations.files import FileView
from flowmill.app.previews import Preview
from flowmill.console import kit
from flowmill.console.controls import text_filter
from flowmill.console.live import Part, in_turn
from flowmill.console.signing import ROOT
from flowmill.console.visit import Visit

MOST_FILES = 100
MOST_COLUMNS = 30
LONGEST_CELL = 200


class Files:
    def __init__(self, visit: Visit, run_id: str) -> None:
        self._visit, self._run_id = visit, run_id
        self._files: list[FileView] = []
        self._picked = ""
        with ui.element().classes("beside files"):
            with kit.card(flush=True):
                with ui.element().classes("search") as self._search:
                    self._words = text_filter("File name", "", self._show, kind="search")
                self._list = Part()
            self._preview = Part()

    async def refresh(self) -> None:
        self._files = await (await self._visit.ops()).files.list(self._run_id)
        self._search.set_visibility(len(self._files) > MOST_FILES)
        self._show()
        if self._files and not self._picked:
            await self._pick(self._files[0]["path"])

    def _show(self) -> None:
        found = [file for file in self._files if self._words.value.lower() in file["path"].lower()]
        self._list.show(self._listing, found[:MOST_FILES], len(found))

    def _listing(self, files: list[FileView], total: int) -> None:
        if not files:
            kit.empty("No files", "What tasks write into the run's folder appears here.", "folder_open")
            return
        kit.table(["File", ">Bytes"], [(partial(self._name, f["path"]), f["size"]) for f in files])
        if total > len(files):
            ui.label(f"And {total - len(files):,} more. Search for one by name.").classes("muted small search")

    def _name(self, path: str) -> None:
        folder, _, name = path.rpartition("/")
        kit.text("button", name).classes("opener").on("click", partial(self._pick, path))
        if folder:
            ui.label(folder).classes("muted small cut folder").props["title"] = folder

    @in_turn
    async def _pick(self, path: str) -> None:
        self._picked = path
        self._preview.show(self._previewed, path, await (await self._visit.ops()).files.preview(self._run_id, path))

    def _previewed(self, path: str, preview: Preview) -> None:
        address = kit.url("runs", self._run_id, "file", path=path)
        with kit.card(path.rpartition("/")[2]) as header:
            with header:
                kit.link_button("Download", address, icon="download").props("download")
            if preview["kind"] == "image":
                ui.element("img").classes("picture").props.update(src=ROOT + address, alt=path)
            elif preview["kind"] == "rows":
                _rows(preview["rows"])
            elif preview["kind"] == "text":
                kit.value(preview["text"])
            if preview["cut"]:
                note = "It is not text." if preview["kind"] == "other" else "This is only its start."
                ui.label(f"{note} Download it to see it all.").classes("muted small")


def _rows(rows: list[Any]) -> None:
    records = [row if isinstance(row, dict) else {"value": row} for row in rows]
    columns = list(dict.fromkeys(key for row in records for key in row))[:MOST_COLUMNS]
    cells = [[_cell(row.get(column)) for column in columns] for row in records]
    kit.table([f" {column}" for column in columns], cells).classes("inset rows")  # a name may start with `>`


def _cell(value: Any) -> str:
    return "" if value is None else kit.cut(value, LONGEST_CELL)
