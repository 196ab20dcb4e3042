"""`scripts.<language>.Script` and `scripts.<language>.Commands`."""

import asyncio
import shlex
import shutil
from collections.abc import Callable
from dataclasses import field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal

from flowmill.connectors.scripts.docker import Container
from flowmill.connectors.scripts.folder import Folder
from flowmill.connectors.scripts.languages import LANGUAGES, Language
from flowmill.core.codec import Values
from flowmill.core.ids import derived_id
from flowmill.core.problem import FlowmillError, Problem
from flowmill.engine.attempt import Attempt
from flowmill.formats.flow.base import FlowScope, FlowTask, Text, flow_task, spec
from flowmill.formats.flow.storage import URI
from flowmill.formats.flow.tasks.scripts_files import (
    NamespaceFiles,
    TextMap,
    Texts,
    put_inputs,
    take_outputs,
    text_map,
    texts,
)
from flowmill.formats.flow.tasks.scripts_lines import Reports, Sifter
from flowmill.formats.flow.tasks.scripts_runners import Docker, DockerOptions, TaskRunner
from flowmill.formats.flow.tasks.working_directory import shared_folder

if TYPE_CHECKING:
    from flowmill.connectors.scripts.runner import Bench, Job


@spec
class ScriptTask(FlowTask):
    """What `Script` and `Commands` share. The outputs are `exitCode`, `vars` and `outputFiles`."""

    inert: ClassVar[tuple[str, ...]] = (*FlowTask.inert, "targetOS")

    before_commands: Texts | None = None
    dependencies: Texts | None = None
    env: TextMap | None = None
    input_files: TextMap | None = None
    output_files: Texts | None = None
    namespace_files: NamespaceFiles | None = None
    interpreter: list[Text] = field(default_factory=list)
    fail_fast: bool = True
    warning_on_std_err: bool = True
    container_image: Text | None = None
    task_runner: TaskRunner | None = None
    runner: Literal["PROCESS", "DOCKER"] | None = None
    docker: DockerOptions | None = None

    @property
    def language(self) -> Language:
        return LANGUAGES[self.type.split(".")[-2]]

    async def body(self, scope: FlowScope, **more: str) -> tuple[list[str], str | None]:
        """The commands to run after `beforeCommands`, and the script."""
        raise NotImplementedError

    async def run(self, attempt: Attempt, scope: FlowScope) -> Values | None:
        from flowmill.connectors.scripts.runner import Job

        shared = shared_folder(attempt, scope)
        folder = shared or Folder.of(attempt, attempt.idempotency_key)
        more = {"workingDir": str(folder.path)}
        commands, source = await self.body(scope, **more)
        if packages := await texts(self.dependencies, scope):
            # pip's notices are no reason to end as a warning.
            commands = [f"python3 -m pip install --quiet -- {shlex.join(packages)} 2>&1", *commands]
        job = Job(
            language=self.language,
            commands=[*await texts(self.before_commands, scope, **more), *commands],
            source=source,
            shell=await texts(self.interpreter, scope, **more) or self.language.shell,
            fail_fast=self.fail_fast,
            variables={"WORKING_DIR": str(folder.path), **await text_map(self.env, scope, **more)},
            container=await self._container(scope),
            error_level="warning",
        )
        files, globs = await text_map(self.input_files, scope, **more), await texts(self.output_files, scope, **more)

        async def work() -> Values:
            async with scope.services.connectors.scripts.bench(folder, shared=shared is not None) as bench:
                await put_inputs(folder, files, self.namespace_files, scope)
                await asyncio.to_thread(_localise, job, bench.private, scope.storage.path)
                outputs = await _reported(bench, job, scope)
                outputs["outputFiles"] = await take_outputs(folder, globs, scope)
                return {"outputs": outputs, "wrote_errors": bench.wrote_errors}

        image = job.container and job.container.image
        result = await attempt.once([self.type, job.commands, source, job.variables, image, files, globs], work)
        if result["wrote_errors"] and self.warning_on_std_err:
            fix = "see the run's log, or set `warningOnStdErr: false`"
            attempt.warn(Problem("script-stderr", "the script wrote to its standard error", fix, self.at, "warning"))
        outputs: Values = result["outputs"]
        return outputs

    async def _container(self, scope: FlowScope) -> Container | None:
        """The older `runner` wins, so that it holds under a `taskRunner` from plugin defaults."""
        named = self.task_runner if isinstance(self.task_runner, Docker) else None
        if self.runner == "PROCESS" or (self.task_runner and not (named or self.runner)):
            return None
        if not (self.runner or named or self.docker or self.container_image):
            return None
        image = await scope.text(self.container_image) if self.container_image else self.language.image
        return await (self.docker or named or DockerOptions()).container(image, scope)


@flow_task(*(f"scripts.{language}.Script" for language in LANGUAGES))
@spec
class Script(ScriptTask):
    script: Text

    async def body(self, scope: FlowScope, **more: str) -> tuple[list[str], str | None]:
        return [], await scope.text(self.script, **more)


@flow_task(*(f"scripts.{language}.Commands" for language in LANGUAGES))
@spec
class Commands(ScriptTask):
    commands: Texts

    async def body(self, scope: FlowScope, **more: str) -> tuple[list[str], str | None]:
        return await texts(self.commands, scope, **more), None


async def _reported(bench: "Bench", job: "Job", scope: FlowScope) -> Values:
    from flowmill.connectors.scripts.runner import ScriptFailed

    reports = Reports(scope)
    job.output, job.errors = Sifter(reports), Sifter(reports)
    try:
        await bench.run(job, reports)
    except ScriptFailed as failure:
        scope.keep({"exitCode": failure.exit_code, "vars": reports.variables, "outputFiles": {}})
        raise
    if reports.error:
        raise reports.error
    return {"exitCode": 0, "vars": reports.variables}


def _localise(job: "Job", private: Path, locate: Callable[[str], Path]) -> None:
    """Put the path of a copy in place of each storage URI: a script may change it, and a container can see it."""

    @cache
    def copy(uri: str) -> str:
        try:
            stored = locate(uri)
        except FlowmillError:
            if uri.endswith("."):  # it ended a sentence
                return f"{copy(uri[:-1])}."
            raise
        # The name as the URI spells it, which needs no quotes in any language.
        path = private / derived_id(uri) / uri.rpartition("/")[2][-200:]
        path.parent.mkdir()
        return str(shutil.copyfile(stored, path))

    def local(text: str) -> str:
        return URI.sub(lambda found: copy(found[0]), text)

    job.commands, job.source = [*map(local, job.commands)], job.source and local(job.source)
