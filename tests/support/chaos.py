"""A busy cluster, and the faults that it is put through. Each fault waits for progress, and none for the clock."""

import json
import math
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from flowmill.stores.mongo.batch_tables import ROWS as BATCH_ROWS
from flowmill.stores.mongo.run_docs import IS_UNFINISHED, RUNS
from flowmill.stores.mongo.runs import RECORDS
from tests.support.definitions import ask, compute, task, workflow, write
from tests.support.witness import ANSWER

SCALE = float(os.environ.get("FLOWMILL_TEST_CHAOS_SCALE", 1))
WORKFLOWS, ROWS, AT_ONCE = round(500 * SCALE), round(20_000 * SCALE), max(round(128 * SCALE), 32)
WAVE, SLOT_SECONDS, WORKER_TIMEOUT, PATIENCE = WORKFLOWS // 10, 10, 20, 400
WITH_CHILD = 9
"""Every so many workflows has a sub-run and a wait."""


def _asking(step):
    return ask("answer", {"text": f"f\"run {{$.get('n')}} {step}\""}, {step: "$.get('result')"})


def write_project(folder):
    child = task("workflow", "inner", inputs={"n": "$.get('n')"}, outputs={"inner": "$.get('inner')"})
    pause = task("wait", "pause", config={"for": "$.get('seconds')"})
    config = {"from": "rows.jsonl", "to": "results.jsonl", "prompt": "answer", "concurrency": AT_ONCE}
    batch = task("batch", "all", config=config, connector={"name": "openai", "model": "gpt-4o-mini"})
    job = {"name": "often", "interval": SLOT_SECONDS, "overlap": True, "missed": "all"}
    for definition in (
        {"prompt": {"name": "answer", "instruction": "Answer."}},
        workflow("inner", _asking("inner"), outputs=["inner"]),
        workflow("short", _asking("first"), _asking("last"), outputs=["first", "last"]),
        workflow("long", _asking("first"), child, pause, _asking("last"), outputs=["first", "inner", "last"]),
        workflow("rows", batch),
        workflow("tick", compute("when", {"slot": "$.run.get('slot')"}), outputs=["slot"], jobs=[job]),
    ):
        write(folder, definition)
    (folder / "rows.jsonl").write_text("".join(json.dumps({"text": f"row {n}"}) + "\n" for n in range(ROWS)))


class Chaos:
    def __init__(self, services, cluster, witness):
        self.services, self.cluster, self.witness = services, cluster, witness
        self.runs = []
        """Ids, by the workflows' `n`."""
        self.stored_before = []
        """For each fault, how many calls had been made, and which answers were in the store before that."""
        self._began = time.monotonic()
        self.servers, processes = zip(cluster.server(), cluster.server(), strict=True)
        self.processes = {f"server {number}": process for number, process in enumerate(processes)}
        self._hire("killed", "frozen", "steady")

    def go_through_it_all(self):
        self.batch = self._start(0, "rows", {})
        self._let_through(0.1)
        self._restart("mongo", on_the_way_to=0.35)
        self._restart("temporal", on_the_way_to=0.55)
        self._kill_and_freeze()
        self._wake()
        self._wave(WORKFLOWS - len(self.runs))
        self._until("every run has ended", lambda: not self._unfinished(name={"$ne": "tick"}))
        self.ended = time.time()
        self._until("the schedule has caught up", lambda: self._count(name="tick", created={"$gt": self.ended}))
        self._until("its runs have ended", lambda: not self._unfinished(created={"$lt": self.ended}))

    def call(self, path, body=None, server=0):
        with self.servers[server].connect() as connection:
            return self.servers[server].call(connection, path, body)

    def stored(self):
        """The numbers of the calls whose answers are in a journal or a row."""
        places = (RECORDS, "body"), (BATCH_ROWS, "result")
        values = (doc[field] for name, field in places for doc in self.cluster.database[name].find({}, [field]))
        return {int(number) for value in values for number in ANSWER.findall(value)}

    def _let_through(self, share):
        self.witness.ration = share * ROWS
        self._until(f"{share:.0%} of the rows are sent", lambda: self.witness.rows > share * ROWS)

    def _restart(self, service, on_the_way_to):
        self._note_stored()
        self._wave(2 * WAVE)
        self.witness.ration, sent = on_the_way_to * ROWS, self.witness.rows
        self._until("rows are moving", lambda: self.witness.rows > sent)
        assert self._unfinished(name="rows")
        self.services.stop(service)
        if service == "temporal":
            self._wave(1)  # it is acknowledged all the same
        self.services.up(service)
        self._until(f"the runs have outlived {service}", lambda: not self._unfinished(_id={"$in": self.runs}))
        self._let_through(on_the_way_to)

    def _kill_and_freeze(self):
        """Their calls are held, and their earlier answers stored, so what they have in flight is known exactly."""
        witness, victims = self.witness, {"killed", "frozen"}
        self.calm_from = len(witness.calls)
        witness.holding |= victims

        def held(kind):
            return [call.worker for call in witness.held if call.question.startswith(kind)]

        while set(held("run")) != victims:
            assert len(self.runs) < WORKFLOWS - WAVE, "no run has reached one of the workers"
            self._wave(max(WAVE // 2, 5))
            self._until(
                "each run has ended or is held", lambda: self._unfinished(_id={"$in": self.runs}) == len(held("run"))
            )
        witness.ration = math.inf
        self._until("both have rows in flight", lambda: set(held("row")) == victims)
        self._note_stored()
        self.processes.pop("killed").child.kill()
        self.processes["frozen"].child.send_signal(signal.SIGSTOP)
        self._hire("successor")

    def _wake(self):
        witness = self.witness
        self._wave((WORKFLOWS - len(self.runs)) // 2)

        def is_taken_over():
            last = {call.question: call for call in list(witness.calls)}
            again = [last[call.question] for call in witness.held]
            return not set(again) & set(witness.held) and {call.number for call in again} <= self.stored()

        self._until("others have stored what the two had in flight", is_taken_over)
        # The answers wait in its sockets, so it has them before Temporal can tell it anything.
        witness.holding.remove("frozen")
        time.sleep(1)
        self.woken_at = len(witness.calls)
        self.processes["frozen"].child.send_signal(signal.SIGCONT)

    def _hire(self, *names):
        hired = self.cluster.workers(*({"OPENAI_API_KEY": name} for name in names))
        self.processes |= dict(zip(names, hired, strict=True))

    def _wave(self, count):
        def start(n):  # some waits are long enough for the run to leave its worker
            return self._start(n % 2, "short" if n % WITH_CHILD else "long", {"n": n, "seconds": 1 + n % 2 * 5})

        with ThreadPoolExecutor(20) as pool:
            self.runs += pool.map(start, range(len(self.runs), len(self.runs) + count))

    def _start(self, server, name, inputs):
        return self.call("/api/runs", {"name": name, "inputs": inputs, "wait": False}, server)["id"]

    def _note_stored(self):
        stored = self.stored()
        self.stored_before.append((len(self.witness.calls), stored))

    def _count(self, **where):
        return self.cluster.database[RUNS].count_documents(where)

    def _unfinished(self, **where):
        return self._count(state=IS_UNFINISHED, **where)

    def _until(self, what, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, f"it never came about that {what}"
            assert not (failed := self.call("/api/runs?state=failed")["runs"] if self._count(state="failed") else []), (
                failed
            )
            assert not [name for name, process in self.processes.items() if process.child.poll() is not None]
            time.sleep(0.5)
        print(f"{time.monotonic() - self._began:4.0f} s, {self.witness.rows} rows, {len(self.runs)} runs: {what}")
