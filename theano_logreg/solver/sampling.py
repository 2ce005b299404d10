"""Pick a sample of large data that stands in for it: for its rank, and for its curvature."""

import functools

import numpy as np

from ..arguments import Array
from .rank import along, independent
from .rows import Block, Rows


@functools.lru_cache(maxsize=16)
def scatter(length: int, count: int) -> Array:
    """Up to `count` positions, one from each equal stretch, so that no order of rows misleads."""
    if count >= length:
        return np.arange(length)
    jittered = np.arange(count) + np.random.default_rng(0).random(count)
    return np.unique((jittered * (length / count)).astype(int))


def sample_size(rows: Rows) -> int:
    """Enough that its Hessian is good to about a tenth, and costs less than a sweep or two."""
    m, n = len(rows), rows.n
    return int(min(max(min(max(m / 40, 25 * n), 60_000 / n**0.5), 8 * n), m / 2))


def _draw(rows: Rows, count: int) -> tuple[Array, Array]:
    """Positions, and how many rows each stands for. A rare class is drawn from on its own."""
    m = len(rows)
    live = np.arange(0) if rows.w is None or rows.w.all() else np.flatnonzero(rows.w)
    index = live[scatter(len(live), count)] if len(live) else scatter(m, count)
    stands_for = np.full(len(index), (len(live) or m) / len(index))
    rare_label = int(rows.y[index].mean() < 0.5)
    if np.mean(rows.y[index] == rare_label) > 0.1:
        return index, stands_for
    rare = live[rows.y[live] == rare_label] if len(live) else np.flatnonzero(rows.y == rare_label)
    chosen, common = rare[scatter(len(rare), count // 3)], rows.y[index] != rare_label
    shares = np.full(len(chosen), len(rare) / max(len(chosen), 1))
    return np.append(index[common], chosen), np.append(stands_for[common], shares)


def sample_and_rank(rows: Rows, among: Array, only_constants: bool) -> tuple[Rows, Array, Array]:
    """A sample, the columns that are independent over all rows, and the others' null vectors.

    What is independent in a sample is independent. What is not is checked against every row,
    and the rows that disagree, such as those of a rare dummy, join the sample.
    """
    if rows.is_small:
        return rows, *independent(rows, among, only_constants)
    index, stands_for = _draw(rows, sample_size(rows))
    for _ in range(6):
        sample = rows.subset(index, stands_for)
        kept, null = independent(sample, among, only_constants)
        if not null.size:
            return sample, kept, null
        missed = np.concatenate(rows.sum(functools.partial(_disagree, rows, null)))
        missed = np.setdiff1d(missed, index, assume_unique=True)
        if not len(missed):
            return sample, kept, null
        chosen = missed[scatter(len(missed), sample_size(rows))]
        index = np.append(index, chosen)
        stands_for = np.append(stands_for, np.full(len(chosen), len(missed) / len(chosen)))
    return rows, *independent(rows, among, only_constants)


def _disagree(rows: Rows, null: Array, block: Block) -> list[Array]:
    return [block.positions[along(rows, block, null).any(axis=1)]]
