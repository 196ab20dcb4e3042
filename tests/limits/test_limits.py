"""The limits that are cheap to try. `python -m tests.limits` tries all, under a cap on memory."""

import pytest

from tests.limits.limit import all_limits

LIMITS = all_limits()
pytestmark = [
    pytest.mark.parametrize("name", [name for name, limit in LIMITS.items() if limit.is_cheap]),
    pytest.mark.one_machine("the limits are the same in a cluster"),
]


async def test_just_under_a_limit_nothing_is_lost(name, tmp_path):
    assert await LIMITS[name].refusal(LIMITS[name].under, tmp_path.resolve()) is None


async def test_just_over_it_the_refusal_names_it(name, tmp_path):
    assert LIMITS[name].said in (await LIMITS[name].refusal(LIMITS[name].over, tmp_path.resolve()) or "")
