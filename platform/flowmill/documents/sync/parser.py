"""Files are parsed in a child process, so that one which hangs or exhausts the parser fails alone."""

import asyncio
import json
import logging
import resource
import signal
import sys
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from flowmill.core.problem import FlowmillError
from flowmill.documents.sync.chunks import Chunk, chunked
from flowmill.documents.sync.formats import READERS

MOST_SECONDS = 120
MOST_MEMORY = 2 * 2**30
MOST_CHUNKS = 10_000  # a file is written in one transaction
SPLIT = "split it into smaller files"


class Parser:
    """One file at a time. The child starts on first use, and again after it has died."""

    def __init__(self) -> None:
        self._child: asyncio.subprocess.Process | None = None

    async def chunks(self, data: bytes, format_: str, size: int) -> tuple[str, list[Chunk]]:
        """As `chunked` gives them."""
        command = sys.executable, "-P", "-m", __name__
        self._child = child = self._child or await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, start_new_session=True
        )
        assert child.stdin and child.stdout
        try:
            child.stdin.write(f"{format_} {size} {MOST_SECONDS} {len(data)}\n".encode() + data)
            await child.stdin.drain()
            reply = json.loads(await child.stdout.readexactly(int.from_bytes(await child.stdout.readexactly(8))))
        except (asyncio.IncompleteReadError, ConnectionError):
            self._child = None
            if await child.wait() == -signal.SIGALRM:
                cause = f"it was not read within {MOST_SECONDS} seconds"
                raise FlowmillError("parse-timeout", cause, f"export it again, or {SPLIT}") from None
            cause = "it stopped the parser, perhaps by needing too much memory"
            raise FlowmillError("parse-failed", cause, f"export it again, or {SPLIT}") from None
        if "problem" in reply:
            raise FlowmillError(*reply["problem"])
        return reply["title"], [Chunk(*each) for each in reply["chunks"]]

    async def aclose(self) -> None:
        if child := self._child:
            self._child = None
            with suppress(ProcessLookupError):
                child.kill()
            await child.communicate()


def _answer(data: bytes, format_: str, size: int) -> dict[str, object]:
    try:
        title, chunks = chunked(READERS[format_](data), size)
    except FlowmillError as error:
        return {"problem": [error.code, error.problem.cause, error.problem.fix]}
    if len(chunks) > MOST_CHUNKS:
        return {"problem": ["file-too-large", f"it has more than {MOST_CHUNKS:,} chunks", SPLIT]}
    return {"title": title, "chunks": chunks}


def _serve() -> None:
    logging.disable()
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    while request := sys.stdin.buffer.readline().decode():
        format_, size, seconds, length = request.split()
        data = sys.stdin.buffer.read(int(length))
        signal.alarm(int(seconds))  # it ends this process even if the parent has been killed
        reply = json.dumps(_answer(data, format_, int(size))).encode()
        signal.alarm(0)
        sys.stdout.buffer.write(len(reply).to_bytes(8) + reply)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
