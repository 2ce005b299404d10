"""Factor the Gram matrix of a design: quickly where it is well conditioned, by QR where not."""

import numpy as np
from scipy.linalg import lapack

from ..arguments import Array
from ..backend.threads import spread_sum

EPS = float(np.finfo(float).eps)
BLOCK_CELLS = 2**17  # 1 MB, which stays in the cache
WORTH_SHARING = 2e7  # products, which take about as long as a few hand-overs between threads
MOST_INFLATION = 1e8  # of the variances, summed: beyond it, Cholesky has lost half its digits


def parts(A: Array) -> list[slice]:
    """Runs of rows whose temporary copies stay in the cache."""
    size = max(BLOCK_CELLS // 2 // (A.shape[1] or 1), 4 * A.shape[1])
    return [slice(i, i + size) for i in range(0, len(A) or 1, size)]


def gram(A: Array, weights: Array | None = None) -> Array:
    """Aᵀ · diag(weights) · A."""
    if weights is not None and weights.min(initial=0) < 0:
        return (A.T * weights) @ A

    def of(rows: slice) -> Array:
        B = A[rows] if weights is None else A[rows] * np.sqrt(weights[rows])[:, None]
        return B.T @ B  # NumPy sees the symmetry, and does half the work

    return spread_sum(of, parts(A), is_brief=A.size * A.shape[1] < WORTH_SHARING)


def inverse_root(H: Array) -> Array | None:
    """T with T·Tᵀ = H⁻¹, unless H is indefinite or forming it has cost half its digits."""
    if not H.size:
        return H
    R, failed = lapack.dpotrf(H.T)
    if failed:
        return None
    T = lapack.dtrtri(R, overwrite_c=True)[0]
    scaled = (T.T * np.sqrt(H.diagonal())).ravel()  # its square sums the variance inflations
    return T if scaled @ scaled < MOST_INFLATION else None


def qr_root(A: Array) -> Array:
    return np.asarray(np.linalg.qr(A, mode="r"))


def submatrix(H: Array, kept: Array) -> Array:
    return H if len(kept) == len(H) else H[np.ix_(kept, kept)]
