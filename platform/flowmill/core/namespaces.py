"""Namespaces group definitions, and scope secrets, documents and keys. `shop.eu` lies within `shop`."""

import re

from flowmill.core.problem import FlowmillError

NAMESPACE = re.compile(r"[a-z0-9][a-z0-9._-]{0,149}")


def check_namespace(namespace: str) -> None:
    if not NAMESPACE.fullmatch(namespace):
        fix = "use lower-case letters, digits, `_`, `-` and `.`, as in company.team"
        raise FlowmillError("bad-namespace", f"{namespace[:60]!r} cannot name a namespace", fix)


def lineage(namespace: str) -> list[str]:
    """The namespace and its dotted parents, nearest first."""
    parts = namespace.split(".") if namespace else []
    return [".".join(parts[:count]) for count in range(len(parts), 0, -1)]
