"""Where the file of an SQLite or DuckDB database may be."""

from pathlib import Path
from typing import NamedTuple

from flowmill.connectors.sql.base import Address, Context
from flowmill.core.problem import FlowmillError, NotFound
from flowmill.files.bounds import Bounds

MEMORY = ":memory:"


class LocalFile(NamedTuple):
    path: Path
    is_writable: bool
    inode: int | None
    """A connection to a file that has since been replaced must not be used again."""


def local_file(address: Address, context: Context, *, writes: bool) -> LocalFile | None:
    """None for a database in memory. Only a statement that writes makes a missing file."""
    name = address.path
    if address.host:
        raise FlowmillError("bad-url", f"{address.scheme} has no host", f"write {address.scheme}:{address.host}")
    if name in ("", MEMORY):
        if address.table:
            raise FlowmillError("bad-url", "a table in memory would be lost at once", "name a file in the URL")
        return None
    bounds = Bounds(context.settings, context.access)
    places = [place for place in bounds.places(name) if bounds.may_read(place)]
    if found := next((place for place in places if place.is_file()), None):
        return LocalFile(found, bounds.may_write(found), found.stat().st_ino)
    if places and not writes:
        raise NotFound("file-not-found", f"there is no database {places[0]}", "check the path")
    if not places or places[0] != bounds.places(name)[0] or not bounds.may_write(places[0]):
        fix = "keep it in the project or the run's folder, under a name that does not start with a dot"
        raise FlowmillError("file-not-readable", f"a definition may not open the database {name[:200]!r}", fix)
    try:
        places[0].parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FlowmillError("file-not-writable", f"{name} cannot be made: {error.strerror}", "check the path") from None
    return LocalFile(places[0], True, None)
