"""The definitions that can be run: workflows, agents and skills."""

from collections.abc import Iterable, Sequence
from dataclasses import field
from typing import Any, ClassVar, Literal

from flowmill.core.codec import Values
from flowmill.core.plan import check_queue
from flowmill.core.problem import Problem, nearest
from flowmill.expressions.python import Expression
from flowmill.formats.times import parse_zone
from flowmill.formats.workflow.jobs import FREQUENCY, Job, frequency_job, job_mistakes
from flowmill.formats.workflow.notices import Notify
from flowmill.tasks.base import Getter, Policy, Task, TaskScope, falling_back, task_type, task_types, with_nested
from flowmill.tasks.schemas import defaults_of, schema_problems
from flowmill.tasks.spec import Expressions, Locate, Named, Reference, Spec, refusal, spec
from flowmill.tasks.workflow import WorkflowTask

STATUS = "workflow-status"
PARAMETER_TYPES = {"string", "str", "number", "float", "integer", "int", "boolean", "bool"}
PARAMETER_TYPES |= {"array", "list", "object", "dict", "any"}


@spec
class Parameter(Spec):
    """An input that is declared and not computed: the caller's value, else the default."""

    inert: ClassVar = ("title", "enum", "items", "example", "format", "minimum", "maximum", "pattern")

    type: str = ""
    """`string`, `number`, `integer`, `boolean`, `array`, `object` or `any`."""
    description: str = ""
    required: bool = False
    default: Any = None

    @classmethod
    def fits(cls, mapping: Values) -> bool:
        if not mapping.keys() <= {"type", "description", "required", "default", *cls.inert}:
            return False
        if "type" in mapping:
            return str(mapping["type"]) in PARAMETER_TYPES
        if "default" in mapping or type(mapping.get("required")) is bool:
            return True
        return "description" in mapping and not mapping.keys() <= {"title", "description"}


Inputs = dict[str, Parameter | Expression]


@spec
class Runnable(Named):
    aliases: ClassVar = {"class": "process_class"}

    context_variables: Values | list[Any] = field(default_factory=dict)
    """Settings by connector name. A value `$NAME` is the secret of that name. The list form has no effect."""
    namespace: str = ""
    """Whose secrets, documents and context it has. It is also a label of its runs."""
    queue: str = ""
    """In a cluster, the group of workers that runs it."""
    process_class: Literal["short", "long"] = "long"
    """A `short` run never queues behind long work, and has a time limit."""
    jobs: list[Job] = field(default_factory=list)
    notify: list[Notify] = field(default_factory=list)
    timezone: str = ""
    """For its jobs, and the times in `$.run`."""

    def body(self) -> Sequence[Task]:
        raise NotImplementedError

    def steps(self) -> Sequence[Task]:
        """Every task, however deep."""
        return list(with_nested(self.body()))

    def all_jobs(self) -> list[Job]:
        return self.jobs

    def job_targets(self) -> list[Reference]:
        """Apart from `references`, since its own runs do not need them."""
        others = (job for job in self.jobs if job.target and job.target != self.name)
        return [Reference(job.type, job.target, job.at) for job in others if job.type]

    def is_active(self) -> bool:
        """Whether its jobs fire without being switched on."""
        return True

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        yield from self.problems()
        yield from refusal(at(self.written, "timezone"), parse_zone, self.timezone)
        yield from refusal(at(self.written, "queue"), check_queue, self.queue)
        yield from job_mistakes(self.jobs, at, self.timezone)
        if any(task.next or task.needs for task in self.body()):
            from flowmill.tasks.siblings import sibling_problems

            yield from sibling_problems(self.body(), at)

    def settings(self) -> dict[str, Values]:
        given = self.context_variables if isinstance(self.context_variables, dict) else {}
        return {connector: values for connector, values in given.items() if isinstance(values, dict)}

    def references(self) -> list[Reference]:
        found: list[Reference] = []
        for task in [*self.steps(), *with_nested(job.poll for job in self.jobs if job.poll)]:
            found += task.references()
            if task.connector and task.connector.name:
                found.append(Reference("connector", task.connector.name, task.connector.at, task.connector.command))
        return found

    def _lacks(self, what: str, fix: str) -> Problem:
        return Problem("incomplete", f"{self.name!r} has no {what}", fix, self.at, "warning")


@spec
class Schemas(Spec):
    """JSON Schemas of what the caller gives and gets."""

    closed: ClassVar[bool] = True

    inputs: Values = field(default_factory=dict)
    """Inputs that do not fit are refused before a run exists. `format: secret` masks one."""
    outputs: Values = field(default_factory=dict)
    """Outputs that do not fit fail the run."""

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        yield from schema_problems(self.inputs, at(self.written, "inputs"))
        yield from schema_problems(self.outputs, at(self.written, "outputs"))


@spec
class Concurrency(Spec):
    """How many runs go at once, for each value of `key`."""

    closed: ClassVar[bool] = True

    limit: int = 1
    """Runs at once."""
    excess: Literal["queue", "cancel", "fail"] = "queue"
    """What becomes of a run beyond the limit."""
    key: Expression | None = None
    """Over the caller's inputs. Each value has a limit of its own."""

    def problems(self) -> Iterable[Problem]:
        if self.limit < 1:
            yield Problem("bad-value", "`limit` must be at least 1", "use `enabled: false` to stop all runs", self.at)


