"""OpenAI's SDK on aiohttp, its faster transport, with its default retries. It records nothing."""

import openai
import uvloop

from benchmarks.contenders import jobs


async def main(at_once: int) -> None:
    async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:

        async def ask(review: str) -> str | None:
            try:
                reply = await client.chat.completions.create(model=jobs.MODEL, messages=jobs.messages(review))
            except openai.RateLimitError:
                return None
            return reply.choices[0].message.content

        await jobs.label_file(ask, at_once)


if __name__ == "__main__":
    uvloop.run(main(*jobs.arguments()[1]))
