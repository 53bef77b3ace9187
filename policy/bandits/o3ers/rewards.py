"""The size of rewards and how rare they are, so that one set of priors suits any click rate and currency."""

import math
from typing import NamedTuple

import numpy as np

from policy.arrays import Floats

# A tally is these four sums: the last two are over the rewards that are not zero.
IMPRESSIONS, REWARDED, LOGS, SQUARED_LOGS = range(4)

# Clicks come before their slates' zeros, so the first ones alone would suggest that all is clicked.
_PRIOR_IMPRESSIONS = 80
_PRIOR_RATE = 0.1
# With this much of the logarithms' variance, the size of normal rewards is their root mean square.
_MOST_SPREAD = 0.6
OUTLIER = 30.0  # a reward counts for at most this many typical ones


class Scale(NamedTuple):
    """What rewards are measured against."""

    unit: float  # the size of a typical reward times `rate`: for clicks, the click rate
    rate: float  # the share of impressions with a reward


def count(tally: Floats, rewards: Floats, impressions: float) -> None:
    logs = [math.log(max(abs(reward), 1e-30)) for reward in rewards.tolist() if reward]
    tally += (impressions, len(logs), sum(logs), sum(log * log for log in logs))


def bounded(typical: Floats) -> Floats:
    return np.maximum(np.minimum(typical, OUTLIER), -OUTLIER)


def scale(tally: Floats) -> Scale:
    """By logarithms, so that one huge reward does not make all the others look like zero."""
    impressions, rewarded, logs, squared_logs = tally.tolist()
    rate = min((rewarded + _PRIOR_IMPRESSIONS * _PRIOR_RATE) / (impressions + _PRIOR_IMPRESSIONS), 1.0)
    if not rewarded:
        return Scale(rate, rate)
    mean = logs / rewarded
    return Scale(rate * math.exp(mean + min(squared_logs / rewarded - mean**2, _MOST_SPREAD)), rate)
