"""The calls of one round: checked, approved and made at once, each as a part of the task."""

from collections.abc import Sequence
from typing import TypedDict

from flowmill.core.codec import Values
from flowmill.core.jsontext import to_json
from flowmill.core.problem import FlowmillError, Problem
from flowmill.engine.attempt import Attempt
from flowmill.models.values import MALFORMED, Call
from flowmill.tasks.agents.arguments import check, parsed
from flowmill.tasks.agents.parts import Parts
from flowmill.tasks.agents.specs import ToolUse
from flowmill.tasks.agents.tools import Source, Tool, refuse_twins
from flowmill.tasks.base import TaskScope
from flowmill.tasks.questions import ask

MOST_CALLS = 32
"""In one round."""
MOST_RESULT = 32_000
"""Characters of one result."""
VERDICT = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class Offer(TypedDict):
    """What one entry of `tools` comes to."""

    tools: list[Tool]
    approve: bool | list[str]


async def offer_of(source: Source, attempt: Attempt) -> Offer:
    return Offer(tools=await source.tools(attempt), approve=_approval(source.use, source.scope))


class Toolbox:
    def __init__(self, sources: Sequence[Source], offers: Sequence[Offer], parts: Parts, scope: TaskScope) -> None:
        pairs = zip(sources, offers, strict=True)
        found = [(tool, source, offer["approve"]) for source, offer in pairs for tool in offer["tools"]]
        refuse_twins([tool["name"] for tool, *_ in found])
        self._tools = {each[0]["name"]: each for each in found}
        self._sources, self._parts, self._store = sources, parts, scope.services.store
        self.declared = [
            {"name": tool["name"], "description": tool["description"], "parameters": tool["parameters"]}
            for tool, *_ in found
        ]

    async def results(self, calls: Sequence[Call], number: int, after: str) -> list[str]:
        """For the model, in the order of the calls. `after` stands for the conversation up to them."""
        results = [f"Error: not called, since a round takes at most {MOST_CALLS} calls."] * len(calls)
        waiting = enumerate(calls[:MOST_CALLS])

        async def work() -> None:
            place, call = next(waiting)
            result = await self._result(call, f"{number}.{place + 1}", after)
            results[place] = f"Error: {_cut(result.cause)}" if isinstance(result, Problem) else result["result"]

        await self._parts.whole.walk.lines.fan_out(work, min(len(calls), MOST_CALLS))
        return results

    async def _result(self, call: Call, number: str, after: str) -> Values | Problem:
        try:
            if (name := call["name"]) not in self._tools:
                cause = "the call was malformed" if name == MALFORMED else f"there is no tool {name[:100]!r}"
                raise FlowmillError("unknown-tool", f"{cause}; the tools are {', '.join(self._tools)}")
            tool, source, approve = self._tools[name]
            inputs = check(parsed(call["arguments"]), tool["parameters"], tool["hidden"], tool["spread"])
        except FlowmillError as error:
            return await self._refuse(call, error, number, after)

        inputs |= tool["fixed"]
        recorded = {"tool": name, "arguments": inputs, "after": after}
        if approve is not False:
            # It holds for this run alone, or whoever may replay the run could repeat the call.
            step, asked = f"approve-{number}-{name}", recorded | {"in-run": self._parts.whole.run.id}
            verdict = await self._parts.run(step, asked, lambda part: self._ask(name, inputs, approve, part))
            if verdict.get("approved") is not True:
                reason = f": {verdict['reason']}" if verdict.get("reason") else ""
                return Problem("tool-refused", f"a person refused this call{reason}", "")

        async def work(part: Attempt) -> Values:
            result = await source.call(tool, inputs, part)
            return {"result": _cut(part.walk.ports.sealer.mask(_as_text(result)))}

        return await self._parts.run_or_fail(f"call-{number}-{name}", recorded, work)

    async def _refuse(self, call: Call, error: FlowmillError, number: str, after: str) -> Values | Problem:
        """Recorded like any other call, so that the run shows what the model tried."""

        async def work(_: Attempt) -> Values:
            raise error

        recorded = {"tool": call["name"], "arguments": call["arguments"], "after": after}
        return await self._parts.run_or_fail(f"invalid-{number}", recorded, work)

    async def _ask(self, name: str, inputs: Values, approve: bool | list[str], part: Attempt) -> Values:
        message = f"Allow the call of {name} with these arguments?\n\n{to_json(inputs, indent=True).decode()}"
        question = {"schema": VERDICT, "message": message} | ({} if approve is True else {"approvers": approve})
        for source in self._sources:  # the answer may take days
            await source.rest()
        return dict(await ask(part, self._store, question, None))


def _approval(use: ToolUse, scope: TaskScope) -> bool | list[str]:
    value = use.approve if isinstance(use.approve, bool) else use.approve(scope.state, scope)
    if isinstance(value, bool):
        return value
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str) for name in names):
        raise FlowmillError("bad-value", f"`approve` gave {value!r:.60}", "give true, or the approvers' names", use.at)
    return names


def _as_text(result: object) -> str:
    if isinstance(result, bytes):
        return f"({len(result):,} bytes that are not text)"
    return (result or "(nothing)") if isinstance(result, str) else to_json(result).decode()


def _cut(text: str) -> str:
    if len(text) <= MOST_RESULT:
        return text
    return f"{text[:MOST_RESULT]}\n(cut after {MOST_RESULT:,} of {len(text):,} characters)"
