"""Flowmill through its Python API, with default settings. The current folder is the project."""

from functools import partial
from typing import Any

import uvloop

from benchmarks.contenders import jobs
from flowmill import Flowmill, Run


def outputs(run: Run) -> dict[str, Any]:
    if not run.state.ok:
        raise SystemExit(f"{run.name} ended as {run.state}: {run.error}")
    return run.outputs


async def main(job: str, sizes: list[int]) -> None:
    async with Flowmill(project=".") as mill:

        async def run(name: str, inputs: dict[str, Any]) -> dict[str, Any]:
            return outputs(await mill.run(name, inputs))

        async def fan_out(reviews: list[str]) -> Any:
            return (await run("classify-reviews", {"reviews": reviews}))["answers"]

        match job:
            case "once":
                jobs.emit(await run("one-mapping", {"n": 0}))
            case "chain":
                jobs.emit(await jobs.time_chains(partial(run, "ten-mappings"), *sizes))
            case "documents":
                timed = await jobs.time_chains(partial(run, "ten-documents"), *sizes)
                stored = await mill.documents.search({"name": "step"}, limit=2 * jobs.STEPS * (sizes[0] + jobs.WARM_UP))
                jobs.emit(timed | {"stored": sorted([each["value"]["id"], each["value"]["n"]] for each in stored)})
            case "fan-out":
                jobs.emit(await jobs.time_fan_out(fan_out, *sizes))
            case "begin":
                await fan_out(jobs.reviews(sizes[0]))
            case "resume":
                [left] = await mill.runs.unfinished()
                jobs.emit(outputs(await mill.runs.resume(left.id))["answers"])


if __name__ == "__main__":
    uvloop.run(main(*jobs.arguments()))
