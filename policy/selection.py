"""From scores to a slate, with each item's true chance at its position."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from policy.arrays import Floats, Rows


class Selection(NamedTuple):
    chosen: Rows  # indices into the scores, by position
    probabilities: list[float]
    explored: list[bool]


def select(scores: Floats, size: int, epsilon: float, rng: np.random.Generator) -> Selection:
    """Fills each position with the best item left, or with chance `epsilon` with any item left."""
    count = len(scores)
    size = min(size, count)
    if size == 0:
        return Selection(np.empty(0, np.intp), [], [])
    # Only items at least as good as the size-th best can be reached without exploring.
    top = (scores >= np.partition(scores, count - size)[count - size]).nonzero()[0]
    costs, draws = -scores[top], rng.random(len(top) + size)
    order = np.lexsort((draws[:-size], costs))
    top, costs = top[order], costs[order]
    explored = (draws[-size:] < epsilon).tolist()
    if len(top) == size and not any(explored) and len(set(costs.tolist())) == size:
        return Selection(top, list(_chances_without_ties(count, size, epsilon)), explored)
    chosen = _explore(top[:size].tolist(), explored, count, rng) if any(explored) else top[:size]
    chances = _tied_chances(costs, -scores[chosen], np.arange(size), count, size, epsilon)
    return Selection(chosen, chances.tolist(), explored)


def position_probabilities(scores: Floats, size: int, epsilon: float) -> Floats:
    """Every item's chance at every position under `select`. Shape (positions, items)."""
    size = min(size, len(scores))
    return _tied_chances(np.sort(-scores), -scores, np.arange(size)[:, None], len(scores), size, epsilon)


def _explore(ranked: list[int], explored: list[bool], count: int, rng: np.random.Generator) -> Rows:
    taken: dict[int, None] = {}
    best = iter(ranked)
    for at_random in explored:
        while (pick := int(rng.integers(count)) if at_random else next(best)) in taken:
            pass
        taken[pick] = None
    return np.array(list(taken))


def _tied_chances(
    ranked: Floats, costs: Floats, positions: Rows, count: int, size: int, epsilon: float
) -> Floats:
    """The mean chance over the ranks that an item shares with its ties. `ranked` holds the lowest costs."""
    summed, beyond = _chances_by_rank(count, size, epsilon)
    first = ranked.searchsorted(costs, "left")
    last = np.maximum(ranked.searchsorted(costs, "right"), first + 1)
    near_first, near_last = np.minimum(first, size), np.minimum(last, size)
    ties = last - first
    near = summed[positions, near_last] - summed[positions, near_first]
    chances: Floats = (near + beyond[positions] * (ties - near_last + near_first)) / ties
    return np.minimum(chances, 1.0)


@lru_cache(maxsize=256)
def _chances_without_ties(count: int, size: int, epsilon: float) -> tuple[float, ...]:
    """Of the usual slate: the best items, in order."""
    costs = np.arange(size, dtype=np.float64)
    return tuple(_tied_chances(costs, costs, np.arange(size), count, size, epsilon).tolist())


@lru_cache(maxsize=256)
def _chances_by_rank(count: int, size: int, epsilon: float) -> tuple[Floats, Floats]:
    """Chances at each position: summed over the first r ranks, and that of any one rank from `size` on.

    They are marginal over exploration at earlier positions. The recursion follows which rank is the best
    one left. Given that, the worse items that exploration has taken are a uniform sample of the worse items.
    """
    chances = np.zeros((size, size + 1))
    left = np.ones(size + 1)  # that each rank is still there
    best = [0.0] * (size + 1)  # that each rank is the best one left
    best[0] = 1.0
    for position in range(size):
        remaining = count - position
        chances[position] = (1 - epsilon) * np.array(best) + epsilon * left / remaining
        left -= chances[position]
        best_goes = 1 - epsilon + epsilon / remaining
        passed = 0.0  # that the lead passes down to this rank
        for rank in range(min(position + 2, size)):
            gone = (position + 1 - rank) / (count - rank)
            best[rank], passed = (
                best[rank] * (1 - best_goes) + passed * (1 - gone),
                best[rank] * best_goes + passed * gone,
            )
    summed = np.zeros((size, size + 1))
    np.cumsum(chances[:, :size], axis=1, out=summed[:, 1:])
    return summed, chances[:, size].copy()
