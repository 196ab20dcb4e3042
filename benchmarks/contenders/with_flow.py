"""Flowmill as in with_flowmill.py, but on the files in benchmarks/flows, which are in the flow format."""

import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import uvloop

from benchmarks.contenders import jobs
from benchmarks.contenders.with_flowmill import outputs
from flowmill import Flowmill


async def main(job: str, sizes: list[int]) -> None:
    # They are kept out of the other workloads' project, whose start would pay for reading them.
    shutil.copytree(Path(__file__).parent.parent / "flows", "flows")
    async with Flowmill(project=".") as mill:

        async def run(name: str, inputs: dict[str, Any]) -> dict[str, Any]:
            return outputs(await mill.run(f"bench/{name}", inputs))

        async def fan_out(reviews: list[str]) -> Any:
            inputs = {"address": os.environ["OPENAI_BASE_URL"], "reviews": reviews}
            return (await run("request-reviews", inputs))["answers"]

        match job:
            case "chain":
                jobs.emit(await jobs.time_chains(partial(run, "ten-returns"), *sizes))
            case "fan-out":
                jobs.emit(await jobs.time_fan_out(fan_out, *sizes))


if __name__ == "__main__":
    uvloop.run(main(*jobs.arguments()))
