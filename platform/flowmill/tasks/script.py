"""The `script` task."""

import asyncio
import shutil
from collections.abc import Iterable
from dataclasses import field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar

from flowmill.connectors.scripts.languages import LANGUAGES
from flowmill.core.problem import FlowmillError, NotFound, Problem, nearest
from flowmill.engine.attempt import Attempt
from flowmill.files import Access, Files
from flowmill.tasks.base import Task, TaskScope, task
from flowmill.tasks.spec import Spec, Text, spec

if TYPE_CHECKING:
    from flowmill.connectors.scripts.folder import Folder


@spec
class ScriptConfig(Spec):
    # A mistyped `image` must not put the script on the host.
    closed: ClassVar = True

    language: str
    """`shell`, `python`, `node`, `ruby`, `r`, `julia`, `powershell`, `lua` or `go`."""
    source: str
    """The program, taken literally. Values reach it only through `inputs`."""
    setup: str | list[str] = ""
    """Shell commands to run first, such as `pip install polars`."""
    image: str | None = None
    """Run in a container of this image."""
    files: Text | None = None
    """To copy in: paths or URLs by the name that each gets, or a list of them."""
    output_files: Text | None = None
    """To copy out: for each name or glob, a path or URL. One that ends in `/` takes every match."""

    def problems(self) -> Iterable[Problem]:
        if self.language.lower() not in LANGUAGES:
            cause = f"{self.language!r} is not a script language"
            yield Problem("unknown-language", cause, nearest(self.language.lower(), LANGUAGES), self.at)


@task("script")
@spec
class ScriptTask(Task):
    """Run a program in a folder of its own. It is given the task's `inputs`, and the result is what it returns.

    Example:
        type: script
        name: count
        config:
          language: python
          source: return len(inputs["text"].split())
        inputs: {text: "$.get('article')"}
        outputs: {words: $}
    """

    config: ScriptConfig = field()

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        from flowmill.connectors.scripts.docker import Container
        from flowmill.connectors.scripts.folder import Folder
        from flowmill.connectors.scripts.function import call
        from flowmill.tasks.places import check_places

        config, services = self.config, scope.services
        given = _named(config.files and config.files(scope.state, scope), "files")
        wanted = _named(config.output_files and config.output_files(scope.state, scope), "output-files")
        language = LANGUAGES[config.language.lower()]
        setup = [config.setup] if isinstance(config.setup, str) else config.setup
        container = None if config.image is None else Container(config.image)

        async def work() -> Any:
            await check_places(config, attempt, scope, reads=["files"], writes=["output_files"])
            access, shared = Access(scope.variables, attempt), scope.shared_folder
            folder = Folder.of(attempt, attempt.run.id, attempt.walk.name, shared or attempt.path)
            async with services.connectors.scripts.bench(folder, shared=bool(shared)) as bench:
                for name, url in given.items():
                    await _fetch(url, name, folder, services.files, access)
                inputs, settings = scope.inputs, services.settings
                result = await call(bench, language, config.source, setup, inputs, container, settings, attempt)
                for glob, url in wanted.items():
                    await _deliver(glob, url, folder, services.files, access)
                return result

        request = [config.language, config.source, setup, config.image, scope.inputs, given, wanted]
        return await attempt.once(request, work)


def _named(value: Any, key: str) -> dict[str, str]:
    """Paths and URLs by their names in the working folder. In a list, each keeps its last part."""
    listed = [value] if isinstance(value, str) else value or []
    if isinstance(listed, dict):
        pairs = list(listed.items())
    else:
        pairs = [(str(url).rpartition("/")[2], url) for url in (listed if isinstance(listed, list) else [listed])]
    if len(dict(pairs)) < len(pairs) or not all(isinstance(part, str) for pair in pairs for part in pair):
        cause = f"`{key}` must give each file a name of its own and a path or URL"
        raise FlowmillError("bad-value", cause, f"write `{key}: {{rows.csv: data/rows.csv}}`")
    return dict(pairs)


async def _fetch(url: str, name: str, folder: "Folder", files: Files, access: Access) -> None:
    def copy(stream: BinaryIO) -> None:
        with stream, folder.adding(name) as path, path.open("wb") as file:
            shutil.copyfileobj(stream, file, 2**20)

    sources = await files.list(url, access)
    if len(sources) != 1:
        raise FlowmillError("not-one-file", f"{url} names {len(sources)} files", "give each its own entry in `files`")
    await asyncio.to_thread(copy, await files.open(sources[0], access))


async def _deliver(glob: str, url: str, folder: "Folder", files: Files, access: Access) -> None:
    def copy(path: Path, stream: BinaryIO) -> None:
        with path.open("rb") as file:
            shutil.copyfileobj(file, stream, 2**20)

    made, is_prefix = await asyncio.to_thread(folder.files, [glob]), url.endswith("/")
    if not made and not is_prefix:
        fix = nearest(glob, await asyncio.to_thread(folder.names, ["*"]), "have it write that in its working folder")
        raise NotFound("file-not-found", f"the script made no file {glob!r}", fix)
    if len(made) > 1 and not is_prefix:
        raise FlowmillError("not-one-file", f"{glob!r} matches {len(made)} files", f"end {url} with a / to keep all")
    for name, path in made.items():
        await files.write(url + name if is_prefix else url, access, partial(copy, path))
