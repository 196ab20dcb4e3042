"""The names that a flow's templates see, other than those of the task at work."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from flowmill.core.codec import Values
from flowmill.core.run import Run
from flowmill.formats.flow.services import FlowServices

if TYPE_CHECKING:
    from flowmill.formats.flow.specs import Flow

CORRELATION = "system.correlationId"
ENV_PREFIX = "KESTRA_"
# These configure the client of the same name, and may hold its credentials.
NOT_ENVS = frozenset({"api_token", "user", "password", "configuration"})


def flow_names(flow: "Flow", services: FlowServices) -> Values:
    """Those that need no run."""
    settings, shared = services.settings, services.namespaces.variables(flow.namespace)
    envs = {
        name.removeprefix(ENV_PREFIX).lower(): value
        for name, value in settings.environ.items()
        if name.startswith(ENV_PREFIX)
    }
    return {
        "flow": {"id": flow.id, "namespace": flow.namespace, "revision": flow.definition.revision},
        "vars": {**shared, **flow.variables},
        "namespace": shared,
        "globals": dict(settings.flow_globals),
        "envs": {name: value for name, value in envs.items() if name not in NOT_ENVS},
    }


def execution_names(flow: "Flow", services: FlowServices, execution: Values) -> Values:
    """What a template sees when it is rendered against another run, from that run's execution JSON."""
    return flow_names(flow, services) | run_names(execution)


def run_names(execution: Values) -> Values:
    """Those that the execution JSON alone gives."""
    outputs: Values = {}
    states: Values = {}
    values: dict[str | None, tuple[str, ...]] = {}
    for each in execution["taskRunList"]:
        own = (each["value"],) if "value" in each else ()
        place = values[each["id"]] = (*values.get(each.get("parentTaskRunId"), ()), *own)
        put(states, (each["taskId"], *place), {"state": each["state"]["current"]})
        if "outputs" in each:
            put(outputs, (each["taskId"], *place), each["outputs"])
    state = execution["state"]
    names = {
        "execution": {"id": execution["id"], "startDate": state["startDate"], "state": state["current"]},
        "inputs": execution["inputs"],
        "outputs": outputs,
        "tasks": states,
        "labels": nested((label["key"], label["value"]) for label in execution["labels"]),
    }
    return names | ({"trigger": execution["trigger"]["variables"]} if "trigger" in execution else {})


def labels_of(run: Run) -> dict[str, str]:
    return {CORRELATION: run.id, **run.labels}


def put(tree: Values, keys: Iterable[str], value: Any) -> None:
    *above, last = keys
    for key in above:
        tree = tree.setdefault(key, {})
    tree[last] = value


def nested(pairs: Iterable[tuple[str, Any]]) -> Values:
    """With `a.b` as `b` in `a`, unless `a` has a value of its own."""
    flat: Mapping[str, Any] = dict(pairs)
    tree: Values = {}
    for key, value in flat.items():
        parts = key.split(".")
        is_taken = any(".".join(parts[:end]) in flat for end in range(1, len(parts)))
        put(tree, [key] if is_taken else parts, value)
    return tree


def instant(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
