"""Reading a database's URL, and finding the module for its scheme."""

import re
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pkgutil import iter_modules
from urllib.parse import parse_qsl, unquote, urlsplit

from flowmill.connectors.sql.base import Address, Context, Database
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, nearest

Opener = Callable[[Address, Context], Database]
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9]*):")
_FORMS = "write it as postgresql://host/database, mysql://host/database, sqlite:file.db or duckdb:file.duckdb"


def is_table_url(url: object) -> bool:
    """Whether this names a database, and so not a file. `Sql.load` explains a missing `?table=`."""
    scheme = _SCHEME.match(url) if isinstance(url, str) else None
    return scheme is not None and _opener(scheme[1].lower()) is not None


def opener(scheme: str) -> Opener:
    if found := _opener(scheme):
        return found
    known = [module.name for module in iter_modules(import_module(__package__).__path__) if _opener(module.name)]
    raise FlowmillError("bad-url", f"{scheme}: is not a kind of database", nearest(scheme, known))


def read_address(url: str, variables: Callable[[str], Values], options: Values) -> Address:
    """The URL stays out of every message: it may hold a password."""
    try:
        parts = urlsplit(url.strip(), allow_fragments=False)
        port = parts.port
    except ValueError:
        fix = f"{_FORMS}, with the password in `context-variables`"
        raise FlowmillError("bad-url", "the database's URL has a bad host or port", fix) from None
    if not parts.scheme.isalnum() or "\0" in unquote(url):
        raise FlowmillError("bad-url", "this is not a database's URL", _FORMS)
    parameters: Values = dict(parse_qsl(parts.query))
    login: Values = {key: unquote(text) for key in ("username", "password") if (text := getattr(parts, key))}
    path = unquote(parts.path)
    if place := parts.netloc.rpartition("@")[2]:
        without_port = place.removesuffix(f":{port}")
        login |= variables(f"{parts.scheme}://{place}") or variables(f"{parts.scheme}://{without_port}")
        path = path.removeprefix("/")
    table = parameters.pop("table", "")
    return Address(parts.scheme, parts.hostname or "", port, path, table, login, parameters | options)


def _opener(scheme: str) -> Opener | None:
    name = f"{__package__}.{scheme}"
    return getattr(import_module(name), "database", None) if find_spec(name) else None
