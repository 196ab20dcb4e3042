"""One run of an eval: each variant answers the rows in turn, and then they are compared."""

from contextlib import aclosing
from dataclasses import replace

from flowmill.batch.inputs import Input, Item, list_source
from flowmill.batch.options import RULES
from flowmill.core.budget import Budget, over_budget
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Problem
from flowmill.core.run import ROWS_FAILED
from flowmill.core.usage import Usage, by_model, total
from flowmill.engine.attempt import Attempt
from flowmill.evals.answers import Answers
from flowmill.evals.comparison import compare
from flowmill.evals.results import Result
from flowmill.evals.spec import Eval
from flowmill.files import Access
from flowmill.files.rows import Layout
from flowmill.tasks.base import TaskScope


class EvalBudget(Budget):
    def refusal(self, amount: float) -> FlowmillError:
        fix = "raise the eval's `budget`, and run it again; the answers so far are kept"
        return over_budget("the eval's budget", self.limit, self.spent, amount, fix)


def check_limit(limit: object) -> None:
    fits, wanted = RULES["limit"]
    if limit is not None and not fits(limit):
        raise FlowmillError("bad-value", f"the limit cannot be {repr(limit)[:60]}", f"give {wanted}")


async def run_eval(subject: Eval, attempt: Attempt, scope: TaskScope) -> Values:
    """The run's inputs are `limit` and `again`."""
    check_limit(limit := attempt.run.inputs.get("limit"))
    await attempt.settle()
    rows = await _rows(subject, limit, attempt, scope)
    variants = [await Answers.opened(subject, variant, attempt, scope) for variant in subject.variants]
    await _check_first_rows(subject, rows, variants)

    def spent() -> list[Usage]:
        return by_model(usage for each in variants for usage in each.checkpoint.state.usages())

    if subject.budget:
        attempt.budget = EvalBudget(subject.budget, total(spent()).cost or 0.0, spent())
    try:
        for each in variants:
            sent = list(subject.sent_to(each.variant).values())
            await each.gather(rows, sent, again=attempt.run.inputs.get("again") is True)
    finally:
        attempt.spend_up_to(spent())
        for each in variants:
            await each.checkpoint.close()
    jobs = [each.checkpoint for each in variants]
    result, differing = await compare(subject, jobs, attempt.walk.ports.sealer.unseal, scope)
    if problem := _shortfall(result):
        attempt.warn(problem)
    return {"result": result, "differing": differing}


async def _rows(subject: Eval, limit: int | None, attempt: Attempt, scope: TaskScope) -> Input:
    files, access, given = scope.services.files, Access(scope.variables, attempt), subject.source
    sources = [list_source(given)] if isinstance(given, list) else await files.list(given, access)
    columns = frozenset(column for variant in subject.variants for column in subject.sent_to(variant).values())
    layout = Layout(subject.format, subject.delimiter, subject.header, columns)
    listed = given if isinstance(given, list) else None
    return Input(files, access, sources, layout, rows=listed, leftovers=None, limit=limit)


async def _check_first_rows(subject: Eval, rows: Input, variants: list[Answers]) -> None:
    """Raises if there are none, or if a variant could take none of them, before any is paid for."""
    async with aclosing(rows.pages()) as pages:
        page: list[Item] = await anext(pages, [])
    if not page:
        raise FlowmillError("no-rows", "`from` gives no rows", "name a file of labelled rows", subject.at)
    if not (sound := [item for item in page if not item.error]):
        raise FlowmillError("no-rows", f"no row can be read: {page[0].error}", "check `from`", subject.at)
    for each in variants:
        for item in sound:
            try:
                each.work.questions(item)
                break
            except FlowmillError as error:
                problem = replace(error.problem, cause=f"for {each.variant.label!r}, {error.problem.cause}")
        else:
            raise FlowmillError(problem.code, problem.cause, "check `columns`", each.variant.at)


def _shortfall(result: Result) -> Problem | None:
    for variant in result["variants"]:
        for score in (score for score in variant["scores"] if not score["passed"]):
            cause = f"{variant['name']!r} has {score['name']} {score['value']:.4g}, and must have {score['minimum']}"
            return Problem("under-minimum", cause, "look at the rows that it got wrong")
    for variant in (variant for variant in result["variants"] if variant["failed"]):
        cause = f"{variant['name']!r} failed on {variant['failed']:,} rows; the first is {variant['first_error']}"
        return Problem(ROWS_FAILED, cause, "they count as wrong")
    return None
