"""Gathers the settings: arguments, over `FLOWMILL_*` variables, over `.env`, over `flowmill.yml`, over defaults."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import fields
from itertools import takewhile
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple, get_args, get_origin

import orjson

from flowmill.core.problem import FlowmillError, Position, Problem, nearest, refuse_errors
from flowmill.core.settings import Settings
from flowmill.gallery.scan import is_shared, settings_file

HOME_FOLDER = ".flowmill"

_TYPES: dict[str, Any] = {f.name: f.type for f in fields(Settings) if f.name not in ("home", "project", "environ")}
_HIDDEN = {f.name for f in fields(Settings) if not f.repr}
"""These may hold a password."""
_ABOVE_ZERO = {
    *("batch_concurrency", "foreach_concurrency", "max_runs", "max_result_mb", "max_download_mb", "max_request_mb"),
    *("model_timeout", "connector_timeout", "worker_timeout", "short_seconds"),
}
"""0 lifts some limits, but with these it would let nothing through."""
_VARIABLES = {
    f"FLOWMILL_{name.upper()}" for name in (*_TYPES, "home", "url", "api_key", "vault_key", "git_token", "token")
}
_SWITCHES = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class _Given(NamedTuple):
    name: str
    value: Any
    spelling: str
    at: Position | None = None


class _Unfit(Exception):
    def __init__(self, value: Any, wanted: str) -> None:
        self.value, self.wanted = value, wanted
        self.under = ""
        """The keys that lead to the value, within its setting."""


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

    problems = list(_mistyped(variables, places))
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
    if not (path := project / ".env").is_file():
        return {}, {}
    from flowmill.app.dotenv import read_dotenv

    return read_dotenv(path, process)


def _mistyped(variables: Mapping[str, str], places: Mapping[str, Position]) -> Iterator[Problem]:
    """A slip in a budget's name must not leave no budget. Names far from ours may be anyone's, such as Kubernetes'."""
    for variable in variables:
        prefix, _, name = variable.upper().partition("_")
        if prefix != "FLOWMILL" or variable in _VARIABLES or name.startswith(("SECRET_", "TEST_")):
            continue
        from difflib import get_close_matches

        if close := get_close_matches(name, [each.partition("_")[2] for each in _VARIABLES], 1, 0.8):
            fix = f"write 'FLOWMILL_{close[0]}'"
            yield Problem("unknown-setting", f"{variable!r} is not a setting", fix, places.get(variable))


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
            if name in _ABOVE_ZERO and not values[name]:
                raise _Unfit(value, "a number above 0, or leave it out")
        except _Unfit as unfit:
            shown = "that" if name in _HIDDEN else "empty" if unfit.value is None else f"{unfit.value!r:.80}"
            cause = f"{spelling}{unfit.under} cannot be {shown}"
            problems.append(Problem("bad-setting", cause, f"write {unfit.wanted}", at))
    return values


def _as_type(value: Any, kind: Any) -> Any:
    """Text, or a value of the type already, as `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return value
    if origin is UnionType:
        if isinstance(value, list | tuple):
            arguments = tuple(each for each in arguments if get_origin(each) is tuple) or arguments
        return _as_type(value, next(argument for argument in arguments if argument is not NoneType))
    if origin:
        return _as_mapping(value, arguments[1]) if issubclass(origin, Mapping) else _as_tuple(value, arguments[0])
    if kind is bool:
        if (switch := _SWITCHES.get(str(value).lower())) is None:
            raise _Unfit(value, "true or false")
        return switch
    if kind in (int, float):
        with suppress(ValueError):
            if 0 <= (number := kind(str(value))) < math.inf:
                return number
        raise _Unfit(value, f"a {'whole ' if kind is int else ''}number, 0 or more, with no unit or commas")
    if not isinstance(value, str | Path):
        raise _Unfit(value, "text")
    return kind(value)


def _as_mapping(value: Any, kind: Any) -> dict[str, Any]:
    if isinstance(value, str):
        with suppress(ValueError):
            value = orjson.loads(value)
    if not isinstance(value, Mapping):
        raise _Unfit(value, 'a mapping, such as {"name": "value"}')
    typed = {}
    for key, item in value.items():
        try:
            typed[key] = _as_type(item, kind)
        except _Unfit as unfit:
            unfit.under = f"[{key!r}]{unfit.under}"
            raise
    return typed


def _as_tuple(value: Any, kind: Any) -> tuple[Any, ...]:
    items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
    if not isinstance(items, list | tuple):
        raise _Unfit(value, "a list, or values with commas between them")
    return tuple(_as_type(item, kind) for item in items)
