"""Aᵀ · diag(weights) · A, which is most of the work in any Hessian."""

import numpy as np

from ..arguments import Array
from .threads import spread_sum

BLOCK_CELLS = 2**17  # 1 MB, which stays in the cache
WORTH_SHARING = 2e7  # products, which take about as long as a few hand-overs between threads


def parts(A: Array) -> list[slice]:
    """Runs of rows whose temporary copies stay in the cache."""
    size = max(BLOCK_CELLS // 2 // (A.shape[1] or 1), 4 * A.shape[1])
    return [slice(i, i + size) for i in range(0, len(A) or 1, size)]


def gram(A: Array, weights: Array | None = None) -> Array:
    if weights is not None and weights.min(initial=0) < 0:
        return (A.T * weights) @ A

    def of(rows: slice) -> Array:
        B = A[rows] if weights is None else A[rows] * np.sqrt(weights[rows])[:, None]
        # NumPy sees the symmetry, and does half the work. With few columns, @ would hold the GIL.
        return np.dot(B.T, B)

    return spread_sum(of, parts(A), is_brief=A.size * A.shape[1] < WORTH_SHARING)
