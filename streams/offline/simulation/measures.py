"""What a run earned, and how good its clouds were."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from policy.arrays import Floats
from policy.worlds.base import CloudTruth, Response

CLOUD = 10  # tags that are scored
STEPS = 100  # a run keeps its totals at each hundredth of its rounds
_DISCOUNTS = [1 / math.log2(rank + 2) for rank in range(CLOUD)]
_TOTALS = (
    *("rounds", "impressions", "reward", "random_reward", "regret", "random_regret"),
    *("cold_reward", "cold_random_reward", "clouds", "precision", "recall", "ndcg"),
)


class Measure(NamedTuple):
    """How one column of a report is worked out from a run's totals."""

    title: str
    total: str
    per: str | None  # the total that it is divided by
    since: float = 0.0  # the share of the run that it leaves out
    lower_is_better: bool = False


MEASURES = {
    "reward_rate": Measure("Reward per impression", "reward", "impressions"),
    "reward_ratio": Measure("Reward ÷ random's", "reward", "random_reward"),
    "cold_reward_ratio": Measure("Cold items: reward ÷ random's", "cold_reward", "cold_random_reward"),
    "regret": Measure("Regret", "regret", None, lower_is_better=True),
    "regret_ratio": Measure("Regret ÷ random's", "regret", "random_regret", lower_is_better=True),
    "late_regret_ratio": Measure("Last quarter: regret ÷ random's", "regret", "random_regret", 0.75, True),
    "precision": Measure("Cloud precision@10", "precision", "clouds"),
    "recall": Measure("Cloud recall@10", "recall", "clouds"),
    "ndcg": Measure("Cloud NDCG@10", "ndcg", "clouds"),
}


def score_cloud(keys: Sequence[str], truth: CloudTruth) -> tuple[float, float, float]:
    """Equations 15 to 17 of the O³ERS paper, with the standard NDCG. A short cloud still counts as ten."""
    top = keys[:CLOUD]
    both = truth.item_tags & truth.user_tags
    gain = sum(discount for key, discount in zip(top, _DISCOUNTS, strict=False) if key in both)
    return (
        sum(key in truth.item_tags for key in top) / CLOUD,
        sum(key in truth.user_tags for key in top) / len(truth.user_tags),
        gain / sum(_DISCOUNTS[: len(both)]),
    )


@dataclass(frozen=True)
class Run:
    """The course of one policy on one seed."""

    totals: dict[str, list[float]]  # running, at each of STEPS + 1 marks from the start to the end
    cpu_seconds: float = 0.0

    def curve(self, name: str, since: float | None = None) -> Floats:
        """A measure up to each mark, counted from the share `since` of the run. NaN where it has no value."""
        measure = MEASURES[name]
        first = round((measure.since if since is None else since) * STEPS)
        total: Floats = np.array(self.totals[measure.total]) - self.totals[measure.total][first]
        if measure.per is None:
            return total
        per = np.array(self.totals[measure.per]) - self.totals[measure.per][first]
        return np.asarray(np.divide(total, per, out=np.full(len(per), np.nan), where=per > 0))

    def value(self, name: str, since: float | None = None) -> float:
        return float(self.curve(name, since)[-1])

    @property
    def measures(self) -> dict[str, float]:
        """Those that have a value in this world."""
        return {name: value for name in MEASURES if not math.isnan(value := self.value(name))}

    def of_random(self) -> "Run":
        """What random slates are expected to earn from the same visits."""
        own = {name: self.totals[f"random_{name}"] for name in ("reward", "regret")}
        own |= {"cold_reward": self.totals["cold_random_reward"], "clouds": [0.0] * (STEPS + 1)}
        return Run(self.totals | own)


class Tally:
    """Collects each visit's results, to make a `Run`."""

    def __init__(self) -> None:
        self._rows = array("d")

    def add(self, response: Response, cold: bool, cloud: tuple[float, float, float] | None) -> None:
        reward, random, best = sum(response.rewards), response.random, response.best
        self._rows.extend((1, len(response.rewards), reward, random, best - response.expected, best - random))
        self._rows.extend((cold * reward, cold * random, cloud is not None, *(cloud or (0, 0, 0))))

    def run(self, cpu_seconds: float) -> Run:
        rows = np.frombuffer(self._rows).reshape(-1, len(_TOTALS))
        running = np.vstack([np.zeros(len(_TOTALS)), rows.cumsum(axis=0)])
        marks = np.linspace(0, len(rows), STEPS + 1).round().astype(int)
        totals = dict(zip(_TOTALS, running[marks].T.tolist(), strict=True))
        if (rows[:, _TOTALS.index("random_reward")] < 0).any():
            # Rewards of both signs average to about zero, and a multiple of that says nothing.
            totals["random_reward"] = [0.0] * (STEPS + 1)
        return Run(totals, cpu_seconds)


class Estimate(NamedTuple):
    """A mean and its standard error."""

    mean: float
    error: float | None  # the standard error over seeds, given more than one

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        error = float(np.std(values, ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None
        return cls(float(np.mean(values)), error)

    def __str__(self) -> str:
        size = abs(self.mean)
        places = 0 if size >= 100 else 2 if size >= 1 else 3
        return f"{self.mean:,.{places}f}" + ("" if self.error is None else f" ± {self.error:,.{places}f}")


def summarise(runs: Sequence[Run]) -> dict[str, Estimate]:
    """Each measure that all the seeds' runs have."""
    each = [run.measures for run in runs]
    shared = [name for name in MEASURES if all(name in measures for measures in each)]
    return {name: Estimate.of([measures[name] for measures in each]) for name in shared}
