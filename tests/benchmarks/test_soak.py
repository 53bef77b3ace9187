import numpy as np
import pytest

from benchmarks.growth import grows
from benchmarks.soak import EVER_WRITTEN, MOST_SLATE_COUNTS, SLATE_COUNTS, levels, soak, still_growing
from benchmarks.workload import SLATE

TIMES = np.arange(77)  # as many samples as a default run judges


def test_a_short_soak_keeps_only_the_end_of_the_log(servers, monkeypatch):
    monkeypatch.setenv("SLATELOOP_KAFKA", servers.kafka)
    monkeypatch.setenv("SLATELOOP_DATABASE_URL", servers.database_url)
    run = soak(seconds=2, rate=20, history=1, kind="ucb1")
    assert (run.impressions, run.replay_matches) == (run.requests * SLATE, True)
    assert run.at_rest["log, records"] < run.at_rest["log, records ever written"]
    assert {"worker, MB", "slates, rows"} < levels(run.samples).keys()


def saw_tooth(rng, shortest, longest):
    return 400 * ((TIMES / rng.uniform(shortest, longest) + rng.random()) % 1)


def noise(rng, size):
    """Neighbouring samples are alike, as under a load that comes and goes."""
    return np.convolve(rng.normal(0, size, len(TIMES) + 3), np.ones(4) / 2, "valid")


SERIES = {
    "constant": (False, lambda rng: np.full(len(TIMES), 400)),
    "noisy": (False, lambda rng: 800 + noise(rng, 150)),
    "a quick saw-tooth": (False, lambda rng: 500 + saw_tooth(rng, 2, 10)),
    "a slow saw-tooth": (False, lambda rng: 500 + saw_tooth(rng, 10, 40) + noise(rng, 20)),
    "one step up": (False, lambda rng: 400 + 100 * (rng.integers(77) < TIMES)),
    "shrinking": (False, lambda rng: 800 - 5 * TIMES + noise(rng, 20)),
    "never purged": (True, lambda rng: 920 + 7.5 * TIMES),
    "a leak of 8%": (True, lambda rng: 400 + 0.42 * TIMES + noise(rng, 2)),
    "growing in noise": (True, lambda rng: 800 + 5 * TIMES + noise(rng, 40)),
    "growing under a saw-tooth": (True, lambda rng: 500 + 5 * TIMES + saw_tooth(rng, 2, 9)),
    "ever higher peaks": (True, lambda rng: 500 + (1 + TIMES / 20) * saw_tooth(rng, 2, 9)),
    "growing in steps": (True, lambda rng: 100 + 20 * ((TIMES + rng.integers(15)) // 15)),
}


@pytest.mark.parametrize("name", SERIES)
def test_growth_is_told_from_noise_and_saw_teeth(name):
    (is_growing, make), rng = SERIES[name], np.random.default_rng(0)
    assert sum(grows(make(rng)) == is_growing for _ in range(40)) >= 38


def test_every_table_is_judged_and_the_dashboards_counts_by_their_ceiling():
    def samples(slate_counts):
        rising = {
            "erased_users, rows": 900,
            "item_vectors, rows": 900,
            EVER_WRITTEN: 900,
            SLATE_COUNTS: slate_counts,
        }
        return [
            {name: first + 9 * n for name, first in rising.items()} | {"slates, rows": 7000} for n in TIMES
        ]

    assert still_growing(samples(900)) == ["erased_users, rows", "item_vectors, rows"]
    assert SLATE_COUNTS in still_growing(samples(MOST_SLATE_COUNTS))
