"""Who is asking, and what they may do."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from flowmill.access.roster import EMPTY, NAMESPACE, NOBODY, OPERATOR_ACCOUNT, Reach, Roster
from flowmill.core.definition import Definition
from flowmill.core.problem import Denied
from flowmill.core.run import LOCAL, Origin, Run, Sight

Role = Literal["viewer", "runner", "editor", "admin"]
"""Each may do all that those before it may: look, start and steer runs, change things, manage users."""
ROLES: tuple[Role, ...] = get_args(Role)

BATCH_WORKFLOW = "flowmill-batch"
"""Its caller names the buckets that it reaches with the operator's credentials, as only a definition otherwise can."""


ENVIRONMENT = "environment"
"""The id of the token that FLOWMILL_API_KEY gives."""

TRIGGERS = ("scheduler", "webhook", "flow trigger", "poll trigger", "broker trigger")
"""The users that a trigger of a common definition starts runs as."""


def account_of(origin: Origin) -> str:
    if origin == LOCAL or origin.token == ENVIRONMENT:
        return OPERATOR_ACCOUNT
    return NOBODY if origin.user in TRIGGERS and not origin.token else origin.user


@dataclass(frozen=True, slots=True)
class Actor:
    origin: Origin
    role: Role
    run_code: bool = False
    """May install Python connectors and scripts, which run with the server's own rights."""
    workflows: frozenset[str] | None = None
    """If set, all that it may do is run these, and look at and steer the runs that it started."""
    bucket: str | None = None
    """If set, its `workflows` are none, and all that it may do is send MyMagic's jobs on this bucket or on lists."""
    roster: Roster = field(default=EMPTY, compare=False)
    """As of the request."""

    @property
    def account(self) -> str:
        return account_of(self.origin)

    @property
    def sight(self) -> Sight | None:
        """None for an admin, who sees every run."""
        keys = self.roster.audiences(self.account)
        return None if keys is None else Sight(self.origin.user, keys)

    def key_of(self, definition: Definition) -> str:
        return self.roster.key(definition.kind, definition.name, definition.namespace)

    def reach(self, definition: Definition) -> Reach:
        return self.roster.reach(self.account, self.key_of(definition))

    def reach_in(self, namespace: str) -> Reach:
        """Only members reach a namespace's secrets, documents and keys: `public` shows its definitions alone."""
        reach = self.roster.reach(self.account, self.roster.namespace_key(namespace))
        return reach if reach > Reach.VIEW else Reach.NONE

    def require_in(self, namespace: str, reach: Reach = Reach.EDIT) -> None:
        if self.reach_in(namespace) < reach:
            raise not_yours(self.roster.namespace_key(namespace), self.roster)

    def require_edit(self, key: str) -> None:
        if self.roster.reach(self.account, key) < Reach.EDIT:
            raise not_yours(key, self.roster)

    def has(self, role: Role) -> bool:
        return self.workflows is None and self._ranks(role)

    def require(self, role: Role) -> None:
        if self.bucket:
            cause = f"this token is only for MyMagic's batch routes, on {self.bucket}"
            raise Denied("token-limited", cause, "use a token that is not limited to a bucket")
        if self.workflows is not None:
            cause = f"this token can only run {', '.join(sorted(self.workflows))}"
            raise Denied("token-limited", cause, "use a token that is not limited to workflows")
        self._require_rank(role)

    def require_run(self, name: str) -> None:
        self._require_rank(_role_to_run(name))
        if not self.may_run(name):
            self.require("runner")

    def require_steer(self, run: Run) -> None:
        self.require_run(run.name)
        for key in (run.audience, run.guard) if run.origin.user != self.origin.user else (run.guard,):
            if key in self.roster.grants:
                self.require_edit(key)

    def require_bucket(self, bucket: str | None) -> None:
        """For a job on MyMagic's routes. Whoever can list the bucket sees the token, so no other kind will do there."""
        if bucket not in (None, self.bucket):
            fix = f"on the server, `flowmill users token NAME --bucket {bucket}` makes one"
            raise Denied("needs-bucket-token", "a job on a bucket takes a token that is limited to that bucket", fix)
        if self.bucket:
            self._require_rank("runner")
        else:
            self.require_run(BATCH_WORKFLOW)

    def require_run_code(self) -> None:
        self.require("editor")
        if not self.run_code:
            cause = "this installs code that runs on the server's machine, which takes the `run-code` right"
            raise Denied("needs-run-code", cause, "ask an admin for that right")

    def may_run(self, name: str) -> bool:
        return self._ranks(_role_to_run(name)) and (self.workflows is None or name in self.workflows)

    def may_see(self, run: Run) -> bool:
        if self.workflows is not None:
            return run.origin == self.origin
        return (sight := self.sight) is None or sight.shows(run)

    def _ranks(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def _require_rank(self, role: Role) -> None:
        if not self._ranks(role):
            cause = f"this takes the role {role}, and this token has {self.role}"
            raise Denied("role-too-low", cause, "ask an admin for a token with that role")


def not_yours(key: str, roster: Roster) -> Denied:
    kind, _, name = key.partition(":")
    owner = roster.grants[key].owner if key in roster.grants else "another project"
    code = "other-namespace" if key.startswith(NAMESPACE) else "not-yours"
    return Denied(code, f"the {kind} {name!r} belongs to {owner}", "ask to be made a delegate, or use another name")


def _role_to_run(name: str) -> Role:
    return "editor" if name == BATCH_WORKFLOW else "runner"


OPERATOR = Actor(Origin(), "admin", run_code=True)
"""Whoever can open the home's files."""
