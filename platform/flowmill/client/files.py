"""Files that go into runs, and files that come out of them."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from flowmill.client import calls
from flowmill.client.calls import Calls, Flavour, Subject, answer, endpoint, get, post

if TYPE_CHECKING:
    from flowmill.app.operations.files import FileView, UploadView
    from flowmill.app.previews import Preview


class Files(Subject[Flavour]):
    @endpoint
    def upload(self, name: str, data: bytes) -> Calls[UploadView]:
        """Give the answer's `reference` to a run wherever a file's path is wanted."""
        headers = {"Content-Type": "application/octet-stream"}
        return answer(post(calls.path("files"), {"name": name}, bytes(data), headers))

    @endpoint
    def list(self, run_id: str) -> Calls[builtins.list[FileView]]:
        return answer(get(calls.path("runs", run_id, "files")))

    @endpoint
    def preview(self, run_id: str, path: str) -> Calls[Preview]:
        """Its first rows, or the start of its text."""
        return answer(get(calls.path("runs", run_id, "preview", path)))

    @endpoint
    def download(self, run_id: str, path: str) -> Calls[bytes]:
        """`path` is as `list` gives it, or as the run's outputs do."""
        return answer(get(calls.path("runs", run_id, "files", path), raw=True))
