"""Thompson sampling of each item's click rate."""

import logging

import numpy as np
from pydantic import Field

from policy.arrays import Floats
from policy.bandits.parts.counts import Counts
from policy.bandits.parts.forgetting import Forgetful
from policy.base import Feedback, Policy, Query, Sizes
from policy.state import State

logger = logging.getLogger(__name__)


class ThompsonParameters(Forgetful):
    """The keys of a policy of kind `thompson`."""

    prior_successes: float = Field(1.0, ge=1e-3, le=1e9)  # the survey's α
    prior_failures: float = Field(100.0, ge=1e-3, le=1e9)  # β


class Thompson(Policy[ThompsonParameters]):
    """Scores an item by a draw from the Beta posterior of its click rate.

    A reward r counts as r of a success and 1 − r of a failure, so it has to lie between 0 and 1.
    One that does not is taken as the nearer of the two.

    Chapelle and Li (2011), "An empirical evaluation of Thompson sampling".

    >>> from policy.conformance import Sandbox
    >>> shop = Sandbox("thompson", items=["boots", "sandals"])
    >>> shop.show("ann", {"boots": 0, "sandals": 1}, times=50)
    >>> shop.ranking("bob")
    ['sandals', 'boots']
    """

    parameters_type = ThompsonParameters
    reward_range = (0.0, 1.0)
    uses_examination = True

    def __init__(self, parameters: ThompsonParameters, sizes: Sizes, state: State) -> None:
        super().__init__(parameters, sizes, state)
        self._counts = Counts(state, parameters.half_life)
        self._warned = False

    def score(self, query: Query) -> Floats:
        impressions, reward = self._counts.of(query.candidates)
        # A correction does not say what it corrects, so several can add up past the range.
        successes = np.clip(reward, 0, impressions)
        prior = self.parameters
        return query.rng.beta(
            prior.prior_successes + successes, prior.prior_failures + (impressions - successes)
        )

    def learn(self, feedback: Feedback) -> None:
        given, lowest = feedback.rewards.tolist(), -1.0 if feedback.correction else 0.0
        rewards = [min(max(reward, lowest), 1.0) for reward in given]
        if rewards != given and not self._warned:
            self._warned = True
            logger.warning(
                "thompson models a click rate, so it clips rewards to between 0 and 1; "
                "scale them, or use a kind that takes any reward, such as ucb1"
            )
        earned = zip(feedback.item_ids, rewards, strict=True)
        self._counts.add(earned, feedback.correction, feedback.examination)
