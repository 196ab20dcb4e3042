"""Batches as MyMagic's clients send them: on a list, or on a session's folder under the token's name in a bucket."""

import os
import re
from typing import Any, NamedTuple

import orjson

from flowmill.access.rights import BATCH_WORKFLOW, Actor
from flowmill.app.batches import checked, plain_error
from flowmill.app.mill import Flowmill
from flowmill.app.operations.runs import RunOperations
from flowmill.app.views import Json
from flowmill.core.caller import Caller
from flowmill.core.plan import VARIABLES
from flowmill.core.problem import FlowmillError, NotFound, TooLarge
from flowmill.core.run import Origin, Run, run_folder
from flowmill.engine.active import ActiveRun

MARK = "session:"
"""Before the token's id in a run's origin. It sets these runs apart, and hides them from the token elsewhere."""
# Nothing that a URL, a glob or a path gives a meaning to.
SEGMENT = re.compile(r"(?!\.+\Z)[^/\\*?\[\]{}%#\x00-\x1f\x7f]{1,255}")


class Session(NamedTuple):
    bucket: str
    """As `s3://name` or `gs://name`."""
    token: str
    name: str
    file: str | None
    """The one file to read, if not all."""
    variables: Json
    """How to reach the bucket."""

    def folder(self) -> str:
        _check_names("session", [self.name])
        return f"{self.bucket}/{self.token}/{self.name}/"

    def source(self) -> str:
        _check_names("input_json_file", self.file.split("/") if self.file else [])
        return self.folder() + (self.file or "")


class SessionJobs:
    def __init__(self, mill: Flowmill, actor: Actor) -> None:
        self._mill, self._actor = mill, actor
        self._origin = Origin(actor.origin.user, MARK + actor.origin.token)

    async def begin(self, work: Json, rows: list[str] | Session) -> ActiveRun:
        """`work` holds the batch's options, but for `from` and `to`."""
        run_id = os.urandom(12).hex()  # all of it random, since it is all that `job` asks for
        if isinstance(rows, Session):
            self._actor.require_bucket(rows.bucket)
            self._mill.secrets.redactor.guard(rows.token)
            places: Json = {"from": rows.source(), "to": f"{rows.folder()}results-{run_id}.json"}
            inherited: Json = {VARIABLES: [{rows.bucket: rows.variables}]}
        else:
            self._actor.require_bucket(None)
            places, inherited = {"from": rows}, {}
        self._check_routed(work["model"], embeds="embed" in work)
        await self._mill.refresh()
        RunOperations(self._mill, self._actor).check_room()
        inputs = checked(work | places)
        return await self._mill.engine.start("workflow", BATCH_WORKFLOW, inputs, self._origin, run_id, inherited)

    async def own(self, job_id: str) -> Run:
        """`job`, if this token started it."""
        if (run := await job(self._mill, job_id)).origin != self._origin:
            raise _unknown()
        return run

    async def lines(self, run: Run, session: Session | None = None) -> list[Any]:
        """A finished job's results. Those in a bucket are reached as `session` says."""
        from flowmill.files import Access

        files, most = self._mill.services.files, self._mill.settings.max_result_mb
        folder = str(run_folder(self._mill.settings.home, run.id))
        access = Access(lambda _: session.variables if session else {}, Caller(), () if session else (folder,))
        if not session and (mirror := self._mill.services.mirror):
            await mirror.fetch(run.id)
        (source,) = await files.list(run.outputs["result"]["file"], access)
        if source.size > most * 2**20:
            cause = f"job {run.id} has finished, but its results are over {most} MB, too large for a reply"
            raise TooLarge("result-too-large", cause, f"read them at {source.url}")
        data = await files.read(source, access)
        return orjson.loads(data) if session else [orjson.loads(line) for line in data.splitlines()]

    def _check_routed(self, model: str, *, embeds: bool) -> None:
        """The operator says what each name means, so a caller can neither be misled nor pick a model to bill."""
        settings = self._mill.settings
        if not (
            model == "default" or model in settings.models or (settings.embedding_model if embeds else settings.model)
        ):
            example = "openai/text-embedding-3-small" if embeds else "openai/gpt-4.1-mini"
            fix = f"name its stand-in in the server's flowmill.yml, as in `models: {{{model[:100]}: {example}}}`"
            raise FlowmillError("model-not-routed", f"this server has no route for the model {model[:100]!r}", fix)


async def job(mill: Flowmill, job_id: str) -> Run:
    """By its whole id, and only if it was started as one of these."""
    run = await mill.store.runs.get(job_id) if re.fullmatch("[0-9a-f]{24}", job_id) else None
    if run is None or run.parent or not run.origin.token.startswith(MARK):
        raise _unknown()
    return plain_error(await mill.engine.with_values(run, whole=run.state.ok) if run.state.finished else run)


def _check_names(field: str, names: list[str]) -> None:
    if not all(map(SEGMENT.fullmatch, names)):
        fix = "give a plain name, without `..`, a first or last `/`, or any of \\*?[]{}%#"
        raise FlowmillError("bad-field", f"`{field}` does not name something inside its folder", fix)


def _unknown() -> NotFound:
    return NotFound("unknown-job", "there is no such job", "send the id that starting it gave")
