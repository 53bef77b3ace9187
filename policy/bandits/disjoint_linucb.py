"""LinUCB with a linear model for each item."""

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.bandits.parts.arms import Arms, packed_outer, with_intercept
from policy.bandits.parts.confidence import Alpha, Regularization
from policy.bandits.parts.forgetting import Forgetful
from policy.bandits.parts.prefetch import fetch_ahead
from policy.base import Feedback, Policy, Query, Sizes
from policy.compiled import kernel
from policy.state import State


class DisjointLinUcbParameters(Forgetful):
    """The keys of a policy of kind `disjoint_linucb`."""

    alpha: Alpha = 0.1
    regularization: Regularization = 0.1


class DisjointLinUcb(Policy[DisjointLinUcbParameters]):
    """Scores item a by xᵀθₐ + α √(xᵀAₐ⁻¹x), where x holds the user's features.

    Each item finds its own audience, and starts from nothing. It suits a small, lasting catalogue.

    Li, Chu, Langford and Schapire (2010), "A contextual-bandit approach to personalized news article
    recommendation", Algorithm 1.

    >>> from policy.conformance import Sandbox
    >>> shop = Sandbox("disjoint_linucb", items=["boots", "sandals"], users={"ann": [1, 0], "bob": [0, 1]})
    >>> shop.show("ann", {"boots": 1, "sandals": 0}, times=10)
    >>> shop.show("bob", {"boots": 0, "sandals": 1}, times=10)
    >>> shop.ranking("ann"), shop.ranking("bob")
    (['boots', 'sandals'], ['sandals', 'boots'])
    """

    parameters_type = DisjointLinUcbParameters

    def __init__(self, parameters: DisjointLinUcbParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._arms = Arms(sizes.user, state, parameters.regularization, parameters.half_life)

    def score(self, query: Query) -> Floats:
        arms, x = self._arms, with_intercept(query.user_vector)
        rows = arms.solved_rows(query.candidates)
        return _bounds(arms.theta, arms.inverse, rows, x, packed_outer(x, 2.0), self.parameters.alpha)

    def learn(self, feedback: Feedback) -> None:
        places, rows = self._arms.touch(feedback)
        x = with_intercept(feedback.user_vector)
        self._arms.add(rows, x, feedback.rewards[places], feedback.correction)


@kernel
def _bounds(theta: Floats, inverse: Vectors, rows: Rows, x: Floats, pairs: Floats, alpha: float) -> Floats:
    scores = np.empty(len(rows))
    for n, row in enumerate(rows):
        fetch_ahead(theta, rows, n)
        fetch_ahead(inverse, rows, n)
        mean = variance = 0.0
        for k in range(len(x)):
            mean += theta[row, k] * x[k]  # Equation 3.8
        for k in range(len(pairs)):
            variance += inverse[row, k] * pairs[k]  # Equation 3.9
        scores[n] = mean + alpha * np.sqrt(max(variance, 0.0))
    return scores
