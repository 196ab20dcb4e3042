"""Who owns what, and whom they have let in.

A definition or a namespace has an owner, or else is *common*: open to every user, as far as their role goes.
"""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from flowmill.core.namespaces import lineage

NAMESPACE, PROJECT, USER = "namespace:", "project:", "user:"
"""Keys begin with one of these, or with a definition's kind. The key of whatever is common is empty."""

OPERATOR_ACCOUNT = ""
NOBODY = "-"
"""An account that reaches only what is common. No user can have the name."""


class Reach(IntEnum):
    NONE = 0
    VIEW = 1
    """See it, and its runs."""
    CALL = 2
    """Also use it from a definition of one's own."""
    EDIT = 3
    """Also run it by hand, change it and share it."""


class Grant(NamedTuple):
    owner: str
    delegates: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    """Users, and domains as `@example.com`."""
    public: bool = False
    """To those who view the owner's project."""
    as_owner: bool = False
    billing: str = "caller"
    """Whose project pays: `caller`, `owner`, or a project's name."""
    namespace: str = ""
    """That of the definition, whose members reach it too."""


class Person(NamedTuple):
    is_admin: bool = False
    project: str = ""
    viewable: tuple[str, ...] = ()
    """Other projects whose public work they see."""

    @property
    def projects(self) -> tuple[str, ...]:
        return (self.project, *self.viewable)


class Roster:
    """As of one moment."""

    def __init__(self, grants: Mapping[str, Grant], people: Mapping[str, Person]) -> None:
        self.grants = grants
        self.people = {OPERATOR_ACCOUNT: Person(is_admin=True), **people}
        self.guards = [key.removeprefix(NAMESPACE) for key in grants if key.startswith(NAMESPACE)]
        """The namespaces that have an owner."""
        self._audiences: dict[str, frozenset[str]] = {}

    def person(self, account: str) -> Person:
        return self.people.get(account) or Person()

    def guard(self, namespace: str) -> str:
        """The nearest namespace with an owner that this one is or lies within. Empty if it is common."""
        return next((each for each in lineage(namespace) if NAMESPACE + each in self.grants), "") if self.guards else ""

    def around(self, namespace: str) -> list[str]:
        """Those whose secrets and keys it has, nearest first: one with an owner of its own has none of another's."""
        own = self.guard(namespace)
        return [each for each in lineage(namespace) if self.guard(each) in ("", own)]

    def namespace_key(self, namespace: str) -> str:
        return (guard := self.guard(namespace)) and NAMESPACE + guard

    def key(self, kind: str, name: str, namespace: str) -> str:
        """Of the grant that rules a definition."""
        return key if (key := f"{kind}:{name}") in self.grants else self.namespace_key(namespace)

    def owner(self, key: str) -> str:
        return self.grants[key].owner if key else NOBODY

    def reach(self, account: str, key: str) -> Reach:
        if not key:
            return Reach.EDIT
        if (person := self.people.get(account)) is None:
            return Reach.NONE
        if person.is_admin:
            return Reach.EDIT
        if key == USER + account:
            return Reach.EDIT
        if key.startswith(PROJECT):
            return Reach.VIEW if key.removeprefix(PROJECT) in person.projects else Reach.NONE
        if (grant := self.grants.get(key)) is None:
            return Reach.NONE
        as_member = self.reach(account, above) if (above := self.namespace_key(grant.namespace)) else Reach.NONE
        return max(self._granted(account, person, grant), as_member)

    def audiences(self, account: str) -> frozenset[str] | None:
        """The keys whose runs the account sees, or None for all."""
        person = self.person(account)
        if person.is_admin:
            return None
        if account not in self._audiences:
            keys = ["", *self.grants, *(PROJECT + project for project in person.projects if project)]
            self._audiences[account] = frozenset(key for key in keys if self.reach(account, key))
        return self._audiences[account]

    def stricter(self, first: str, second: str, among: Iterable[str]) -> str:
        """A key that lets in none of these accounts unless both do. `first`, where that will do."""
        pairs = {(bool(self.reach(account, first)), bool(self.reach(account, second))) for account in among}
        return first if (True, False) not in pairs else second if (False, True) not in pairs else NOBODY

    def _granted(self, account: str, person: Person, grant: Grant) -> Reach:
        if account == grant.owner or account in grant.delegates:
            return Reach.EDIT
        if account in grant.shared or domain_of(account) in grant.shared:
            return Reach.CALL
        owner = self.people.get(grant.owner)
        return Reach.VIEW if grant.public and owner and owner.project in person.projects else Reach.NONE


def domain_of(user: str) -> str:
    """With its `@`. Empty for a name that is not an address."""
    return user[user.rindex("@") :].lower() if "@" in user else ""


EMPTY = Roster({}, {})
