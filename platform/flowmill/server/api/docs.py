"""The API's own documentation, which needs no other host."""

from functools import cache
from importlib.resources import files
from typing import Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from flowmill.core.jsontext import to_json

router = APIRouter(include_in_schema=False)

# The links are relative, so that the page also works behind a proxy that adds a prefix.
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Flowmill API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="docs/swagger-ui.css">
<div id="docs"></div>
<script src="docs/swagger-ui-bundle.js"></script>
<script src="docs/start.js"></script>
</html>
"""
START = 'SwaggerUIBundle({url: "openapi.json", dom_id: "#docs", deepLinking: true, validatorUrl: null});'
POLICY = "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"


@router.get("/openapi.json")
async def get_document(request: Request) -> Response:
    return Response(_document(request.app.version), media_type="application/json")


@router.get("/docs")
async def get_page() -> Response:
    return HTMLResponse(PAGE, headers={"Content-Security-Policy": POLICY})


@router.get("/docs/{asset}")
async def get_asset(asset: Literal["start.js", "swagger-ui-bundle.js", "swagger-ui.css"]) -> Response:
    if asset == "start.js":
        return Response(START, media_type="text/javascript")
    return FileResponse(str(files("fastapi_offline") / "static" / asset))


@cache
def _document(version: str) -> bytes:
    from flowmill.server.api import protocol
    from flowmill.server.api.openapi import document

    return to_json(document(protocol.router, protocol.public, version))
