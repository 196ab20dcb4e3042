"""POST /v1/chat/completions with a provider that answers at once, loaded by wrk after a warm-up.
Flowmill runs a workflow of one prompt: it looks up a stored token and commits the run to disk before the call and
before the answer. The LiteLLM proxy checks a master key and stores nothing. FastAPI only passes bytes on.
Requests a second are with 64 clients. Added latency is the median with one client, less the provider's own.
"""

import time
from collections.abc import Iterator

from benchmarks.harness import FLOWMILL, Bench, Provider, expect, provider, workspace
from benchmarks.report import Goal, Row
from benchmarks.servers import Load, Server, flowmill_server, peer_server, store_of

CLIENTS = 64
SECONDS = 10


def measure(bench: Bench) -> Iterator[Row]:
    seconds = bench.size(SECONDS)

    def loads(server: Server, mock: Provider) -> list[Load]:
        server.chat(20)
        made = [server.load(CLIENTS, 1)]
        for clients in (1, CLIENTS):
            _settle(server, mock)
            made.append(server.load(clients, seconds))
        expect(server.name, "lack of calls", max(0, sum(each.requests for each in made) - mock.stats()["paid"]), 0)
        return made

    def once(name: str) -> tuple[float, float]:
        with provider() as mock:
            if name == FLOWMILL:
                with workspace() as folder:
                    with flowmill_server(folder, mock) as (server, _):
                        made = loads(server, mock)
                    with store_of(folder) as store:
                        [(stored,)] = store.execute("SELECT count(*) FROM runs WHERE state = 'success'")
                expect(name, "lack of runs after a kill", max(0, sum(each.requests for each in made) - stored), 0)
            else:
                with peer_server(bench, name, mock) as server:
                    made = loads(server, mock)
            direct = Server("the provider", mock.port).load(1, 1)
        _, alone, crowd = made
        return crowd.requests / crowd.seconds, alone.median_ms - direct.median_ms

    turns = bench.turns(once, ("LiteLLM", "FastAPI"))
    rates, added = ({name: [turn[part] for turn in own] for name, own in turns.items()} for part in (0, 1))
    goals = [Goal(("LiteLLM",), target=10), Goal(("FastAPI",), target=1 / 3, aim=1 / 2)]
    yield Row(f"W4, chat, {CLIENTS} clients", "requests/s", rates, goals)
    yield Row("W4, chat, added latency", "ms", added, [Goal(("LiteLLM",), target=1 / 4)], lower_is_better=True)


def _settle(server: Server, mock: Provider) -> None:
    """Wait for the requests that the last load left behind, which would count against a slow server."""
    paid = None
    while paid != (paid := mock.stats()["paid"]):
        time.sleep(0.5)
    server.chat(3)
