"""Replay, IPS, SNIPS, the direct method and doubly robust, for slates by position.

They assume that an impression's reward depends on its item, its position and the context, and not on the rest
of the slate. Each impression then has its own weight, w = π(item at position) ÷ p(item at position).
"""

from array import array
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policy.arrays import Floats
from policy.estimators.intervals import Interval, ratio_interval

_LEAST_EFFECTIVE = 100
_LEAST_REWARDED = 10
# Weights average 1 when the log could show all that the policy would. What they lack is the share that it could not.
_LEAST_COVERED = 0.95
_WEIGHT_TOLERANCE = 0.25


class Impressions(NamedTuple):
    """Those of one decision. Each has shape (impressions,)."""

    rewards: Floats
    logged: Floats  # p: the chance that the log gave the item at its position
    target: Floats  # π: the chance that the policy gives it there
    predicted: Floats  # q̂: the reward model's guess for the item there
    expected: Floats  # Σ π q̂ over all candidates at that position


class _Sums(NamedTuple):
    """What one decision adds to each estimator."""

    impressions: float
    weights: float
    weighted_rewards: float
    direct: float
    weighted_errors: float
    matches: float
    matched_rewards: float
    raw_weights: float


@dataclass(frozen=True)
class Evaluation:
    """What a log says of one policy's reward, and how far that can be trusted."""

    estimates: dict[str, Interval]  # of the reward per impression
    effective_sample_size: float
    mean_weight: float
    doubts: list[str]  # why the log cannot answer, if it cannot


class OffPolicy:
    """Adds up logged decisions, weighted by how likely another policy was to make them."""

    def __init__(self, clip: float | None = None) -> None:
        self._clip = clip
        self._sums = array("d")  # a `_Sums` per decision
        self._squared_weights = 0.0
        self._rewarded = 0

    def add(self, seen: Impressions) -> None:
        raw = seen.target / seen.logged
        weights = raw if self._clip is None else np.minimum(raw, self._clip)
        self._sums.extend(
            _Sums(
                len(weights),
                weights.sum(),
                float(weights @ seen.rewards),
                seen.expected.sum(),
                float(weights @ (seen.rewards - seen.predicted)),
                seen.target.sum(),
                float(seen.target @ seen.rewards),
                raw.sum(),
            )
        )
        self._squared_weights += float(weights @ weights)
        self._rewarded += int(np.count_nonzero(weights * seen.rewards))

    def result(self) -> Evaluation:
        columns = np.array(self._sums).reshape(-1, len(_Sums._fields)).T
        count, weights, rewards, direct, errors, matches, matched_rewards, raw_weights = columns
        estimates = {
            "ips": ratio_interval(rewards, count),
            "snips": ratio_interval(rewards, weights),
            "dm": ratio_interval(direct, count),
            "dr": ratio_interval(direct + errors, count),
            # Li et al.'s: the mean reward where the policy agrees with the log, averaged over its own draws.
            "replay": ratio_interval(matched_rewards, matches),
        }
        effective = float(weights.sum() ** 2 / self._squared_weights) if self._squared_weights else 0.0
        mean_weight = ratio_interval(raw_weights, count)
        return Evaluation(
            estimates, effective, mean_weight.value or 0.0, self._doubts(effective, mean_weight)
        )

    def _doubts(self, effective: float, weight: Interval) -> list[str]:
        doubts = []
        mean = weight.value or 0.0
        if abs(mean - 1) > _WEIGHT_TOLERANCE or (weight.high or 0.0) < _LEAST_COVERED:
            doubts.append(
                f"the weights average {mean:.2f}, not 1, so the log does not cover what this policy would show"
            )
        if effective < _LEAST_EFFECTIVE:
            doubts.append(f"the effective sample size is {effective:.0f}, under {_LEAST_EFFECTIVE}")
        if self._rewarded < _LEAST_REWARDED:
            doubts.append(f"only {self._rewarded} impressions that it might show earned anything")
        return doubts
