"""Bare aiohttp, which records nothing: the most that a Python process could do."""

import uvloop

from benchmarks.contenders import jobs


async def main(job: str, sizes: list[int]) -> None:
    model = jobs.Model()
    if job == "batch":
        await jobs.label_file(model.ask, *sizes)
    else:
        jobs.emit(await jobs.time_fan_out(lambda reviews: jobs.pooled(model.ask, reviews, jobs.AT_ONCE), *sizes))
    await model.close()


if __name__ == "__main__":
    uvloop.run(main(*jobs.arguments()))
