"""UCB1: each item's mean reward, with a bonus for those that were seldom shown."""

import math

import numpy as np

from policy.arrays import Floats
from policy.bandits.parts.confidence import Alpha
from policy.bandits.parts.counts import Counts
from policy.bandits.parts.forgetting import Forgetful
from policy.base import Feedback, Policy, Query, Sizes
from policy.state import State
from schemas.fields import Reward

_FORGOTTEN = 0.01  # an item whose impressions have faded below this is new again


class Ucb1Parameters(Forgetful):
    """The keys of a policy of kind `ucb1`."""

    alpha: Alpha = 1.0
    initial_value: Reward = 1.0


class Ucb1(Policy[Ucb1Parameters]):
    """Scores an item by its mean reward + α √(2 ln N / n), after n of N impressions.

    An item that was never shown comes first. It scores 1 more than the rest, and at least `initial_value`.

    Auer, Cesa-Bianchi and Fischer (2002), "Finite-time analysis of the multiarmed bandit problem".

    >>> from policy.conformance import Sandbox
    >>> shop = Sandbox("ucb1", items=["boots", "sandals", "wellies"])
    >>> shop.show("ann", {"boots": 1, "sandals": 0}, times=10)
    >>> shop.ranking("bob")
    ['wellies', 'boots', 'sandals']
    """

    parameters_type = Ucb1Parameters

    def __init__(self, parameters: Ucb1Parameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._counts = Counts(state, parameters.half_life)

    def score(self, query: Query) -> Floats:
        impressions, reward = self._counts.of(query.candidates)
        tried = impressions >= _FORGOTTEN
        n = impressions[tried]
        width = np.sqrt(2 * math.log(max(self._counts.total, 1)) / n)  # Equation 3.6
        bounds = reward[tried] / n + self.parameters.alpha * width
        scores = np.full(len(tried), max(self.parameters.initial_value, bounds.max(initial=-math.inf) + 1))
        scores[tried] = bounds
        return scores

    def learn(self, feedback: Feedback) -> None:
        self._counts.add(zip(feedback.item_ids, feedback.rewards.tolist(), strict=True), feedback.correction)
