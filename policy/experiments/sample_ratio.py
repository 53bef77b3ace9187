"""Whether the groups' sizes fit their shares. Where they do not, users go missing, and no lift can be trusted."""

import math
from collections.abc import Sequence

MISMATCH_BELOW = 0.001
# The alternative is a Dirichlet around the shares, worth this many users.
_PRIOR_USERS = 50.0


def sample_ratio_p(users: Sequence[int], shares: Sequence[float]) -> float:
    """A p-value that stays valid under peeking: one over a Bayes factor.

    The factor sets a Dirichlet-multinomial against the multinomial of `shares`. Where the shares are true it is a
    martingale of mean 1, so by Ville's inequality it ever reaches 1/p with a chance of p at most.
    """
    log_factor = math.lgamma(_PRIOR_USERS) - math.lgamma(_PRIOR_USERS + sum(users))
    for count, share in zip(users, shares, strict=True):
        prior = _PRIOR_USERS * share
        log_factor += math.lgamma(prior + count) - math.lgamma(prior) - count * math.log(share)
    return math.exp(-max(0.0, log_factor))
