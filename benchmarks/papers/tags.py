"""What tags are worth to the default: to its regret in the paper's simulation, and to its clouds."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.papers.lab import COUNTS, SEEDS, Experiment, Lab
from benchmarks.papers.o3ers import (
    CLOUD_MEASURES,
    DEFAULT,
    DELICIOUS,
    EXPLAINERS,
    HETREC,
    MOVIELENS,
    SMALL_LATENT,
    SMOOTHED,
    TRUE_DIMENSION,
    parts,
    with_clouds,
)
from benchmarks.papers.page import ALIKE, Page, cell, values, verdict
from benchmarks.papers.scaled import Part
from schemas.config.loop import CloudsConfig
from streams.offline.simulation.measures import Run

MOST_REGRET = 0.95  # with tags ÷ without
LEAST_NDCG = 1.1  # ours ÷ the best rival's
MOST_CLOUDS = 5_000
O3ERS = {"kind": "o3ers"}


def regret(lab: Lab, page: Page) -> None:
    policy, rows = O3ERS | {"dimension": TRUE_DIMENSION}, []
    without = Experiment(SMALL_LATENT, policy | {"tag_weight": 0})
    for tagging, title in (
        ("true", "The paper's"),
        ("random", "Random"),
        ("unrelated", "Of unrelated vectors"),
    ):
        runs = lab.run(
            {"with": Experiment(replace(SMALL_LATENT, tagging=tagging), policy), "without": without}
        )
        tagged, untagged = (values(seeds, "regret_ratio") for seeds in runs.values())
        ratio = tagged.mean() / untagged.mean()
        if tagging == "true":
            target = (
                f"≤ {MOST_REGRET}, and < 1 with each seed",
                ratio <= MOST_REGRET and all(tagged < untagged),
            )
        else:
            target = f"≤ {1 + ALIKE}", ratio <= 1 + ALIKE
        each = ", ".join(f"{seed:.2f}" for seed in tagged / untagged)
        late = cell(values(runs["with"], "late_regret_ratio"))
        rows.append(
            [
                title,
                cell(tagged),
                late,
                cell(untagged),
                f"{ratio:.2f} ({each})",
                target[0],
                verdict(target[1]),
            ]
        )
    header = ["Tags", "With tags", "Its last quarter", "Without", "Ratio (by seed)", "Target", "Met"]
    page.table("regret", header, rows)


def _whole(data: Path) -> dict[str, Part]:
    names = {"ml-latest-small": MOVIELENS, "HetRec MovieLens": HETREC, "Delicious": DELICIOUS}
    return {title: Part("1+24", data / name, most_clouds=MOST_CLOUDS) for title, name in names.items()}


def _without_slates(world: Part) -> dict[str, Experiment]:
    """Clouds are the same under every kind, unless tags are graded.

    A whole set gets one seed, which only orders tied times and chooses the hidden users.
    """
    seeds = SEEDS[:1] if world.one_in == 1 else SEEDS
    return {
        DEFAULT: Experiment(world, {"kind": "uniform"}, True, "clouds", seeds),
        SMOOTHED: Experiment(world, COUNTS, True, "clouds", seeds),
    }


def _scores(seeds: list[Run]) -> np.ndarray:
    return np.array([values(seeds, measure).mean() for measure in CLOUD_MEASURES])


def _triple(scores: np.ndarray, places: int = 3) -> str:
    return " / ".join(f"{each:.{places}f}" for each in scores)


def clouds(lab: Lab, page: Page, data: Path) -> None:
    """The offline rivals, which are slow to fit, run on the parts alone."""
    runs = {title: lab.run(_without_slates(world)) for title, world in _whole(data).items()}
    runs |= {f"{title}, a part": lab.run(with_clouds(world)) for title, world in parts(data).items()}
    rows = []
    for title, compared in runs.items():
        ours, *rivals = (
            _scores(compared[name]) for name in (DEFAULT, SMOOTHED, *EXPLAINERS) if name in compared
        )
        lead = ours / np.max(rivals, axis=0)
        met = " / ".join(map(verdict, (lead[0] > 1, lead[1] > 1, lead[2] >= LEAST_NDCG)))
        rows.append([title, _triple(ours), _triple(rivals[0]), _triple(lead, 2), met])
    page.table(
        "clouds", ["Precision / recall / NDCG@10", DEFAULT, SMOOTHED, "Ours ÷ the best rival's", "Met"], rows
    )


def guesses(lab: Lab, page: Page, data: Path) -> None:
    """Clouds that are filled to ten, and clouds as they are served by default."""
    rows = []
    for title, world in _whole(data).items():
        full = _without_slates(world)[DEFAULT]
        for min_chance, seeds in lab.run(
            {each: replace(full, min_chance=each) for each in (0.0, CloudsConfig().min_chance)}
        ).items():
            clouds, guessed, right = (
                sum(run.totals[name][-1] for run in seeds) for name in ("clouds", "guesses", "right_guesses")
            )
            shares = f"{guessed / clouds:.1f}", f"{right / guessed:.0%}"
            rows.append([title, f"{min_chance:g}", *shares, _triple(_scores(seeds))])
    header = ["Data", "`min_chance`", "Guesses in a cloud", "Right", "Precision / recall / NDCG@10"]
    page.table("guesses", header, rows)


def hidden_tags(lab: Lab, page: Page, data: Path) -> None:
    worlds = _whole(data) | {f"{title}, a part": world for title, world in parts(data).items()}
    rows = []
    for title, world in worlds.items():
        ours, commonest = map(_scores, lab.run(_without_slates(replace(world, hides_tags=True))).values())
        met = " / ".join(map(verdict, ours > commonest))
        rows.append([title, _triple(ours), _triple(commonest), _triple(ours / commonest, 2), met])
    page.table(
        "hidden-tags", ["Precision / recall / NDCG@10", DEFAULT, "The item's commonest", "Ratio", "Met"], rows
    )
