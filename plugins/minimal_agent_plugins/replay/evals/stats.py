"""Pass rates and their uncertainty. The unit is the case, since the repeats of one case tend to agree."""

from collections.abc import Sequence
from math import comb, sqrt
from statistics import NormalDist, fmean, pvariance

from attrs import frozen

_Z = NormalDist().inv_cdf(0.975)


@frozen
class PassRate:
    """The mean of the cases' own rates, and its 95% interval."""

    value: float
    low: float
    high: float


def pass_rate(cases: Sequence[Sequence[bool]]) -> PassRate:
    """From whether each repeat of each case passed. With no repeats, the interval is Wilson's."""
    rates = [fmean(repeats) for repeats in cases]
    rate, size = fmean(rates), _effective_size(rates)
    size = min(size, sum(map(len, cases)))
    middle = (size * rate + _Z**2 / 2) / (size + _Z**2)
    half = _Z * sqrt(size * rate * (1 - rate) + _Z**2 / 4) / (size + _Z**2)
    return PassRate(rate, middle - half if rate > 0 else 0.0, middle + half if rate < 1 else 1.0)


def _effective_size(rates: Sequence[float]) -> float:
    """How many independent trials the cases are worth: one each, if every case's repeats agree."""
    count, mean = len(rates), fmean(rates)
    if mean in (0, 1):
        return count
    spread = pvariance(rates) / (mean * (1 - mean))
    # Only the rarer outcome shows the spread. The less there is of it, the more the widest is assumed.
    evidence = count * min(mean, 1 - mean)
    return count * (evidence + _Z**2) / (evidence * spread + _Z**2)


def sign_test(better: int, worse: int) -> float:
    """How often chance alone would split the cases that differ this unevenly. Exact and two-sided."""
    count = better + worse
    tail = sum(comb(count, each) for each in range(min(better, worse) + 1))
    return min(1.0, 2 * tail / (1 << count))
