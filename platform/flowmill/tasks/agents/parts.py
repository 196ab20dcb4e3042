"""The parts of one prompt task, under its budget."""

from collections.abc import Awaitable, Callable

from flowmill.core.budget import Budget, Need, Replies, over_budget
from flowmill.core.codec import Values
from flowmill.core.problem import FlowmillError, Problem
from flowmill.engine.attempt import Attempt
from flowmill.engine.history import inner_path
from flowmill.engine.parts import run_part

Work = Callable[[Attempt], Awaitable[Values]]


class TaskBudget(Budget):
    """Within the budget of the batch that the task works for, if there is one."""

    def __init__(self, limit: float, outer: Budget | None) -> None:
        super().__init__(limit)
        self._outer = outer

    async def reserve(self, need: Need) -> None:
        await super().reserve(need)
        try:
            if self._outer:
                await self._outer.reserve(need)
        except BaseException:
            super().settle(need, 0.0)
            raise

    def settle(self, need: Need, cost: float) -> None:
        super().settle(need, cost)
        if self._outer:
            self._outer.settle(need, cost)

    def refusal(self, amount: float) -> FlowmillError:
        """Under a code of its own: other items and rows have their own budgets, and go on."""
        fix = "raise `config.budget`, then resume the run"
        cause = over_budget("the task's budget", self.limit, self.spent, amount, fix).problem.cause
        return FlowmillError("over-task-budget", cause, fix)


class Parts:
    def __init__(self, whole: Attempt, budget: float | None) -> None:
        self.whole = whole
        self._budget = None if budget is None else TaskBudget(budget, whole.budget)
        whole.budget = self._budget or whole.budget

    async def run(self, name: str, inputs: Values, work: Work) -> Values:
        self._count_earlier(name)
        result = await run_part(self.whole, name, inputs, work)
        assert not isinstance(result, Problem)
        return result

    async def run_or_fail(self, name: str, inputs: Values, work: Work) -> Values | Problem:
        self._count_earlier(name)
        return await run_part(self.whole, name, inputs, work, may_fail=True)

    def _count_earlier(self, name: str) -> None:
        """What the part cost before the run was resumed."""
        whole = self.whole
        if self._budget and (past := whole.walk.history.tasks.get(f"{inner_path(whole.path, whole.decided)}/{name}")):
            for usage in past.usage:
                self._budget.spent += usage.cost or 0
                self._budget.replies.setdefault(usage.model, Replies()).add(usage.output_tokens // max(usage.calls, 1))
