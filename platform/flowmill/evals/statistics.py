"""Estimates with 95% intervals, and percentiles, in memory that does not grow with the rows."""

import math
from collections import Counter
from statistics import NormalDist

from flowmill.evals.results import Estimate

Z = NormalDist().inv_cdf(0.975)
FIRST_T = (12.7062, 4.3027, 3.1824, 2.7764)
"""Student's t for 1 to 4 degrees of freedom, where the series is poor."""
STEP = 1.01
"""Times within this ratio are counted together."""


class Sample:
    def __init__(self) -> None:
        self.count = self.positive = self.negative = 0
        self._sum = self._mean = self._squares = 0.0

    def add(self, value: float) -> None:
        self.count += 1
        self.positive += value > 0
        self.negative += value < 0
        self._sum += value
        step = value - self._mean  # Welford's method, which loses no digits to a large mean
        self._mean += step / self.count
        self._squares += step * (value - self._mean)

    def mean(self) -> Estimate:
        """With Student's interval."""
        mean, count = self._sum / self.count, self.count
        if count < 2:
            return Estimate(value=mean, low=None, high=None)
        margin = student(count - 1) * math.sqrt(self._squares / (count - 1) / count)
        return Estimate(value=mean, low=mean - margin, high=mean + margin)

    def share(self) -> Estimate:
        """Of the ones among ones and zeros, with Wilson's interval."""
        share, count = self.positive / self.count, self.count
        middle = (self.positive + Z * Z / 2) / (count + Z * Z)
        margin = Z * math.sqrt(count * share * (1 - share) + Z * Z / 4) / (count + Z * Z)
        return Estimate(value=share, low=max(0.0, middle - margin), high=min(1.0, middle + margin))

    def shift(self) -> Estimate:
        """Of paired shares, given as 1, 0 or -1 for each row. Bonett and Price's interval holds for few rows too."""
        count = self.count + 2
        won, lost = (self.positive + 1) / count, (self.negative + 1) / count
        value, margin = self._sum / self.count, Z * math.sqrt((won + lost - (won - lost) ** 2) / count)
        return Estimate(value=value, low=max(-1.0, won - lost - margin), high=min(1.0, won - lost + margin))


def student(freedom: int) -> float:
    """The t that leaves 2.5% above it, by Fisher's series."""
    if freedom <= len(FIRST_T):
        return FIRST_T[freedom - 1]
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return Z + sum(term / freedom**power for power, term in enumerate(terms, 1))


class Times:
    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()

    def add(self, seconds: float) -> None:
        self._counts[round(math.log(seconds, STEP))] += 1

    def percentile(self, percent: int) -> float | None:
        """The least time that so many of them keep to."""
        left = self._counts.total() * percent / 100
        for step in sorted(self._counts):
            if (left := left - self._counts[step]) <= 0:
                return round(STEP**step, 6)
        return None
