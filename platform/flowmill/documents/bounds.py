"""Which documents a caller reaches. Those whose name begins `finance/` belong to the namespace `finance`.

Those that begin `~etl/` were written by the workflows of the user `etl`, outside any namespace with an owner.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from flowmill.access.rights import Actor
from flowmill.access.roster import Reach, Roster
from flowmill.core.codec import Values
from flowmill.core.plan import Plan
from flowmill.core.problem import Denied
from flowmill.documents.requests import check_target
from flowmill.stores.documents import Document, Put
from flowmill.stores.filters import parse, required

WITHIN = r"(?:\.[^/]*)?/"
PERSONAL = "~"


class Bounds(NamedTuple):
    closed: Sequence[str] = ()
    """Namespaces whose documents are out of reach, with those that lie within them."""
    opened: Sequence[str] = ()
    """Namespaces that are in reach, even within a closed one."""
    home: str = ""
    """If set, only this namespace's documents are in reach, and go by their short names."""
    person: str | None = None
    """If set, no other user's own documents are in reach."""

    @property
    def is_limited(self) -> bool:
        return bool(self.closed or self.home or self.person is not None)

    def allows(self, name: str) -> bool:
        return not (self.is_limited and re.match(self._pattern(), name))

    def require(self, name: str) -> None:
        """For a change."""
        if name.startswith("/") if self.home else not self.allows(name):
            cause = f"the documents named {name[:100]!r} belong to another namespace or user"
            raise Denied("other-namespace", cause, "choose another name, or ask their owner")

    def filters(self, filters: Values, *, reading: bool = False) -> Values:
        """In the store's terms. From inside a namespace, a name such as `/faq` reads the common `faq`."""
        if not self.is_limited:
            return filters
        name = filters.get("name")
        if self.home and not (reading and isinstance(name, str) and name.startswith("/")):
            filters = dict(_renamed(filters, prefix := self.home + "/"))
            if (names := required(parse(filters), "name")) and all(each.startswith(prefix) for each in names):
                return filters
            return {"name": {"$gte": prefix, "$lt": self.home + "0"}, "$and": [filters]}  # "0" follows "/"
        filters = filters | {"name": name[1:]} if self.home and name else filters
        if (names := required(parse(filters), "name")) is not None and all(map(self.allows, names)):
            return filters
        return {"$nor": [{"name": {"$regex": "^" + self._pattern()}}], "$and": [filters]}

    def put(self, put: Put) -> Put:
        if not self.is_limited or not isinstance(put.name, str):
            return put
        self.require(put.name)
        name = f"{self.home}/{put.name}" if self.home and put.name else put.name
        if isinstance(replaces := put.replaces, dict):
            check_target(replaces)
            replaces = self.filters(replaces)
        return put._replace(name=name, replaces=replaces)

    def shown(self, documents: list[Document]) -> list[Document]:
        prefix = self.home + "/"
        return [each | {"name": each["name"].removeprefix(prefix)} for each in documents] if self.home else documents

    def _pattern(self) -> str:
        def closed(namespace: str) -> str:
            inner = [re.escape(each) for each in self.opened if each.startswith(namespace + ".")]
            return (f"(?!(?:{'|'.join(inner)}){WITHIN})" if inner else "") + re.escape(namespace)

        others = f"{PERSONAL}(?!{re.escape(self.person or '')}/)[^/]+/"
        return f"(?:{'|'.join([others, *(closed(each) + WITHIN for each in self.closed)])})"


def bounds_of(actor: Actor, needed: Reach) -> Bounds:
    opened = [each for each in actor.roster.guards if actor.reach_in(each) >= needed]
    person = actor.account if actor.roster.grants and actor.sight else None
    return Bounds([each for each in actor.roster.guards if each not in opened], opened, person=person)


def bounds_in(plan: Plan, roster: Roster) -> Bounds:
    """Of a definition's tasks."""
    key = roster.key(plan.kind, plan.name, plan.namespace)
    home = roster.guard(plan.namespace) or (key and PERSONAL + roster.owner(key))
    return Bounds(roster.guards, home=home, person="" if roster.grants else None)


def _renamed(filters: Any, prefix: str) -> Any:
    if not isinstance(filters, dict):
        return filters

    def each(key: str, value: Any) -> Any:
        if key in ("$and", "$or", "$nor") and isinstance(value, list | tuple):
            return [_renamed(part, prefix) for part in value]
        return _prefixed(value, prefix) if key == "name" else value

    return {key: each(key, value) for key, value in filters.items()}


def _prefixed(condition: Any, prefix: str) -> Any:
    if isinstance(condition, str):
        return prefix + condition
    if isinstance(condition, list | tuple | set):
        return [_prefixed(each, prefix) for each in condition]
    if not isinstance(condition, dict):
        return condition
    plain = ("$options", "$type", "$exists", "$regex")
    changed = {key: value if key in plain else _prefixed(value, prefix) for key, value in condition.items()}
    if isinstance(pattern := condition.get("$regex"), str):
        flags = found[0] if (found := re.match(r"\(\?[a-z]+\)", pattern)) else ""
        start = f"(?<=^{re.escape(prefix)})"
        body = re.sub(r"(\\.|\[\^)|\^", lambda mark: mark[1] or start, pattern.removeprefix(flags))
        changed["$regex"] = f"{flags}^{re.escape(prefix)}.*?(?:{body})"
    return changed
