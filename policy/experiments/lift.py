"""The lift in reward rate, with an interval that may be looked at as often as one likes.

A rate is a ratio of two sums over users, so its variance comes from the delta method, with users as the unit.
In place of a fixed 1.96, the interval's width follows Robbins's normal-mixture boundary. That makes it an
asymptotic confidence sequence: it holds at all times at once.
"""

import math
from typing import Literal, NamedTuple

from policy.experiments.totals import Totals

ALPHA = 0.05
# With fewer in either group, the normal approximation is not to be trusted.
FEWEST_USERS = 50
# The mixture's ρ², which makes the boundary tightest at about 100,000 impressions. It widens slowly after.
_RHO_SQUARED = 8.2 / 100_000

Verdict = Literal["too early", "no difference yet", "better", "worse"]


class Interval(NamedTuple):
    """An estimate and its bounds."""

    value: float
    low: float
    high: float


class Lift(NamedTuple):
    """How a group's reward rate differs from the control's."""

    verdict: Verdict
    difference: Interval | None = None  # in reward per impression
    relative: Interval | None = None  # 0.1 is 10% more. None unless the control's rate is clearly above zero


def lift(control: Totals, treated: Totals, alpha: float = ALPHA) -> Lift:
    if min(control.users, treated.users) < FEWEST_USERS:
        return Lift("too early")
    both = control.plus(treated)
    # Users come back, so that their number stops growing. Impressions measure time for as long as the test runs.
    z = boundary(both.x, alpha)
    v_control, v_treated = _variance(control, both), _variance(treated, both)
    gap, radius = treated.rate - control.rate, z * math.sqrt(v_control + v_treated)
    if radius <= 1e-6 * abs(both.rate):
        return Lift("too early")  # every user has had the same rate, which says nothing of the spread
    return Lift(
        "better" if gap > radius else "worse" if gap < -radius else "no difference yet",
        Interval(gap, gap - radius, gap + radius),
        _relative(control.rate, treated.rate, z * z * v_control, z * z * v_treated),
    )


def boundary(time: float, alpha: float) -> float:
    """The standard errors that a mean exceeds at some `time` or other with a chance of `alpha` at most."""
    t = time * _RHO_SQUARED
    return math.sqrt((t + 1) / t * math.log((t + 1) / alpha**2))


def _variance(group: Totals, both: Totals) -> float:
    """Of the group's rate. The textbook Σ(y − rate·x)² / (Σx)² fails with heavy users in two ways.

    One who is in the group pulls its rate to their own, and so hides their residual: hence residuals about the
    common rate. And a small group may have none of them yet: hence at least what a group of its size drawn from
    all users would have.
    """
    own = max(group.scatter(both.rate), group.scatter(group.rate)) / group.x**2
    drawn = (both.scatter(both.rate) / both.x**2) * both.users / group.users
    return max(own, drawn)


def _relative(c: float, t: float, c_radius2: float, t_radius2: float) -> Interval | None:
    """Fieller's interval: the ratios r with (t − r·c)² ≤ t_radius² + r²·c_radius², less one."""
    a = c * c - c_radius2
    if c <= 0 or a <= 0:
        return None
    half = math.sqrt(t * t * c_radius2 + a * t_radius2)
    return Interval(t / c - 1, (c * t - half) / a - 1, (c * t + half) / a - 1)
