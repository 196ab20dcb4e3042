"""The jobs, timed by the same code for every engine.

A contender is called as `JOB [COUNT [AT_ONCE]]` or `batch AT_ONCE`, keeps its state in the current folder, and reads
the provider's address from OPENAI_BASE_URL.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

STEPS = 10
WARM_UP = 3
AT_ONCE = 200
MODEL = "gpt-4o-mini"
INSTRUCTION = "Classify the sentiment of the review."
ROWS, RESULTS = "rows.jsonl", "results.jsonl"

State = dict[str, int]


def arguments() -> tuple[str, list[int]]:
    return sys.argv[1], [int(word) for word in sys.argv[2:]]


def emit(result: object) -> None:
    print(json.dumps(result), flush=True)


def increment(state: State) -> State:
    return {**state, "n": state["n"] + 1}


def review_text(number: int, label: str = "row") -> str:
    return f"{label} {number}: it came on time and works, though the box was dented."


def reviews(count: int, label: str = "row") -> list[str]:
    return [review_text(number, label) for number in range(count)]


def question(review: str) -> str:
    """The user message that Flowmill makes of an input named `review`."""
    return f"review:\n{review}"


def messages(review: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": INSTRUCTION}, {"role": "user", "content": question(review)}]


def answers(count: int) -> list[str]:
    return [f"echo:{question(review)}" for review in reviews(count)]


async def pooled(call: Callable[[Any], Awaitable[Any]], items: Iterable[Any], at_once: int) -> list[Any]:
    """Results in the order of the items."""
    waiting, results = enumerate(items), {}

    async def work() -> None:
        for index, item in waiting:
            results[index] = await call(item)

    await asyncio.gather(*(work() for _ in range(at_once)))
    return [results[index] for index in range(len(results))]


async def time_chains(chain: Callable[[State], Awaitable[State]], count: int, at_once: int) -> dict[str, Any]:
    for number in range(count, count + WARM_UP):
        await chain({"id": number, "n": number})
    start = time.perf_counter()
    states = await pooled(chain, ({"id": number, "n": number} for number in range(count)), at_once)
    return {"seconds": time.perf_counter() - start, "results": [state["n"] for state in states]}


async def time_fan_out(fan_out: Callable[[list[str]], Awaitable[list[str]]], count: int) -> dict[str, Any]:
    await fan_out(reviews(WARM_UP, "warm-up"))
    items, start = reviews(count), time.perf_counter()
    results = await fan_out(items)
    return {"seconds": time.perf_counter() - start, "results": results}


async def label_file(ask: Callable[[str], Awaitable[str | None]], at_once: int) -> None:
    """Stream ROWS to RESULTS, in the order of the answers, with no sync and no way to resume."""
    with open(ROWS) as lines, open(RESULTS, "w") as results:
        waiting = enumerate(map(json.loads, lines))

        async def work() -> None:
            for index, row in waiting:
                print(json.dumps({"index": index, "input": row, "output": await ask(row["review"])}), file=results)

        await asyncio.gather(*(work() for _ in range(at_once)))


class Model:
    """The leanest call that a peer could make: no SDK, retries, checks or accounting."""

    session: Any = None

    async def ask(self, review: str) -> str:
        if self.session is None:
            import aiohttp

            self.url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
            self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), raise_for_status=True)
        async with self.session.post(self.url, json={"model": MODEL, "messages": messages(review)}) as reply:
            return str((await reply.json())["choices"][0]["message"]["content"])

    async def close(self) -> None:
        if self.session:
            await self.session.close()
