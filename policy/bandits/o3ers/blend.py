"""The learned weight of each term of a score, the next-item model's prior among them.

It is a stacked regression (Wolpert, 1992): each reward on the terms as they stood before it was learned. So
a term that predicts nothing loses its weight. The regression's own prior starts with all weight on the
next-item model, and moves to the terms that slates teach as rewards come.
"""

import math
from typing import Any

import numpy as np

from policy.arrays import Floats
from policy.bandits.o3ers import rewards
from policy.bandits.o3ers.layout import APPEAL, BASE, LATENT, PICTURE, PRIOR, WIDTH
from policy.bandits.parts.ridge import solve_for
from policy.compiled import kernel
from policy.state import State

_TERMS = WIDTH  # of the mean
_OWN = slice(LATENT, APPEAL + 1)  # what slates teach
_HALFWAY = 100.0  # rewards, by which the regression's prior has moved half of its way
_PRIOR_LEFT = 0.2  # the weight that it leaves to the next-item model in the end
_MEMORY = 10_000.0  # rewards. The terms get better as they learn, so old verdicts on them fade
# Weights stay positive, so that a term that seems useless still breaks ties, and the right way.
_LEAST_PRIOR, _LEAST_OWN = 0.02, 1e-4
# Below the usual prior of a shown item, a reward's chance flattens out towards zero: by this much in all,
# and then at this slope.
_DEPTH, _TAIL = 2.0, 0.15
_MOST_PRIOR = 30.0
_LEAST_EXPECTED = 0.2  # of the mean reward


def _precision() -> Floats:
    """Of the regression's prior. The weights of what slates teach mostly rise and fall together."""
    covariance = np.zeros((_TERMS, _TERMS))
    covariance[PRIOR, PRIOR], covariance[PICTURE, PICTURE], covariance[BASE, BASE] = 0.15, 0.1, 1.0
    covariance[_OWN, _OWN] = 0.1 + 0.01 * np.eye(_OWN.stop - _OWN.start)
    return np.asarray(np.linalg.inv(covariance))


_PRECISION = _precision()
# The places in `totals`.
_REWARDS, _SQUARES, _PRIORS, _WITH_PRIORS = range(4)


class Blend:
    """Keeps the regression's sums, over s = [terms; 1], and solves for the weights when they are needed."""

    def __init__(self, state: State) -> None:
        size = _TERMS + 1
        blank = {"gram": np.zeros((size, size)), "moment": np.zeros(size), "totals": np.zeros(4)}
        self._sums = state.table("blend", "shared", blank)
        self._solved_at, self._weights = (-1, -1.0), np.empty(0)

    def weights(self, tally: Floats) -> Floats:
        """One for each term, and then the intercept."""
        if self._solved_at != (at := (self._sums.revision, tally[rewards.REWARDED])):
            rate = rewards.scale(tally).rate
            self._solved_at = at
            self._weights = _solve(
                *self._columns(self._sums.read()), tally[rewards.REWARDED], rate, _PRECISION
            )
        return self._weights

    def prior_share(self, tally: Floats) -> float:
        """How far the next-item model decides the ranking, from 0 to 1."""
        weights = self.weights(tally).tolist()
        return float(weights[PRIOR] / (weights[PRIOR] + _own(weights)))

    def score(self, terms: Floats, priors: Floats | None, tally: Floats) -> Floats:
        """In units of the mean reward. Without priors, there is only what slates taught to go by."""
        weights = self.weights(tally).copy()
        if priors is None:
            weights[_OWN], weights[BASE], weights[_TERMS] = 1.0, 1.0, 0.0
        else:
            _link(priors, self._sums["totals"][self._sums.read()], terms[PRIOR])
        intercept, weights[WIDTH] = weights[_TERMS], _own(weights.tolist())
        scores: Floats = weights @ terms + intercept
        return scores

    def learn(
        self, terms: Floats, priors: Floats | None, earned: Floats, impressions: Floats, tally: Floats
    ) -> tuple[Floats, Floats]:
        """Returns the weighted priors and pictures, and what was expected. `earned` is in typical rewards."""
        weights = self.weights(tally)
        gram, moment, totals = self._columns(self._sums.touch())
        if priors is not None:
            totals[_PRIORS] += impressions @ np.clip(priors, -_MOST_PRIOR, _MOST_PRIOR)
            totals[_WITH_PRIORS] += impressions.sum()
            _link(priors, totals, terms[PRIOR])
        _add(gram, moment, totals, terms, earned, impressions)
        weighted = weights[:_TERMS, None] * terms[:_TERMS]
        return weighted[[PRIOR, PICTURE]], np.maximum(weighted.sum(axis=0) + weights[_TERMS], _LEAST_EXPECTED)

    def _columns(self, row: int) -> tuple[Floats, Floats, Floats]:
        return self._sums["gram"][row], self._sums["moment"][row], self._sums["totals"][row]


