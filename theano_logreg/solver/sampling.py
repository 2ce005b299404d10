"""Pick a sample of large data that stands in for it: for its rank, and for its curvature."""

import functools

import numpy as np

from ..arguments import Array
from .rank import along, independent
from .rows import Block, Rows

RARE_CLASS = 0.1  # a class with a smaller share of the rows is drawn from on its own
OWN_ROWS = 40  # a column is known to about a sixth once so many sampled rows carry it
FEW_ROWS = 4  # a column that so few rows of a plain sample carry shows that it will not do
MOST_REPAIRS = 6  # rounds of adding the rows that contradict a sample's rank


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


def _draw(rows: Rows) -> tuple[Array, Array]:
    """Positions, and how many rows each stands for.

    Real tables have rare classes, rare levels and heavy tails, where a few rows hold all that is
    known of a column. Such rows get a greater chance, in proportion to their share of it.
    """
    live = np.arange(len(rows)) if rows.w is None or rows.w.all() else np.flatnonzero(rows.w)
    count = sample_size(rows)
    index = live[scatter(len(live), count)]
    block = rows.take(index)
    squares = block.A**2
    uneven = (block.w @ squares) < FEW_ROWS * (squares * block.w[:, None]).max(axis=0) + 1e-300
    rare = int(block.y.mean() < 0.5)
    is_rare = np.mean(block.y == rare) < RARE_CLASS
    if not (uneven.any() or is_rare):
        return index, np.full(len(index), len(live) / len(index))
    chances = np.full(len(rows), count / len(live))
    if is_rare:
        chances += (rows.y == rare) * (count / 3 / max(int(np.sum(rows.y == rare)), 1))
    if uneven.any():
        totals = rows.sum_of_pieces(lambda piece, _, w: piece.each(np.square).lift(w))
        rates = OWN_ROWS / np.where(totals > 0, totals, np.inf)
        shares = rows.sum_of_pieces(lambda piece, _, w: [w * piece.each(np.square).times(rates)])
        chances += np.concatenate(shares)
    chances = np.fmin(chances[live], 1)
    chosen = np.random.default_rng(0).random(len(live)) < chances
    return live[chosen], 1 / chances[chosen]


def sample_and_rank(rows: Rows, among: Array, only_constants: bool) -> tuple[Rows, Array, Array]:
    """A sample, the columns that are independent over all rows, and the others' null vectors.

    What is independent in a sample is independent. What is not is checked against every row,
    and the rows that disagree join the sample.
    """
    if rows.is_small:
        return rows, *independent(rows, among, only_constants)
    index, stands_for = _draw(rows)
    for _ in range(MOST_REPAIRS):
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
