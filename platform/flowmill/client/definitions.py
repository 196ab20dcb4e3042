"""Definitions and their revisions."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING

from flowmill.client.calls import Calls, Flavour, Subject, answer, delete, endpoint, get, path, post

if TYPE_CHECKING:
    from flowmill.app.launching import InputsView
    from flowmill.app.links import LinkView
    from flowmill.app.operations.definitions import DiffView, SaveResult
    from flowmill.app.outline import NodeView
    from flowmill.app.views import DefinitionDetail, DefinitionView, Json, ProblemView
    from flowmill.core.definition import Kind


class Definitions(Subject[Flavour]):
    """`kind` is needed only where several kinds have the name."""

    @endpoint
    def list(self, *, kind: Kind | None = None, builtin: bool = False) -> Calls[builtins.list[DefinitionView]]:
        return answer(get(path("definitions"), {"kind": kind, "builtin": builtin}))

    @endpoint
    def archived(self, *, kind: Kind | None = None) -> Calls[builtins.list[DefinitionView]]:
        """The last revision of each name that is archived."""
        return answer(get(path("archive"), {"kind": kind}))

    @endpoint
    def problems(self) -> Calls[builtins.list[ProblemView]]:
        """What is wrong with the files of the server's project."""
        return answer(get(path("problems")))

    @endpoint
    def get(self, name: str, *, kind: Kind | None = None, revision: int | None = None) -> Calls[DefinitionDetail]:
        return answer(get(path("definitions", name), {"kind": kind, "revision": revision}))

    @endpoint
    def inputs(self, name: str, *, kind: Kind | None = None) -> Calls[InputsView]:
        """What a run of it takes, as a JSON Schema, and the secrets that it would lack."""
        return answer(get(path("inputs", name), {"kind": kind}))

    @endpoint
    def revisions(self, name: str, *, kind: Kind | None = None) -> Calls[builtins.list[DefinitionView]]:
        """Oldest first."""
        return answer(get(path("revisions", name), {"kind": kind}))

    @endpoint
    def links(self, *, name: str | None = None) -> Calls[builtins.list[LinkView]]:
        """Which definitions use or follow which. With `name`, only the links that have it at one end."""
        return answer(get(path("links"), {"name": name}))

    @endpoint
    def diff(
        self, name: str, *, kind: Kind | None = None, old: int | None = None, new: int | None = None
    ) -> Calls[DiffView]:
        """By default `new` is the last revision, and `old` the one before `new`."""
        return answer(get(path("diff", name), {"kind": kind, "old": old, "new": new}))

    @endpoint
    def outline(self, name: str, *, kind: Kind | None = None, revision: int | None = None) -> Calls[NodeView]:
        """Its tasks as a tree, with what leads to each."""
        return answer(get(path("outline", name), {"kind": kind, "revision": revision}))

    @endpoint
    def outline_source(self, source: str) -> Calls[builtins.list[NodeView]]:
        """`outline`, for each definition that can be read from a YAML text."""
        return answer(post(path("outline"), body={"source": source}, repeatable=True))

    @endpoint
    def validate(self, source: str, *, attachment: str | None = None) -> Calls[builtins.list[ProblemView]]:
        """What `save` would find wrong with this YAML text."""
        body = {"source": source, "attachment": attachment}
        return answer(post(path("definitions", "validate"), body=body, repeatable=True))

    @endpoint
    def save(
        self, source: str, *, attachment: str | None = None, base_revision: int | None = None, only: str | None = None
    ) -> Calls[SaveResult]:
        """Store every definition in a YAML text, or `only` the one of that name. Raises `Invalid` and stores none.

        With `base_revision`, raises `Conflict` unless that is still the last revision; 0 means that there is none.
        """
        return _save(source, attachment, base_revision, only)

    @endpoint
    def save_body(
        self, kind: Kind, body: Json, *, attachment: str | None = None, base_revision: int | None = None
    ) -> Calls[SaveResult]:
        """`save`, for what would stand under the root key."""
        from flowmill.formats.yaml_writer import dump_yaml

        return _save(dump_yaml({kind: body}), attachment, base_revision, None)

    @endpoint
    def rollback(self, name: str, revision: int, *, kind: Kind | None = None) -> Calls[SaveResult]:
        """Store an earlier revision as a new one. This also brings back an archived name."""
        return answer(post(path("definitions", name, "rollback"), body={"revision": revision, "kind": kind}))

    @endpoint
    def copy(self, name: str, to: str, *, kind: Kind | None = None, revision: int | None = None) -> Calls[SaveResult]:
        return answer(post(path("definitions", name, "copy"), body={"to": to, "kind": kind, "revision": revision}))

    @endpoint
    def archive(self, name: str, *, kind: Kind | None = None) -> Calls[None]:
        """Hide it from new runs. Its revisions stay."""
        return answer(delete(path("definitions", name), {"kind": kind}))


def _save(source: str, attachment: str | None, base_revision: int | None, only: str | None) -> Calls[SaveResult]:
    body = {"source": source, "attachment": attachment, "base_revision": base_revision, "only": only}
    return answer(post(path("definitions"), body=body))
