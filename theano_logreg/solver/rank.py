"""Find the columns that are constant, or a combination of earlier ones."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from ..arguments import Array
from .linalg import EPS, MOST_INFLATION, inverse_root, submatrix
from .rows import Block, Rows

RANK_CUTOFF = 1e-12  # a column with less than this share of its own is redundant
MOST_ROUNDING = 0.25  # as a share of what is a column's own; with more, QR must decide
RIDGE = 1e-11  # a share well above the rounding of a Gram matrix, and below any plain column's own


def without_outliers(A: Array) -> Array:
    """Shrink outlying rows, which would drown the others. Rank and separation do not change."""
    typical = np.median(np.abs(A[:: len(A) // 200 + 1]), axis=0) if len(A) else np.zeros(A.shape[1])
    size = np.abs(A[:, typical > 0] / typical[typical > 0]).max(axis=1, initial=1)
    return A / size[:, None]


def independent(rows: Rows, among: Array, only_constants: bool = False) -> tuple[Array, Array]:
    """Of the columns `among`, those that are no combination of earlier ones.

    Also a null vector for each of the others, as the columns of a matrix. A penalty shares a
    coefficient among duplicates, so with one, `only_constants` are redundant.
    """
    sizes = np.sqrt(rows.gram.diagonal())
    if not np.isfinite(sizes).all():
        raise FloatingPointError
    rounding = _rounding(sizes, rows.centre)
    varies = among[is_varied := sizes[among] > 2 * rounding[among]]
    if only_constants or not len(varies):
        kept = varies
        null = np.zeros((rows.n, 0))
    elif found := _plainly(rows, varies, rounding):
        kept, null = found
    else:
        R = rows.triangle(lambda block: without_outliers(block.A))
        kept, null = _one_by_one(R, varies, _rounding(np.linalg.norm(R, axis=0), rows.centre))
    constant = np.arange(rows.n)[:, None] == among[~is_varied]
    return kept, np.concatenate([null, constant], axis=1)


def _plainly(rows: Rows, among: Array, rounding: Array) -> tuple[Array, Array] | None:
    """By Cholesky, if each column is largely its own or exactly a combination. QR is far slower."""
    G = rows.gram
    H = submatrix(rows.gram, among)
    R, failed = lapack.dpotrf(H + np.diag(RIDGE * H.diagonal()))
    is_own = R.diagonal() ** 2 > H.diagonal() / MOST_INFLATION
    kept, others = among[is_own], among[~is_own]
    T = None if failed else inverse_root(submatrix(G, kept))
    if T is None or (rounding[kept] @ np.abs(T)).max() > MOST_ROUNDING:
        return None
    null = np.eye(rows.n)[:, others]
    if len(others):
        null[kept] = -T @ (T.T @ G[np.ix_(kept, others)])
        is_earlier = np.arange(rows.n)[:, None] <= others
        null = _cleaned(null * is_earlier, np.sqrt(G.diagonal()), kept, T)
        if rows.sum(lambda block: int(along(rows, block, null, RANK_CUTOFF).any())):
            return None
    return kept, null


def _rounding(sizes: Array, centre: Array) -> Array:
    """The rounding that a column came with grows with its offset, which centring has hidden."""
    return EPS * (sizes + np.abs(np.concatenate([[0], centre])) * sizes[0])


def _one_by_one(R: Array, among: Array, rounding: Array) -> tuple[Array, Array]:
    """Gram-Schmidt in the user's order, so that the later of two duplicates is the one named."""
    Q, U = np.zeros((len(R), len(R)), order="F"), np.zeros((len(R), len(R)))
    kept: list[int] = []
    null = []
    sizes = np.linalg.norm(R, axis=0)
    for j in among:
        k = len(kept)
        own = R[:, j]
        shared = np.zeros(k)
        for _ in range(2):  # once leaves too much behind
            overlap = own @ Q[:, :k]
            own, shared = own - Q[:, :k] @ overlap, shared + overlap
        vector = np.zeros(R.shape[1])
        vector[j] = 1
        vector[kept] = -solve_triangular(U[:k, :k], shared, check_finite=False)
        length = np.linalg.norm(own)
        if k < len(R) and length > max(RANK_CUTOFF * sizes[j], 2 * np.abs(vector) @ rounding):
            Q[:, k] = own / length
            U[:k, k] = shared
            U[k, k] = length
            kept.append(j)
        else:
            null.append(vector)
    found = np.array(kept, dtype=int)
    T = np.linalg.inv(U[: len(kept), : len(kept)])
    return found, _cleaned(np.reshape(null, (-1, R.shape[1])).T, sizes, found, T)


def _cleaned(null: Array, sizes: Array, kept: Array, T: Array) -> Array:
    """Without the entries that are only rounding, which would seem to move rows of a rare level.

    T is the inverse root of the kept columns' Gram matrix. The less of a column is its own, the
    more rounding its entry has.
    """
    own = sizes.copy()
    own[kept] = np.maximum(1 / np.linalg.norm(T, axis=1), sizes[kept] / MOST_INFLATION**0.5)
    return np.where(np.abs(null) * own[:, None] > RANK_CUTOFF * sizes @ np.abs(null), null, 0)


def along(rows: Rows, block: Block, null: Array, cutoff: float = 100 * RANK_CUTOFF) -> Array:
    """block.A @ null, with what is only rounding set to 0."""
    A = block.A
    offsets = np.abs(np.append(0, rows.centre)) @ np.abs(null)
    if isinstance(A, np.ndarray):
        used = np.flatnonzero(null.any(axis=1))
        A = A[:, used]
        null = null[used]
    product = A @ null
    noise = cutoff * (abs(A) @ np.abs(null)) + 8 * EPS * offsets
    return np.where(np.abs(product) > noise, product, 0.0)
