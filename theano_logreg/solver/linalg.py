"""Factor the Gram matrix of a design: quickly where it is well conditioned, by QR where not."""

import numpy as np
from scipy.linalg import lapack

from ..arguments import Array

EPS = float(np.finfo(float).eps)
MOST_INFLATION = 1e8  # of the variances, summed: beyond it, Cholesky has lost half its digits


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
