"""Exploration beyond the confidence bound: now and then a slate's last place goes to an untried item.

An item that nobody has taken has a low prior, which no bonus of a fitting size makes up for. A larger bonus
would let in thousands at once. A fixed share of impressions costs the same in a catalogue of any size.
"""

import numpy as np

from policy.arrays import Floats, Rows
from policy.bandits.o3ers import rewards
from policy.bandits.o3ers.layout import FEATURES, PICTURE, SHOWN, TASTE
from policy.base import Query

# The shares of impressions that go to new items, and to the other untried ones.
_NEW_SHARE, _OLD_SHARE = 0.04, 0.005
_NEW = 0.25  # of the age of the middle candidate
_TRIED = 3.0  # an item has had its turn once an average one would have earned this many rewards
_HALFWAY = 100.0  # rewards. Old items are worth trying only where slates get feedback


def give_a_turn(
    scores: Floats, query: Query, terms: Floats, facts: Floats, rows: Rows, tally: Floats, chance: float
) -> None:
    """May raise one of `scores` to the slate's last place. `chance` scales how often."""
    assert query.priors is not None and query.ages is not None
    size, seen = query.size, query.examination
    # The shares are of what visitors look at, and they look less at the last place.
    budget = chance * (size if seen is None else seen.sum() / seen[-1])
    draw = query.rng.random()
    if len(scores) <= size or draw >= budget * (_NEW_SHARE + _OLD_SHARE):
        return
    order = np.partition(scores, [-size, -max(size - 1, 1)])
    last, ages = order[-size], np.maximum(query.ages, 0)
    trials = facts[rows, SHOWN] * rewards.scale(tally).rate
    eligible = (scores < last) & (trials < _TRIED)
    if draw < budget * _NEW_SHARE:
        eligible &= ages < _NEW * np.median(ages)
    elif query.rng.random() * (tally[rewards.REWARDED] + _HALFWAY) >= tally[rewards.REWARDED]:
        return
    if not eligible.any():
        return
    # A draw in proportion to the chance that this visitor wants it, among the least tried.
    odds = query.priors + terms[TASTE] + terms[FEATURES] + terms[PICTURE] - trials
    picked = np.argmax(np.where(eligible, odds + query.rng.gumbel(size=len(odds)), -np.inf))
    scores[picked] = last + 1e-6 if size == 1 else (last + order[1 - size]) / 2
