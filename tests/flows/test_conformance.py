"""Kestra's own test flows give what its tests assert."""

import asyncio
import json

import pytest

from tests.flows.conformance import carry_out
from tests.support.needs import shared
from tests.support.on_cluster import release

FOLDER = shared("corpus/flows")
CASES = {case["name"]: case for case in json.loads((FOLDER / "expected.json").read_text())}
MISSES = {
    "flowable-with-parent-fail": "its template does not parse, so the flow is refused at save and never runs",
    "variables-invalid": "it asserts Kestra's wording for a missing name; ours is `inputs.invalid is missing`",
    "input-log-secret": "it wants a star for each character; we write three, which keeps the length secret too",
}
AT_ONCE, AT_ONCE_ON_CLUSTER = 12, 3
SECONDS_FOR_ONE, SECONDS_FOR_ALL = 120, 1200


@pytest.fixture(scope="module")
def failures(request, tmp_path_factory):
    """Of the cases selected, by name. They run side by side, because many spend seconds asleep."""
    items = [item for item in request.session.items if item.module is request.module and hasattr(item, "callspec")]
    names = [item.callspec.params["name"] for item in items]

    async def run_all():
        places = asyncio.Semaphore(AT_ONCE_ON_CLUSTER if request.config.option.cluster else AT_ONCE)

        async def run(name):
            async with places, asyncio.timeout(SECONDS_FOR_ONE):
                try:
                    await carry_out(CASES[name], FOLDER / "cases", home := tmp_path_factory.mktemp("home"))
                except pytest.fail.Exception as failure:
                    raise AssertionError(failure.msg) from None
                finally:
                    await asyncio.to_thread(release, home)

        return await asyncio.gather(*map(run, names), return_exceptions=True)

    return dict(zip(names, asyncio.run(run_all()), strict=True))


def marked(name):
    return pytest.param(name, marks=pytest.mark.xfail(reason=MISSES[name], strict=True)) if name in MISSES else name


@pytest.mark.timeout(SECONDS_FOR_ALL)
@pytest.mark.parametrize("name", [marked(name) for name in CASES])
def test_the_case_holds(name, failures):
    if failures[name]:
        raise failures[name]


def test_at_least_170_cases_are_held_to():
    assert len(CASES.keys() - MISSES.keys()) >= 170
