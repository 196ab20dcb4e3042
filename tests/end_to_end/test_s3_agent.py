"""The built-in agent, on a schedule, against a real MinIO."""

import asyncio
import json
import threading
import time
from collections import Counter

from flowmill.core.settings import Settings
from tests.support.batch_agent import agent_project
from tests.support.provider import Provider
from tests.support.s3 import s3  # noqa: F401
from tests.support.server import serve_command


def label_of(text):
    return ("positive", "negative", "neutral")[sum(text.encode()) % 3]


def text_of(request):
    return request.user.removeprefix("text:\n")


def test_each_row_that_arrives_is_in_the_results_once_though_the_server_is_killed_twice(tmp_path, s3):  # noqa: F811
    settings = {"from": s3.url("incoming/"), "to": s3.url("results/"), "model": "openai/gpt-4o-mini", "mode": "direct"}
    project = agent_project(tmp_path, {**settings, "config-frequency": 0.02, "status": "active"})
    arrived, holding = [], threading.Event()

    async def reply(request):
        while holding.is_set():
            await asyncio.sleep(0.05)
        return {"sentiment": label_of(text_of(request))}

    def arrive(wave, files, rows):
        texts = [[f"wave {wave} file {file} row {row}" for row in range(rows)] for file in range(files)]
        arrived.extend(text for own in texts for text in own)
        # New keys fall between old ones, so no marker in the listing could stand in for the record.
        s3.put_all({f"incoming/{n:03}-{wave}.csv": "\n".join(["text", *own]) for n, own in enumerate(texts)})

    def results():
        return [json.loads(line) for key in s3.list("results/") for line in s3.get(key).splitlines()]

    def wait_for_results(server):
        deadline = time.monotonic() + 40
        while len(results()) < len(arrived):
            assert time.monotonic() < deadline, server.said()
            time.sleep(0.2)

    def kill_among_new_rows(server):
        calls = len(provider.requests) + 300
        provider.wait_for(lambda: len(provider.requests) >= calls and provider.in_flight, 40)
        server.kill()
        server.wait()
        assert len(set(map(text_of, provider.chats))) < len(arrived), "it was killed too late to show anything"

    with Provider(reply, delay=0.05) as provider:
        environ = provider.environ | s3.environ
        arrive("a", files=30, rows=25)
        with serve_command(project, environ) as server:
            kill_among_new_rows(server)
        arrive("b", files=950, rows=1)
        with serve_command(project, environ) as server:
            wait_for_results(server)
            holding.set()
            arrive("c", files=5, rows=20)
            provider.wait_for(lambda: provider.in_flight, 40)
            arrive("d", files=30, rows=25)  # while a run is at work
            holding.clear()
            kill_among_new_rows(server)
        with serve_command(project, environ) as server:
            wait_for_results(server)
            # This key lies beyond a listing's first page, and the run that takes it must take no other.
            arrived.append("the last row")
            s3.put("incoming/last.csv", "text\nthe last row")
            wait_for_results(server)

    assert len(s3.list("incoming/")) > 1000
    lines = results()
    assert Counter(line["input"]["text"] for line in lines) == Counter(arrived)
    assert [line for line in lines if line["output"] != {"sentiment": label_of(line["input"]["text"])}] == []
    assert len(provider.chats) - len(arrived) <= 2 * Settings(tmp_path).batch_concurrency
