"""Checks a setup. It calls no model, and shows no secret's value."""

import asyncio
import platform
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import MISSING, fields
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from flowmill.app.mill import Flowmill
from flowmill.app.secret_uses import uses_of
from flowmill.app.views import CheckView
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings
from flowmill.models import ModelChoice
from flowmill.models.provider import providers

LOW_DISK = 2**30
MOST_NAMED = 5


async def examine(mill: Flowmill, home: Path) -> list[CheckView]:
    """`home` is the real one, which `mill` lacks if nothing has been kept yet."""
    checks = [
        passed_check("flowmill", f"{version('flowmill')} on Python {platform.python_version()}"),
        passed_check("settings", _changed_settings(mill.settings) or "all defaults"),
        passed_check("keys", _keys(mill.settings) or "none"),
        *_models(mill),
        *(stores := [] if mill.settings.store else [await asyncio.to_thread(_store, home)]),
        _disk(home),
    ]
    if mill.settings.store and await mill.store.transfer().is_empty():  # and is left so, for a restore
        checks.append(passed_check("store", "empty, and ready for a first server, `flowmill migrate` or `restore`"))
    elif all(store["status"] == "ok" for store in stores):
        checks += [await _project(mill), await _secrets(mill), await _runs(mill)]
    return checks


def failed_check(name: str, error: FlowmillError) -> CheckView:
    problem = error.problem
    return troubled_check(name, "error", f"{problem.at}: {problem.cause}" if problem.at else problem.cause, problem.fix)


def _changed_settings(settings: Settings) -> str:
    changed = []
    for field in fields(settings):
        value, key = getattr(settings, field.name), field.name.replace("_", "-")
        if field.name in ("home", "project", "environ") or value == field.default:
            continue
        if not field.repr:  # it may hold a password
            changed.append(f"{key} is set")
        elif field.default is not MISSING:
            changed.append(f"{key}: {value}")
        elif value:  # only the names, since an address may hold a password
            changed.append(f"{key} for {_some(list(value))}")
    return "; ".join(changed)


def _keys(settings: Settings) -> str:
    names = dict.fromkeys(name for provider in providers().values() for name in provider.key_variables)
    return ", ".join(name for name in names if settings.environ.get(name))


def _models(mill: Flowmill) -> Iterator[CheckView]:
    for kind in ("chat", "embedding"):
        try:
            name = mill.services.models.line(ModelChoice(model="default"), kind).name
        except FlowmillError as error:
            yield failed_check(f"{kind} model", error)
        else:
            yield passed_check(f"{kind} model", f"`default` means {name}")


def _store(home: Path) -> CheckView:
    path = home / "flowmill.db"
    if not path.exists():
        return passed_check("store", f"none yet; the first run makes it in {home}")
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as db:
            [verdict] = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        return troubled_check("store", "error", f"{path} is damaged: {verdict}", "restore it from a backup")
    return passed_check("store", f"{path} is sound, {path.stat().st_size / 10**6:,.1f} MB")


def _disk(home: Path) -> CheckView:
    free = shutil.disk_usage(next(folder for folder in (home, *home.parents) if folder.exists())).free
    detail = f"{free / 10**9:,.1f} GB free"
    return (
        passed_check("disk", detail)
        if free >= LOW_DISK
        else troubled_check("disk", "warning", detail, "free some space")
    )


async def _project(mill: Flowmill) -> CheckView:
    errors = [problem for problem in await mill.sync() if problem.severity == "error"]
    if errors:
        files = list(dict.fromkeys(problem.at.file for problem in errors if problem.at))
        return troubled_check("project", "error", f"there are errors in {_some(files)}", "flowmill validate")
    return passed_check(
        "project", f"{mill.settings.project}; definitions: {len(await mill.store.definitions.current()):,}"
    )


async def _secrets(mill: Flowmill) -> CheckView:
    try:
        values = await mill.secrets.values({secret.name for secret in await mill.secrets.names()})
    except FlowmillError as error:
        return failed_check("secrets", error)
    known = [name for name, value in values.items() if value]
    uses = uses_of(await mill.store.definitions.current(), known, mill.settings.environ)
    if missing := {use["secret"]: f"{use['secret']} (in {use['name']})" for use in uses if use["missing"]}.values():
        return troubled_check("secrets", "warning", f"no value for {', '.join(missing)}", "flowmill secrets set NAME")
    return passed_check("secrets", f"{len(values)} set, none missing")


async def _runs(mill: Flowmill) -> CheckView:
    if ids := [run.id for run in await mill.runs.unfinished()]:
        return troubled_check("runs", "warning", f"left unfinished: {_some(ids)}", "flowmill runs resume")
    return passed_check("runs", "none left unfinished")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def passed_check(name: str, detail: str) -> CheckView:
    return CheckView(name=name, status="ok", detail=detail, fix="")


def troubled_check(name: str, status: Literal["warning", "error"], detail: str, fix: str) -> CheckView:
    return CheckView(name=name, status=status, detail=detail, fix=fix)
