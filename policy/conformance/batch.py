"""What our linear and tabular kinds should score, solved from the whole history at once.

It shares no arithmetic with them: each is a least-squares problem, solved by QR.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from policy.arrays import Floats, Vectors
from policy.conformance.subject import BatchSolve, History

# Each impression's row of the regression, from [1; user], [1; item] and the item's one-hot vector.
Design = Callable[[Floats, Floats, Floats], Floats]


def _outer(a: Floats, b: Floats) -> Floats:
    return (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)


def _joint(user: Floats, item: Floats, arm: Floats) -> Floats:
    return np.asarray(np.hstack([user, item[:, 1:]]) / math.sqrt(3))


def _disjoint(user: Floats, item: Floats, arm: Floats) -> Floats:
    return _outer(arm, user) / math.sqrt(2)


def _hybrid(user: Floats, item: Floats, arm: Floats) -> Floats:
    return np.hstack([_outer(user, item) / 2, _disjoint(user, item, arm)])


def _ridge(design: Design) -> BatchSolve:
    def solve(parameters: Any, history: History, user: Vectors) -> Floats:
        count = len(history.item_vectors)

        def rows(users: Vectors, items: Any) -> Floats:
            ones = np.ones((len(items), 1))
            return design(
                np.hstack([ones, users]), np.hstack([ones, history.item_vectors[items]]), np.eye(count)[items]
            )

        asked, seen = rows(np.tile(user, (count, 1)), np.arange(count)), rows(history.users, history.items)
        q, r = np.linalg.qr(np.vstack([seen, parameters.regularization**0.5 * np.eye(seen.shape[1])]))
        mean = asked @ np.linalg.solve(r, history.rewards @ q[: len(seen)])
        width = np.linalg.norm(np.linalg.solve(r.T, asked.T), axis=0)
        return np.asarray(mean + getattr(parameters, "alpha", 0) * width)

    return solve


def _epsilon_greedy(parameters: Any, history: History, user: Vectors) -> Floats:
    reward = np.bincount(history.items, history.rewards)
    return np.asarray((parameters.initial_value + reward) / (1 + np.bincount(history.items)))


def _ucb1(parameters: Any, history: History, user: Vectors) -> Floats:
    n = np.bincount(history.items)
    mean = np.bincount(history.items, history.rewards) / n
    return np.asarray(mean + parameters.alpha * np.sqrt(2 * np.log(n.sum()) / n))


BATCH_SOLVES: dict[str, BatchSolve] = {
    "linucb": _ridge(_joint),
    "linear_epsilon_greedy": _ridge(_joint),
    "disjoint_linucb": _ridge(_disjoint),
    "hybrid_linucb": _ridge(_hybrid),
    "epsilon_greedy": _epsilon_greedy,
    "ucb1": _ucb1,
}
