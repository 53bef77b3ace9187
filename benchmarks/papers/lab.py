"""Runs experiments over the reported seeds, and keeps the finished ones."""

import hashlib
import json
from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.papers.recorded import Driver, RecordedTrial
from benchmarks.papers.scaled import scaled
from policy.bandits.registry import parameters_of
from streams.offline.simulation.measures import CLOUD, Run
from streams.offline.simulation.scenario import Scenario
from streams.offline.simulation.trials import Trial, run_trials
from streams.settings import check_config

SEEDS = (101, 102, 103)
COUNTS = {"kind": "counts"}  # stands for greedy popularity with smoothed-count clouds

K = TypeVar("K", bound=Hashable)


@dataclass(frozen=True)
class Experiment:
    scenario: Scenario
    policy: dict[str, Any]
    clouds: bool = False  # they cost time, and change no slate
    driver: Driver = "stages"
    seeds: tuple[int, ...] = SEEDS
    min_chance: float = 0.0  # of a guessed tag

    def trial(self, seed: int, scale: float) -> RecordedTrial:
        baseline = self.policy == COUNTS
        policy = {"kind": "uniform"} if baseline else self.policy
        slate, clouds = {"explanation_tags": CLOUD * self.clouds}, {"min_chance": self.min_chance}
        config = check_config({"slate": slate, "clouds": clouds, "policies": {"p": policy}})
        return RecordedTrial(scaled(self.scenario, scale), config, seed, baseline, self.driver)


@dataclass
class Lab:
    cache: Path
    scale: float = 1.0
    rerun: tuple[str, ...] = ()  # kinds, or "all"
    jobs: int | None = None
    most_seeds: int = len(SEEDS)
    cpu_seconds: dict[Path, float] = field(default_factory=dict)  # of each run that was asked for

    def run(self, experiments: Mapping[K, Experiment]) -> dict[K, list[Run]]:
        self.cache.mkdir(parents=True, exist_ok=True)
        files: dict[K, list[Path]] = {}
        due: dict[Path, Trial] = {}
        for label, experiment in experiments.items():
            stale = not {"all", experiment.policy["kind"]}.isdisjoint(self.rerun)
            for seed in experiment.seeds[: self.most_seeds]:
                trial = experiment.trial(seed, self.scale)
                file = self._file(trial)
                files.setdefault(label, []).append(file)
                if not file.exists() or (stale and file not in self.cpu_seconds):
                    due[file] = trial
        for file, run in zip(due, run_trials(list(due.values()), self.jobs), strict=True):
            partial = file.with_suffix(".partial")
            partial.write_text(json.dumps(asdict(run)))
            partial.replace(file)
        return {label: [self._read(file) for file in seeds] for label, seeds in files.items()}

    def _file(self, trial: RecordedTrial) -> Path:
        """Named after all that goes into the run but the code, so a changed default is run again."""
        config = trial.config
        parameters = parameters_of("p", config.policies["p"])
        what = (
            trial.scenario,
            trial.seed,
            trial.baseline,
            trial.driver,
            config.slate.explanation_tags,
            config.clouds,
            parameters,
        )
        digest = hashlib.sha256(repr(what).encode()).hexdigest()[:16]
        return self.cache / f"{config.policies['p'].kind}-{digest}.json"

    def _read(self, file: Path) -> Run:
        run = Run(**json.loads(file.read_text()))
        self.cpu_seconds[file] = run.cpu_seconds
        return run
