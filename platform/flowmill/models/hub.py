"""Model files from the Hugging Face Hub, fetched once."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event
from time import monotonic
from typing import Any

from flowmill.core.caller import Caller, Progress
from flowmill.core.ids import digest
from flowmill.core.problem import FlowmillError, Unavailable


async def fetch(repository: str, patterns: Sequence[str], caller: Caller, token: str | None) -> Path:
    """The folder that holds the repository's matching files. Once they are all there, no network is used."""
    loop, abandoned = asyncio.get_running_loop(), Event()

    def report(done: int, total: int) -> None:
        if abandoned.is_set():
            raise InterruptedError
        loop.call_soon_threadsafe(caller.progress, Progress(f"Downloading {repository}", done, total, "bytes"))

    try:
        return await asyncio.to_thread(_fetch, repository, list(patterns), report, token)
    finally:
        abandoned.set()


def _fetch(repository: str, patterns: list[str], report: Callable[[int, int], None], token: str | None) -> Path:
    from huggingface_hub import constants, errors, snapshot_download
    from tqdm import tqdm  # type: ignore[import-untyped]

    # The Hub's own cache cannot tell a whole download from one that was interrupted between two files.
    receipt = Path(constants.HF_HOME, "flowmill", digest(repr((repository, patterns, constants.HF_HUB_CACHE)).encode()))
    if receipt.exists() and (folder := Path(receipt.read_text())).joinpath("config.json").exists():
        return folder

    class Bar(tqdm):  # type: ignore[misc]
        """Counts, and draws nothing."""

        reported_at = 0.0

        def __init__(self, *args: Any, **options: Any) -> None:
            # Of the Hub's bars, this is the one that counts bytes written.
            self.counts_bytes = options.get("desc", "").startswith("Reconstructing")
            super().__init__(*args, **options | {"disable": True})

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            if self.counts_bytes and self.total and (self.n >= self.total or monotonic() > self.reported_at + 0.1):
                self.reported_at = monotonic()
                report(int(self.n), int(self.total))

    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        folder = Path(snapshot_download(repository, allow_patterns=patterns, tqdm_class=Bar, token=token))
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        fix = "check the id; for a gated or private model, set HF_TOKEN"
        raise FlowmillError("model-not-found", f"the Hugging Face Hub has no open model {repository!r}", fix) from None
    except Exception as error:  # the Hub's client lets those of its HTTP library and of the disk through
        cause = f"{repository} could not be downloaded: {str(error).partition(chr(10))[0][:200]}"
        raise Unavailable("download-failed", cause, "check the id, the network and the free disk space") from None
    receipt.parent.mkdir(parents=True, exist_ok=True)
    receipt.write_text(str(folder))
    return folder
