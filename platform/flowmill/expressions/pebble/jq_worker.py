"""The program of the jq process: a line of JSON in, a line of JSON out. It imports nothing of Flowmill's."""

import json
import os
import re
import resource
import signal
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

# Coming first, this also makes `import` and `include`, which read files, syntax errors.
PRELUDE = "def modulemeta: empty; def get_search_list: []; def get_jq_origin: null; def get_prog_origin: null; "


@lru_cache(256)
def compiled(program: str) -> Any:
    import jq

    return jq.compile(PRELUDE + (program.strip() or "."))


def answer(program: str, document: str) -> list[Any] | str:
    """The results, or what went wrong. jq's own messages quote values, so only known parts of them are kept."""
    try:
        query = compiled(program)
    except ValueError:
        return "the jq program does not compile"
    try:
        return list(query.input_text(document))
    except (ValueError, RecursionError) as error:
        if str(error).startswith("parse error"):
            return "the text given to jq is not JSON"
        known = re.match("Cannot (index|iterate over) (null|boolean|number|string|array|object)", str(error))
        return f"jq {known[0].lower()}" if known else "the jq program fails on its input"


def serve(package_folder: str, seconds: float, memory: int) -> None:
    sys.path.append(package_folder)
    os.environ.clear()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS has no such limit
        resource.setrlimit(resource.RLIMIT_AS, (memory, memory))
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, seconds)  # nothing handles the signal, so it ends the process
        print(json.dumps(answer(*json.loads(line))), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
