"""Runs a source as a function: values go in as data, and one comes back."""

import asyncio
import json
from pathlib import Path
from typing import Any

from flowmill.connectors.call import check_size
from flowmill.connectors.scripts.docker import Container
from flowmill.connectors.scripts.languages import Language
from flowmill.connectors.scripts.runner import VARIABLE, Bench, Job, assignment
from flowmill.core.caller import Caller
from flowmill.core.codec import Values
from flowmill.core.jsontext import jsonable, to_json
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings

MOST_EXPORTED = 2**14
"""Characters. One long environment variable would keep the shell from starting any program."""
_INPUTS, _RESULT = "inputs.json", "result.json"


async def call(
    bench: Bench,
    language: Language,
    source: str,
    setup: list[str],
    inputs: Values,
    container: Container | None,
    settings: Settings,
    caller: Caller,
) -> Any:
    """What the source returns. In a language without a caller, that is its result file, or else what it prints."""
    most, printed = settings.max_result_mb * 2**20 + 1, bytearray()

    def keep(data: bytes) -> bytes:
        printed.extend(data[: most - len(printed)])
        return data

    # What the setup prints is no part of the value.
    commands = ["exec 9>&1 >&2", *setup, "exec >&9 9>&-", *(() if language.program else _as_variables(inputs))]
    variables = {"FLOWMILL_INPUTS": str(bench.private / _INPUTS), "FLOWMILL_RESULT": str(bench.private / _RESULT)}
    job = Job(language=language, commands=commands, source=source, variables=variables, container=container)
    if language.caller:
        job.through = bench.private / language.caller
        job.through.write_bytes((Path(__file__).with_name("callers") / language.caller).read_bytes())
    else:
        job.output = keep
    await asyncio.to_thread((bench.private / _INPUTS).write_bytes, to_json(inputs))
    await bench.run(job, caller)
    result = await asyncio.to_thread(bench.read, _RESULT, most)
    check_size(len(printed if result is None else result), settings, complete=False)
    if result is None:
        return None if language.caller else printed.decode(errors="replace").rstrip("\n")
    try:
        return json.loads(result)  # orjson would round an integer beyond 64 bits
    except (ValueError, RecursionError) as error:
        cause = f"the script's result is not JSON: {error}"
        raise FlowmillError("bad-script-result", cause, "write one JSON value to $FLOWMILL_RESULT") from None


def _as_variables(inputs: Values) -> list[str]:
    lines = []
    for key, value in inputs.items():
        if VARIABLE.fullmatch(name := key.replace("-", "_")):
            plain = jsonable(value)
            text = plain if isinstance(plain, str) else "" if plain is None else to_json(plain).decode()
            lines.append(f"{'export ' * (len(text) <= MOST_EXPORTED)}{assignment(name, text)}")
    return lines
