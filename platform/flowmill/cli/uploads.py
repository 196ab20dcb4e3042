"""A server cannot read this machine's files, so a command that names some sends them."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from flowmill.app.catalog import RUNNABLE
from flowmill.app.operations import Operations
from flowmill.app.targets import Target, main_one, target_of, template_listing
from flowmill.cli.output import note
from flowmill.cli.packing import pack, pack_manifests
from flowmill.cli.session import Surface
from flowmill.core.definition import Kind
from flowmill.core.problem import Conflict, Denied, NotFound
from flowmill.formats.workflow import read_definitions
from flowmill.gallery.archive import check_size
from flowmill.gallery.bundle import locate
from flowmill.gallery.root import YAML_SUFFIXES, real

if TYPE_CHECKING:
    from flowmill.client import AsyncClient


def source_for(ops: Surface, source: str, template: str | None) -> tuple[str | bytes, str | None]:
    """The source and template to install from."""
    if (path := _to_send(ops, source)) is None:
        return source, template
    return (_zip_bytes(path), template) if path.is_file() and path.suffix.lower() == ".zip" else pack(path, template)


def gallery_for(ops: Surface, source: str) -> str | bytes:
    if (path := _to_send(ops, source)) is None:
        return source
    return pack_manifests(path) if path.is_dir() else _zip_bytes(path)


async def target_at(client: "AsyncClient", typed: str, kind: Kind | None, *, needs_types: bool) -> Target:
    """A file is installed on the server first, along with the template that lists it."""
    if typed.lower().endswith(YAML_SUFFIXES):
        wanted, _ = main_one(path := Path(os.path.expanduser(typed)), kind)
        listing = template_listing(real(path), wanted, None, None)
        archive, template = pack(listing[0] if listing else real(path), None)
        for warning in (await client.templates.install(archive, template=template, preview=True))["warnings"]:
            if warning["code"] == "project-wins":  # the run would use that file, and not this one
                raise Conflict("defined-twice", f"on the server, {warning['cause']}", warning["fix"], wanted.at)
        installed = await client.templates.install(archive, template=template)
        if new := [f"{d['kind']} {d['name']}" for d in installed["definitions"] if d["change"] != "unchanged"]:
            note(f"Stored on the server: {', '.join(new)}.")
        return target_of(wanted, [])._replace(warnings=installed["warnings"])
    for each in ((kind,) if kind else RUNNABLE) if needs_types else ():
        try:
            stored = await client.definitions.get(typed, kind=each)
        except NotFound:
            continue
        except Denied:  # a token that is limited to workflows may run one, and not read it
            break
        for found in read_definitions(stored["source"], stored["file"])[0]:
            if (found.kind, found.name) == (each, typed):
                return target_of(found, [])
    return Target(kind, typed, set(), [])


def _to_send(ops: Surface, source: str) -> Path | None:
    """None for what the other side can open by itself."""
    if isinstance(ops, Operations) or ":" in source.partition("/")[0]:
        return None
    is_name = "/" not in source and "." not in source and not os.path.exists(source)
    return None if is_name else locate(source)


def _zip_bytes(path: Path) -> bytes:
    check_size(path.stat().st_size)
    return path.read_bytes()
