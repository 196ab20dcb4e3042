"""LangGraph with its SQLite checkpointer and `durability="sync"`. Fan-out is by `Send`, bounded by a semaphore."""

import asyncio
import operator
import uuid
from typing import Annotated, Any, TypedDict

import uvloop
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Send

from benchmarks.contenders import jobs

model = jobs.Model()


class Chain(TypedDict):
    id: int
    n: int


class FanOut(TypedDict):
    reviews: list[str]
    answers: Annotated[list[str], operator.add]


def chain_graph(saver: AsyncSqliteSaver, steps: int) -> Any:
    async def increment(state: Any) -> jobs.State:
        return jobs.increment(state)

    graph = StateGraph(Chain).add_sequence([(f"step-{number}", increment) for number in range(steps)])
    return graph.add_edge(START, "step-0").compile(checkpointer=saver)


def fan_out_graph(saver: AsyncSqliteSaver) -> Any:
    slots = asyncio.Semaphore(jobs.AT_ONCE)

    async def ask(review: str) -> dict[str, list[str]]:
        async with slots:
            return {"answers": [await model.ask(review)]}

    graph = StateGraph(FanOut).add_node("ask", ask)
    graph.add_conditional_edges(START, lambda state: [Send("ask", review) for review in state["reviews"]], ["ask"])
    return graph.compile(checkpointer=saver)


async def invoke(graph: Any, state: Any, thread: str = "") -> Any:
    return await graph.ainvoke(state, {"configurable": {"thread_id": thread or str(uuid.uuid4())}}, durability="sync")


async def main(job: str, sizes: list[int]) -> None:
    async with AsyncSqliteSaver.from_conn_string("langgraph.sqlite") as saver:
        await saver.setup()
        graph = (
            chain_graph(saver, steps) if (steps := {"once": 1, "chain": jobs.STEPS}.get(job)) else fan_out_graph(saver)
        )

        async def fan_out(reviews: list[str], thread: str = "") -> Any:
            return (await invoke(graph, {"reviews": reviews}, thread))["answers"]

        match job:
            case "once":
                jobs.emit(await invoke(graph, {"n": 0}))
            case "chain":
                jobs.emit(await jobs.time_chains(lambda state: invoke(graph, state), *sizes))
            case "fan-out":
                jobs.emit(await jobs.time_fan_out(fan_out, *sizes))
            case "begin":
                await fan_out(jobs.reviews(*sizes), "killed")
            case "resume":
                jobs.emit((await invoke(graph, None, "killed"))["answers"])
    await model.close()


if __name__ == "__main__":
    uvloop.run(main(*jobs.arguments()))
