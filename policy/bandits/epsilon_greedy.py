"""The items with the best mean reward, and now and then a random one."""

from policy.arrays import Floats
from policy.bandits.parts.counts import Counts
from policy.bandits.parts.forgetting import Forgetful
from policy.base import Feedback, Policy, Query, Sizes
from policy.state import State
from schemas.fields import Reward


class EpsilonGreedyParameters(Forgetful):
    """The keys of a policy of kind `epsilon_greedy`."""

    initial_value: Reward = 0.25


class EpsilonGreedy(Policy[EpsilonGreedyParameters]):
    """Scores an item by its mean reward. It explores by the policy's `epsilon`.

    `initial_value` counts as one observation, so that a single miss does not bury an item.

    Sutton and Barto (2018), "Reinforcement Learning: An Introduction", chapter 2.

    >>> from policy.conformance import Sandbox
    >>> shop = Sandbox("epsilon_greedy", items=["boots", "sandals", "wellies"])
    >>> shop.show("ann", {"boots": 1, "sandals": 0}, times=4)
    >>> shop.scores("bob")
    {'boots': 0.85, 'sandals': 0.05, 'wellies': 0.25}
    """

    parameters_type = EpsilonGreedyParameters
    default_epsilon = 0.001

    def __init__(self, parameters: EpsilonGreedyParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._counts = Counts(state, parameters.half_life)

    def score(self, query: Query) -> Floats:
        impressions, reward = self._counts.of(query.candidates)
        return (self.parameters.initial_value + reward) / (1 + impressions)

    def learn(self, feedback: Feedback) -> None:
        self._counts.add(zip(feedback.item_ids, feedback.rewards.tolist(), strict=True), feedback.correction)
