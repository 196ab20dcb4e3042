"""Asks where templates are to come from: a git repository or a zip."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from nicegui import events, ui
from nicegui.elements.upload_files import FileUpload

from flowmill.app.operations.templates import InstallView
from flowmill.console import asking
from flowmill.console.visit import Visit
from flowmill.core.problem import FlowmillError


class Source(NamedTuple):
    """It stays in the open page, and out of its address: a link must not make the server fetch anything."""

    title: str
    source: str | bytes
    branch: str | None = None
    token: str | None = None

    async def install(self, visit: Visit, template: str | None, **choices: Any) -> InstallView:
        templates = (await visit.ops()).templates
        return await templates.install(self.source, template=template, branch=self.branch, token=self.token, **choices)


Use = Callable[[Source], Awaitable[None]]


def ask_repository(use: Use) -> None:
    async def fetch() -> None:
        address = url.value.strip()
        name = address.rstrip("/").rpartition("/")[2]
        await use(Source(name, address, branch.value.strip() or None, token.value.strip() or None))

    with asking.form("Templates from git", "Fetch", fetch):
        hint = "Of one template, or of a gallery. Nothing is installed yet."
        url = asking.field("Repository URL", hint=hint, required=True).props("autofocus")
        branch = asking.field("Branch or tag")
        token = token_field()


def token_field() -> ui.input:
    made = asking.field("Access token", hint="For a private repository. It is not kept.")
    return made.props("type=password autocomplete=new-password")


def ask_zip(use: Use, title: str = "Templates from a zip") -> None:
    uploaded: list[FileUpload] = []

    def keep(event: events.UploadEventArguments) -> None:
        uploaded[:] = [event.file]

    async def read() -> None:
        if not uploaded:
            fix = "choose a zip that is within the server's `max-request-mb`, and wait for its upload"
            raise FlowmillError("no-source", "no file has arrived", fix)
        await use(Source(uploaded[0].name, await uploaded[0].read()))

    with asking.form(title, "Open", read):
        upload = ui.upload(label="Choose a zip, or drop it here", auto_upload=True, on_upload=keep)
        upload.props("accept=.zip flat bordered no-thumbnails").on("removed", uploaded.clear, [])
        ui.label("You will see what it holds before anything is installed.").classes("muted")
