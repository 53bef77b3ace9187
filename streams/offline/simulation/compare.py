"""Policies side by side, each alone with the same visitors."""

from collections.abc import Mapping, Sequence
from itertools import islice

from policy.bandits.registry import kinds
from schemas.config import Config
from schemas.config.loop import EXTERNAL, PolicyConfig
from schemas.errors import UserError, suggest
from streams.offline.simulation.report import Report
from streams.offline.simulation.scenario import Scenario
from streams.offline.simulation.trials import Trial, run_trials


def chosen_policies(config: Config, names: Sequence[str]) -> dict[str, PolicyConfig]:
    """Each name is a configured policy's, or a kind's for its defaults. No names mean all configured."""
    known = {kind: PolicyConfig(kind=kind) for kind in kinds()} | config.policies
    known = {name: policy for name, policy in known.items() if policy.kind != EXTERNAL}
    for name in names:
        if name not in known:
            raise UserError(f"--policy: {name!r} is no policy or kind to simulate; {suggest(name, known)}")
    chosen = {name: known[name] for name in names or config.policies if name in known}
    if not chosen:
        raise UserError("a platform's own ranker can't be simulated; name a kind with --policy")
    return chosen


def alone(config: Config, name: str, policy: PolicyConfig) -> Config:
    return config.model_copy(update={"policies": {name: policy.model_copy(update={"share": 1.0})}})


def compare(
    scenario: Scenario,
    config: Config,
    policies: Mapping[str, PolicyConfig],
    seeds: list[int],
    jobs: int | None,
) -> Report:
    trials = [Trial(scenario, alone(config, *named), seed) for named in policies.items() for seed in seeds]
    trials += [Trial(scenario, config, seed, baseline=True) for seed in seeds]
    runs = iter(list(run_trials(trials, jobs)))
    of_policies = {name: list(islice(runs, len(seeds))) for name in policies}
    popularity = list(runs)
    random = [run.of_random() for run in popularity]
    return Report(scenario.title, seeds, of_policies, {"popularity": popularity, "random": random})
