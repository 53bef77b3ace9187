import numpy as np
import pytest

from policy.bandits import hybrid_linucb
from policy.bandits.parts.ridge import inverse_root
from policy.base import Sizes
from policy.candidates import Candidates
from policy.conformance import Sandbox, Subject
from policy.conformance.subject import outcome, scores_of, unit
from schemas.log import Item


class Run:
    """A model after random slates with real-valued rewards, and the impressions that it saw."""

    def __init__(self, kind, sizes=(3, 4), items=8, slates=40, **parameters):
        rng = np.random.default_rng(1)
        self.model = Subject(kind, parameters).model(Sizes(*sizes))
        self.items, self.user = unit(rng.normal(size=(items, sizes[1]))), unit(rng.normal(size=sizes[0]))
        ids, self.impressions = [str(n) for n in range(items)], []
        self.candidates = Candidates.of(ids, self.items)
        for slate in range(slates):
            user, rewards = unit(rng.normal(size=sizes[0])), rng.normal(size=5)
            shown = rng.choice(items - 1, 5, replace=False)  # the last item stays unseen
            self.model.apply(
                outcome(str(slate), 0, "u", user, [ids[n] for n in shown], self.items[shown], rewards)
            )
            self.impressions += [(user, item, reward) for item, reward in zip(shown, rewards, strict=True)]

    def scores(self):
        return scores_of(self.model, "u", self.user, self.candidates)


def lifted(*vectors):
    return np.concatenate([[1.0], *vectors]) / np.sqrt(1 + len(vectors))


@pytest.mark.parametrize("sizes", [(3, 4), (32, 64), (1, 1)])
def test_linucb_equals_a_batch_ridge_solve(sizes):
    run = Run("linucb", sizes, alpha=0.7, regularization=2.0)
    x = np.array([lifted(user, run.items[item]) for user, item, _ in run.impressions])
    inverse = np.linalg.inv(x.T @ x + 2 * np.eye(x.shape[1]))
    theta = inverse @ x.T @ [reward for *_, reward in run.impressions]
    asked = [lifted(run.user, item) for item in run.items]
    assert run.scores() == pytest.approx(
        [a @ theta + 0.7 * np.sqrt(a @ inverse @ a) for a in asked], abs=1e-6
    )


def test_disjoint_linucb_equals_a_ridge_solve_for_each_item():
    run = Run("disjoint_linucb", alpha=0.7)
    asked, expected = lifted(run.user), []
    for arm in range(8):
        own = [(lifted(user), reward) for user, item, reward in run.impressions if item == arm]
        inverse = np.linalg.inv(0.1 * np.eye(4) + sum(np.outer(x, x) for x, _ in own))
        theta = inverse @ sum((reward * x for x, reward in own), np.zeros(4))
        expected.append(asked @ theta + 0.7 * np.sqrt(asked @ inverse @ asked))
    assert run.scores() == pytest.approx(expected, abs=1e-6)


def test_hybrid_linucb_equals_the_block_form_of_li_et_al():
    run, inv = Run("hybrid_linucb", alpha=0.7, regularization=2.0), np.linalg.inv
    a0, b0 = 2 * np.eye(20), np.zeros(20)
    arms = [(2 * np.eye(4), np.zeros((4, 20)), np.zeros(4)) for _ in range(8)]
    for user, item, reward in run.impressions:  # Algorithm 2, lines 17 to 23
        a, big_b, b = arms[item]
        x, z = lifted(user), np.kron(lifted(user), lifted(run.items[item]))
        a0 += big_b.T @ inv(a) @ big_b
        b0 += big_b.T @ inv(a) @ b
        a += np.outer(x, x)
        big_b += np.outer(x, z)
        b += reward * x
        a0 += np.outer(z, z) - big_b.T @ inv(a) @ big_b
        b0 += reward * z - big_b.T @ inv(a) @ b
    x, beta, expected = lifted(run.user), inv(a0) @ b0, []
    for item, (a, big_b, b) in zip(run.items, arms, strict=True):  # lines 12 to 14
        z, through = np.kron(x, lifted(item)), big_b.T @ inv(a) @ x
        s = z @ inv(a0) @ z - 2 * z @ inv(a0) @ through + x @ inv(a) @ x + through @ inv(a0) @ through
        expected.append(z @ beta + x @ inv(a) @ (b - big_b @ beta) + 0.7 * np.sqrt(s))
    assert run.scores() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("alpha", [0.1, 1.0])
def test_hybrid_linucb_skips_widths_only_below_the_top(alpha, monkeypatch):
    run = Run("hybrid_linucb", (32, 24), items=300, slates=300, alpha=alpha)
    pruned = run.scores()
    monkeypatch.setattr(hybrid_linucb, "EXACT", 300)
    exact = run.scores()
    top = np.argsort(-exact)[:32]
    assert np.argsort(-pruned)[:32].tolist() == top.tolist()
    assert pruned[top] == pytest.approx(exact[top], abs=1e-6)
    assert (pruned < exact - 1e-4).any()


def test_hybrid_linucb_places_new_items_by_taste_at_the_default_sizes():
    rng = np.random.default_rng(0)
    tastes, genres = rng.normal(size=(3, 32)), rng.normal(size=(3, 64))
    items = {f"{age} {n}": genres[n] for age in ("old", "new") for n in range(3)}
    shop = Sandbox("hybrid_linucb", items, {str(n): tastes[n] for n in range(3)})
    for user in range(3):
        shop.show(str(user), {f"old {n}": n == user for n in range(3)}, times=60)
    assert [shop.ranking(str(n))[:2] for n in range(3)] == [[f"old {n}", f"new {n}"] for n in range(3)]
    assert sum(len(row.data) for row in shop.model.state.rows()) < 500_000


def test_a_hybrid_item_keeps_its_history_when_its_features_change():
    run = Run("hybrid_linucb", alpha=0.0)
    for n in range(200):
        run.model.apply(outcome(str(n), 0, "u", run.user, ["0"], run.items[0], [5.0]))
    run.items[0] = run.items[7]
    run.model.apply(Item("0", 0, 0.0, 0.0, vectors={"conformance": run.items[0].tobytes()}))
    assert run.scores()[0] > 4 > run.scores()[7]


def test_a_joint_model_ranks_alike_for_all_users():
    items, users = {"boots": [1, 0], "sandals": [0, 1]}, {"ann": [1, 0], "bob": [0, 1]}
    shop = Sandbox("linear_epsilon_greedy", items, users)
    shop.show("ann", {"boots": 1, "sandals": 0}, times=20)
    shop.show("bob", {"boots": 0, "sandals": 1}, times=10)
    assert shop.ranking("ann") == shop.ranking("bob") == ["boots", "sandals"]


def test_items_with_and_without_features_are_ranked_together():
    shop = Sandbox("linucb", {"best": [0, 0], "good": [1, 0], "poor": [0, 0], "worst": [0, 1]})
    shop.show("ann", {"best": 0.9, "good": 0.6, "poor": 0.3, "worst": 0}, times=50)
    assert shop.ranking("ann") == ["best", "good", "poor", "worst"]


def test_sums_that_swamp_the_regularization_still_invert():
    assert np.isfinite(inverse_root(np.full(6, 1e18), 3, 1e-6)).all()
