"""A provider that notes which worker made each call, and can keep a worker's calls in flight."""

import asyncio
import re
import threading
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web

from benchmarks.mock_provider import completion

ANSWER = re.compile(rb"answer-(\d+)-end")


class Call(NamedTuple):
    number: int
    worker: str
    """Its API key."""
    question: str

    @property
    def answer(self):
        """No other call has it."""
        return f"answer-{self.number}-end"


class Witness:
    def __init__(self, latency):
        self.calls, self.held = [], []
        self.holding = set()
        """The workers whose calls get no answer."""
        self.rows, self.ration = 0, 0
        """Calls for rows so far, and how many may be answered. The others wait for more."""
        self._latency = latency

    async def chat(self, request):
        body = await request.json()
        question = body["messages"][-1]["content"].splitlines()[-1]
        self.calls.append(call := Call(len(self.calls), request.headers["Authorization"].split()[-1], question))
        if question.startswith("row"):
            self.rows = place = self.rows + 1
            while place > self.ration and call.worker not in self.holding and request.transport:
                await asyncio.sleep(0.2)
        if call.worker in self.holding and request.transport:
            self.held.append(call)
            while call.worker in self.holding and request.transport:
                await asyncio.sleep(0.2)
        else:
            await asyncio.sleep(self._latency)
        return web.json_response(completion(body["model"], call.answer))


@contextmanager
def witnessing(latency):
    """Gives it and its URL."""
    witness, app, loop = Witness(latency), web.Application(), asyncio.new_event_loop()
    app.router.add_post("/v1/chat/completions", witness.chat)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start())
    (thread := threading.Thread(target=loop.run_forever, daemon=True)).start()
    try:
        yield witness, f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
