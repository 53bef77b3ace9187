"""Caps on the items of a slate that may share a value, kept so that probabilities stay exact.

The candidates are put in groups, and a slate takes at most one item of each. No value occurs in more groups than
its cap, so every such slate keeps the caps. A group's best item stands for it, and exploration takes any member.

With one single-valued field, every candidate is in a group. Where caps overlap, one that could only replace
several others at once is in none.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from policy.arrays import Floats, Rows
from policy.compiled import compiled
from policy.selection import Selection, select, tied_chances

_NO_GROUP = -1


class Caps(NamedTuple):
    """The capped values that each candidate has, numbered from 0 across fields."""

    offsets: Rows  # (candidates + 1,) into `values`
    values: Rows
    limits: Rows  # by value

    @classmethod
    def of(cls, fields: Iterable[tuple[Rows, NDArray[Any], int]]) -> "Caps":
        """From each field's offsets by candidate, the codes of its values, and its cap."""
        owners, values = [], []
        limits: list[Rows] = []
        for offsets, codes, cap in fields:
            distinct, numbers = np.unique(codes, return_inverse=True)
            owners.append(np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)))
            values.append(numbers + sum(map(len, limits)))
            limits.append(np.full(len(distinct), cap))
        span = sum(map(len, limits)) or 1
        pairs = np.sort(np.concatenate(owners) * span + np.concatenate(values))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        return cls(pairs.searchsorted(np.arange(len(offsets)) * span), pairs % span, np.concatenate(limits))

    def after(self, taken: Iterable[int]) -> "Caps":
        """What is left of the caps once these candidates are in the slate."""
        limits = self.limits.copy()
        for candidate in taken:
            limits[self.values[self.offsets[candidate] : self.offsets[candidate + 1]]] -= 1
        return self._replace(limits=np.maximum(limits, 0))


class Groups:
    """Some candidates, grouped under caps. Its indices are places in `scores`.

    Equal candidates, with one score and the same values, are ranked at random, and their chances are averaged over
    that. Other ties go by the order of the candidates.
    """

    def __init__(self, scores: Floats, among: Rows, caps: Caps, rng: np.random.Generator) -> None:
        kinds = _first_alike(among, caps.offsets, caps.values)
        order = np.lexsort((rng.random(len(among)), kinds, -scores[among]))
        self._scores, self._ranked = scores, among[order]
        # From here on, arrays are by rank.
        is_new = (np.diff(kinds[order]) != 0) | (scores[self._ranked[1:]] != scores[self._ranked[:-1]])
        self._equals = np.flatnonzero(np.r_[True, is_new, True])  # where each run of equal candidates begins
        self._group, self._leaders, self._sizes = _grouped(self._ranked, *caps)

    @property
    def best(self) -> Rows:
        """Each group's best candidate, in order of score."""
        return self._ranked[self._leaders]

    def select(self, size: int, epsilon: float, rng: np.random.Generator) -> Selection:
        groups, _, explored = select(self._scores[self.best], size, epsilon, rng)
        if not len(groups):
            return Selection(groups, [], [])
        ranks = self._leaders[groups]
        for position in np.flatnonzero(explored):
            ranks[position] = rng.choice(np.flatnonzero(self._group == groups[position]))
        runs = self._equals.searchsorted(ranks, "right")
        firsts, counts = self._equals[runs - 1], self._equals[runs] - self._equals[runs - 1]
        starts, positions = np.cumsum(counts) - counts, np.repeat(np.arange(len(ranks)), counts)
        equals = np.arange(len(positions)) + (firsts - starts)[positions]
        chances = np.add.reduceat(self._chances(equals, positions, len(ranks), epsilon), starts) / counts
        return Selection(self._ranked[ranks], chances.tolist(), explored)

    def position_probabilities(self, size: int, epsilon: float) -> Floats:
        """Every candidate's chance at every position under `select`. Shape (positions, all candidates)."""
        size = min(size, len(self._leaders))
        chances = np.zeros((size, len(self._scores)))
        if size:
            by_rank = self._chances(np.arange(len(self._ranked)), np.arange(size)[:, None], size, epsilon)
            counts = np.diff(self._equals)
            means = np.add.reduceat(by_rank, self._equals[:-1], axis=1) / counts
            chances[:, self._ranked] = np.repeat(means, counts, axis=1)
        return chances

    def _chances(self, ranks: Rows, positions: Rows, size: int, epsilon: float) -> Floats:
        costs, groups = -self._scores[self.best], self._group[ranks]
        of_group = costs, costs[groups], positions, len(costs), size, epsilon
        explored = tied_chances(*of_group, exploring=True)
        as_best = (tied_chances(*of_group) - explored) * (self._leaders[groups] == ranks)
        return np.where(groups == _NO_GROUP, 0.0, as_best + explored / self._sizes[groups])


