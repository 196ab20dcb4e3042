"""The `connector` task."""

from collections.abc import Iterable
from dataclasses import field
from itertools import filterfalse
from typing import Any, ClassVar

from flowmill.core.codec import Values
from flowmill.core.problem import NotFound, Problem
from flowmill.engine.attempt import Attempt
from flowmill.tasks.base import ConnectorUse, Getter, Task, TaskScope, task
from flowmill.tasks.spec import Named, evaluate, spec


@spec
class Connector(Named):
    """An outside service: an OpenAPI document (`restapi`) or a Python script (`pyscript`)."""

    inert: ClassVar = (*Named.inert, "commands", "delegates_to")

    filetype: str = ""
    """`restapi` or `pyscript`."""
    filename: str = ""
    """The OpenAPI document or the Python file, from this file's folder."""
    apiSpec: Any = None
    """The OpenAPI document itself, in place of `filename`."""
    packages: list[str] = field(default_factory=list)
    """What a script needs from PyPI, such as `feedparser>=6`."""
    context_variables: Values = field(default_factory=dict)
    """Its settings and credentials. A value `$NAME` is the secret of that name."""

    def settings(self) -> Values:
        """Its `context-variables`, which may be written under its own name as in a workflow."""
        nested = self.context_variables.get(self.name)
        return nested if isinstance(nested, dict) else self.context_variables


@task("connector")
@spec
class ConnectorTask(Task):
    """Call a command of a connector. The result is the reply's body, or the `data` that a script returns.

    Example:
        type: connector
        name: load-team
        connector:
          name: league
          command: get-teams/{id}
          command_attribute: {id: "$.get('team_id')"}
        outputs: {team: $}
    """

    connector: ConnectorUse = field()

    def problems(self) -> Iterable[Problem]:
        for key in ("name", "command"):
            if not getattr(self.connector, key):
                yield Problem("missing-key", f"`connector` has no `{key}`", f"add `{key}:`", self.connector.at)

    async def run(self, attempt: Attempt, scope: TaskScope) -> Any:
        from flowmill.connectors import ConnectorCall

        use, services = self.connector, scope.services
        attributes = evaluate(use.command_attribute, scope.state, scope)
        variables = scope.variables(use.name)
        call = ConnectorCall(use.command, scope.inputs, attributes, variables, use.model, use.provider, use.location)
        request = [use.name, use.command, use.model, scope.inputs, attributes, variables]
        if services.models.serves(use.name, use.command):
            choice, inputs = use.model_choice(scope), {**attributes, **scope.inputs}

            async def command() -> Any:
                from flowmill.models.commands.files import is_web, picture_places
                from flowmill.tasks.places import admit_places

                await admit_places(attempt, services, use.at, filterfalse(is_web, picture_places(inputs)))
                return await services.models.command(choice, use.command, inputs, attempt)

            return await attempt.once(request, command)
        connector: Connector | None = scope.definition("connector", use.name)
        if connector is None:
            fix = "install the template or file that defines it"
            raise NotFound("unknown-connector", f"there is no connector {use.name!r}", fix, use.at)
        definition = connector.definition
        return await attempt.once(request, lambda: services.connectors.call(definition, call, attempt))

    def getter(self, result: Any, scope: TaskScope) -> Getter | None:
        connector: Connector | None = scope.definition("connector", self.connector.name)
        if connector and connector.filetype != "pyscript" and not self._is_model(scope):
            return None
        # Templates read a script's result both as `$` and as `$.get('data')`.
        known = {"data": result, **result} if isinstance(result, dict) else {"data": result}
        return known.get

    def _is_model(self, scope: TaskScope) -> bool:
        return scope.services.models.serves(self.connector.name, self.connector.command)
