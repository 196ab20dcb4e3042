"""A project's `.env`."""

import re
from collections.abc import Mapping
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream
from dotenv.variables import parse_variables

from flowmill.core.problem import Position, Problem, refuse_errors
from flowmill.formats.yaml import read_text

_NAME = re.compile(r"[\w.-]+")
_NO_EQUALS = re.compile(r"\w+\W+\w")
"""As in `KEY:value`. The parser takes it for a name that has no value."""
_CURLY = re.compile("[\u201c\u201e].*[\u201c\u201d]|\u2018.*\u2019")


def read_dotenv(path: Path, process: Mapping[str, str]) -> tuple[dict[str, str], dict[str, Position]]:
    """Its variables, and where each stands. A line may hold a secret, so no error shows one."""
    values: dict[str, str] = {}
    places, problems = {}, []
    for key, value, (typed, line), broken in parse_stream(StringIO(read_text(path))):
        at = Position(str(path), line + typed[: len(typed) - len(typed.lstrip())].count("\n"))
        written = typed.partition("=")[2].strip()
        if broken or "\0" in typed or (key and (_NO_EQUALS.match(key) if value is None else not _NAME.fullmatch(key))):
            problems.append(Problem("bad-env-file", "the line is not `NAME=value`", "check its name and quotes", at))
        elif key and value is not None:
            if written.startswith(value) and _CURLY.fullmatch(value):
                problems.append(Problem("bad-env-file", "the value is in curly quotes", "write straight ones", at))
            if "${" in value and not written.startswith("'"):
                value = "".join(part.resolve({**values, **process}) for part in parse_variables(value))
            values[key], places[key] = value, at
    refuse_errors(problems)
    return values, places
