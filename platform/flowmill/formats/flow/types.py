"""From the name of a type, in any of its spellings, to its class."""

import re
from functools import lru_cache

from flowmill.core.problem import Position, Problem
from flowmill.formats.flow.base import Typed, flow_type_named, flow_types

VENDOR = re.compile(r"(?:io\.kestra|ai\.mymagic)(?:\.|$)")
PLUGIN = "plugin."
OLD_PREFIXES = {
    "core.tasks.flows.Flow": "core.flow.Subflow",
    "core.tasks.flows.Worker": "core.flow.WorkingDirectory",
    **{f"core.tasks.{name}s": f"core.{name}" for name in ("flow", "debug", "execution", "state", "storage")},
    **{f"core.tasks.{name}": f"core.{name}" for name in ("log", "trigger", "templating")},
    "core.models.triggers.types": "core.trigger",
    "core.models.conditions.types": "core.condition",
    "plugin.fs.http": "core.http",
}
LEFT_OUT = {"pulsar.": "Pulsar", "gcp.pubsub.": "Pub/Sub", "azure.eventhubs.": "Event Hubs", "debezium.": "Debezium"}
RENAMED = {"core.condition.Variable": "core.condition.Expression", "core.flow.LoopUntil": "core.flow.WaitFor"}


@lru_cache(1024)
def short_name(written: str) -> str:
    """Today's name for a type or a package, without the vendor's prefix."""
    if not (vendor := VENDOR.match(written)):
        return f"?{written}"
    name = written[vendor.end() :]
    for old, new in OLD_PREFIXES.items():
        if f"{name}.".startswith(f"{old}."):
            name = new + name.removeprefix(old)
            break
    name = "" if name == "plugin" else name.removeprefix(PLUGIN)
    if name.startswith("core.condition.") and not name.endswith(".MultipleCondition"):
        name = name.removesuffix("Condition")
    return RENAMED.get(name, name)


def find_type(written: str, family: type[Typed], at: Position) -> type[Typed] | Problem:
    name = short_name(written)
    found = next(filter(None, map(flow_type_named, (name, f"{name}Condition", name.removesuffix("Condition")))), None)
    if found and issubclass(found, family):
        return found
    shown = repr(written[:120])
    if found:
        return Problem("unknown-type", f"{shown} is a {found.noun}, not a {family.noun}", "move it", at)
    if left_out := next((product for prefix, product in LEFT_OUT.items() if name.startswith(prefix)), None):
        fix = "pass its messages on to a webhook, or to a broker that docs/brokers.md lists"
        return Problem("missing-plugin", f"{shown} is for {left_out}, which Flowmill leaves out", fix, at)
    vendor = match[0] if (match := VENDOR.match(written)) else "io.kestra."
    known = flow_types()
    own = [each for each, cls in known.items() if issubclass(cls, family)]
    plugin = name.rpartition(".")[0]
    is_ours = plugin.startswith("core.") or plugin in {each.rpartition(".")[0] for each in known}
    if match and plugin and not is_ours and not _closest(name, own, 0.9):
        cause = f"{shown} is from the plugin {plugin[:60]!r}, which Flowmill does not have"
        return Problem("missing-plugin", cause, "use an HTTP request or a script in its place", at)
    last = written.rpartition(".")[2].lower()
    same = [each for each in own if each.lower().endswith(f".{last}")]
    close = _closest(name, own, 0.8) or _closest(name, same, 0)
    fix = f"write '{vendor}{PLUGIN}{close}'" if close else "`flowmill schema --flows` lists the types"
    return Problem("unknown-type", f"{shown} is not a {family.noun} type that Flowmill has", fix, at)


def _closest(name: str, known: list[str], cutoff: float) -> str | None:
    from difflib import get_close_matches

    return next(iter(get_close_matches(name[:200], known, n=1, cutoff=cutoff)), None)
