"""The O³ERS paper's Figures 3 to 5 and Table 3. Each claim is judged for the preset and for our default."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.papers.lab import COUNTS, Experiment, Lab
from benchmarks.papers.page import ALIKE, Page, cell, values, verdict
from benchmarks.papers.scaled import Part, SmallLatent
from policy.arrays import Floats
from streams.offline.simulation.measures import MEASURES, STEPS
from streams.offline.simulation.plots import Panel
from streams.offline.simulation.scenario import Scenario

DATA_SETS = MOVIELENS, HETREC, DELICIOUS = (
    "ml-latest-small",
    "hetrec2011-movielens-2k",
    "hetrec2011-delicious-2k",
)
PRINTED, DEFAULT = "O³ERS as printed", "O³ERS default"
VARIANTS = {PRINTED: {"kind": "o3ers", "variant": "paper"}, DEFAULT: {"kind": "o3ers"}}
ABLATIONS = {"without tags": {"tag_weight": 0}, "without exploring": {"alpha": 0}}
TRUE_DIMENSION = 5
SMALL_LATENT = SmallLatent("latent", dimension=TRUE_DIMENSION, rounds=5_000)
DIMENSIONS = (1, 3, 5, 7)
SPARSITIES = (0.0, 0.5, 0.9)
CLOUD_MEASURES = ("precision", "recall", "ndcg")
SMOOTHED = "Smoothed counts"

# The rivals' keys are the best of a small grid on seed 0.
LATENT_PTS = {"kind": "pts", "dimension": 2 * TRUE_DIMENSION, "noise": 0.1, "spread": 0.15}
CONTEXT_FREE = {
    "PTS": {"kind": "pts", "noise": 0.15, "spread": 0.15},
    "ICTR": {"kind": "ictr"},
    "EFM": {"kind": "efm"},
}
CONTEXTUAL = {"LinUCB †": {"kind": "linucb"}, "hLinUCB †": {"kind": "hlinucb"}, "Bart †": {"kind": "bart"}}
SOCIAL = {"FactorUCB †": {"kind": "factorucb", "dimension": 5, "groups": 1}}
EXPLAINERS = {"EFM": {"kind": "efm"}, "Bart": {"kind": "bart", "regularization": 0.001, "rate": 0.3}}

Claim = Callable[[str], ArrayLike]  # from a variant to whether it holds with each seed


def _experiment(world: Scenario, keys: dict[str, Any], clouds: bool = False) -> Experiment:
    """Only the default needs the stages, for its next-item model and its clouds."""
    is_ours = keys["kind"] == "o3ers" and "variant" not in keys
    return Experiment(world, keys, clouds, "stages" if is_ours or keys == COUNTS else "bare")


def judge(page: Page, name: str, claims: Mapping[str, Claim]) -> None:
    rows = ([claim, *(verdict(holds(variant)) for variant in VARIANTS)] for claim, holds in claims.items())
    page.table(f"{name}-claims", ["The paper's claim", *VARIANTS], rows)


def parts(data: Path) -> dict[str, Part]:
    return {
        "HetRec MovieLens": Part("1+24", data / HETREC, one_in=6),
        "Delicious": Part("1+24", data / DELICIOUS, one_in=25, of="user"),
    }


def figure_3(lab: Lab, page: Page) -> None:
    true = {name: policy | {"dimension": TRUE_DIMENSION} for name, policy in VARIANTS.items()}
    policies = {(name, d): policy | {"dimension": d} for name, policy in true.items() for d in DIMENSIONS}
    policies |= {
        (name, cut): policy | keys for name, policy in true.items() for cut, keys in ABLATIONS.items()
    }
    runs = lab.run({label: _experiment(SMALL_LATENT, policy) for label, policy in policies.items()})
    pts = lab.run({"PTS": _experiment(SMALL_LATENT, LATENT_PTS)})
    regret = {label: values(seeds, "regret_ratio") for label, seeds in runs.items()}
    page.table(
        "figure-3a",
        ["Regret ÷ random's", *(f"d = {d}" for d in DIMENSIONS)],
        ([name, *(cell(regret[name, d]) for d in DIMENSIONS)] for name in VARIANTS),
    )
    families = {
        name: {name: runs[name, TRUE_DIMENSION]} | {f"{name}, {cut}": runs[name, cut] for cut in ABLATIONS}
        for name in VARIANTS
    }
    compared = {label: seeds for family in (*families.values(), pts) for label, seeds in family.items()}
    page.table(
        "figure-3b",
        ["Regret ÷ random's", "Whole run", "Last quarter"],
        (
            [label, *(cell(values(seeds, measure)) for measure in ("regret_ratio", "late_regret_ratio"))]
            for label, seeds in compared.items()
        ),
    )
    random = {"Random": [run.of_random() for run in pts["PTS"]]}
    page.plot("figure-3", [Panel("regret", each | pts | random, name) for name, each in families.items()])

    def full(name: str) -> Floats:
        return regret[name, TRUE_DIMENSION]

    def flattens(name: str) -> ArrayLike:
        first_quarter = [run.curve("regret_ratio")[STEPS // 4] for run in compared[name]]
        return values(compared[name], "late_regret_ratio") < np.divide(first_quarter, 2)

    judge(
        page,
        "figure-3",
        {
            "Too small a dimension costs regret (d = 1 and 3)": lambda v: (
                np.minimum(regret[v, 1], regret[v, 3]) > full(v)
            ),
            "Too large a one does not (d = 7)": lambda v: regret[v, 7] <= (1 + ALIKE) * full(v),
            "Regret is sublinear (the last quarter's is under half the first's)": flattens,
            "Tags lower the regret": lambda v: full(v) < regret[v, "without tags"],
            "Exploring lowers the regret": lambda v: full(v) < regret[v, "without exploring"],
            "Its regret is below PTS's": lambda v: full(v) < values(pts["PTS"], "regret_ratio"),
        },
    )


def ranked(data: Path) -> dict[str, Part]:
    return {
        "MovieLens, with repeats": Part("rated", data / MOVIELENS, one_in=2),
        "MovieLens, without repeats": Part("rated-once", data / MOVIELENS, one_in=2),
        "Delicious, a circle": Part("1+24", data / DELICIOUS, one_in=15, of="contacts", most_clouds=1),
    }


def ranking(world: Part) -> dict[str, Experiment]:
    leaky = CONTEXTUAL | (SOCIAL if world.of == "contacts" else {})
    return (
        {name: _experiment(world, keys) for name, keys in (VARIANTS | CONTEXT_FREE).items()}
        | {name: _experiment(replace(world, features="leaky-tags"), keys) for name, keys in leaky.items()}
        | {"Popularity": _experiment(world, COUNTS)}
    )


def figure_4(lab: Lab, page: Page, data: Path) -> None:
    runs = {title: lab.run(ranking(world)) for title, world in ranked(data).items()}
    reward = {w: {name: values(seeds, "reward_ratio") for name, seeds in runs[w].items()} for w in runs}
    page.table(
        "figure-4",
        ["Reward ÷ random's", *runs],
        (
            [name, *(cell(each[name]) if name in each else "" for each in reward.values())]
            for name in max(reward.values(), key=len)
        ),
    )
    page.plot("figure-4", [Panel("reward_ratio", compared, title) for title, compared in runs.items()])

    def leads(world: str, rivals: Mapping[str, Any]) -> Claim:
        best_rival = np.max([seeds for name, seeds in reward[world].items() if name in rivals], axis=0)
        return lambda variant: reward[world][variant] > best_rival

    groups = {"PTS, ICTR and EFM": CONTEXT_FREE, "the † rivals": CONTEXTUAL | SOCIAL}
    judge(
        page,
        "figure-4",
        {f"It beats {g} on {w}": leads(w, rivals) for g, rivals in groups.items() for w in runs},
    )


def with_clouds(world: Part) -> dict[str, Experiment]:
    compared = VARIANTS | EXPLAINERS | {SMOOTHED: COUNTS}
    return {name: _experiment(world, keys, clouds=True) for name, keys in compared.items()}


def figure_5(lab: Lab, page: Page, data: Path) -> None:
    runs = {title: lab.run(with_clouds(world)) for title, world in parts(data).items()}
    page.table(
        "figure-5",
        ["Data", "Clouds", *(MEASURES[measure].title for measure in CLOUD_MEASURES)],
        (
            [title, name, *(cell(values(seeds, measure)) for measure in CLOUD_MEASURES)]
            for title, compared in runs.items()
            for name, seeds in compared.items()
        ),
    )
    page.plot(
        "figure-5", [Panel(m, compared, title) for title, compared in runs.items() for m in CLOUD_MEASURES]
    )

    def leads(title: str) -> Claim:
        scores = {
            name: np.array([values(seeds, m) for m in CLOUD_MEASURES]) for name, seeds in runs[title].items()
        }
        return lambda variant: (scores[variant] > np.max([scores[r] for r in EXPLAINERS], axis=0)).all(axis=0)

    judge(
        page,
        "figure-5",
        {f"It beats EFM and Bart in every measure on {title}": leads(title) for title in runs},
    )


def table_3(lab: Lab, page: Page, data: Path) -> None:
    worlds, names = parts(data), [*VARIANTS, *EXPLAINERS, SMOOTHED]
    scores = {
        (title, lost, name, measure): values(seeds, measure, since=0.8)
        for title, world in worlds.items()
        for lost in SPARSITIES
        for name, seeds in lab.run(with_clouds(replace(world, tag_sparsity=lost))).items()
        for measure in CLOUD_MEASURES
    }
    page.table(
        "table-3",
        ["Data", "Measure", "Taggings lost", *names],
        (
            [title, MEASURES[m].title, f"{lost:.0%}", *(cell(scores[title, lost, name, m]) for name in names)]
            for title in worlds
            for m in CLOUD_MEASURES
            for lost in SPARSITIES
        ),
    )

    def lead(title: str, variant: str) -> Floats:
        """(sparsities, measures, seeds)"""
        return np.array(
            [
                [
                    scores[title, s, variant, m]
                    / np.max([scores[title, s, r, m] for r in EXPLAINERS], axis=0)
                    for m in CLOUD_MEASURES
                ]
                for s in SPARSITIES
            ]
        )

    claims: dict[str, Claim] = {}
    for title in worlds:
        claims[f"It beats EFM and Bart in every measure at every sparsity on {title}"] = (
            lambda variant, title=title: (lead(title, variant) > 1).all(axis=(0, 1))
        )
        claims[f"Its lead over them is greater at 90% than at 0%, in every measure, on {title}"] = (
            lambda variant, title=title: (lead(title, variant)[-1] > lead(title, variant)[0]).all(axis=0)
        )
    judge(page, "table-3", claims)
