"""Tells a series that grows from one that only wanders, or rises and falls as things are deleted."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

BLOCKS = 8
LEAST_GROWTH = 0.05  # over the whole series, as a share of its level
SIGNIFICANCE = 0.005


def grows(series: Sequence[float]) -> bool:
    """Whether the lowest or the highest values of its blocks rise, both steadily and by enough to matter.

    Steadily is by a one-sided Mann-Kendall test, and the size is the Theil-Sen slope. Neighbouring samples are
    alike, so the test counts blocks and not samples. A saw-tooth has the same troughs and peaks in each block.

    >>> grows(range(100, 180)), grows([100 + n % 9 for n in range(80)])
    (True, False)
    """
    blocks = np.array_split(np.asarray(series, dtype=float), BLOCKS)
    return any(_rises([float(extreme(block)) for block in blocks]) for extreme in (np.min, np.max))


def _rises(values: list[float]) -> bool:
    places = range(len(values))
    if stats.theilslopes(values, places).slope * len(values) <= LEAST_GROWTH * np.median(values):
        return False
    return bool(stats.kendalltau(places, values, alternative="greater").pvalue < SIGNIFICANCE)
