"""Labels, in the ways that they may be written."""

from typing import Any

from flowmill.core.problem import FlowmillError, Position
from flowmill.expressions.pebble import to_text

OPEN_SYSTEM_LABELS = ("system.readOnly", "system.correlationId")


def label_map(labels: Any, at: Position | None = None) -> dict[str, str]:
    """From a map, or a list of `{key, value}`."""
    if isinstance(labels, list) and all(isinstance(each, dict) and each.keys() == {"key", "value"} for each in labels):
        labels = {to_text(each["key"]): each["value"] for each in labels}
    if not isinstance(labels, dict | None):
        raise FlowmillError("bad-labels", "`labels` is not a map", "write `name: value`, or list `{key, value}`", at)
    for key in labels or ():
        if key.startswith("system.") and key not in OPEN_SYSTEM_LABELS:
            raise FlowmillError("reserved-label", f"the label {key[:60]!r} starts with `system.`", "rename it", at)
    return {key: to_text(value) for key, value in (labels or {}).items()}