def _own(weights: list[float]) -> float:
    return sum(weights[_OWN]) / (_OWN.stop - _OWN.start)


@kernel
def _link(priors: Floats, totals: Floats, out: Floats) -> None:
    """From log odds to a term that rewards are about linear in. It keeps their order."""
    usual = totals[_PRIORS] / totals[_WITH_PRIORS] if totals[_WITH_PRIORS] > 0 else 0.0
    for n in range(len(priors)):
        above = min(max(priors[n], -_MOST_PRIOR), _MOST_PRIOR) - usual
        out[n] = above if above >= 0 else _TAIL * above + (1 - _TAIL) * _DEPTH * math.expm1(above / _DEPTH)


@kernel
def _add(
    gram: Floats, moment: Floats, totals: Floats, terms: Floats, earned: Floats, weights: Floats
) -> None:
    s = np.ones(_TERMS + 1)
    for n in range(len(earned)):
        reward = min(max(earned[n], -rewards.OUTLIER), rewards.OUTLIER)
        kept = 1 - 1 / _MEMORY if reward else 1.0
        for i in range(_TERMS):
            s[i] = terms[i, n]
        for i in range(len(s)):
            moment[i] = kept * moment[i] + reward * s[i]
            for j in range(len(s)):
                gram[i, j] = kept * gram[i, j] + weights[n] * s[i] * s[j]
        for i in range(len(totals)):
            totals[i] *= kept
        totals[_REWARDS] += reward != 0
        totals[_SQUARES] += reward * reward


@kernel
def _solve(gram: Floats, moment: Floats, totals: Floats, rewarded: float, rate: float, precision: Any) -> Any:
    share = rewarded / (rewarded + _HALFWAY)
    expected = np.empty(_TERMS)
    for i in range(_TERMS):
        expected[i] = 0.0 if i == PICTURE else 1 - (1 - _PRIOR_LEFT) * share if i == PRIOR else share
    count = max(gram[_TERMS, _TERMS], 1e-9)
    mean = moment[_TERMS] / count
    # Only rewards that differ say which term is right: neither zeros alone, nor clicks whose zeros are not in.
    evidence = totals[_REWARDS] * max(1 - count * mean**2 / max(totals[_SQUARES], 1e-9), 0.0) / count
    packed, target, place = np.empty(_TERMS * (_TERMS + 1) // 2), np.empty(_TERMS), 0
    for i in range(_TERMS):
        target[i] = evidence * (moment[i] - mean * gram[i, _TERMS]) / rate
        for j in range(_TERMS):
            target[i] += precision[i, j] * expected[j]
        for j in range(i + 1):
            packed[place] = (
                evidence * (gram[i, j] - gram[i, _TERMS] * gram[j, _TERMS] / count) + precision[i, j]
            )
            place += 1
    weights = np.empty(_TERMS + 1)
    solve_for(packed, 1e-9, target, weights[:_TERMS])
    weights[_TERMS] = mean / rate
    for i in range(_TERMS):
        weights[i] = max(weights[i], _LEAST_PRIOR if i == PRIOR else 0.0 if i == PICTURE else _LEAST_OWN)
        weights[_TERMS] -= weights[i] * gram[i, _TERMS] / count
    return weights
