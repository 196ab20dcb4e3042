"""An expired document is never found, however it is looked for."""

import time
from types import SimpleNamespace

import pytest

from flowmill.app.operations import Operations
from flowmill.documents import Embed

KEEP = """{config: {action: update, ttl: 1h}, documents: {code: "$.get('v')"}, metadata: {key: "$.get('key')"}}"""


@pytest.fixture
def later(monkeypatch):
    def later(minutes):
        monkeypatch.setattr("flowmill.documents.expiry.time", SimpleNamespace(time=lambda: time.time() + 60 * minutes))

    return later


async def test_each_write_sets_the_time_anew(each_backend, mill, run, later):
    [_], [_], [_], [edited] = [await run(KEEP, key=key, v=key) for key in ("left", "renewed", "freed", "edited")]
    later(40)
    await run(KEEP, key="renewed", v="renewed")
    await mill.documents.upsert("code", "freed", {"key": "freed"})
    await Operations(mill).documents.update(edited["_id"], "edited again")
    assert await mill.documents.count() == 4

    later(61)
    assert [each["value"] for each in await mill.documents.search()] == ["renewed", "freed"]
    later(101)
    assert [each["value"] for each in await mill.documents.search()] == ["freed"]
    assert await mill.store.shelf("document expiry by id").items() == {}


async def test_no_kind_of_read_meets_an_expired_document(mill, open_mill, later):
    async with open_mill() as other:
        reads = [
            other.documents.count,
            other.documents.names,
            lambda: other.documents.similar("apples", hybrid=True),
            lambda: other.documents.delete({"name": "note"}),
        ]
        for read in reads:
            later(0)
            await mill.documents.save("note", "apples", embed=Embed(), ttl=30)
            later(1)
            assert not await read()
