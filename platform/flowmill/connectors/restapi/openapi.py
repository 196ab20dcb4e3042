"""Reads from an OpenAPI 3 document what it takes to make requests. Schemas are not enforced: the server does that."""

import json
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import unquote

from flowmill.connectors.call import attachment_position
from flowmill.core.codec import Values
from flowmill.core.definition import Definition
from flowmill.core.problem import FlowmillError, Problem, nearest

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_PLACES = ("query", "header", "cookie")
FORM = "application/x-www-form-urlencoded"


class Parameter(NamedTuple):
    """Where a value goes (query, header or cookie), and how a list or dict is written there."""

    name: str
    place: str = "query"
    style: str = "form"
    explode: bool = True
    is_object: bool = False


class Scheme(NamedTuple):
    """A security scheme. `kind` is key, basic or bearer."""

    key: str
    kind: str
    name: str
    place: str


class Server(NamedTuple):
    url: str
    variables: dict[str, Values]


@dataclass(frozen=True, slots=True)
class Operation:
    method: str
    path: str
    server: Server
    path_defaults: Values
    parameters: dict[str, Parameter]
    """All but those in the path, by name; headers by their name in lower case."""
    media_type: str
    fields: dict[str, Parameter]
    """The form fields that have an encoding of their own."""
    declared: Values
    """As the document has it, with all of its `parameters` looked up."""


