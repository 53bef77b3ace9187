"""Reward on MovieLens with and without the films' posters, overall and for cold items.

python -m benchmarks.image_posters ml-latest-small posters
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.image_weights import CACHE, resnet18
from infra.datasets.load import load_dataset
from policy.worlds.dataset import Dataset
from policy.worlds.protocols import OneAmongMany
from streams.offline.simulation.measures import Estimate
from streams.offline.simulation.run import simulate
from streams.settings import check_config

KINDS = ["o3ers", "linucb", "disjoint_linucb", "hybrid_linucb", "neural_ucb", "linear_epsilon_greedy"]


def pictured_only(data: Dataset) -> Dataset:
    """Better-known films are likelier to have a poster, so merely having one would give the answer away."""
    kept = np.array([item.image is not None for item in data.items])[data.item]
    return replace(
        data, user=data.user[kept], item=data.item[kept], liked=data.liked[kept], time=data.time[kept]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("posters", type=Path, help="a folder of files named after the films' ids")
    parser.add_argument("--kinds", nargs="+", default=KINDS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102, 103])
    parser.add_argument("--rounds", type=int, default=20_000)
    arguments = parser.parse_args()
    data = pictured_only(load_dataset(arguments.data, arguments.posters))
    with_posters = {"image": resnet18(arguments.posters) | {"cache": CACHE}}
    print("| Kind | All, without | All, with | Change | Cold, without | Cold, with | Change |")
    print("| --- |" + " ---: |" * 6)
    for kind in arguments.kinds:
        tables = {"slate": {"explanation_tags": 0}, "policies": {"main": {"kind": kind}}}
        configs = [check_config(tables | {"features": features}) for features in ({}, with_posters)]
        runs = [
            [simulate(OneAmongMany(data, seed), config, arguments.rounds) for seed in arguments.seeds]
            for config in configs
        ]
        cells = [f"`{kind}`"]
        for measure in ("reward_ratio", "cold_reward_ratio"):
            without, pictured = np.array([[run.value(measure) for run in each] for each in runs])
            cells += [_shown(without), _shown(pictured), _shown(pictured - without, "+")]
        print(f"| {' | '.join(cells)} |", flush=True)


def _shown(values: np.ndarray, sign: str = "") -> str:
    mean, error = Estimate.of(values.tolist())
    return f"{mean:{sign}.2f}" + ("" if error is None else f" ± {error:.2f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
