"""Turns a URL, headers and a body into a request, for tasks that name no connector."""

import re
from pathlib import Path
from string import punctuation
from typing import Any
from urllib.parse import quote, urlencode

from yarl import URL

from flowmill.connectors.restapi.auth import credentials
from flowmill.connectors.restapi.encoding import as_pairs, as_text
from flowmill.connectors.restapi.message import Parts, Request, bad_text, check_header
from flowmill.connectors.restapi.openapi import FORM, Parameter, Scheme
from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError

_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_BEARER = Scheme("token", "bearer", "Authorization", "header")
_KEPT_IN_URL = "".join(set(punctuation) - set('"<>\\^`{|}'))


def parse_url(text: str) -> URL:
    """What is already escaped stays as it is, since the URL may be signed."""
    try:
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.raw_host:
            rest = re.sub(r"^[^/]*//[^/?#]*", "", text.strip())
            return URL(f"{url.scheme}://{url.raw_authority}{quote(rest, safe=_KEPT_IN_URL)}", encoded=True)
    except ValueError:
        pass
    # The URL stays out of the message: it may hold a key.
    raise FlowmillError("bad-url", "the address is not an HTTP URL", "write it as https://host/path")


def login_name(url: URL) -> str:
    """The entry of `context-variables` that holds its credentials."""
    return f"{url.scheme}://{url.host_port_subcomponent}"


def direct_request(method: str, url: URL, headers: Values, body: Any, login: Values, idempotency_key: str) -> Request:
    """`login` may hold `username` and `password`, `token`, `authorization` and `headers`; `headers` win over it.

    Text and bytes are sent as they are, and other values as JSON, or as a form if the content type says so.
    """
    if not _TOKEN.fullmatch(method):
        raise FlowmillError("bad-value", f"{method[:40]!r} is not an HTTP method", "write GET, POST, PUT or DELETE")
    try:
        signed = {scheme.name: value for scheme, value in reversed(credentials([_BEARER], login))}
        secret = _headers(signed) | _headers(login.get("headers") or {})
        sent = {"idempotency-key": idempotency_key} | secret | _headers(headers)
        if url.user is not None and "authorization" in sent:
            url = url.with_user(None)
        data = None if body is None else _encoded(body, sent)
    except UnicodeEncodeError:
        raise bad_text() from None
    keys = [value.rpartition(" ")[2] for name, value in sent.items() if name in secret or name == "authorization"]
    keys = list(filter(None, keys))
    return Request(method.upper(), url, sent, data, [*keys, as_text(login.get("password") or "")], keys)


def _headers(given: Any) -> dict[str, str]:
    if not isinstance(given, dict):
        raise FlowmillError("bad-header", "`headers` is not a mapping", "write `Name: value` for each")
    headers = {str(name).lower(): as_text(value, ", ").strip() for name, value in given.items() if value is not None}
    for name, text in headers.items():
        if not _TOKEN.fullmatch(name):
            raise FlowmillError("bad-header", f"{name[:60]!r} cannot name a header", "use letters, digits and `-`")
        check_header("header", name, text)
    return headers


def _encoded(body: Any, headers: dict[str, str]) -> bytes | Parts:
    """Also settles the content type in `headers`."""
    if isinstance(body, str):
        headers.setdefault("content-type", "text/plain; charset=utf-8")
        return body.encode()
    if isinstance(body, bytes):
        headers.setdefault("content-type", "application/octet-stream")
        return body
    media_type = headers.setdefault("content-type", "application/json")
    if isinstance(body, dict) and media_type.startswith(FORM):
        return urlencode(
            [pair for name, item in body.items() for pair in as_pairs(Parameter(str(name)), item)]
        ).encode()
    if isinstance(body, dict) and media_type.startswith("multipart/"):
        del headers["content-type"]  # it is set on sending, with the boundary
        return [(str(name), _part(item)) for name, item in body.items() if item is not None]
    return to_json(body)


def _part(item: Any) -> Any:
    return item if isinstance(item, bytes | Path) else as_text(item)
