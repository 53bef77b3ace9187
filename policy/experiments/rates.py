"""A rough interval for the reward rate of a short stretch of time."""

import math

from policy.experiments.lift import Interval

_Z = 1.96


def rate_interval(impressions: float, reward: float, squares: float) -> Interval:
    """95%, taking impressions as independent. `squares` is the sum of the squared rewards.

    As in Agresti and Coull's interval, which this is for rewards of 0 and 1, z²/2 misses and as many hits are
    added. So a stretch without a click still gets a width. A hit has the rewards' typical size.
    """
    hit = min(squares / reward, math.sqrt(squares)) if reward > 0 else 1.0
    n = impressions + _Z**2
    mean = (reward + hit * _Z**2 / 2) / n
    variance = max(0.0, (squares + hit**2 * _Z**2 / 2) / n - mean**2)
    radius, rate = _Z * math.sqrt(variance / n), reward / impressions
    low = min(rate, mean - radius)
    return Interval(rate, max(0.0, low) if reward >= 0 else low, max(rate, mean + radius))
