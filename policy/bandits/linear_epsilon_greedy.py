"""A linear model's best guess, and now and then a random item."""

from policy.arrays import Floats
from policy.bandits.parts.confidence import Regularization
from policy.bandits.parts.forgetting import Forgetful
from policy.bandits.parts.joint import JointRidge
from policy.base import Feedback, Policy, Query, Sizes
from policy.state import State


class LinearEpsilonGreedyParameters(Forgetful):
    """The keys of a policy of kind `linear_epsilon_greedy`."""

    regularization: Regularization = 0.1


class LinearEpsilonGreedy(Policy[LinearEpsilonGreedyParameters]):
    """Scores an item by xᵀθ, with LinUCB's model. It explores only by the policy's `epsilon`.

    Sutton and Barto (2018), "Reinforcement Learning: An Introduction", chapter 2.

    >>> from policy.conformance import Sandbox
    >>> items = {"boots": [1, 0], "sandals": [0, 1], "wellies": [0.8, 0.6]}
    >>> shop = Sandbox("linear_epsilon_greedy", items=items)
    >>> shop.show("ann", {"boots": 0, "sandals": 1}, times=5)
    >>> shop.ranking("ann")
    ['sandals', 'wellies', 'boots']
    """

    parameters_type = LinearEpsilonGreedyParameters
    default_epsilon = 0.001

    def __init__(self, parameters: LinearEpsilonGreedyParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._ridge = JointRidge(sizes, state, parameters.regularization, parameters.half_life)

    def score(self, query: Query) -> Floats:
        mean, _ = self._ridge.estimate(query)
        return mean

    def learn(self, feedback: Feedback) -> None:
        self._ridge.learn(feedback)
