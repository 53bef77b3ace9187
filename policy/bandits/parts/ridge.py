"""Ridge regression from its sums: gram = XᵀX and moment = Xᵀr.

Sums don't drift as an updated inverse does, and a correction is just one more term of `moment`.
A symmetric matrix is packed: its lower triangle, row after row.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack

from policy.arrays import Floats
from policy.compiled import kernel


def blank_sums(size: int) -> dict[str, Any]:
    return {"gram": np.zeros(size * (size + 1) // 2), "moment": np.zeros(size)}


def inverse_root(gram: Floats, size: int, regularization: float) -> Floats:
    """The upper triangular R with R Rᵀ = (gram + λI)⁻¹."""
    while True:
        # Our packed lower triangle is LAPACK's packed upper one.
        matrix, _ = lapack.dtpttr(size, gram)
        matrix.flat[:: size + 1] += regularization
        factor, failed = lapack.dpotrf(matrix, overwrite_a=True)
        if not failed:
            root: Floats = lapack.dtrtri(factor, overwrite_c=True)[0]
            return root
        regularization *= 10  # it was lost in the rounding of far larger sums


@kernel
def add_rows(gram: Floats, x: Floats) -> None:
    """gram += xᵀx. Four rows of x go in at once, since the time goes to reading and writing `gram`."""
    count, size = x.shape
    fours = count - count % 4
    for j in range(size):
        start = j * (j + 1) // 2
        out = gram[start : start + j + 1]
        for n in range(0, fours, 4):
            a, b, c, d = x[n, j], x[n + 1, j], x[n + 2, j], x[n + 3, j]
            for k in range(j + 1):
                out[k] += a * x[n, k] + b * x[n + 1, k] + c * x[n + 2, k] + d * x[n + 3, k]
        for n in range(fours, count):
            a = x[n, j]
            for k in range(j + 1):
                out[k] += a * x[n, k]


# LAPACK takes longer to call than these small matrices take to solve.
@kernel
def cholesky(gram: Floats, regularization: float, size: int) -> Floats:
    """The lower triangular L with L Lᵀ = A = gram + λI."""
    lower = np.zeros((size, size))
    at = 0
    for j in range(size):
        for k in range(j + 1):
            left = gram[at]
            at += 1
            for m in range(k):
                left -= lower[j, m] * lower[k, m]
            # `left` is below zero on the diagonal only by rounding.
            lower[j, k] = left / lower[k, k] if k < j else np.sqrt(max(left, 0.0) + regularization)
    return lower


@kernel
def substitute(lower: Floats, b: Floats, out: Floats) -> None:
    """out = (L Lᵀ)⁻¹ b."""
    for j in range(len(b)):
        left = b[j]
        for k in range(j):
            left -= lower[j, k] * out[k]
        out[j] = left / lower[j, j]
    for j in range(len(b) - 1, -1, -1):
        out[j] = known = out[j] / lower[j, j]
        for k in range(j):
            out[k] -= known * lower[j, k]


@kernel
def solve_for(gram: Floats, regularization: float, b: Floats, out: Floats) -> None:
    """out = (gram + λI)⁻¹ b."""
    substitute(cholesky(gram, regularization, len(b)), b, out)
