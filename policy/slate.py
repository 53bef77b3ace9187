"""Drawing a slate under pins and caps. Deciders and `evaluate` share it, so they agree on every probability."""

from collections.abc import Mapping

import numpy as np

from policy.arrays import Floats, Rows
from policy.selection import Selection, position_probabilities, select
from policy.variety import Caps, Groups


class SlateDraw:
    """The slates that scored candidates can give, and how likely each item is at each position.

    `pins` maps positions, from 0 and below `size`, to the candidates that stand there. They use up caps and are
    never held back by them. In a slate that comes out short they move up, so that it has no gaps.
    """

    def __init__(
        self,
        scores: Floats,
        size: int,
        epsilon: float,
        rng: np.random.Generator,
        pins: Mapping[int, int] | None = None,
        caps: Caps | None = None,
    ) -> None:
        self._scores, self._epsilon, self._rng = scores, epsilon, rng
        pinned = sorted(pins.items()) if pins else []
        self._pinned = [candidate for _, candidate in pinned]
        self._free = np.delete(np.arange(len(scores)), self._pinned) if pins else np.arange(len(scores))
        self._groups = (
            Groups(scores, self._free, caps.after(self._pinned), rng) if caps and len(self._free) else None
        )
        self._drawn = min(size - len(pinned), len(self._groups.best if self._groups else self._free))
        self._positions = [min(position, self._drawn + place) for place, (position, _) in enumerate(pinned)]

    def __len__(self) -> int:
        return self._drawn + len(self._pinned)

    @property
    def pinned_positions(self) -> list[int]:
        """From 0."""
        return self._positions

    @property
    def within_caps(self) -> Rows:
        """The pinned candidates, and the best others that the caps allow together."""
        best = self._groups.best if self._groups else self._free
        return np.concatenate([np.array(self._pinned, np.intp), best])

    def select(self) -> Selection:
        if self._groups:
            chosen, probabilities, explored = self._groups.select(self._drawn, self._epsilon, self._rng)
        elif self._pinned:
            places, probabilities, explored = select(
                self._scores[self._free], self._drawn, self._epsilon, self._rng
            )
            chosen = self._free[places]
        else:
            return select(self._scores, self._drawn, self._epsilon, self._rng)
        slate = chosen.tolist()
        for position, candidate in zip(self._positions, self._pinned, strict=True):
            slate.insert(position, candidate)
            probabilities.insert(position, 1.0)
            explored.insert(position, False)
        return Selection(np.array(slate, np.intp), probabilities, explored)

    def position_probabilities(self) -> Floats:
        """Every candidate's chance at every position under `select`. Shape (positions, candidates)."""
        chances = np.zeros((len(self), len(self._scores)))
        chances[self._positions, self._pinned] = 1.0
        unpinned = np.delete(np.arange(len(self)), self._positions)
        if self._groups:
            chances[unpinned] = self._groups.position_probabilities(self._drawn, self._epsilon)
        elif self._drawn:
            free = position_probabilities(self._scores[self._free], self._drawn, self._epsilon)
            chances[np.ix_(unpinned, self._free)] = free
        return chances
