import random

import pytest

from flowmill.evals.statistics import Sample, Times, student


def sample(values):
    made = Sample()
    for value in values:
        made.add(value)
    return made


@pytest.mark.parametrize(
    ("right", "count", "low", "high"), [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611), (10, 10, 0.7225, 1)]
)
def test_a_share_has_wilsons_interval(right, count, low, high):
    found = sample([True] * right + [False] * (count - right)).share()
    assert (found["low"], found["high"]) == pytest.approx((low, high), abs=1e-4)


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.706), (5, 2.571), (10, 2.228), (30, 2.042), (10**6, 1.960)])
def test_t_is_that_of_the_tables(freedom, t):
    assert student(freedom) == pytest.approx(t, abs=1e-3)


def test_a_mean_has_students_interval_however_large_it_is():
    found = sample(1e9 + n for n in range(1, 6)).mean()
    assert (found["low"] - 1e9, found["high"] - 1e9) == pytest.approx((1.0368, 4.9632), abs=1e-3)
    assert sample([3]).mean() == {"value": 3, "low": None, "high": None}


@pytest.mark.parametrize("rows", [10, 100])
def test_equal_variants_are_told_apart_about_once_in_twenty(rows):
    chance = random.Random(1).random
    found = [sample((chance() < 0.7) - (chance() < 0.7) for _ in range(rows)).shift() for _ in range(1000)]
    assert 5 < sum(each["low"] > 0 or each["high"] < 0 for each in found) < 70


def test_percentiles_are_right_to_a_hundredth():
    times = Times()
    for n in range(1, 1001):
        times.add(n / 1000)
    assert (times.percentile(50), times.percentile(95)) == pytest.approx((0.5, 0.95), rel=0.01)
