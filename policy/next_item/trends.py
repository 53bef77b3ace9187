"""Popularity: counts of interactions that fade at three rates, and a running sample of recent interactions.

Their clock is the number of interactions on all items, so they suit a busy site and a quiet one alike.
"""

from typing import Any

import numpy as np

from policy.arrays import Rows, Vectors
from policy.compiled import inner_kernel, kernel
from policy.next_item.layout import SAMPLE, TREND_SPANS, Arrays, Record, row_of
from policy.next_item.vectors import random

SAMPLED = TREND_SPANS.index(SAMPLE)  # the trend that the sample follows
_LISTED = (0.1, 1.0, 2.0)  # how much each trend counts in the list of popular items


@inner_kernel
def faded(item: Record, trend: int, now: int) -> Any:
    """The item's count in one of `TREND_SPANS`."""
    return item.trends[trend] * np.exp(np.float32(max((item.latest - now) / TREND_SPANS[trend], -30.0)))


@inner_kernel
def discounted(item: Record, trend: int, now: int) -> Any:
    """`faded` without the latest interaction, since one alone is no trend."""
    return faded(item, trend, now) * (1 - 1 / max(item.trends[trend], np.float32(1)))


@inner_kernel
def total(trend: int, now: int) -> Any:
    """The sum of `faded` over all items, and one."""
    return TREND_SPANS[trend] * (1 - np.exp(-min(now / TREND_SPANS[trend], 30.0))) + 1


@inner_kernel
def count(item: Record, totals: Record) -> None:
    now = totals.interactions
    # Each interaction takes a random slot, so an item's share of them fades as the trend of that span does.
    totals.sample[now if now < SAMPLE else int(random(now, 0) * SAMPLE)] = item.serial
    for trend in range(len(TREND_SPANS)):
        item.trends[trend] = faded(item, trend, now) + 1
    item.latest = now
    totals.interactions += 1


@kernel
def sampled(arrays: Arrays) -> tuple[Rows, Vectors]:
    """The items in the running sample, which may repeat, and how popular each is."""
    totals = arrays.totals[0]
    rows, shares = np.empty(SAMPLE, np.intp), np.zeros(SAMPLE, np.float32)
    for n in range(SAMPLE):
        rows[n] = row_of(arrays, totals.sample[n])
    for trend in range(len(TREND_SPANS)):
        part = _LISTED[trend] / total(trend, totals.interactions)
        for n in range(SAMPLE):
            shares[n] += part * discounted(arrays.items[rows[n]], trend, totals.interactions)
    return rows, shares
