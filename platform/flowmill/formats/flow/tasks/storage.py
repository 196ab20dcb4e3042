"""Putting files into internal storage, and reading them in templates."""

import asyncio
from pathlib import Path
from typing import Any

from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, TooLarge
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import Context, FlowScope, FlowTask, Text, flow_task, spec, template_function
from flowmill.formats.flow.storage import is_uri, locate
from flowmill.formats.flow.tasks.scripts_files import TextMap, Texts, put_inputs, take_outputs, text_map, texts
from flowmill.formats.flow.tasks.working_directory import shared_folder


@flow_task("core.storage.Write")
@spec
class Write(FlowTask):
    content: Text
    extension: Text | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        extension = (await scope.text(self.extension)).lstrip(".")
        name = f"{self.id}.{extension}" if extension else self.id
        return {"uri": await scope.storage.put(name, await scope.text(self.content))}


@flow_task("core.storage.LocalFiles")
@spec
class LocalFiles(FlowTask):
    """Adds `inputs` to the folder of the WorkingDirectory around it, and stores the files that `outputs` match."""

    inputs: TextMap | None = None
    outputs: Texts | None = None

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values:
        if (folder := shared_folder(attempt, scope)) is None:
            fix = "put it among a WorkingDirectory's tasks, or use storage.Write"
            raise FlowmillError("no-working-directory", "LocalFiles has no folder to work in", fix, self.at)
        files, globs = await text_map(self.inputs, scope), await texts(self.outputs, scope)
        await attempt.settle()
        await put_inputs(folder, files, None, scope)
        return {"uris": await take_outputs(folder, globs, scope)}


def _file(context: Context, path: Any, namespace: Any = None) -> Path:
    if is_uri(path):
        return locate(context.services.settings.home, path)
    return context.services.namespaces.file(str(namespace or context.namespace), str(path))


@template_function("read")
async def read(context: Context, path: Any, namespace: Any = None) -> str:
    """The text at a storage URI, or of a namespace file."""
    file, most = _file(context, path, namespace), context.services.settings.max_result_mb
    if file.stat().st_size > most * 2**20:
        fix = "pass its URI to a task, or raise max-result-mb"
        raise TooLarge("result-too-large", f"{file.name} is over {most} MB, too large to read in a template", fix)
    return (await asyncio.to_thread(file.read_bytes)).decode("utf-8-sig", errors="replace")


@template_function("fileSize")
def file_size(context: Context, path: Any, namespace: Any = None) -> int:
    return _file(context, path, namespace).stat().st_size


@template_function("fileURI")
async def file_uri(context: Context, path: Any, namespace: Any = None) -> str:
    """Of a copy of a namespace file, made once in an execution."""
    if not isinstance(context, FlowScope):
        raise FlowmillError("unknown-function", "fileURI() cannot be used here", "use it in a task's property")
    if is_uri(path):
        return str(path)
    return await asyncio.to_thread(context.storage.take_input, str(_file(context, path, namespace)))
