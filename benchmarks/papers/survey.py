"""The bandit survey's Table 4.2, in the feed with the built-in click model."""

import numpy as np

from benchmarks.papers.lab import Experiment, Lab
from benchmarks.papers.page import Page, alike, cell, values, verdict
from policy.arrays import Floats
from streams.offline.simulation.plots import Panel
from streams.offline.simulation.scenario import Scenario

ROUNDS = 3_000
CONTEXTUAL = {
    "linear_epsilon_greedy": "Linear ε-greedy",
    "linucb": "LinUCB",
    "disjoint_linucb": "Disjoint LinUCB",
    "hybrid_linucb": "Hybrid LinUCB",
    "neural_ucb": "NeuralUCB",
}
CONTEXT_FREE = {"epsilon_greedy": "Tabular ε-greedy", "thompson": "Thompson sampling", "ucb1": "UCB1"}
OURS = {"o3ers": "O³ERS, our default (not in the survey)"}
NAMES = CONTEXTUAL | CONTEXT_FREE | OURS


def experiments() -> dict[tuple[str, bool], Experiment]:
    """By kind, and whether it is given image vectors."""
    feeds = {
        False: Scenario("feed", features="no-images", rounds=ROUNDS),
        True: Scenario("feed", rounds=ROUNDS),
    }
    return {
        (kind, images): Experiment(feed, {"kind": kind})
        for kind in NAMES
        for images, feed in feeds.items()
        if not (images and kind in CONTEXT_FREE)
    }


def table_4_2(lab: Lab, page: Page) -> None:
    runs = lab.run(experiments())
    runs["random", False] = [run.of_random() for run in runs["ucb1", False]]
    names = NAMES | {"random": "Random"}
    rates = {key: 100 * values(seeds, "reward_rate") for key, seeds in runs.items()}
    regrets = {key: values(seeds, "regret") for key, seeds in runs.items()}
    page.table(
        "table-4.2",
        ["Policy", "Clicks (%)", "Clicks (%), with images", "Regret", "Regret, with images"],
        (
            [name]
            + [
                cell(figures[kind, images]) if (kind, images) in figures else ""
                for figures in (rates, regrets)
                for images in (False, True)
            ]
            for kind, name in names.items()
        ),
    )

    def panel(title: str, kinds: list[str], images: bool) -> Panel:
        return Panel("reward_rate", {names[kind]: runs[kind, images] for kind in kinds}, title)

    page.plot(
        "survey",
        [
            panel("Without image vectors", [*CONTEXTUAL, *OURS], False),
            panel("With image vectors", [*CONTEXTUAL, *OURS], True),
            panel("Context-free", [*CONTEXT_FREE, "random"], False),
        ],
    )
    page.table("survey-claims", ["The survey's claim", "Reproduced?"], _claims(rates))


def _claims(rates: dict[tuple[str, bool], Floats]) -> list[tuple[str, str]]:
    plain = {kind: rates[kind, False] for kind in CONTEXTUAL | CONTEXT_FREE}
    seeing = plain | {kind: rates[kind, True] for kind in CONTEXTUAL}
    worst, joint = np.min([*plain.values()], axis=0), ("linucb", "linear_epsilon_greedy")
    claims = {
        **{
            f"Image vectors raise the clicks of {CONTEXTUAL[kind]}": seeing[kind] > plain[kind]
            for kind in CONTEXTUAL
            if kind != "disjoint_linucb"
        },
        "They don't change Disjoint LinUCB's": alike(seeing["disjoint_linucb"], plain["disjoint_linucb"]),
        "LinUCB and linear ε-greedy do alike": np.all(
            [alike(each[joint[0]], each[joint[1]]) for each in (plain, seeing)], axis=0
        ),
        "Without images, Hybrid LinUCB is best": plain["hybrid_linucb"] == np.max([*plain.values()], axis=0),
        "With images, NeuralUCB is best": seeing["neural_ucb"] == np.max([*seeing.values()], axis=0),
        "Without images, tabular ε-greedy and Thompson sampling beat both joint linear policies": (
            np.minimum(plain["epsilon_greedy"], plain["thompson"]) > np.maximum(*(plain[k] for k in joint))
        ),
        "UCB1 is worst": plain["ucb1"] == worst,
    }
    return [(claim, verdict(holds)) for claim, holds in claims.items()]