class Api:
    """One document. An operation that cannot be read spoils only itself."""

    def __init__(self, document: Values) -> None:
        self._document = document
        self.operations: dict[str, Operation] = {}
        self.broken: dict[str, Problem] = {}
        self.doubts: list[Problem] = []
        declared = self._mapping(document.get("securitySchemes"))
        declared = declared | self._mapping(self._mapping(document.get("components")).get("securitySchemes"))
        self.schemes = [_scheme(str(key), self._mapping(scheme)) for key, scheme in declared.items()]
        for path, item in document["paths"].items():
            try:
                if not str(path).startswith("x-"):
                    self._add_path(str(path).removeprefix("/"), self._mapping(item))
            except FlowmillError as error:
                self._set_aside(str(path), error)

    def operation(self, command: str) -> Operation:
        method, _, path = command.partition("-")
        name = f"{method.lower()}-{path.removeprefix('/')}"
        if name in self.operations:
            return self.operations[name]
        if problem := self.broken.get(name):
            raise FlowmillError(problem.code, problem.cause, problem.fix)
        cause = "its OpenAPI document has no such method and path"
        raise FlowmillError("unknown-command", cause, nearest(command, self.operations))

    def follow(self, node: Any) -> Values:
        """A mapping of the document, or the one that it refers to."""
        return self._mapping(node)

    def _add_path(self, path: str, item: Values) -> None:
        for method, operation in item.items():
            if str(method).lower() not in _METHODS:
                continue
            name = f"{method.lower()}-{path}"
            try:
                self.operations[name] = self._operation(method.upper(), path, item, self._mapping(operation))
            except FlowmillError as error:
                self._set_aside(name, error)

    def _set_aside(self, name: str, error: FlowmillError) -> None:
        self.broken[name] = Problem(error.code, f"in {name}, {error.problem.cause}", error.problem.fix)

    def _operation(self, method: str, path: str, item: Values, operation: Values) -> Operation:
        path_defaults, parameters = {}, {}
        listed = self._mappings(item.get("parameters")) + self._mappings(operation.get("parameters"))
        for declared in listed:
            name, place = str(declared.get("name")), _word(declared.get("in", "query"))
            schema = self._schema(declared)
            if place == "path":
                path_defaults[name] = schema.get("default")
            elif place in _PLACES:
                parameter = _parameter(name, place, declared, is_object=schema.get("type") == "object")
                parameters[name.lower() if place == "header" else name] = parameter
            else:
                cause = f"in {method.lower()}-{path}, the parameter {name!r} has `in: {place}`, so it is ignored"
                self.doubts.append(Problem("bad-openapi", cause, nearest(place, ["path", *_PLACES])))

        content = self._mapping(self._mapping(operation.get("requestBody")).get("content"))
        media_type = min((str(name) for name in content if "*" not in str(name)), key=_preference, default="")
        encodings = self._mapping(self._mapping(content.get(media_type)).get("encoding"))
        fields = {name: _parameter(name, "query", self._mapping(encoding)) for name, encoding in encodings.items()}

        servers = operation.get("servers") or item.get("servers") or self._document.get("servers")
        first = next(iter(self._mappings(servers)), {})
        variables = {name: self._mapping(value) for name, value in self._mapping(first.get("variables")).items()}
        server = Server(str(first.get("url", "")).strip(), variables)
        whole = operation | {"parameters": listed}
        return Operation(method, path, server, path_defaults, parameters, media_type, fields, whole)

    def _schema(self, parameter: Values) -> Values:
        try:
            return self._mapping(parameter.get("schema"))
        except FlowmillError:  # a request can be made without it
            return {}

    def _mappings(self, nodes: Any) -> list[Values]:
        if nodes and not isinstance(nodes, list):
            raise _unsound(f"a list is needed where it has {_glimpse(nodes)}")
        return [self._mapping(node) for node in nodes or ()]

    def _mapping(self, node: Any) -> Values:
        """`node`, or what it refers to."""
        followed = set()
        while isinstance(node, dict) and "$ref" in node:
            reference = str(node["$ref"])
            if reference in followed:
                raise _unsound(f"$ref {reference!r} leads back to itself")
            followed.add(reference)
            node = self._target(reference)
        if node and not isinstance(node, dict):
            raise _unsound(f"a mapping is needed where it has {_glimpse(node)}")
        return node or {}

    def _target(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise _unsound(f"$ref {reference!r} points outside the document", "bundle the document into one file")
        node: Any = self._document
        try:
            for step in unquote(reference[2:]).split("/"):
                node = node[int(step) if isinstance(node, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            raise _unsound(f"$ref {reference!r} points to nothing") from None
        return node


def _parameter(name: str, place: str, declared: Values, *, is_object: bool = False) -> Parameter:
    style = str(declared.get("style", "form"))
    explode = _word(declared.get("explode", style == "form")) == "true"
    return Parameter(name, place, style, explode, is_object)


def _scheme(key: str, declared: Values) -> Scheme:
    kind = _word(declared.get("type"))
    if kind in ("apikey", "params"):
        place = _word(declared.get("in", "query" if kind == "params" else "header"))
        if place not in (*_PLACES, "params"):
            raise _unsound(f"the security scheme {key!r} has `in: {place}`", nearest(place, _PLACES))
        return Scheme(key, "key", str(declared.get("name", key)), place)
    is_basic = "basic" in (kind, _word(declared.get("scheme")))
    return Scheme(key, "basic" if is_basic else "bearer", "Authorization", "header")


def _word(value: Any) -> str:
    return str(value).strip().lower()


def _preference(media_type: str) -> int:
    return 0 if "json" in media_type else 1 if "form" in media_type else 2


def _glimpse(node: Any) -> str:
    return f"a {type(node).__name__}" if isinstance(node, dict | list) else repr(node)[:60]


def _unsound(cause: str, fix: str = "correct the OpenAPI document") -> FlowmillError:
    return FlowmillError("bad-openapi", cause, fix)


_MOST_KEPT = 256
_kept: dict[tuple[str, int], tuple[Definition, Api]] = {}


def read_api(definition: Definition) -> Api:
    """The connector's document, parsed once for each revision."""
    key = definition.name, definition.revision
    # Unsaved definitions, and those of two stores, can share a name and revision.
    if (kept := _kept.get(key)) and (kept[0] is definition or kept[0] == definition):
        _kept[key] = definition, kept[1]  # so that the next call need not compare the whole document
        return kept[1]
    try:
        api = Api(_document(definition))
    except FlowmillError as error:
        problem = error.problem
        raise FlowmillError(
            problem.code, problem.cause, problem.fix, problem.at or attachment_position(definition)
        ) from None
    if len(_kept) >= _MOST_KEPT:
        _kept.clear()
    _kept[key] = definition, api
    return api


def _document(definition: Definition) -> Values:
    document = definition.attachment or definition.body.get("apiSpec")
    if not document:
        raise _unsound("the connector has no OpenAPI document", "name one in `filename`, or write it under `apiSpec`")
    if isinstance(document, str):
        try:
            document = _parse(document.removeprefix("\ufeff"), definition)
        except RecursionError:
            raise _unsound("the OpenAPI document is nested too deeply") from None
    if not isinstance(document, dict) or not isinstance(document.get("paths"), dict):
        raise _unsound("the OpenAPI document has no `paths`", "list each path and its methods under `paths`")
    if "swagger" in document:
        raise _unsound("the document is in the Swagger 2 format", "convert it to OpenAPI 3")
    return document


def _parse(text: str, definition: Definition) -> Any:
    if text.lstrip().startswith("{"):
        try:
            return json.loads(text)
        except json.JSONDecodeError as error:
            cause, line, column = f"not valid JSON: {error.msg}", error.lineno, error.colno
    else:
        import yaml

        class Loader(yaml.CSafeLoader):
            """Scalars stay text, so that a parameter called `on` or `no` keeps its name."""

        Loader.yaml_implicit_resolvers = {
            first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
            for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
        }
        for tag in ("bool", "int", "float", "timestamp"):
            Loader.add_constructor(f"tag:yaml.org,2002:{tag}", lambda _, node: node.value)
        try:
            return yaml.load(text, Loader)
        except (yaml.YAMLError, ValueError) as error:
            mark = getattr(error, "problem_mark", None)
            cause = f"not valid YAML: {getattr(error, 'problem', error)}"
            line, column = (mark.line + 1, mark.column + 1) if mark else (0, 0)
    at = attachment_position(definition, line, column)
    raise FlowmillError("bad-openapi", f"the OpenAPI document is {cause}", "correct it at this place", at)
