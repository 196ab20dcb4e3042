"""The ASGI application."""

from importlib import import_module
from importlib.metadata import version
from pkgutil import iter_modules
from typing import NoReturn

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from flowmill import server
from flowmill.app.mill import Flowmill
from flowmill.server.guard import Guard
from flowmill.server.protocol import Json, Protocol


def protocols() -> list[Protocol]:
    """One for each package beside this file."""
    packages = [module.name for module in iter_modules(server.__path__) if module.ispkg]
    # Routes are tried in order. Machina's have no prefix and some start with a variable, so they come last.
    found = [import_module(f"{server.__name__}.{name}").protocol for name in packages]
    return sorted(found, key=lambda protocol: ("/" in protocol.prefixes, len(protocol.router.routes)))


def create_app(mill: Flowmill) -> FastAPI:
    """`mill` must be open for as long as the application serves."""
    app = FastAPI(
        title="Flowmill",
        version=version("flowmill"),
        openapi_url=None,
        default_response_class=Json,
        redirect_slashes=False,  # the redirect would be built from the caller's Host header
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.mill = mill
    spoken = protocols()
    for protocol in spoken:
        app.include_router(protocol.router)
    app.add_route("/", _to_console, include_in_schema=False)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _pass_to_guard)
    app.add_middleware(Guard, mill=mill, protocols=spoken)
    return app


async def _to_console(request: Request) -> RedirectResponse:
    return RedirectResponse("/console/")


async def _pass_to_guard(request: Request, error: Exception) -> NoReturn:
    raise error
