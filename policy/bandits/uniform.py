"""Every candidate is as good as any other: the baseline, and the best log to evaluate other policies on."""

import numpy as np

from policy.arrays import Floats
from policy.base import Feedback, Parameters, Policy, Query


class Uniform(Policy[Parameters]):
    """Gives every candidate the same score, so slates are drawn at random."""

    def score(self, query: Query) -> Floats:
        return np.zeros(len(query.candidates))

    def learn(self, feedback: Feedback) -> None:
        """There is nothing to learn: the tie-break does the choosing."""
