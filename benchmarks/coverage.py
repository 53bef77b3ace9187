"""How often the 95% intervals of `evaluate` cover the truth, in a world where that is known.

    python -m benchmarks.coverage [--runs N]

The real stages serve the recipe site with `thompson` and some exploration. The truth is what each evaluated
policy's own chances would have earned on the same requests.
"""

import argparse
from collections import defaultdict

import numpy as np
from threadpoolctl import threadpool_limits

from policy.estimators.off_policy import Evaluation
from policy.worlds.base import Visit
from policy.worlds.recipes import Recipes
from streams.features.binding import bind_feature_sets
from streams.loop import Loop
from streams.offline.evaluation.evaluator import Evaluator, Logged
from streams.settings import check_config

TARGETS = ("uniform", "linucb")
ESTIMATORS = ("ips", "dr", "snips", "dm", "replay")


def one_run(seed: int, rounds: int, epsilon: float) -> dict[str, tuple[Evaluation, float]]:
    world = Recipes(seed)
    slate = world.settings["slate"] | {"explanation_tags": 0}
    loop = Loop(
        check_config({"slate": slate, "policies": {"main": {"kind": "thompson", "epsilon": epsilon}}})
    )
    targets = check_config(
        {"policies": {kind: {"kind": kind, "share": 1 / len(TARGETS)} for kind in TARGETS}}
    )
    evaluator, truths = Evaluator(targets, bind_feature_sets(targets, None)), defaultdict(list)

    def handle(event):
        handled = loop.handle(event)
        for entry in handled.entries:
            evaluator.learn(entry)
        return handled.answer

    for event in world.events(rounds):
        if not isinstance(event, Visit):
            handle(event)
            continue
        decision, trace = handle(event.request)
        response = event.respond(trace.shown.item_ids)
        rewards = dict(zip(trace.shown.item_ids, response.rewards, strict=True))
        chances = evaluator.judge(Logged(trace, [item["probability"] for item in decision["items"]], rewards))
        item_ids = list(loop.items)
        means = event.means(
            [item_ids[number] for number in np.frombuffer(trace.candidate_numbers, np.uint32)]
        )
        for name, each in chances.items():
            truths[name].append((each @ means).mean())
        for click in response.clicks:
            handle(click)
    return {
        name: (target.estimator.result(), np.mean(truths[name])) for name, target in evaluator.targets.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=101)
    parser.add_argument("--rounds", type=int, default=800)
    parser.add_argument("--epsilon", type=float, default=0.5)
    arguments = parser.parse_args()
    threadpool_limits(1)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.runs)
    runs = [one_run(seed, arguments.rounds, arguments.epsilon) for seed in seeds]
    print(f"| Policy | {' | '.join(ESTIMATORS)} | Median effective sample size | Runs that warned |")
    print("| --- " * (len(ESTIMATORS) + 3) + "|")
    for name in TARGETS:
        results = [run[name] for run in runs]
        covered = (
            np.mean(
                [
                    result.estimates[each].low <= truth <= result.estimates[each].high
                    for result, truth in results
                ]
            )
            for each in ESTIMATORS
        )
        effective = np.median([result.effective_sample_size for result, _ in results])
        warned = sum(bool(result.doubts) for result, _ in results)
        print(f"| {name} | {' | '.join(f'{share:.1%}' for share in covered)} | {effective:,.0f} | {warned} |")


if __name__ == "__main__":
    main()
