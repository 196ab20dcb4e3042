"""The model provider and the shop that the server calls. They keep a ledger, and misbehave by the seed."""

import asyncio
import json
from collections import Counter, defaultdict
from random import Random
from typing import NamedTuple

from benchmarks.mock_provider import completion
from tests.support.api import Reply

JSON = {"Content-Type": "application/json"}
PASSING = ("reset", "stall", "down", "limited")
"""The gateway tries again after these. The others take a task's `retry`, or a batch's."""
RUBBISH = {
    "page": Reply("<html><h1>Welcome to nginx</h1>", headers={"Content-Type": "text/html"}),
    "cut-off": Reply('{"choices": [{"message": {"content": "ans', headers=JSON),
    "noise": Reply(bytes(range(255, -1, -1)), headers=JSON),
    "other-shape": Reply({"choices": [None]}),
    "not-gzip": Reply("plain", headers={"Content-Encoding": "gzip"}),
}
MISHAPS = ("hang", *PASSING, *RUBBISH)


class Call(NamedTuple):
    number: int
    life: int
    """Of the server that made it, as its API key tells."""
    question: str
    """The kind of work, its number and the step."""
    mishap: str | None

    @property
    def answer(self):
        """No other call has it."""
        return f"answer-{self.number}-end"


class Outside:
    def __init__(self, api, seed):
        self.calls = []
        self.orders = defaultdict(list)
        """The idempotency keys of the shop's accepted requests, by the number of the work."""
        self._seed, self._asked = seed, Counter()
        api.on("POST /v1/chat/completions", self._chat)
        api.on("POST /orders", self._order)

    async def _chat(self, request):
        body, key = request.json, request.headers["Authorization"]
        question = next(each for each in body["messages"] if each["role"] == "user")["content"].splitlines()[-1]
        if question.startswith("doomed"):
            return Reply({"error": {"message": f"Incorrect API key: {key}"}}, 401)
        if (last := body["messages"][-1])["role"] == "tool":
            question += f" after {json.loads(last['content'])['noted']}"
        self._asked[question] += 1
        dice = Random(f"{self._seed} {question} {self._asked[question]}")
        call = Call(len(self.calls), int(key.rpartition("-")[2]), question, self._mishap(question, dice))
        self.calls.append(call)
        await asyncio.sleep({"hang": 3600, "stall": 0.5}.get(call.mishap, dice.uniform(0, 0.08)))
        match call.mishap:
            case None:
                return _answer(call, calls_tool=bool(body.get("tools")) and last["role"] != "tool")
            case "down" | "limited":
                status = 503 if call.mishap == "down" else 429
                return Reply({"error": {"message": f"Not now, {key}"}}, status, {"Retry-After": "0"})
            case mishap:
                return RUBBISH.get(mishap, Reply(drop=True))

    def _mishap(self, question, dice):
        kind, times = question.split()[0], self._asked[question]
        if kind == "unlucky":
            return MISHAPS[times - 1] if times <= len(MISHAPS) else None
        if times > 2 or dice.random() > 0.1:
            return None
        # A retry would start a tool loop afresh, and so repeat its calls by design.
        return dice.choice(PASSING if kind == "tools" else (*PASSING, *RUBBISH))

    def _order(self, request):
        """Refuses each order once. Both replies give the shop's token away."""
        n, token = request.json["n"], request.headers["Authorization"]
        self._asked[n] += 1
        if self._asked[n] == 1:
            return Reply(f"Not now, {token}", 503)
        self.orders[n].append(request.headers["Idempotency-Key"])
        return {"order": n, "seen": token}


def _answer(call, *, calls_tool):
    reply = completion("gpt-4o-mini", "")
    message = reply["choices"][0]["message"]
    message["content"] = None if calls_tool else call.answer
    if calls_tool:
        function = {"name": "note", "arguments": json.dumps({"text": call.answer})}
        message["tool_calls"] = [{"id": f"call-{call.number}", "type": "function", "function": function}]
    return reply
