"""O³ERS, in the variant that its parameters name."""

from policy.arrays import Floats, Vectors
from policy.bandits.o3ers.default import Default
from policy.bandits.o3ers.paper import Paper
from policy.bandits.o3ers.parameters import O3ersParameters
from policy.base import Feedback, Policy, Query, Sizes
from policy.candidates import Candidates, Keys
from policy.outcomes import Outcomes
from policy.state import State
from schemas.log import Tagging


class O3ers(Policy[O3ersParameters]):
    """Learns latent vectors of users, items and tags from clicks and tags, and explores by their uncertainty.

    It needs no features, and uses them where there are some.

    Liang, Zheng, Wang and Zhu (2021), "O³ERS: An explainable recommendation system with online learning,
    online recommendation, and online explanation".

    >>> from policy.conformance import Sandbox
    >>> shop = Sandbox("o3ers", items=["boots", "sandals"])
    >>> for _ in range(30):
    ...     shop.show("ann", {"boots": 1, "sandals": 0})
    ...     shop.show("bob", {"boots": 0, "sandals": 1})
    >>> shop.ranking("ann"), shop.ranking("bob")
    (['boots', 'sandals'], ['sandals', 'boots'])
    """

    parameters_type = O3ersParameters
    uses_examination = True

    def __init__(self, parameters: O3ersParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._variant = (Paper if parameters.variant == "paper" else Default)(parameters, sizes, state)

    @property
    def waits_for_zeros(self) -> bool:
        return isinstance(self._variant, Default)

    @property
    def uses_priors(self) -> bool:
        return isinstance(self._variant, Default)

    @property
    def weighs_tags(self) -> bool:
        return self._variant.weighs_tags

    def score(self, query: Query) -> Floats:
        return self._variant.score(query)

    def learn(self, feedback: Feedback) -> Floats | None:
        return self._variant.learn(feedback)

    @property
    def learns_blocks(self) -> bool:
        """Not in a subclass with a `learn` of its own, which must see every outcome."""
        return isinstance(self._variant, Default) and type(self).learn is O3ers.learn

    def learn_block(self, outcomes: Outcomes) -> Floats:
        assert isinstance(self._variant, Default)
        return self._variant.learn_block(outcomes)

    def learn_tags(self, tagging: Tagging) -> None:
        self._variant.learn_tags(tagging)

    def picture_changed(self, item_id: str, metadata: Vectors | None) -> None:
        self._variant.picture_changed(item_id, metadata)

    def tag_affinity(
        self, user_id: str | None, user_vector: Vectors, items: Candidates, tags: Keys
    ) -> Floats | None:
        return self._variant.tag_affinity(user_id, user_vector, items, tags)
