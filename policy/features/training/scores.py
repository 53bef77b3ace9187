"""How well scores rank clicks and state their chances, and the recalibration that mends the latter."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import rankdata

from policy.arrays import Floats

_BINS = 10


def auc(scores: Floats, clicked: Floats) -> float:
    """The chance that a click scores above a miss, with ties counting half."""
    clicks = clicked.sum()
    return float(
        (rankdata(scores) @ clicked - clicks * (clicks + 1) / 2) / (clicks * (len(clicked) - clicks))
    )


@dataclass(frozen=True)
class Calibration:
    """How close stated chances of a click are to the observed ones."""

    mean: float  # of the stated chances
    error: float  # the mean gap between stated and observed, over equally full bins
    log_loss: float
    bins: list[tuple[float, float]]  # stated and observed

    @classmethod
    def of(cls, logits: Floats, clicked: Floats) -> "Calibration":
        chances = expit(logits)
        groups = np.array_split(np.argsort(chances), min(_BINS, len(chances)))
        bins = [(float(chances[rows].mean()), float(clicked[rows].mean())) for rows in groups]
        error = np.average([abs(stated - seen) for stated, seen in bins], weights=list(map(len, groups)))
        return cls(float(chances.mean()), float(error), _log_loss(logits, clicked), bins)


def recalibrate(logits: Floats, clicked: Floats) -> tuple[float, float]:
    """Platt's slope and offset for logits that were learned with class weights.

    His targets lie just inside 0 and 1, which keeps the slope finite where the classes separate.
    """
    clicks, misses = clicked.sum(), (1 - clicked).sum()
    targets = np.where(clicked > 0, (clicks + 1) / (clicks + 2), 1 / (misses + 2))
    # Weights by inverse proportion shift every logit by the log odds of a click, in theory.
    start = [1.0, np.log(clicks / misses)]
    slope, offset = minimize(lambda line: _log_loss(line[0] * logits + line[1], targets), start).x
    return float(slope), float(offset)


def _log_loss(logits: Floats, targets: Floats) -> float:
    return float(np.mean(np.logaddexp(0, logits) - targets * logits))
