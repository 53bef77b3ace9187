"""The exact probabilities of ε-greedy selection with tied scores, on which `slate` builds."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from policy.arrays import Floats, Rows
from policy.compiled import compiled


class Selection(NamedTuple):
    """A slate that was drawn, by position."""

    chosen: Rows  # indices into the scores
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
    chances = tied_chances(costs, -scores[chosen], np.arange(size), count, size, epsilon)
    return Selection(chosen, chances.tolist(), explored)


def position_probabilities(scores: Floats, size: int, epsilon: float) -> Floats:
    """Every item's chance at every position under `select`. Shape (positions, items)."""
    size = min(size, len(scores))
    return tied_chances(np.sort(-scores), -scores, np.arange(size)[:, None], len(scores), size, epsilon)


def _explore(ranked: list[int], explored: list[bool], count: int, rng: np.random.Generator) -> Rows:
    taken: dict[int, None] = {}
    best = iter(ranked)
    for at_random in explored:
        while (pick := int(rng.integers(count)) if at_random else next(best)) in taken:
            pass
        taken[pick] = None
    return np.array(list(taken))


def tied_chances(
    ranked: Floats,
    costs: Floats,
    positions: Rows,
    count: int,
    size: int,
    epsilon: float,
    exploring: bool = False,
) -> Floats:
    """Items' chances at positions: the mean over the ranks that each shares with its ties.

    Costs are negated scores, and `ranked` holds the lowest of all `count`, in order.
    With `exploring`, it is the chance of getting there by exploration.
    """
    summed, beyond = _chances_by_rank(count, size, float(epsilon), exploring)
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
    return tuple(tied_chances(costs, costs, np.arange(size), count, size, epsilon).tolist())


@compiled()
def _chances_by_rank(count: int, size: int, epsilon: float, exploring: bool) -> tuple[Floats, Floats]:
    """Chances at each position: summed over the first r ranks, and that of any one rank from `size` on.

    They are marginal over exploration at earlier positions. The recursion follows which rank is the best
    one left. Given that, the worse items that exploration has taken are a uniform sample of the worse items.
    """
    summed, beyond = np.zeros((size, size + 1)), np.zeros(size)
    left = np.ones(size + 1)  # that each rank is still there
    best = np.zeros(size + 1)  # that each rank is the best one left
    best[0] = 1.0
    for position in range(size):
        remaining = count - position
        for rank in range(size + 1):
            at_random = epsilon * left[rank] / remaining
            chance = (1 - epsilon) * best[rank] + at_random
            left[rank] -= chance
            if rank < size:
                summed[position, rank + 1] = summed[position, rank] + (at_random if exploring else chance)
            else:
                beyond[position] = at_random
        best_goes = 1 - epsilon + epsilon / remaining
        passed = 0.0  # that the lead passes down to this rank
        for rank in range(min(position + 2, size)):
            gone = (position + 1 - rank) / (count - rank)
            best[rank], passed = (
                best[rank] * (1 - best_goes) + passed * (1 - gone),
                best[rank] * best_goes + passed * gone,
            )
    return summed, beyond
