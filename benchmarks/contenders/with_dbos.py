"""DBOS as it runs fastest on SQLite: a write-ahead log, two connections, and chains on threads."""

import asyncio
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import uvloop
from dbos import DBOS, SetWorkflowID

from benchmarks.contenders import jobs

model = jobs.Model()


@DBOS.step()
def increment(state: jobs.State) -> jobs.State:
    return jobs.increment(state)


@DBOS.workflow()
def chain(state: jobs.State, steps: int = jobs.STEPS) -> jobs.State:
    for _ in range(steps):
        state = increment(state)
    return state


@DBOS.step()
async def ask(review: str) -> str:
    return await model.ask(review)


@DBOS.workflow()
async def fan_out(reviews: list[str]) -> list[str]:
    # Steps must start in a fixed order, which a pool of workers would not give.
    slots, calls = asyncio.Semaphore(jobs.AT_ONCE), []
    for review in reviews:
        await slots.acquire()
        calls.append(asyncio.ensure_future(ask(review)))
        calls[-1].add_done_callback(lambda _: slots.release())
    return await asyncio.gather(*calls)


def launch() -> None:
    file = Path("dbos.sqlite").resolve()
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA journal_mode=wal")
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": f"sqlite:///{file}",
            "log_level": "ERROR",
            "enable_otlp": False,
            "sys_db_pool_size": 2,
            "db_engine_kwargs": {"pool_pre_ping": False},
        }
    )
    DBOS.launch()


async def main(job: str, sizes: list[int]) -> None:
    launch()
    match job:
        case "once":
            jobs.emit(await asyncio.to_thread(chain, {"n": 0}, 1))
        case "chain":
            loop = asyncio.get_running_loop()
            with ThreadPoolExecutor(sizes[1]) as threads:
                jobs.emit(await jobs.time_chains(lambda state: loop.run_in_executor(threads, chain, state), *sizes))
        case "fan-out":
            jobs.emit(await jobs.time_fan_out(fan_out, *sizes))
        case "begin":
            with SetWorkflowID("killed"):
                await fan_out(jobs.reviews(*sizes))
        case "resume":
            recovering = await DBOS.retrieve_workflow_async("killed")
            jobs.emit(await recovering.get_result(polling_interval_sec=0.05))
    await model.close()


if __name__ == "__main__":
    uvloop.run(main(*jobs.arguments()))
    DBOS.destroy()
