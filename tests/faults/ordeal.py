"""Puts a busy server through faults in a seeded order. The machine's pace decides just where each one lands."""

import time
from collections import Counter
from datetime import datetime
from random import Random

from tests.faults.machine import until
from tests.faults.project import SLOT_SECONDS
from tests.faults.users import HOOK_KEY, KINDS, SECRET, SHOP_KEY

DAY = 86_400
KILLS_A_ROUND, MOST_UNSENT = 25, 12


class Ordeal:
    def __init__(self, machine, users, outside, seed):
        self.machine, self.users, self.outside = machine, users, outside
        self.faults = Counter()
        self.outages = Counter()
        """By life: each may stop that server's runs as a kill does."""
        self.stored_before = []
        """For each fault, the answers that had newly been committed, and how many calls had been made by then."""
        self.leaps = []
        """From when to when the clock was so far off that the schedule need not make up for it."""
        self._dice, self._stored, self._deck = Random(seed), set(), []
        self._start_seconds, self._began = 0.0, time.monotonic()

    def go_through_it_all(self, kills):
        """Each round has every other fault once. Runs must end after each of those with no restart to help them."""
        self._start()
        for name, value in {"HOOK_KEY": HOOK_KEY, "SHOP_KEY": SHOP_KEY}.items():
            self.users.insist(f"/api/secrets/{name}", {"value": value}, method="PUT")
        self._work(*KINDS, "unlucky")
        self._settle()
        while (left := kills - self.faults["kill"]) > 0:
            faults = [self._fill_disk, self._lock_store, self._jump_clock] + [self._kill] * min(left, KILLS_A_ROUND)
            for fault in self._dice.sample(faults, len(faults)):
                fault()
            print(f"{time.monotonic() - self._began:4.0f} s: {dict(self.faults)}, {len(self.users.runs)} runs")
            if left > KILLS_A_ROUND:
                self._work("unlucky")
                (self._leap if self.faults["clock jump"] % 8 == 2 else self._kill_in_outage)()
        self._settle()
        self.ended = self._catch_up()
        self._settle()

    def _kill(self):
        self._work()
        self._end_life()
        while self._dice.random() < 0.25:
            self._start(wait=False)
            time.sleep(self._dice.uniform(0, self._start_seconds))
            self.faults["kill before it served"] += not self.machine.url
            self._end_life()
        self._start()

    def _fill_disk(self):
        self._outage("full disk", self.machine.disk_full(self._dice.choice([0, 10_000, 100_000])))

    def _lock_store(self):
        self._work()
        with self.machine.store_locked():
            self.outages[self.machine.lives] += 1
            time.sleep(0.3)  # as a rule within its patience
        self._outage("locked store", self.machine.store_locked())

    def _outage(self, name, fault):
        self._work()
        self._note_stored()
        with fault:
            self._until_refused()
        self.faults[name] += 1
        self._settle()

    def _kill_in_outage(self):
        """The next server has to start on a store that it cannot write."""
        self._work()
        with self.machine.store_locked():
            self._until_refused()
            self._end_life()
            self._start(wait=False)
            self.outages[self.machine.lives] += 3
            time.sleep(6)  # past the longest wait of any connection
        self._until("it serves", lambda: self.machine.url)
        self.faults["start on a locked store"] += 1
        self._settle()

    def _until_refused(self):
        def is_refused():
            return not self.users.call("/api/kv/faults/probe", {"value": "x" * 50_000 + str(time.time())}, method="PUT")

        self.users.send(*self._draw(3))
        self._until("a write is refused", is_refused)
        self.outages[self.machine.lives] += 1

    def _jump_clock(self):
        back = self._dice.randint(5, 60)
        for seconds in (-back, back + self._dice.randint(5, 60)):
            self._work()
            self.machine.move_clock(seconds)
            self.faults["clock jump"] += 1
        self._settle()

    def _leap(self):
        left = self._catch_up()
        for seconds in (-DAY, 2 * DAY):
            self._work()
            self.machine.move_clock(seconds)
            self._kill()
        self.leaps.append((left, self._catch_up()))
        self.faults["leap of a day"] += 2
        self._settle()

    def _catch_up(self):
        """Gives a time up to which the schedule has started its runs."""
        now = self.machine.now()

        def has_passed():
            newest = self.users.get("/api/runs?name=tick&limit=1")["runs"]
            slot = newest and self.users.get(f"/api/runs/{newest[0]['id']}")["outputs"].get("slot")
            return slot and datetime.fromisoformat(slot).timestamp() > now - SLOT_SECONDS

        self._until("the schedule has caught up", has_passed, 0.2)
        return now - SLOT_SECONDS

    def _work(self, *kinds):
        """Send some work, and return at a moment in the middle of it."""
        self._until("the server takes work", lambda: self.users.unsent < MOST_UNSENT)
        self.users.send(*(kinds or self._draw(3)))
        goal, latest = len(self.outside.calls) + self._dice.randint(0, 12), time.monotonic() + self._start_seconds
        self._until("calls are made", lambda: len(self.outside.calls) >= goal or time.monotonic() > latest, 0.002)
        time.sleep(self._dice.uniform(0, 0.05))

    def _draw(self, count):
        if len(self._deck) < count:
            self._deck += self._dice.sample(KINDS, len(KINDS))
        drawn, self._deck = self._deck[:count], self._deck[count:]
        return drawn

    def _settle(self):
        def is_settled():
            if self.users.unsent or any(self.users.get("/api/unfinished").values()):
                return False
            # As its user would, after the provider's rubbish has failed some rows, or the disk the result.
            found = (self.users.listed(f"name=flowmill-batch&state={state}") for state in ("warning", "failed"))
            short = [run for runs in found for run in runs]
            for run in short:
                self._note_stored()
                self.faults[f"batch retried after {run['error']['code'] if run['error'] else 'rubbish'}"] += 1
                self.users.insist(f"/api/batches/{run['id']}/retry", {"wait": False})
            return not short

        self._until("every run has ended", is_settled, 0.1)

    def _start(self, *, wait=True):
        began = time.monotonic()
        self.machine.start({"OPENAI_API_KEY": f"{SECRET}-life-{self.machine.lives + 1}"})
        if wait:
            self._until("it serves", lambda: self.machine.url)
            self._start_seconds = min(time.monotonic() - began, 2)

    def _end_life(self):
        assert self.machine.kill() == -9, "the server had ended by itself"
        self.faults["kill"] += 1
        self._note_stored()

    def _note_stored(self):
        stored = self.machine.stored_answers()
        assert self._stored <= stored, "answers that were committed are gone"
        self.stored_before.append((stored - self._stored, len(self.outside.calls)))
        self._stored = stored

    def _until(self, what, condition, pause=0.02):
        def holds():
            assert self.machine.is_alive, "the server has ended by itself"
            return condition()

        until(what, holds, pause)
