"""The program that runs in a script's process. Every import here delays its start."""

import fcntl
import os
import signal
import sys
from contextlib import suppress
from functools import cached_property
from types import CoroutineType, ModuleType
from typing import Any, BinaryIO

from flowmill.core.codec import Values, decode, encode
from flowmill.core.problem import FlowmillError, nearest

_ENVELOPE = "return {'status': True, 'data': ...}"


class Host:
    """Holds one script. Its top level runs on the first call, and again only if that failed."""

    def __init__(self, filename: str, source: str) -> None:
        self._filename = filename
        self._source = source

    def answer(self, folder: str, request: Values) -> bytes:
        try:
            _work_in(folder)
            return _encode_data(_unwrap(self._call(request)))
        except FlowmillError as error:
            return _failure(error.code, error.problem.cause, error.problem.fix)
        except BaseException as error:  # sys.exit() too
            return self._explain(error)

    def _call(self, request: Values) -> Any:
        command, names = request["connector_exec"], vars(self._module)
        if not callable(names.get(command)):
            functions = [name for name, value in names.items() if getattr(value, "__module__", "") == "connector"]
            fix = nearest(command, functions) or f"add `def {command}(request):` to it"
            raise FlowmillError("unknown-command", "the script has no such function", fix)
        result = names[command](request["headers"] | request["params"] | request)
        return self._loop.run_until_complete(result) if isinstance(result, CoroutineType) else result

    @cached_property
    def _module(self) -> ModuleType:
        # Dataclasses and multiprocessing look a function's module up by name.
        module = sys.modules["connector"] = ModuleType("connector")
        exec(compile(self._source, self._filename, "exec", dont_inherit=True), vars(module))
        return module

    @cached_property
    def _loop(self) -> Any:
        """One for all calls, so that a client which the script keeps goes on working."""
        import asyncio

        return asyncio.new_event_loop()

    def _explain(self, error: BaseException) -> bytes:
        from traceback import walk_tb

        lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == self._filename]
        line = lines[-1] if lines else getattr(error, "lineno", 0) or 0
        cause = f"{type(error).__name__}{f' at line {line}' if line else ''}: {error}".removesuffix(": ")
        if isinstance(error, ModuleNotFoundError):
            fix = f"declare the package that provides {error.name!r} in the connector, as `packages: [NAME]`"
            return _failure("missing-package", cause, fix, line)
        return _failure("script-error", cause, "correct the script or its inputs", line)


def _work_in(folder: str) -> None:
    os.chdir(folder)
    os.environ["TMPDIR"] = folder
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = folder  # it reads TMPDIR only once


def _unwrap(result: Any) -> Any:
    if not isinstance(result, dict):
        raise FlowmillError("script-failed", f"the function returned a {type(result).__name__}", _ENVELOPE)
    status = result.get("status")
    if status is True:
        return result.get("data", {})
    error = result.get("error")
    message = (error.get("message") if isinstance(error, dict) else None) or error or result.get("message")
    if message and (not status or status == "error"):
        raise FlowmillError("script-failed", str(message))
    cause = f"the function returned the status {status!r}{f': {message}' if message else ''}"
    raise FlowmillError("script-failed", cause, f"on success, {_ENVELOPE}")


def _encode_data(data: Any) -> bytes:
    try:
        return encode({"data": data})
    except FlowmillError:
        from flowmill.connectors.pyscript.plain import make_plain

        return encode({"data": make_plain(data)})


def _failure(code: str, cause: str, fix: str, line: int = 0) -> bytes:
    return encode({"code": code, "cause": cause, "fix": fix, "line": line})


def _die_with_parent(lifeline: int) -> None:
    """Have the kernel signal our whole group when the pipe closes. That works even while a script is stuck in C."""
    if sys.platform == "linux":
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    else:
        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        os.read(lifeline, 1)
        sys.exit()  # it had closed already


def _receive(channel: BinaryIO) -> Any:
    header = channel.read(8)
    if not header:
        sys.exit()
    return decode(channel.read(int.from_bytes(header)))


def main() -> None:
    channel, lifeline = map(int, sys.argv[1:])
    del sys.argv[1:]
    _die_with_parent(lifeline)
    # If a descendant kept the channel open, the parent would not see this process crash.
    os.set_inheritable(channel, False)
    os.register_at_fork(after_in_child=lambda: os.dup2(0, channel))
    sys.stdout = sys.stderr  # line-buffered, and writes any text
    with open(channel, "rb", closefd=False) as incoming, open(channel, "wb", closefd=False) as outgoing:
        host = Host(*_receive(incoming))
        while True:
            reply = host.answer(*_receive(incoming))
            with suppress(OSError, ValueError, AttributeError):  # the script may have closed or replaced it
                sys.stdout.flush()
            outgoing.write(len(reply).to_bytes(8))
            outgoing.write(reply)
            outgoing.flush()


if __name__ == "__main__":
    main()
