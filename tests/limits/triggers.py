"""docs/triggers.md, docs/schedules.md and docs/brokers.md"""

import hmac

import pytest

from flowmill.triggers.signatures import is_signed
from tests.limits.definitions import NOTHING, read
from tests.limits.limit import Refused, cap, limit, mill_in
from tests.support.definitions import install
from tests.support.events import polled, reacting
from tests.support.probe import Outside
from tests.support.schedules import Rig, SteppedClock, ticking


@cap(10_000, far=20_000)
async def polled_files(size, folder):
    (inbox := folder / "in").mkdir()
    async with mill_in(folder) as mill:
        await install(mill, reacting(poll={"type": "file", "config": {"action": "list", "from": "in/"}}, interval=0.1))
        await polled(mill)
        for number in range(size):
            (inbox / f"{number}.txt").touch()
        await polled(mill)
        batches = [run.outputs["event"]["files"] for run in await polled(mill)]
    assert len({file for files in batches for file in files}) == sum(map(len, batches)) == size
    return len(batches[0])


@cap(1000, far=10**6)
async def missed_slots(size, folder):
    with pytest.MonkeyPatch.context() as monkeypatch:
        clock = SteppedClock(monkeypatch)
        async with mill_in(folder) as mill:
            await install(mill, ticking(missed="all"))
            async with (rig := Rig(mill, clock, Outside())).firing():
                clock.add(0)
            clock.add(60 * size)
            async with rig.firing():
                count = len(await rig.runs())
            assert any(each[0] == "missed" for each in await rig.history()) == (count < size)
            return count


@limit(300, "too old", cheap=True)
def signature_seconds(size, folder):
    signature = hmac.new(b"key", b"1000000.body", "sha256").hexdigest()
    taken = {
        is_signed(b"body", {"stripe-signature": f"t=1000000,v1={signature}"}, "key", 1_000_000 + off)
        for off in (size, -size)
    }
    assert len(taken) == 1
    if not taken.pop():
        raise Refused("too old")


@limit(0.1, "0.1", over=0.09, far=1e-9, cheap=True)
def shortest_interval(size, folder):
    read(NOTHING, jobs=[{"name": "a", "interval": size}])


@limit(2199, "2199", cheap=True)
def last_year(size, folder):
    read(NOTHING, jobs=[{"name": "a", "cron": f"0 0 12 * * ? {size}"}])
