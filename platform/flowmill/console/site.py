"""Puts the pages together as a NiceGUI application. A process can have only one."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib import import_module
from pkgutil import iter_modules

from fastapi import FastAPI
from nicegui import app, ui
from starlette.types import ASGIApp

from flowmill.access.sessions import Sessions
from flowmill.app.mill import Flowmill
from flowmill.console import pages
from flowmill.console.frame import framed
from flowmill.console.signing import ROOT, STATIC
from flowmill.console.visit import Visit
from flowmill.core.ids import digest
from flowmill.core.problem import FlowmillError, NotFound

for module in iter_modules(pages.__path__):
    import_module(f"{pages.__name__}.{module.name}")
# So that `/runs/new` is not taken for `/runs/{run_id}`, whichever module comes first.
app.routes.sort(key=lambda route: "{" in getattr(route, "path", ""))


async def nowhere(visit: Visit) -> None:
    raise NotFound("unknown-page", "there is no such page", "pick one from the menu")


@asynccontextmanager
async def running(mill: Flowmill, sessions: Sessions) -> AsyncIterator[ASGIApp]:
    app.state.mill, app.state.sessions = mill, sessions
    # Users are shown these, and they are no fault of the server's.
    logging.getLogger("nicegui").addFilter(lambda record: not isinstance(record.msg, FlowmillError))
    _add_static_files()
    _set_defaults()
    site = FastAPI(
        openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    )
    ui.run_with(
        site,
        root=framed(nowhere, "Not found"),
        mount_path=ROOT,
        title="Flowmill",
        favicon=(STATIC / "logo.svg").read_text(),
        dark=None,
        language="en-US",
        tailwind=False,
        binding_refresh_interval=None,
        reconnect_timeout=60,
        cache_control_directives="private, max-age=31536000, immutable",
        show_welcome_message=False,
    )
    async with site.router.lifespan_context(site):
        yield site


def _add_static_files() -> None:
    """Every style sheet and script of the folder, at an address that changes with them."""
    files = sorted([*STATIC.glob("*.css"), *STATIC.glob("*.js")], key=lambda file: (file.stem != "base", file.name))
    folder = f"/static/{digest(b''.join(file.read_bytes() for file in files))[:12]}"
    app.add_static_files(folder, STATIC, max_cache_age=31536000)
    tags = {".css": '<link rel="stylesheet" href="{}">', ".js": '<script defer src="{}"></script>'}
    ui.add_head_html("".join(tags[f.suffix].format(f"{ROOT}{folder}/{f.name}") for f in files), shared=True)


def _set_defaults() -> None:
    ui.button.default_props("unelevated no-caps :ripple=false")
    for field in (ui.input, ui.textarea, ui.number, ui.select):
        field.default_props("outlined dense hide-bottom-space")
    ui.select.default_props("options-dense")
    ui.tabs.default_props("dense no-caps align=left narrow-indicator inline-label")
    ui.tab_panels.default_props(":animated=false")
    ui.toggle.default_props("unelevated no-caps dense")
    for box in (ui.checkbox, ui.switch):
        box.default_props("dense")
