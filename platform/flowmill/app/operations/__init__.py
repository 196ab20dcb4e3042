"""All that a door may do, as someone with certain rights.

Operations take and give values that JSON can carry, and check the actor's rights themselves. The HTTP client has the
same methods, so a command works the same on this machine and on a server.
"""

from functools import cached_property
from typing import TYPE_CHECKING

from flowmill.access.rights import OPERATOR, Actor
from flowmill.app.mill import Flowmill

if TYPE_CHECKING:
    from flowmill.app.operations.batches import BatchOperations
    from flowmill.app.operations.definitions import DefinitionOperations
    from flowmill.app.operations.documents import DocumentOperations
    from flowmill.app.operations.evals import EvalOperations
    from flowmill.app.operations.executions import ExecutionOperations
    from flowmill.app.operations.files import FileOperations
    from flowmill.app.operations.kv import KvOperations
    from flowmill.app.operations.runs import RunOperations
    from flowmill.app.operations.schedules import ScheduleOperations
    from flowmill.app.operations.secrets import SecretOperations
    from flowmill.app.operations.steps import StepOperations
    from flowmill.app.operations.teams import TeamOperations
    from flowmill.app.operations.templates import TemplateOperations
    from flowmill.app.operations.tools import ToolOperations
    from flowmill.app.operations.users import UserOperations


class Operations:
    """Each subject is imported on first use."""

    def __init__(self, mill: Flowmill, actor: Actor = OPERATOR) -> None:
        self.mill = mill
        self.actor = actor

    @cached_property
    def batches(self) -> "BatchOperations":
        from flowmill.app.operations.batches import BatchOperations

        return BatchOperations(self.mill, self.actor)

    @cached_property
    def definitions(self) -> "DefinitionOperations":
        from flowmill.app.operations.definitions import DefinitionOperations

        return DefinitionOperations(self.mill, self.actor)

    @cached_property
    def documents(self) -> "DocumentOperations":
        from flowmill.app.operations.documents import DocumentOperations

        return DocumentOperations(self.mill, self.actor)

    @cached_property
    def evals(self) -> "EvalOperations":
        from flowmill.app.operations.evals import EvalOperations

        return EvalOperations(self.mill, self.actor)

    @property
    def executions(self) -> "ExecutionOperations":
        """For the flow format's own clients. Ours has no such subject, and reaches a flow's runs through `runs`."""
        from flowmill.app.operations.executions import ExecutionOperations

        return ExecutionOperations(self.mill, self.actor)

    @cached_property
    def files(self) -> "FileOperations":
        from flowmill.app.operations.files import FileOperations

        return FileOperations(self.mill, self.actor)

    @cached_property
    def kv(self) -> "KvOperations":
        from flowmill.app.operations.kv import KvOperations

        return KvOperations(self.mill, self.actor)

    @cached_property
    def runs(self) -> "RunOperations":
        from flowmill.app.operations.runs import RunOperations

        return RunOperations(self.mill, self.actor)

    @cached_property
    def schedules(self) -> "ScheduleOperations":
        from flowmill.app.operations.schedules import ScheduleOperations

        return ScheduleOperations(self.mill, self.actor)

    @cached_property
    def secrets(self) -> "SecretOperations":
        from flowmill.app.operations.secrets import SecretOperations

        return SecretOperations(self.mill, self.actor)

    @cached_property
    def steps(self) -> "StepOperations":
        from flowmill.app.operations.steps import StepOperations

        return StepOperations(self.mill, self.actor)

    @cached_property
    def teams(self) -> "TeamOperations":
        from flowmill.app.operations.teams import TeamOperations

        return TeamOperations(self.mill, self.actor)

    @cached_property
    def templates(self) -> "TemplateOperations":
        from flowmill.app.operations.templates import TemplateOperations

        return TemplateOperations(self.mill, self.actor)

    @cached_property
    def tools(self) -> "ToolOperations":
        from flowmill.app.operations.tools import ToolOperations

        return ToolOperations(self.mill, self.actor)

    @cached_property
    def users(self) -> "UserOperations":
        from flowmill.app.operations.users import UserOperations

        return UserOperations(self.mill, self.actor)


class Subject:
    def __init__(self, mill: Flowmill, actor: Actor) -> None:
        self._mill = mill
        self._actor = actor
