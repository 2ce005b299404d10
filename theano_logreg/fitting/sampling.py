"""Pick a sample of large data that stands in for it: for its rank, and for its curvature."""

import functools

import numpy as np

from ..backend.rows import Block, Rows
from ..checks import Array
from .linalg import along, independent, unit_vectors

WIDE = 150  # from this many terms, even a sample's Hessian costs several sweeps of all the rows


@functools.lru_cache(maxsize=8)
def _jitter(count: int) -> Array:
    return np.arange(count) + np.random.default_rng(0).random(count)


def scatter(length: int, count: int) -> Array:
    """Up to `count` positions, one from each equal stretch, so that no order of rows misleads."""
    if count >= length:
        return np.arange(length)
    positions = (_jitter(count) * (length / count)).astype(int)
    return positions[np.diff(positions, prepend=-1) > 0]


def sample_size(rows: Rows) -> int:
    if rows.n > WIDE:
        return 2 * rows.n + 100
    return int(min(max(len(rows) / 40, 25 * rows.n), 60_000 / rows.n**0.5, len(rows) / 2))


def _draw(rows: Rows) -> tuple[Array, Array]:
    """Positions, and how many rows each stands for. A rare class is drawn from on its own."""
    count, m = sample_size(rows), len(rows)
    live = np.arange(0) if rows.w is None or rows.w.all() else np.flatnonzero(rows.w)
    index = live[scatter(len(live), count)] if len(live) else scatter(m, count)
    stands_for = np.full(len(index), (len(live) or m) / len(index))
    rare_label = int(rows.y[index].mean() < 0.5)
    if np.mean(rows.y[index] == rare_label) > 0.1:
        return index, stands_for
    rare = np.flatnonzero(rows.y == rare_label)
    chosen, common = rare[scatter(len(rare), count // 3)], rows.y[index] != rare_label
    shares = np.full(len(chosen), len(rare) / max(len(chosen), 1))
    return np.append(index[common], chosen), np.append(stands_for[common], shares)


def sample_and_rank(rows: Rows, among: Array, penalised: bool) -> tuple[Rows, Array, Array]:
    """A sample, the columns that are independent over all rows, and the others' null vectors.

    What is independent in a sample is independent. What is not is checked against every row,
    and the rows that disagree, such as those of a rare dummy, join the sample. A penalty shares
    a coefficient among duplicates, so then only constant columns are redundant.
    """
    if rows.is_small:
        return rows, *_rank(rows, among, penalised)
    index, stands_for = _draw(rows)
    for _ in range(6):
        sample = rows.subset(index, stands_for)
        kept, null = _rank(sample, among, penalised)
        if not null.size:
            return sample, kept, null
        missed = np.concatenate(rows.sum(functools.partial(_disagree, rows, null)))
        missed = np.setdiff1d(missed, index, assume_unique=True)
        if not len(missed):
            return sample, kept, null
        chosen = missed[scatter(len(missed), sample_size(rows))]
        index = np.append(index, chosen)
        stands_for = np.append(stands_for, np.full(len(chosen), len(missed) / len(chosen)))
    return rows, *_rank(rows, among, penalised)


def _disagree(rows: Rows, null: Array, block: Block) -> list[Array]:
    return [block.index[along(rows, block, null).any(axis=1)]]


def _rank(rows: Rows, among: Array, penalised: bool) -> tuple[Array, Array]:
    if not penalised:
        return independent(rows, among)
    varies = rows.sum(lambda block: block.A.any(axis=0))[among]
    return among[varies], unit_vectors(rows.n, among[~varies])
