"""Lets a model of features tell apart the items that have none."""

import numpy as np

from policy.arrays import Floats, Rows
from policy.bandits.parts.counts import Counts
from policy.base import Feedback
from policy.candidates import Candidates
from policy.state import State


class Featureless:
    """Such an item is scored by its own mean reward, with the model's estimate as one more observation."""

    def __init__(self, state: State, half_life: float | None) -> None:
        self._counts = Counts(state, half_life)

    def learn(self, feedback: Feedback) -> None:
        if blank := np.flatnonzero(~feedback.item_vectors.any(axis=1)).tolist():
            rewards = feedback.rewards.tolist()
            self._counts.add(((feedback.item_ids[n], rewards[n]) for n in blank), feedback.correction)

    def adjust(self, candidates: Candidates, blank: Rows, mean: Floats, width: Floats) -> None:
        """Overwrites `mean` and `width` at the places `blank`."""
        impressions, reward = self._counts.of(candidates.take(blank))
        mean[blank] = (mean[blank] + reward) / (1 + impressions)
        width[blank] = 1 / np.sqrt(1 + impressions)
