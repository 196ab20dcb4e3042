"""Gathers the settings: arguments, over `FLOWMILL_*` variables, over `.env`, over `flowmill.yml`, over defaults."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from itertools import takewhile
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, NamedTuple, get_args, get_origin

import orjson

from flowmill.core.problem import FlowmillError, Position, Problem, nearest, refuse_errors
from flowmill.core.settings import Settings
from flowmill.gallery.scan import is_shared, settings_file

HOME_FOLDER = ".flowmill"

_TYPES: dict[str, Any] = {f.name: f.type for f in fields(Settings) if f.name not in ("home", "project", "environ")}
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class _Given(NamedTuple):
    name: str
    value: Any
    spelling: str
    at: Position | None = None


def find_project(start: Path) -> Path:
    """The nearest folder from `start` upwards that has a `flowmill.yml` or a `.flowmill/`, else `start`.

    The search stops below a shared folder, or one run in `~` or `/tmp` would claim every folder in it.
    """
    start = _absolute(start)
    for folder in (start, *takewhile(lambda parent: not is_shared(parent), start.parents)):
        if settings_file(folder) or os.path.isdir(folder / HOME_FOLDER):
            return folder
    return start


def load_settings(
    home: Path | str | None = None,
    project: Path | str | None = None,
    environ: Mapping[str, str] | None = None,
    **overrides: Any,
) -> Settings:
    """Raises `Invalid` with every bad setting. An override of None is no override.

    With `home` alone there is no project. With neither, the project is the one around the current folder.
    """
    if project is None and home is None:
        project = find_project(Path.cwd())
    folder = None if project is None else _absolute(project)
    if folder and not folder.is_dir():
        raise FlowmillError("project-not-found", f"the project {folder} is not a folder", "check the path")
    process = os.environ if environ is None else environ
    dotenv, places = _dotenv(folder, process) if folder else ({}, {})
    variables = {**dotenv, **process}
    if home is None:
        assert folder is not None
        home = process.get("FLOWMILL_HOME") or folder / os.path.expanduser(dotenv.get("FLOWMILL_HOME") or HOME_FOLDER)

    problems: list[Problem] = []
    given = [
        *(_from_file(folder, problems) if folder else ()),
        *_from_variables(dotenv, places),
        *_from_variables(process, {}),
        *(_Given(name, value, name) for name, value in overrides.items() if value is not None),
    ]
    values = _checked(given, problems)
    refuse_errors(problems)
    return Settings(home=_absolute(home), project=folder, environ=variables, **values)


def _absolute(path: Path | str) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def _dotenv(project: Path, process: Mapping[str, str]) -> tuple[dict[str, str], dict[str, Position]]:
    """The variables in the project's `.env`, and where each stands."""
    path = project / ".env"
    if not path.is_file():
        return {}, {}
    from io import StringIO

    from dotenv.parser import parse_stream
    from dotenv.variables import parse_variables

    from flowmill.formats.yaml import read_text

    values: dict[str, str] = {}
    places, problems = {}, []
    for key, value, (typed, line), broken in parse_stream(StringIO(read_text(path))):
        at = Position(str(path), line + typed[: len(typed) - len(typed.lstrip())].count("\n"))
        if broken:  # the line may hold a secret, so it is not shown
            problems.append(Problem("bad-env-file", "the line is not `NAME=value`", "check its name and quotes", at))
        elif key and value is not None:
            if "${" in value and not typed.partition("=")[2].lstrip().startswith("'"):
                value = "".join(part.resolve({**values, **process}) for part in parse_variables(value))
            values[key], places[key] = value, at
    refuse_errors(problems)
    return values, places


def _from_variables(variables: Mapping[str, str], places: Mapping[str, Position]) -> Iterator[_Given]:
    for name in _TYPES:
        variable = f"FLOWMILL_{name.upper()}"
        if value := variables.get(variable, "").strip():
            yield _Given(name, value, variable, places.get(variable))


def _from_file(project: Path, problems: list[Problem]) -> Iterator[_Given]:
    if not (path := settings_file(project)):
        return
    from flowmill.formats.yaml import load_yaml, read_text

    file = load_yaml(read_text(path), str(path))
    problems += [Problem(p.code, p.cause, p.fix, p.at) for p in file.problems]
    if not isinstance(file.value, dict | None):
        fix = "write one `name: value` on each line"
        problems.append(Problem("bad-setting", "the file is not a mapping of settings", fix, Position(str(path), 1)))
        return
    for key, value in (file.value or {}).items():
        if value is not None:
            typed = value if isinstance(value, dict | list) else file.text(file.value, key)
            yield _Given(key.replace("-", "_"), typed, key, file.key_at(file.value, key))


def _checked(given: list[_Given], problems: list[Problem]) -> dict[str, Any]:
    """The last value given for each setting, as its type."""
    values = {}
    for name, value, spelling, at in given:
        if name not in _TYPES:
            known = [setting.replace("_", "-") if at else setting for setting in _TYPES]
            fix = "set FLOWMILL_HOME instead" if name == "home" else nearest(spelling, known)
            problems.append(Problem("unknown-setting", f"{spelling!r} is not a setting", fix, at))
            continue
        try:
            values[name] = _as_type(value, _TYPES[name])
        except ValueError as wanted:
            problems.append(Problem("bad-setting", f"{spelling} cannot be {value!r:.80}", f"write {wanted}", at))
    return values


def _as_type(value: Any, kind: Any) -> Any:
    """Text, or a value of the type already, as `kind`. A ValueError says what was wanted."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin is UnionType:
        if isinstance(value, list | tuple):
            arguments = tuple(each for each in arguments if get_origin(each) is tuple) or arguments
        return _as_type(value, next(argument for argument in arguments if argument is not NoneType))
    if origin is Literal:
        if value not in arguments:
            raise ValueError(f"one of {', '.join(arguments)}")
        return value
    if origin:
        return _as_mapping(value, arguments[1]) if issubclass(origin, Mapping) else _as_tuple(value, arguments[0])
    if kind is bool:
        if (switch := _SWITCHES.get(str(value).lower())) is None:
            raise ValueError("true or false")
        return switch
    if kind in (int, float):
        with suppress(ValueError):
            if 0 <= (number := kind(str(value))) < math.inf:
                return number
        raise ValueError(f"a {'whole ' if kind is int else ''}number, 0 or more, with no unit")
    if not isinstance(value, str | Path):
        raise ValueError("text")
    return kind(value)


def _as_mapping(value: Any, kind: Any) -> dict[str, Any]:
    if isinstance(value, str):
        with suppress(ValueError):
            value = orjson.loads(value)
    try:
        return {key: _as_type(item, kind) for key, item in value.items()}
    except AttributeError:
        raise ValueError('a mapping, such as {"name": "value"}') from None
    except ValueError as wanted:
        raise ValueError(f"for each name {wanted}") from None


def _as_tuple(value: Any, kind: Any) -> tuple[Any, ...]:
    items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise ValueError("a list, or values with commas between them")
    return tuple(_as_type(item, kind) for item in items)
