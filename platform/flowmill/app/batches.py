"""A batch that no workflow holds is a run of the built-in one. This says which run, and with what inputs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from flowmill.app.batch_views import BatchOptions
from flowmill.app.views import Json
from flowmill.batch.options import read_options
from flowmill.core.codec import encode
from flowmill.core.ids import derived_id, digest
from flowmill.core.problem import FlowmillError, nearest
from flowmill.core.run import Run
from flowmill.tasks.workflow import error_for_caller

IDENTITY = ("from", "to", "prompt", "workflow", "embed", "columns", "model", "only_new")
"""The options that make it another job. The rest may change between one try and the next."""


def checked(options: Mapping[str, Any]) -> Json:
    """The options that have a value. A mistake is refused here, before there is a run."""
    given = {key: value for key, value in options.items() if value is not None}
    for key in given.keys() - (known := BatchOptions.__annotations__.keys()):
        raise FlowmillError("unknown-key", f"a batch has no option {key[:60]!r}", nearest(key, known))
    read_options({"source" if key == "from" else key: value for key, value in given.items()})
    return given


def job_key(user: str, options: Json) -> str:
    identity = {key: options.get(key) or None for key in IDENTITY}
    identity["columns"] = sorted(options.get("columns", {}).items())
    return derived_id("batch", user, digest(encode(identity)))


def run_id_of(key: str, repeats: int) -> str:
    """Each `again` moves a job on to the next run of a chain."""
    return derived_id(key, str(repeats))


def inputs_for(options: Json, run_id: str) -> Json:
    """The task's own `only-new` record would be one for all jobs, so each gets a name."""
    if options.get("only_new") is not True:
        return options
    what = options.get("workflow") or options.get("prompt") or "embed"
    return {**options, "only_new": f"{what if isinstance(what, str) else 'instruction'}-{run_id[:8]}"}


def local_paths(options: Json) -> list[str]:
    return [path for key in ("from", "to") if isinstance(path := options.get(key), str) and path.startswith("/")]


def plain_error(run: Run) -> Run:
    return replace(run, error=error_for_caller(run))
