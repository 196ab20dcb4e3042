"""The server's callers. They keep a ledger of what it acknowledged, and never send such a thing again."""

import itertools
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.faults.machine import until
from tests.faults.project import AT_ONCE, ROWS
from tests.support.server import bearer

SECRET = "planted-5ecret-7f3a9c"
"""Every key and token in the run starts with it."""
ADMIN_KEY, HOOK_KEY, SHOP_KEY = (f"{SECRET}-{name}" for name in ("admin", "hook", "shop"))
KINDS = ("loop", "parent", "approval", "flow", "hooked", "tools", "batch", "rows", "doomed", "chat", "key", "dropped")


class Users:
    def __init__(self, machine, inbox):
        self.runs = {}
        """By the number of the work: its kind and its run's id."""
        self.chats, self.keys, self.dropped = {}, [], []
        self.words, self.approvals = defaultdict(list), defaultdict(list)
        """By run: the answers that were sent, and those that were acknowledged."""
        self.refusals, self.surprises, self.leaks = 0, [], []
        self._machine, self._inbox = machine, inbox
        self._http = httpx.Client(headers=bearer(ADMIN_KEY), timeout=120, trust_env=False)
        self._pool, self._pending, self._numbers = ThreadPoolExecutor(6), [], itertools.count()
        self._closed = threading.Event()
        self._approver = self._pool.submit(self._approve)

    def close(self):
        self._closed.set()
        self._pool.shutdown(cancel_futures=True)
        self._http.close()

    def send(self, *kinds):
        self._pending += [self._pool.submit(self._send, kind, next(self._numbers)) for kind in kinds]

    @property
    def unsent(self):
        for done in [each for each in (*self._pending, self._approver) if each.done()]:
            done.result()
            self._pending.remove(done)
        return len(self._pending)

    def call(self, path, body=None, *, method=None, headers=None):
        """The reply, or None if the server is down or says that it cannot serve."""
        assert not self._closed.is_set()
        if not (url := self._machine.url):
            return None
        try:
            reply = self._http.request(
                method or ("GET" if body is None else "POST"), url + path, json=body, headers=headers
            )
        except httpx.TransportError:
            return None
        if SECRET in reply.text:
            self.leaks.append((path, reply.text))
        if reply.status_code == 503:
            self.refusals += 1
        elif reply.status_code >= 500:
            self.surprises.append((path, reply.text))
        return reply if reply.status_code < 500 else None

    def insist(self, path, body=None, **options):
        reply = until(f"{path} is answered", lambda: self.call(path, body, **options))
        assert reply.is_success, (path, reply.text)
        return reply

    def get(self, path):
        return self.insist(path).json()

    def listed(self, query):
        page = {"runs": [], "next": ""}
        while page["next"] is not None:
            page = self.get(f"/api/runs?limit=1000&{query}" + (page["next"] and f"&before={page['next']}"))
            yield from page["runs"]

    def _send(self, kind, n):
        once = {"headers": {"Idempotency-Key": str(n)}}
        match kind:
            case "chat":
                until("a chat is answered", self._chat)
            case "key":
                self.insist(f"/api/kv/faults/key-{n}", {"value": n}, method="PUT")
                self.keys.append(n)
            case "dropped":
                (self._inbox / f"{n}.txt").touch()
                self.dropped.append(n)
            case "hooked":
                self.runs[n] = kind, self.insist(f"/hooks/hooked/{HOOK_KEY}", {"n": n}, **once).json()["run"]
            case "batch" | "rows":
                rows = [{"text": f"batch {n} row-{i}"} if kind == "batch" else {"n": n, "row": i} for i in range(ROWS)]
                work = {"prompt": "answer"} if kind == "batch" else {"workflow": "row"}
                body = {"batch": {"from": rows, "concurrency": AT_ONCE, **work}, "wait": False}
                self.runs[n] = kind, self.insist("/api/batches", body, **once).json()["id"]
            case _:
                start = {"name": "faults/flow", "kind": "flow"} if kind == "flow" else {"name": kind}
                body = {**start, "inputs": {"n": n}, "wait": False}
                self.runs[n] = kind, self.insist("/api/runs", body, **once).json()["id"]

    def _chat(self):
        """The protocol has no idempotency key, so each try is new work."""
        n = next(self._numbers)
        body = {"model": "chat", "messages": [{"role": "user", "content": "Hello"}], "metadata": {"n": str(n)}}
        if reply := self.call("/v1/chat/completions", body):
            assert reply.is_success, reply.text
            self.chats[n] = reply.headers["x-request-id"], reply.json()["choices"][0]["message"]["content"]
        return reply

    def _approve(self):
        while not self._closed.is_set():
            reply = self.call("/api/questions")
            for run in [each["run"]["id"] for each in reply.json()["questions"]] if reply else ():
                self.words[run].append(word := next(self._numbers))
                if (reply := self.call(f"/api/runs/{run}/answer", {"answer": {"word": word}})) and reply.is_success:
                    self.approvals[run].append(word)
            time.sleep(0.2)
