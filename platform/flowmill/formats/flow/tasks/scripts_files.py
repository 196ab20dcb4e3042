"""What goes into a working folder, and what is kept of it."""

import asyncio
import shutil
from dataclasses import field
from pathlib import Path
from typing import Any

from flowmill.connectors.scripts.folder import Folder
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError
from flowmill.formats.flow.base import Dynamic, FlowScope, Spec, Text, spec
from flowmill.formats.flow.dynamic import unpacked
from flowmill.formats.flow.storage import is_uri

Texts = list[Text] | Text
"""A list, or a template that gives one as JSON."""
TextMap = dict[str, Text] | Text


@spec
class NamespaceFiles(Spec):
    enabled: bool = True
    include: list[Text] = field(default_factory=list)
    exclude: list[Text] = field(default_factory=list)
    namespaces: list[Text] = field(default_factory=list)


async def texts(value: Texts | None, scope: FlowScope, **more: Any) -> list[str]:
    if value is None or isinstance(value, list):
        return [await scope.text(each, **more) for each in value or ()]
    text = await scope.text(value, **more)
    listed = unpacked(text)
    return [*map(_as_text, listed)] if isinstance(listed, list) else [text]


async def text_map(value: TextMap | None, scope: FlowScope, **more: Any) -> dict[str, str]:
    if value is None or isinstance(value, dict):
        pairs = (value or {}).items()
        return {await scope.text(Dynamic(key, each.at), **more): await scope.text(each, **more) for key, each in pairs}
    given = unpacked(await scope.text(value, **more))
    if not isinstance(given, dict):
        raise FlowmillError("bad-value", "this must give a map of names to texts", "write `name: text`", value.at)
    return {key: _as_text(each) for key, each in given.items()}


async def put_inputs(folder: Folder, files: dict[str, str], shared: NamespaceFiles | None, scope: FlowScope) -> None:
    """`files` are texts or storage URIs. They win over the namespace's."""
    contents: dict[str, Path | str] = {}
    if shared and shared.enabled:
        include, exclude = await texts(shared.include, scope), await texts(shared.exclude, scope)
        for namespace in await texts(shared.namespaces, scope) or [scope.namespace]:
            contents |= await asyncio.to_thread(scope.services.namespaces.files, namespace, include, exclude)
    contents |= {name: scope.storage.path(text) if is_uri(text) else text for name, text in files.items()}
    if contents:
        await asyncio.to_thread(_put, folder, contents)


async def take_outputs(folder: Folder, globs: list[str], scope: FlowScope) -> dict[str, str]:
    """Storage URIs by name."""
    found = await asyncio.to_thread(folder.files, globs) if globs else {}
    return {name: await scope.storage.put_file(path, name) for name, path in found.items()}


def _put(folder: Folder, contents: dict[str, Path | str]) -> None:
    for name, content in contents.items():
        with folder.adding(name) as path:
            if isinstance(content, Path):
                shutil.copy(content, path)
            else:
                path.write_bytes(content.encode(errors="replace"))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value).decode()
