"""Routes for the files that go into runs and come out of them."""

from fastapi import Request, Response
from fastapi.responses import FileResponse

from flowmill.app.operations.files import FileView, UploadView
from flowmill.app.previews import Preview
from flowmill.core.problem import FlowmillError
from flowmill.server.api.routing import other_than_json, subject
from flowmill.server.protocol import Ops

router = subject("files")

BYTES = "application/octet-stream"
BINARY = {"type": "string", "format": "binary"}
# A run's file may hold anything, and must never act as a page of this origin.
INERT = {"Content-Security-Policy": "sandbox; default-src 'none'"}


@router.post("/files", openapi_extra={"requestBody": {"content": {BYTES: {"schema": BINARY}}}})
async def upload_file(ops: Ops, name: str, request: Request) -> UploadView:
    """The body is the file itself. Give the answer's `reference` to a run wherever a file's path is wanted."""
    if request.headers.get("content-type", "").startswith("multipart/form-data"):
        raise FlowmillError("bad-upload", "the body is a form", "send the file itself, as `curl --data-binary` does")
    return await ops.files.upload(name, await request.body())


@router.get("/runs/{run_id}/files")
async def list_files(ops: Ops, run_id: str) -> list[FileView]:
    """The files that a run and its children made."""
    return await ops.files.list(run_id)


@router.get("/runs/{run_id}/preview/{path:path}")
async def preview_file(ops: Ops, run_id: str, path: str) -> Preview:
    """A file's first 50 rows, or the first 50 KB of its text."""
    return await ops.files.preview(run_id, path)


@router.get("/runs/{run_id}/files/{path:path}", **other_than_json(BYTES, BINARY))
async def download_file(ops: Ops, run_id: str, path: str) -> Response:
    """Always as an attachment."""
    file = await ops.files.locate(run_id, path)
    return FileResponse(file, media_type=BYTES, filename=file.name, headers=INERT)
