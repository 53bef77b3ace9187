"""A ridge regression for each item, on the user alone: x = [1; user] / √2, so that ‖x‖ ≤ 1.

An item's own features never vary within its regression, so the intercept stands for them.
"""

import numpy as np

from policy.arrays import Floats, Rows, Vectors
from policy.bandits.parts.forgetting import Forgetting, last_learned
from policy.bandits.parts.ridge import blank_sums, cholesky, solve_for, substitute
from policy.base import Feedback
from policy.candidates import Candidates
from policy.compiled import kernel
from policy.state import State


def with_intercept(vectors: Vectors) -> Floats:
    """[1; v] / √2 of a vector, or of each row."""
    x = np.ones((*vectors.shape[:-1], 1 + vectors.shape[-1]))
    x[..., 1:] = vectors
    return x * 2**-0.5


class Arms:
    """For scoring it keeps each item's `theta` = A⁻¹b and packed `inverse` = A⁻¹, by row.

    They are worked out when an item is first a candidate after a change.
    """

    def __init__(self, user_size: int, state: State, regularization: float, half_life: float | None) -> None:
        self._size, self._regularization = 1 + user_size, regularization
        self._sums = state.table("arms", "item", blank_sums(self._size))
        self._clock = state.table("arms_clock", "shared", {})
        self._forgetting = Forgetting(half_life)
        self._changed: set[str] | None = None
        self._step = 0.0
        self._solved = np.zeros(0, np.bool_)
        self.theta = np.zeros((0, self._size))
        # Scoring is bound by reading these from memory, and only widths need them.
        self.inverse = np.zeros((0, self._sums["gram"].shape[1]), np.float32)

    def touch(self, feedback: Feedback) -> tuple[Rows, Rows]:
        """The places in `feedback` that can be learned, and their rows. A correction needs its impression."""
        sums, ids = self._sums, feedback.item_ids
        self._clock.touch()
        places = [n for n in range(len(ids)) if not feedback.correction or ids[n] in sums.index]
        rows = [self._forgetting.touch(sums, ids[n]) for n in places]
        return np.array(places, np.intp), np.array(rows, np.intp)

    def add(self, rows: Rows, x: Floats, rewards: Floats, correction: bool) -> None:
        self._sums["moment"][rows] += rewards[:, None] * x
        if not correction:
            square = packed_outer(x, 1.0)
            for row in rows.tolist():
                self._sums["gram"][row] += square

    def project(self, rows: Rows, x: Floats) -> tuple[Floats, Floats]:
        """For each touched row v = A⁻¹x and the mean v·b, in full precision."""
        v = np.empty((len(rows), self._size))
        for n, row in enumerate(rows.tolist()):
            solve_for(self._sums["gram"][row], self._regularization, x, v[n])
        return v, (v * self._sums["moment"][rows]).sum(axis=1)

    def solved_rows(self, candidates: Candidates) -> Rows:
        """The candidates' rows in `theta` and `inverse`."""
        sums, now = self._sums, last_learned(self._clock)
        self._discard_stale(now)
        rows = sums.lookup(candidates)
        for row in set(rows[~self._solved[rows]].tolist()):
            kept = self._forgetting.kept(sums["touched"][row], now)
            gram, moment = kept * sums["gram"][row], kept * sums["moment"][row]
            _solve(gram, moment, self._regularization, self.theta[row], self.inverse[row])
            self._solved[row] = True
        return rows

    def _discard_stale(self, now: float) -> None:
        if self._changed is None:
            # Not before now: a model that never scores would never empty the set.
            self._changed = self._sums.watch()
        if (room := len(self._sums.data)) > len(self._solved):
            more = (0, room - len(self._solved))
            self._solved = np.pad(self._solved, more)
            self.theta, self.inverse = (
                np.pad(self.theta, (more, (0, 0))),
                np.pad(self.inverse, (more, (0, 0))),
            )
        if self._step != (step := self._forgetting.step(now)):
            self._step = step
            self._solved[:] = False
        for key in self._changed:
            if row := self._sums.find(key):
                self._solved[row] = False
        self._changed.clear()


@kernel
def packed_outer(x: Floats, off_diagonal: float) -> Floats:
    """x xᵀ, packed. With `off_diagonal` = 2, its dot product with a packed P is xᵀPx."""
    out = np.empty(len(x) * (len(x) + 1) // 2)
    at = 0
    for j in range(len(x)):
        for k in range(j + 1):
            out[at] = x[j] * x[k] * (1.0 if j == k else off_diagonal)
            at += 1
    return out


@kernel
def _solve(gram: Floats, moment: Floats, regularization: float, theta: Floats, inverse: Vectors) -> None:
    size = len(moment)
    lower = cholesky(gram, regularization, size)
    substitute(lower, moment, theta)
    root = np.zeros((size, size))  # L⁻¹
    full = np.zeros((size, size))  # A⁻¹ = L⁻ᵀ L⁻¹
    for j in range(size):
        root[j, j] = 1 / lower[j, j]
        for k in range(j):
            factor = lower[j, k] / lower[j, j]
            for m in range(size):
                root[j, m] -= factor * root[k, m]
        for k in range(j + 1):
            factor = root[j, k]
            for m in range(size):
                full[k, m] += factor * root[j, m]
    at = 0
    for j in range(size):
        for k in range(j + 1):
            inverse[at] = full[j, k]
            at += 1
