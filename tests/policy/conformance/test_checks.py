import pytest

from policy import selection
from policy.bandits.registry import BUILT_IN
from policy.conformance import CHECKS, Nonconforming, Subject, checks
from policy.conformance.batch import BATCH_SOLVES
from tests.support.plugins import plugged_in

SUBJECTS = {kind: Subject(kind) for kind in BUILT_IN} | {
    "o3ers-paper": Subject("o3ers", {"variant": "paper"})
}
FOLD = [checks.restarts_change_nothing, checks.batch_size_changes_nothing, checks.followers_score_the_same]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("name", SUBJECTS)
def test_every_kind_conforms(name, check):
    if name == "neural_ucb":
        pytest.importorskip("torch")
    check(SUBJECTS[name])


@pytest.mark.parametrize("check", FOLD)
@pytest.mark.parametrize("kind", ["linucb", "disjoint_linucb", "hybrid_linucb", "ucb1", "neural_ucb"])
def test_a_kind_that_forgets_is_still_a_fold(kind, check):
    ring = {}
    if kind == "neural_ucb":
        pytest.importorskip("torch")
        ring = {"buffer": 100}
    check(Subject(kind, {"half_life": "30m", **ring}))


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("Contrary", checks.beats_random),
        ("Contrary", checks.collinear_updates_match_a_batch_solve),
        ("KeepsStateInAnAttribute", checks.restarts_change_nothing),
        ("WritesWhileScoring", checks.batch_size_changes_nothing),
        ("NeverRefreshesItsCache", checks.batch_size_changes_nothing),
        ("ScoresByTheLearnersClock", checks.followers_score_the_same),
        ("InfiniteForNewItems", checks.scores_are_finite),
    ],
)
def test_a_check_finds_its_fault(fault, check, tmp_path):
    with (
        plugged_in(tmp_path, {"faulty": f"tests.support.faulty_policies:{fault}"}),
        pytest.raises(Nonconforming),
    ):
        check(Subject("faulty"))


def test_a_drift_of_a_thousandth_from_the_batch_solve_is_found(tmp_path):
    with (
        plugged_in(tmp_path, {"faulty": "tests.support.faulty_policies:Drifts"}),
        pytest.raises(Nonconforming, match="batch solve"),
    ):
        checks.collinear_updates_match_a_batch_solve(
            Subject("faulty", batch_solve=BATCH_SOLVES["epsilon_greedy"])
        )


def test_exploring_less_than_is_logged_is_found(monkeypatch):
    def timid(scores, size, epsilon, rng):
        slate = selection.select(scores, size, epsilon / 2, rng)
        claimed = selection.position_probabilities(scores, size, epsilon)[range(size), slate.chosen]
        return slate._replace(probabilities=claimed.tolist())

    monkeypatch.setattr(checks, "select", timid)
    with pytest.raises(Nonconforming, match="standard deviations"):
        checks.probabilities_match_frequencies(Subject("ucb1"))
