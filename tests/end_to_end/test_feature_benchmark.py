"""The benchmark of features times nothing here, but must still work."""

import pytest

from benchmarks.features import features, untimed
from benchmarks.features.site import opened
from benchmarks.features.timing import called


@pytest.mark.timeout(600)
async def test_each_feature_gives_the_bare_librarys_result_and_no_task_type_lacks_one():
    async with opened(stored_runs=1) as site:
        for feature in features():
            if feature.name != "local-embedding":  # it needs the model
                job = await feature.make(site, 2)
                wanted = job.seen(await called(job.bare))
                assert job.seen(await called(job.doors["API"])) == wanted, feature.name
                site.clear()

    assert untimed(site.types) == []
    assert untimed(site.types - {"sql", "io.kestra.plugin.core.http.Request"}) == ["sql", "flows' http.py"]
