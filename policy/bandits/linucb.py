"""LinUCB with one linear model for all items."""

from policy.arrays import Floats
from policy.bandits.parts.confidence import Alpha, Regularization
from policy.bandits.parts.forgetting import Forgetful
from policy.bandits.parts.joint import JointRidge
from policy.base import Feedback, Policy, Query, Sizes
from policy.state import State


class LinUcbParameters(Forgetful):
    """The keys of a policy of kind `linucb`."""

    alpha: Alpha = 0.1
    regularization: Regularization = 1.0


class LinUcb(Policy[LinUcbParameters]):
    """Scores an item by xᵀθ + α √(xᵀA⁻¹x), where x holds the user's and the item's features.

    What it learns of one item carries over to those like it, so it suits a catalogue that turns over
    quickly. The user's part of xᵀθ is the same for all items: by mean, everyone gets the same ranking.

    Li, Chu, Langford and Schapire (2010), "A contextual-bandit approach to personalized news article
    recommendation".

    >>> from policy.conformance import Sandbox
    >>> shop = Sandbox("linucb", items={"boots": [1, 0], "sandals": [0, 1], "wellies": [0.8, 0.6]})
    >>> shop.show("ann", {"boots": 1, "sandals": 0}, times=20)
    >>> shop.ranking("ann")
    ['boots', 'wellies', 'sandals']
    """

    parameters_type = LinUcbParameters

    def __init__(self, parameters: LinUcbParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._ridge = JointRidge(sizes, state, parameters.regularization, parameters.half_life)

    def score(self, query: Query) -> Floats:
        mean, width = self._ridge.estimate(query)
        return mean + self.parameters.alpha * width

    def learn(self, feedback: Feedback) -> None:
        self._ridge.learn(feedback)
