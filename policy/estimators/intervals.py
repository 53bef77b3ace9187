"""A confidence interval for a ratio of sums whose terms are very skewed, as importance weights make them."""

import math
from typing import NamedTuple

import numpy as np

from policy.arrays import Floats

Z = 1.959964  # for 95%


class Interval(NamedTuple):
    """None where the log gives nothing to go by."""

    value: float | None
    low: float | None
    high: float | None


def ratio_interval(numerators: Floats, denominators: Floats) -> Interval:
    """Σ numerators ÷ Σ denominators, each with one term per decision, as a slate's positions are not independent.

    A normal interval is too short on the side of the rare, large terms. Hall's cubic transformation of the
    t statistic (1992) corrects for the skew.
    """
    total, count = float(denominators.sum()), len(denominators)
    if total <= 0:
        return Interval(None, None, None)
    value = float(numerators.sum()) / total
    if count < 2:
        return Interval(value, None, None)
    errors = (numerators - value * denominators) / total
    variance = float(errors @ errors)
    if variance == 0:
        return Interval(value, value, value)
    skew = float(np.sum((errors / math.sqrt(variance)) ** 3))  # of the sum, not of one term

    def quantile(z: float) -> float:
        return z if abs(skew) < 1e-6 else 3 / skew * (math.cbrt(1 + skew * (z - skew / 6)) - 1)

    spread = math.sqrt(variance * count / (count - 1))
    return Interval(value, value - spread * quantile(Z), value - spread * quantile(-Z))
