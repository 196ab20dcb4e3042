"""An eval runs as a workflow of one task, and so has a journal, rights and credentials as any workflow has."""

from flowmill.evals.spec import Eval
from flowmill.evals.task import EvalTask
from flowmill.expressions.python import compile_expression
from flowmill.formats.workflow.specs import STATUS, Workflow
from flowmill.tasks.spec import Named


def workflow_for(subject: Named) -> Workflow:
    assert isinstance(subject, Eval)
    outputs = {key: compile_expression(f"$[{key!r}]") for key in ("result", "differing")}
    workflow = Workflow(
        name=subject.name,
        at=subject.at,
        namespace=subject.namespace,
        context_variables=subject.context_variables,
        tasks=[EvalTask(name="compare", type="eval", at=subject.at, subject=subject, outputs=outputs)],
        outputs={**outputs, STATUS: compile_expression("'executed'")},
    )
    workflow.definition = subject.definition
    return workflow
