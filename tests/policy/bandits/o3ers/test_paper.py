"""`variant = "paper"` against a plain transcription of Algorithm 1, Lemma 1 and Equation 8."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.linalg import det, inv

from policy.bandits.o3ers.paper import DELTA, RATE
from policy.bandits.o3ers.starts import uniform_starts
from policy.bandits.registry import parameters_of
from policy.candidates import Candidates, KeyIndex, Keys
from policy.conformance import Sandbox
from schemas.config.loop import PolicyConfig
from schemas.errors import UserError
from schemas.log import Tagging, TagUse

D, LAMBDA = 3, 0.7
USERS, ITEMS, TAGS = ["ann", "bob", "cy"], ["a", "b", "c", "d", "never shown"], ["x", "y", "z"]


class Algorithm1:
    def __init__(self):
        self.t, self.users, self.items, self.tags = 0, {}, {}, {}
        ridge, zero = LAMBDA * np.eye(D), np.zeros(D)
        for key, start in zip(USERS, uniform_starts("users", USERS, 2 * D), strict=True):
            self.users[key] = SimpleNamespace(
                A=ridge, a=zero, m=start[:D], C=ridge, c=zero, g=start[D:], NN=ridge, SS=ridge
            )
        for key, start in zip(ITEMS, uniform_starts("items", ITEMS, 2 * D), strict=True):
            self.items[key] = SimpleNamespace(
                B=ridge, b=zero, n=start[:D], D=ridge, d=zero, h=start[D:], MM=ridge, SS=ridge
            )
        for key, start in zip(TAGS, uniform_starts("tags", TAGS, 2 * D), strict=True):
            self.tags[key] = SimpleNamespace(E=LAMBDA * np.eye(2 * D), e=np.zeros(2 * D), s=start)

    def round(self, user, item, r_rec=None, tags=(), r_exp=None):
        u, a = self.users[user], self.items[item]
        m, g, n, h = u.m, u.g, a.n, a.h
        for v in (self.tags[tag] for tag in tags):
            s_u, s_a, mn = v.s[:D], v.s[D:], np.concatenate([m, n])
            v.E = v.E + np.outer(mn, mn)
            v.e = v.e + r_exp * mn
            v.s = inv(v.E) @ v.e
            u.A, u.SS = u.A + np.outer(s_u, s_u), u.SS + np.outer(s_u, s_u)
            u.a = u.a + (r_exp - n @ s_a) * s_u
            a.B, a.SS = a.B + np.outer(s_a, s_a), a.SS + np.outer(s_a, s_a)
            a.b = a.b + (r_exp - m @ s_u) * s_a
        if r_rec is not None:
            self.t += 1
            u.A, u.NN = u.A + np.outer(n, n), u.NN + np.outer(n, n)
            u.a = u.a + (r_rec - g @ h) * n
            a.B, a.MM = a.B + np.outer(m, m), a.MM + np.outer(m, m)
            a.b = a.b + (r_rec - g @ h) * m
            u.C = u.C + np.outer(h, h)
            u.c = u.c + (r_rec - m @ n) * h
            a.D = a.D + np.outer(g, g)
            a.d = a.d + (r_rec - m @ n) * g
            u.g, a.h = inv(u.C) @ u.c, inv(a.D) @ a.d
        u.m, a.n = inv(u.A) @ u.a, inv(a.B) @ a.b

    def ucb(self, user, item, alpha):
        u, a = self.users[user], self.items[item]
        drift = 2 / LAMBDA**0.5 * RATE * (1 - RATE**self.t) / (1 - RATE)

        def shared(whole, *parts):
            roots = sum(np.sqrt(np.log(det(whole) ** 0.5 / (det(part) ** 0.5 * DELTA))) for part in parts)
            return roots + 2 * drift + LAMBDA**0.5

        personal = drift + np.sqrt(D * np.log((1 + self.t / LAMBDA) / DELTA)) + LAMBDA**0.5
        lemma = [shared(u.A, u.SS, u.NN), shared(a.B, a.SS, a.MM), personal, personal]
        norms = [np.sqrt(x @ inv(M) @ x) for x, M in ((a.n, u.A), (u.m, a.B), (a.h, u.C), (u.g, a.D))]
        return u.m @ a.n + u.g @ a.h + np.dot(lemma if alpha is None else [alpha] * 4, norms)


@pytest.mark.parametrize(
    ("alpha", "tag_weight"),
    [(None, 1), (0.5, 1), (0, 1), (None, 0)],
    ids=["lemma 1", "constant alpha", "without exploring", "without tags"],
)
def test_it_equals_the_transcription(alpha, tag_weight):
    shop = Sandbox(
        "o3ers",
        ITEMS,
        variant="paper",
        dimension=D,
        regularization=LAMBDA,
        alpha=alpha,
        tag_weight=tag_weight,
    )
    paper, rng = Algorithm1(), np.random.default_rng(0)
    for _ in range(60):
        user, (first, second, tagged) = (
            str(rng.choice(USERS)),
            rng.choice(ITEMS[:4], 3, replace=False).tolist(),
        )
        rewards = {first: rng.normal(), second: float(rng.integers(2))}
        shop.show(user, rewards)
        for item, reward in rewards.items():
            paper.round(user, item, reward)
        tags, reward = rng.choice(TAGS, 2, replace=False).tolist(), rng.random()
        shop.model.apply(Tagging(user, tagged, 0.0, [TagUse(tag, tag, 1, 0) for tag in tags], reward))
        if tag_weight:
            paper.round(user, tagged, tags=tags, r_exp=reward)
        for user in USERS:
            assert shop.scores(user) == pytest.approx({item: paper.ucb(user, item, alpha) for item in ITEMS})
    if tag_weight:
        item = Candidates.of(["a"], np.zeros((1, 1), np.float32)).take(np.zeros(len(TAGS), np.intp))
        tags = Keys(KeyIndex(list(TAGS)), np.arange(len(TAGS)))
        fit = shop.model.policy.tag_affinity("ann", np.zeros(1, np.float32), item, tags)
        pair = np.concatenate([paper.users["ann"].m, paper.items["a"].n])
        assert fit == pytest.approx([pair @ paper.tags[tag].s for tag in TAGS])


def test_it_refuses_to_forget():
    with pytest.raises(UserError, match="never forgets"):
        parameters_of("main", PolicyConfig(variant="paper", half_life="1d"))
