"""Bare aiohttp, which records nothing: the most that a Python process could do."""

import uvloop

from benchmarks.contenders import jobs


async def main(count: int) -> None:
    model = jobs.Model()
    jobs.emit(await jobs.time_fan_out(lambda reviews: jobs.pooled(model.ask, reviews, jobs.AT_ONCE), count))
    await model.close()


if __name__ == "__main__":
    uvloop.run(main(*jobs.arguments()[1]))
