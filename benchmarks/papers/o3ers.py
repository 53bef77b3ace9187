"""The O³ERS paper's Figures 3 to 5 and Table 3. Each claim is judged for the preset and for our default."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from benchmarks.papers.lab import COUNTS, Experiment, Lab
from benchmarks.papers.page import ALIKE, Page, cell, values, verdict
from benchmarks.papers.scaled import Part, SmallLatent
from policy.arrays import Floats
from streams.offline.simulation.measures import MEASURES, STEPS
from streams.offline.simulation.plots import Panel

DATA_SETS = MOVIELENS, HETREC, DELICIOUS = (
    "ml-latest-small",
    "hetrec2011-movielens-2k",
    "hetrec2011-delicious-2k",
)
VARIANTS = {"O³ERS as printed": {"kind": "o3ers", "variant": "paper"}, "O³ERS default": {"kind": "o3ers"}}
ABLATIONS = {"without tags": {"tag_weight": 0}, "without exploring": {"alpha": 0}}
TRUE_DIMENSION = 5
DIMENSIONS = (1, 3, 5, 7)
SPARSITIES = (0.0, 0.5, 0.9)
CLOUD_MEASURES = ("precision", "recall", "ndcg")
SMOOTHED = "Smoothed counts"

# The rivals' keys are the best of a small grid on seed 0.
LATENT_PTS = {"kind": "pts", "dimension": 2 * TRUE_DIMENSION, "noise": 0.1, "spread": 0.15}
PTS = {"kind": "pts", "noise": 0.15, "spread": 0.15}
CONTEXTUAL = {"LinUCB †": {"kind": "linucb"}, "hLinUCB †": {"kind": "hlinucb"}}


def _claims(page: Page, name: str, claims: Mapping[str, Callable[[str], ArrayLike]]) -> None:
    rows = ([claim, *(verdict(holds(variant)) for variant in VARIANTS)] for claim, holds in claims.items())
    page.table(f"{name}-claims", ["The paper's claim", *VARIANTS], rows)


def _tagged(data: Path) -> dict[str, Part]:
    return {
        "HetRec MovieLens": Part("1+24", data / HETREC, one_in=6),
        "Delicious": Part("1+24", data / DELICIOUS, one_in=25, of="user"),
    }


def figure_3(lab: Lab, page: Page) -> None:
    world = SmallLatent("latent", dimension=TRUE_DIMENSION, rounds=5_000)
    true = {name: policy | {"dimension": TRUE_DIMENSION} for name, policy in VARIANTS.items()}
    policies = {(name, d): policy | {"dimension": d} for name, policy in true.items() for d in DIMENSIONS}
    policies |= {
        (name, cut): policy | keys for name, policy in true.items() for cut, keys in ABLATIONS.items()
    }
    runs = lab.run({label: Experiment(world, policy) for label, policy in policies.items()})
    pts = lab.run({"PTS": Experiment(world, LATENT_PTS)})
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

    _claims(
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


def figure_4(lab: Lab, page: Page, data: Path) -> None:
    worlds = {
        "MovieLens, with repeats": Part("rated", data / MOVIELENS, one_in=5),
        "MovieLens, without repeats": Part("rated-once", data / MOVIELENS, one_in=5),
        "Delicious": _tagged(data)["Delicious"],
    }
    runs = {}
    for title, world in worlds.items():
        # With clouds, Delicious's runs are Figure 5's too.
        ours = {name: Experiment(world, keys, world.world == "1+24") for name, keys in VARIANTS.items()}
        leaky = {name: Experiment(replace(world, features="leaky-tags"), k) for name, k in CONTEXTUAL.items()}
        plain = {"PTS": Experiment(world, PTS), "Popularity": Experiment(world, COUNTS, clouds=True)}
        runs[title] = lab.run(ours | leaky | plain)
    reward = {(w, name): values(seeds, "reward_ratio") for w in worlds for name, seeds in runs[w].items()}
    page.table(
        "figure-4",
        ["Reward ÷ random's", *worlds],
        ([name, *(cell(reward[world, name]) for world in worlds)] for name in runs["Delicious"]),
    )
    page.plot("figure-4", [Panel("reward_ratio", compared, title) for title, compared in runs.items()])

    def leads(world: str) -> Callable[[str], ArrayLike]:
        best_rival = np.max([reward[world, rival] for rival in (*CONTEXTUAL, "PTS")], axis=0)
        return lambda variant: reward[world, variant] > best_rival

    _claims(page, "figure-4", {f"It beats LinUCB, hLinUCB and PTS on {w}": leads(w) for w in worlds})


def _with_clouds(world: Part) -> dict[str, Experiment]:
    return {
        name: Experiment(world, keys, clouds=True) for name, keys in (VARIANTS | {SMOOTHED: COUNTS}).items()
    }


def figure_5(lab: Lab, page: Page, data: Path) -> None:
    runs = {title: lab.run(_with_clouds(world)) for title, world in _tagged(data).items()}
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

    def leads(title: str, measure: str) -> Callable[[str], ArrayLike]:
        return lambda variant: values(runs[title][variant], measure) > values(runs[title][SMOOTHED], measure)

    claims = {
        f"{MEASURES[m].title} beats the rival's on {t}": leads(t, m) for t in runs for m in CLOUD_MEASURES
    }
    _claims(page, "figure-5", claims)


def table_3(lab: Lab, page: Page, data: Path) -> None:
    worlds, names = _tagged(data), [*VARIANTS, SMOOTHED]
    scores = {
        (title, lost, name, measure): values(seeds, measure, since=0.8)
        for title, world in worlds.items()
        for lost in SPARSITIES
        for name, seeds in lab.run(_with_clouds(replace(world, tag_sparsity=lost))).items()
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
                [scores[title, s, variant, m] / scores[title, s, SMOOTHED, m] for m in CLOUD_MEASURES]
                for s in SPARSITIES
            ]
        )

    claims: dict[str, Callable[[str], ArrayLike]] = {}
    for title in worlds:
        claims[f"It leads in every measure at every sparsity on {title}"] = lambda variant, title=title: (
            lead(title, variant) > 1
        ).all(axis=(0, 1))
        claims[
            f"Its standing against the rival is better at 90% than at 0%, in every measure, on {title}"
        ] = lambda variant, title=title: (lead(title, variant)[-1] > lead(title, variant)[0]).all(axis=0)
    _claims(page, "table-3", claims)