@spec
class Workflow(Runnable, Policy):
    """Tasks that run in order over one flat state."""

    inputs: Inputs = field(default_factory=dict)
    """Each is declared, or is computed with `$` as what the caller gave. They go into the state."""
    outputs: Expressions = field(default_factory=dict)
    """What the caller gets, with `$` as the last state."""
    tasks: list[Task] = field(default_factory=list)
    context: Values = field(default_factory=dict)
    """The first state, under what the caller gives."""
    schema: Schemas = field(default_factory=Schemas)
    keep: Values = field(default_factory=dict)
    """State keys whose values are kept for the next run, each with its first value."""
    defaults: dict[str, Values] = field(default_factory=dict)
    """Task keys by task type. A task's own key wins."""
    concurrency: Concurrency | None = None

    def body(self) -> Sequence[Task]:
        return self.tasks

    def input_schema(self) -> Values:
        from flowmill.formats.workflow.input_schema import input_schema

        return input_schema(self)

    def sources_of(self, key: str) -> list[str]:
        """The caller's names that the input `key` is computed from."""
        from flowmill.formats.workflow.input_schema import may_read

        given = self.inputs.get(key)
        return may_read(given.source) if isinstance(given, Expression) else []

    def names(self) -> list[str]:
        """The keys that it may read anywhere, declared or not."""
        from flowmill.formats.workflow.input_schema import may_read

        return may_read(str(self.written))

    def steps(self) -> Sequence[Task]:
        return list(with_nested([*self.tasks, *self.errors, *self.finally_]))

    def first_state(self) -> Values:
        return defaults_of(self.schema.inputs) | self.context if self.schema.inputs else self.context

    def has_ends(self) -> bool:
        """Whether a run has something to check, load or save around its tasks."""
        return bool(self.keep or self.schema.inputs or self.schema.outputs or not self.enabled)

    def is_active(self) -> bool:
        return self.enabled

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        yield from super().problems_at(at)
        yield from self.policy_problems(at)
        for name in (name for name in self.defaults if not task_type(name)):
            where = at(self.written["defaults"], name)
            yield Problem("unknown-task-type", f"{name[:60]!r} is not a task type", nearest(name, task_types()), where)
        lane = self.concurrency
        if self.keep and lane and (lane.limit > 1 or lane.key):
            cause = "runs that `keep` values go one at a time, or they would overwrite each other's"
            yield Problem("bad-value", cause, "remove `limit` and `key`", lane.at)
        if (self.keep or lane) and not (lane and lane.key):
            for step in self.steps():
                if isinstance(step, WorkflowTask) and step.config.wait and step.target().name == self.name:
                    cause = f"{self.name!r} would wait for a turn that its own run holds"
                    yield Problem("waits-for-itself", cause, "add `config: {wait: false}`", step.at)

    def problems(self) -> Iterable[Problem]:
        if not self.title:
            yield self._lacks("`title`", "add `title:`")
        if not self.tasks:
            yield self._lacks("`tasks`", "add a list of tasks")
        if STATUS not in self.outputs:
            yield self._lacks(f"output `{STATUS}`", f"add `{STATUS}: \"'executed'\"` under `outputs`")


@spec
class AgentStep(WorkflowTask):
    """Runs the workflow of its name on the agent's whole state."""

    def getter(self, result: Any, scope: TaskScope) -> Getter:
        return falling_back(result, scope)

    def target(self) -> Reference:
        return super().target()._replace(kind="agent") if self.type == "agent" else super().target()


@spec
class Agent(Runnable):
    """Workflows that run in order over one state, which is the agent's answer."""

    status: Any = None
    """Its jobs fire only if this, or else `context.status`, is `active`."""
    context: Values = field(default_factory=dict)
    """The first state, under what the caller gives."""
    context_agent: Inputs = field(default_factory=dict)
    """Each is declared, or is computed with `$` as what the caller gave."""
    workflows: list[AgentStep] = field(default_factory=list)
    """Its steps. Each runs the workflow of its name on the whole state."""

    def body(self) -> Sequence[Task]:
        return self.workflows

    def first_state(self) -> Values:
        # These two are for the scheduler, and would shadow inputs of the same name.
        return {key: value for key, value in self.context.items() if key not in ("status", FREQUENCY)}

    def all_jobs(self) -> list[Job]:
        legacy = frequency_job(self.context, self.at)
        return [legacy, *self.jobs] if legacy else self.jobs

    def is_active(self) -> bool:
        return str(self.status or self.context.get("status")).lower() == "active"

    def problems_at(self, at: Locate) -> Iterable[Problem]:
        yield from super().problems_at(at)
        if FREQUENCY in self.context:
            yield from refusal(at(self.written["context"], FREQUENCY), frequency_job, self.context, self.at)

    def problems(self) -> Iterable[Problem]:
        if not self.workflows:
            yield self._lacks("`workflows`", "list the workflows that it runs")


@spec
class Skill(Agent):
    """Reference documents, with entry points. Running it runs `entry_point`, or else the first one."""

    inert: ClassVar = (*Agent.inert, "domain", "integrations", "owner", "references")  # the installer stores references

    agents: list[AgentStep] = field(default_factory=list)
    entry_point: str = ""

    def __post_init__(self) -> None:
        for step in self.agents:
            step.type = "agent"

    def body(self) -> Sequence[Task]:
        entries = [*self.workflows, *self.agents]
        return [step for step in entries if step.name == self.entry_point][:1] or entries[:1]

    def problems(self) -> Iterable[Problem]:
        return ()
