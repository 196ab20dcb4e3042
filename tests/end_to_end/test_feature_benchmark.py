"""The benchmark of features times nothing here, but must still work."""

from functools import partial

import pytest

from benchmarks.features import features, untimed
from benchmarks.features.site import opened
from benchmarks.features.timing import called
from benchmarks.harness import Bench, Missing
from benchmarks.workloads.features import measure
from tests.support.needs import missing


@pytest.mark.timeout(600)
async def test_each_feature_gives_the_bare_librarys_result_and_no_task_type_lacks_one():
    lacking = []
    async with opened(stored_runs=1) as site:
        for feature in features():
            if feature.name.startswith("local-"):  # they need models
                continue
            try:
                job = await feature.make(site, 2)
            except Missing as reason:
                lacking.append(f"{feature.name}: {reason}")
                continue
            door, *_ = job.doors.values()
            wanted, found = [await called(partial(job.seen, await called(call))) for call in (job.bare, door)]
            assert found == wanted, feature.name
            await site.clear()

    if lacking:
        missing(lacking[0])
    assert untimed(site.types) == []
    assert untimed(site.types - {"sql", "io.kestra.plugin.core.http.Request"}) == ["sql", "flows' http.py"]


def test_a_feature_without_its_server_says_so(monkeypatch):
    monkeypatch.delenv("FLOWMILL_TEST_NATS_URL", raising=False)
    [table] = measure(Bench(repeat=1, scale=0.0001, peers=False, only=["send-nats"]))

    assert [line[:2] for line in table.lines] == [["send-nats", 'Skipped: it needs `eval "$(.ci/services up nats)"`']]
