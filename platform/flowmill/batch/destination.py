"""Where a job's results go, and writing them there."""

import asyncio
import re
from collections.abc import Iterator
from typing import BinaryIO

from flowmill.batch.checkpoint import Checkpoint, JobState
from flowmill.batch.options import Options
from flowmill.batch.patience import Patience
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Unavailable
from flowmill.engine.attempt import Attempt
from flowmill.files import Access, Files
from flowmill.files.rows import check_writable_format, write_results
from flowmill.stores.store import Store

ENDING = re.compile(r"(\.\w+(\.gz)?)?$")


async def checked(options: Options, attempt: Attempt, files: Files, access: Access, job: str) -> str:
    """The URL to write to, in the form that listings give, once it is known to be writable."""
    to = options.to or f"{attempt.folder()}/"
    if to.endswith("/"):
        # A loop, `until` or `next` may run the task many times in one run.
        to += (
            f"{attempt.run.id}-{job[:6]}.jsonl"
            if re.search(r"[\[{@]", attempt.path + attempt.walk.name)
            else f"{attempt.run.id}.jsonl"
        )
    check_writable_format(to)
    return await files.check_writable(to, access)


async def unused(url: str, record: str, checkpoint: Checkpoint, store: Store, files: Files, access: Access) -> str:
    """`url` if no file is there, else a name beside it: under `only-new`, no other file has the earlier rows."""
    holder = f"{checkpoint.job}-{checkpoint.state.passes}"
    if (
        not await files.exists(url, access)
        and (await checkpoint.commit(store.batches.reserving(url, holder, record)))[0]
    ):
        return url
    beside = ENDING.sub(lambda ending: f"-{holder}{ending[0]}", url, count=1)
    await checkpoint.commit(store.batches.reserving(beside, holder, record))
    return beside


async def landed(state: JobState, files: Files, access: Access) -> Values | None:
    """The job's `landing`, if its file is seen. A row that is written twice does less harm than one never written."""
    try:
        found = await files.list(state.destination, access) if state.landing else []
    except Unavailable:
        raise
    except FlowmillError:
        return None
    return state.landing if any(source.url == state.destination for source in found) else None


class Writer:
    """Streams the stored rows to their file, on a thread."""

    def __init__(self, checkpoint: Checkpoint, count: int) -> None:
        self.abandoned = False
        self._checkpoint = checkpoint
        self._count = count
        self._loop = asyncio.get_running_loop()

    async def write(self, url: str, files: Files, access: Access, patience: float) -> None:
        def fill(stream: BinaryIO) -> None:
            write_results(stream, url, self._lines)

        await Patience(url, patience).see_through(lambda: files.write(url, access, fill), lambda: self.abandoned)

    def _lines(self) -> Iterator[bytes]:
        pages, written = self._checkpoint.pages(self._count), 0

        async def next_page() -> list[bytes]:
            return self._checkpoint.lines(await anext(pages, []))

        while not self.abandoned and (lines := asyncio.run_coroutine_threadsafe(next_page(), self._loop).result()):
            written += len(lines)
            yield from lines
        if written != self._count:
            raise FlowmillError("results-incomplete", f"only {written:,} of {self._count:,} rows could be written")
