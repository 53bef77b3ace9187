"""How often an A/B report is wrong, and how soon it is right, when someone looks at it every day.

python -m benchmarks.peeking [RUNS [SEED]]
"""

import math
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from policy.experiments.lift import lift
from policy.experiments.sample_ratio import MISMATCH_BELOW, sample_ratio_p
from policy.experiments.totals import Totals

DAYS = 60
SLATE = 10


class Site(NamedTuple):
    users: int
    share: float  # the treated policy's
    tail: float  # the Pareto index of how often users come. Below 2, its variance is infinite
    lift: float = 0.0


def days(site: Site, rng: np.random.Generator) -> Iterator[tuple[Totals, Totals]]:
    """The control's totals and the treated policy's, at the end of each day."""
    visits = 0.05 * (1 + rng.pareto(site.tail, site.users))  # a day
    chance = rng.beta(0.6, 11.4, site.users)  # of a click: 5% on average, and far apart between users
    treated = rng.random(site.users) < site.share
    chance = np.minimum(1, chance * (1 + site.lift * treated))
    x, y = np.zeros(site.users), np.zeros(site.users)
    for _ in range(DAYS):
        shown = SLATE * rng.poisson(visits)
        x += shown
        y += rng.binomial(shown, chance)
        yield _totals(x[~treated], y[~treated]), _totals(x[treated], y[treated])


def _totals(x: np.ndarray, y: np.ndarray) -> Totals:
    return Totals(int(np.count_nonzero(x)), *map(float, (x.sum(), y.sum(), x @ x, x @ y, y @ y)))


def ours(control: Totals, treated: Totals) -> int:
    return {"better": 1, "worse": -1}.get(lift(control, treated).verdict, 0)


def by_user(control: Totals, treated: Totals) -> int:
    """The usual delta-method test at 5%, made for a single look."""
    return _z_test(control, treated, lambda group: group.scatter(group.rate) / group.x**2)


def by_impression(control: Totals, treated: Totals) -> int:
    """The usual test of two proportions."""
    return _z_test(control, treated, lambda group: group.rate * (1 - group.rate) / group.x)


def _z_test(control: Totals, treated: Totals, variance: Callable[[Totals], float]) -> int:
    if min(control.users, treated.users) < 50:
        return 0
    gap = treated.rate - control.rate
    return int(math.copysign(1, gap)) if gap**2 > 1.96**2 * (variance(control) + variance(treated)) else 0


def first_call(run: list[tuple[Totals, Totals]], test: Callable[[Totals, Totals], int]) -> tuple[int, int]:
    """The first day on which `test` calls a difference, and its sign. (0, 0) if it never does."""
    return next(((day, sign) for day, both in enumerate(run, 1) if (sign := test(*both))), (0, 0))


def runs_of(site: Site, count: int, seed: int) -> list[list[tuple[Totals, Totals]]]:
    rng = np.random.default_rng(seed)
    return [list(days(site, rng)) for _ in range(count)]


def _mismatch(run: list[tuple[Totals, Totals]], share: float) -> bool:
    return any(sample_ratio_p([c.users, t.users], [1 - share, share]) < MISMATCH_BELOW for c, t in run)


def main(count: int = 400, seed: int = 101) -> None:
    print(f"Identical policies, called different on some day of {DAYS}, in {count} runs:\n")
    print("| Users | Share | Tail | Slateloop | Single-look test by user | By impression | Mismatch alarms |")
    print("| --- " * 7 + "|")
    for site in (
        Site(*each) for each in [(5000, 0.5, 1.5), (5000, 0.05, 1.5), (5000, 0.5, 1.1), (5000, 0.05, 1.1)]
    ):
        runs = runs_of(site, count, seed)
        wrong = [
            np.mean([first_call(run, test)[1] != 0 for run in runs])
            for test in (ours, by_user, by_impression)
        ]
        wrong.append(np.mean([_mismatch(run, site.share) for run in runs]))
        print(
            f"| {site.users:,} | {site.share:.0%} | {site.tail} | "
            + " | ".join(f"{x:.1%}" for x in wrong)
            + " |"
        )
    print(f"\nA better policy, in {count // 4} runs:\n")
    print(
        "| Users | Share | Tail | True lift | Found | Median day | Called worse | Interval always held it |"
    )
    print("| --- " * 8 + "|")
    for site in [Site(50_000, 0.5, 2.5, 0.1), Site(50_000, 0.05, 2.5, 0.25), Site(50_000, 0.5, 1.5, 0.25)]:
        runs = runs_of(site, count // 4, seed)
        calls = [first_call(run, ours) for run in runs]
        found = [day for day, sign in calls if sign > 0]
        intervals = [[lift(*both).relative for both in run] for run in runs]
        held = np.mean([all(each.low <= site.lift <= each.high for each in run if each) for run in intervals])
        print(
            f"| {site.users:,} | {site.share:.0%} | {site.tail} | {site.lift:.0%} | {len(found) / len(runs):.0%} "
            f"| {np.median(found):.0f} | {np.mean([sign < 0 for _, sign in calls]):.0%} | {held:.0%} |"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