def _first_alike(among: Rows, offsets: Rows, values: Rows) -> Rows:
    """For each candidate, the place of the first with the same values. One without any is like no other."""
    _, firsts, kinds = np.unique(_digests(among, offsets, values), return_index=True, return_inverse=True)
    return np.where(offsets[among] == offsets[among + 1], np.arange(len(among)), firsts[kinds])


@compiled()
def _digests(among: Rows, offsets: Rows, values: Rows) -> NDArray[np.uint64]:
    digests = np.zeros(len(among), np.uint64)
    for place, candidate in enumerate(among):
        for value in values[offsets[candidate] : offsets[candidate + 1]]:
            mixed = (digests[place] + np.uint64(value + 1)) * np.uint64(0x9E3779B97F4A7C15)
            digests[place] = mixed ^ (mixed >> np.uint64(29))
    return digests


@compiled()
def _grouped(ranked: Rows, offsets: Rows, values: Rows, limits: Rows) -> tuple[Rows, Rows, Rows]:
    """Each rank's group, and each group's best rank and size.

    Best first, a candidate starts a group if all its values have room. Each of the others then joins the smallest
    group that already has all its values that are full.
    """
    group = np.full(len(ranked), _NO_GROUP, np.intp)
    leaders, sizes, count = np.zeros(len(ranked), np.intp), np.zeros(len(ranked), np.intp), 0
    # The groups that have each value: `used` of them, from `starts` in `holders`.
    starts, used = np.zeros(len(limits) + 1, np.intp), np.zeros(len(limits), np.intp)
    for value in values:
        starts[value + 1] += 1
    for value in range(len(limits)):
        starts[value + 1] += starts[value]
    holders, held = np.zeros(len(values), np.intp), np.zeros(len(ranked), np.intp)
    for step in range(2 * len(ranked)):
        rank, is_joining = step % len(ranked), step >= len(ranked)
        if group[rank] != _NO_GROUP:
            continue
        own, full = values[offsets[ranked[rank]] : offsets[ranked[rank] + 1]], 0
        for value in own:
            full += used[value] >= limits[value]
        if not full:
            group[rank], leaders[count], count = count, rank, count + 1
        elif is_joining:
            for sign in (1, -1):  # counts the full values that each group holds, and then clears the counts
                for value in own:
                    if used[value] >= limits[value]:
                        for other in holders[starts[value] : starts[value] + used[value]]:
                            held[other] += sign
                            is_smaller = group[rank] == _NO_GROUP or sizes[other] < sizes[group[rank]]
                            if held[other] == full and is_smaller:
                                group[rank] = other
        if group[rank] != _NO_GROUP:
            sizes[group[rank]] += 1
            for value in own:
                is_held = False
                for other in holders[starts[value] : starts[value] + used[value]]:
                    is_held |= other == group[rank]
                if not is_held:
                    holders[starts[value] + used[value]] = group[rank]
                    used[value] += 1
    return group, leaders[:count], sizes[:count]
