"""A task type for engine tests: an outside call that the test scripts and counts. It registers as a plugin would."""

import asyncio
from collections import Counter

from flowmill.core.problem import FlowmillError
from flowmill.core.usage import Usage
from flowmill.tasks.base import Task, task
from flowmill.tasks.spec import spec


class Outside:
    """What `probe` tasks call. A call is known by its input `key`, and answers with `{"echo": key}`."""

    current = None

    def __init__(self):
        self.calls = Counter()
        self.keys = []
        self.failing = set()
        self.hanging = set()
        self.answering = asyncio.Event()
        """Clear it to hold every call until it is set."""
        self.answering.set()
        self.in_flight = set()
        self.peak = 0
        self.delay = lambda key: 0
        Outside.current = self

    async def call(self, key, caller):
        self.calls[key] += 1
        self.keys.append(caller.idempotency_key)
        self.in_flight.add(key)
        self.peak = max(self.peak, len(self.in_flight))
        try:
            await asyncio.sleep(3600 if key in self.hanging else self.delay(key))
            await self.answering.wait()
        finally:
            self.in_flight.discard(key)
        if key in self.failing:
            raise FlowmillError("refused", f"the service refused {key}")
        caller.spend(Usage("test/probe", 3, 2, 0.25))
        return {"echo": key}

    async def until_in_flight(self, count=1):
        while len(self.in_flight) < count:
            await asyncio.sleep(0.002)


@task("probe")
@spec
class Probe(Task):
    async def run(self, attempt, scope):
        key = scope.inputs["key"]
        return await attempt.once(key, lambda: Outside.current.call(key, attempt))


def probe(name, key=None, outputs=None, **keys):
    outputs = {name: "$.get('echo')"} if outputs is None else outputs
    return {"type": "probe", "name": name, "inputs": {"key": key or repr(name)}, "outputs": outputs, **keys}
