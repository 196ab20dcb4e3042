"""Turns a call into an HTTP request. A value can never change the request's host, path or headers around it."""

import re
from typing import Any
from urllib.parse import quote

from yarl import URL

from flowmill.connectors.call import ConnectorCall
from flowmill.connectors.restapi.auth import credentials
from flowmill.connectors.restapi.encoding import as_pairs, as_text, encode_body
from flowmill.connectors.restapi.message import Request, bad_text, check_header
from flowmill.connectors.restapi.openapi import Api, Operation, Parameter, Server
from flowmill.core.caller import Caller
from flowmill.core.problem import FlowmillError

_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")
_DOT_SEGMENT = re.compile(r"(?:^|[/\\])\.\.(?:$|[/\\;])|^\.$")
_NOT_IN_COOKIE = re.compile(r"[;\s]")
_SHORTEST_SECRET = 6  # of a variable that is not known to be one


def build_request(api: Api, call: ConnectorCall, caller: Caller, base_url: str | None = None) -> Request:
    try:
        return _build(api, call, caller, base_url)
    except UnicodeEncodeError:
        raise bad_text() from None


def _build(api: Api, call: ConnectorCall, caller: Caller, base_url: str | None) -> Request:
    operation = api.operation(call.command)
    places = _Places()
    body, keys = None, []
    for name, value in call.inputs.items():
        if value is None:
            continue
        parameter = _declared(operation, name)
        if name == "body" and not parameter:
            body, media_type = encode_body(value, operation, caller)
            if media_type:
                places.headers.setdefault("content-type", media_type)
        elif scheme := next((scheme for scheme in api.schemes if scheme.name.lower() == name.lower()), None):
            if value != "":
                keys.append(as_text(value))
                places.put(parameter or Parameter(scheme.name, scheme.place), value)
        elif parameter or f"{{{name}}}" not in operation.path:
            places.put(parameter or Parameter(name), value)

    for scheme, value in credentials(api.schemes, call.variables):
        keys.append(value if scheme.kind == "key" else value.rpartition(" ")[2])
        if not places.has(scheme.name, scheme.place):
            places.put(Parameter(scheme.name, scheme.place), value)

    headers = places.headers
    if places.cookies:
        headers["cookie"] = "; ".join(f"{name}={value}" for name, value in places.cookies.items())
    headers.setdefault("accept", "application/json, */*;q=0.8")
    headers.setdefault("idempotency-key", caller.idempotency_key)
    url = _url(base_url or _server_url(operation.server, call), _path(operation, call), places.query)
    keys = [key for key in keys if key]
    others = [text for text in call.variables.values() if isinstance(text, str) and len(text) >= _SHORTEST_SECRET]
    return Request(operation.method, url, headers, body, keys + others, keys)


class _Places:
    """Where parameters go."""

    def __init__(self) -> None:
        self.query: list[tuple[str, str]] = []
        self.headers: dict[str, str] = {}
        self.cookies: dict[str, str] = {}

    def has(self, name: str, place: str) -> bool:
        if place == "header":
            return name.lower() in self.headers
        return name in (self.cookies if place == "cookie" else dict(self.query))

    def put(self, parameter: Parameter, value: Any) -> None:
        if parameter.place not in ("header", "cookie"):
            self.query += as_pairs(parameter, value)
            return
        text = as_text(value)
        check_header(parameter.place, parameter.name, text)
        if parameter.place == "header":
            self.headers[parameter.name.lower()] = text
        else:
            self.cookies[parameter.name] = _NOT_IN_COOKIE.sub(lambda match: quote(match[0]), text)


def _declared(operation: Operation, name: str) -> Parameter | None:
    if name in operation.parameters:
        return operation.parameters[name]
    parameter = operation.parameters.get(name.lower())
    return parameter if parameter and parameter.place == "header" else None


def _path(operation: Operation, call: ConnectorCall) -> str:
    def fill(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        sources = call.attributes, call.inputs, call.variables, operation.path_defaults
        value = next((source[name] for source in sources if source.get(name) is not None), "")
        return _segment(name, value, safe=":@,=")

    return _PLACEHOLDER.sub(fill, operation.path)


def _server_url(server: Server, call: ConnectorCall) -> str:
    def fill(placeholder: re.Match[str]) -> str:
        name = placeholder[1]
        declared = server.variables.get(name, {})
        if call.attributes.get(name) is not None:
            value, allowed = as_text(call.attributes[name]), declared.get("enum")
            if isinstance(allowed, list) and value not in map(str, allowed):
                cause = f"the server variable {name!r} has a value that the document does not allow"
                raise FlowmillError("bad-path-value", cause, f"use one of {', '.join(map(str, allowed))}")
            return _segment(name, value, safe="")
        # These are the operator's and the author's own words, so they may be a whole URL.
        configured = call.variables.get(name) or declared.get("default")
        if configured is None:
            raise _missing(name)
        return as_text(configured).strip()

    return _PLACEHOLDER.sub(fill, server.url)


def _segment(name: str, value: Any, safe: str) -> str:
    text = as_text(value)
    if not text:  # DELETE /items/{id} must not become DELETE /items/
        raise _missing(name)
    if _DOT_SEGMENT.search(text):  # encoding is no cure: some servers decode before they resolve
        cause = f"the value for {{{name}}} holds '.' or '..' as a step, which would lead to another path"
        raise FlowmillError("bad-path-value", cause, "pass a plain name or id")
    return quote(text, safe=safe)


def _missing(name: str) -> FlowmillError:
    cause = f"the URL needs a value for {{{name}}}"
    return FlowmillError("missing-path-value", cause, f"give {name} a value under the task's command_attribute")


def _url(base: str, path: str, query: list[tuple[str, str]]) -> URL:
    try:
        server = URL(base)
    except ValueError:
        server = URL()
    if not server.absolute:
        fix = "give one under `servers` in the OpenAPI document, or by connector name under `servers` in flowmill.yml"
        raise FlowmillError("no-server", "there is no full server URL, such as https://api.example.com", fix)
    path, _, fixed_query = path.partition("#")[0].partition("?")
    full_path = quote(f"{server.raw_path.rstrip('/')}/{path}", safe="%/:@!$&'()*+,;=")
    url = server.with_path(full_path, encoded=True, keep_query=True)
    if fixed_query:
        url = url.extend_query(fixed_query)
    for _, value in query:
        value.encode()  # yarl would silently drop a lone surrogate
    return url.extend_query(query) if query else url
