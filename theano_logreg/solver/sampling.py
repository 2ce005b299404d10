"""Pick a sample of large data that stands in for it: for its rank, and for its curvature."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from ..arguments import Array
from .rank import along, independent
from .rows import Block, Rows, over_stretches
from .terms import Index, as_slice

RARE_CLASS = 0.1  # a class with a smaller share of the rows is drawn from on its own
OWN_ROWS = 20  # of each class, that carry a column: its curvature then errs by about a sixth
FEW_ROWS = 4  # a column that so few rows of a plain sample carry shows that it will not do
MOST_REPAIRS = 12  # rounds of adding the rows that contradict a sample


@functools.lru_cache(maxsize=16)
def spaced(length: int, count: int) -> Array:
    """Up to `count` positions, one from each equal stretch, so that no order of rows misleads."""
    if count >= length:
        return np.arange(length)
    jittered = np.arange(count) + np.random.default_rng(0).random(count)
    return np.unique((jittered * (length / count)).astype(int))


def spaced_rows(rows: Rows, count: int) -> Array:
    """The same, among the live rows."""
    live = rows.live()
    index = spaced(len(live), count)
    return index if isinstance(live, range) else live[index]


def sample_size(rows: Rows) -> int:
    """Enough that its Hessian is good to about a tenth, and costs less than a sweep or two."""
    m = len(rows)
    n = rows.n
    return int(min(max(min(max(m / 40, 25 * n), 60_000 / n**0.5), 8 * n), m / 2))


@dataclass(kw_only=True)
class Sample(Rows):
    """A copy of the rows of `source` at `index`, each weighted for those that it stands for."""

    source: Rows
    index: Array
    stands_for: Array
    A: Array
    repairs: int = 0
    is_small = True

    @classmethod
    def of(cls, rows: Rows, index: Array, stands_for: Array) -> Sample:
        A, _, w, _ = rows.take(index)
        fields = rows.X, rows.y[index], w * stands_for, rows.centre
        return cls(*fields, source=rows, index=index, stands_for=stands_for, A=A)

    def _terms(self, index: Index) -> Array:
        return self.A[as_slice(index)]

    def lacks(self, mask: Array) -> Array:
        return np.setdiff1d(np.flatnonzero(mask), self.index, assume_unique=True)

    def widened(self, new: Array) -> Sample | None:
        """With some of the source's rows at `new` added; or None if that is no use."""
        if not len(new) or self.repairs == MOST_REPAIRS:
            return None
        chosen = new[spaced(len(new), sample_size(self.source))]
        stands_for = np.append(self.stands_for, np.full(len(chosen), len(new) / len(chosen)))
        wider = self.of(self.source, np.append(self.index, chosen), stands_for)
        return replace(wider, repairs=self.repairs + 1)


def _draw(rows: Rows) -> Sample:
    """Real tables have rare classes, rare levels and heavy tails, where a few rows hold all that is
    known of a column. Such rows get a greater chance, in proportion to their share of it.
    """
    live = len(rows.live())
    count = sample_size(rows)
    index = spaced_rows(rows, count)
    is_uneven = _is_uneven(rows.take(index))
    positive = rows.y[index] > 0
    rare = positive.mean() < 0.5
    is_rare = np.mean(positive == rare) < RARE_CLASS
    if not (is_uneven or is_rare):
        return Sample.of(rows, index, np.full(len(index), live / len(index)))
    bonus = count / 3 / (np.count_nonzero((rows.y > 0) == rare) or 1) if is_rare else 0.0
    if is_uneven:
        totals = rows.sum_of_pieces(lambda block: _by_class(block) @ block.A**2)
        rates = OWN_ROWS / np.where(totals > 0, totals, np.inf)

    def drawn(at: range) -> list[tuple[Array, Array]]:
        chances = count / live + bonus * ((rows.y[as_slice(at)] > 0) == rare)
        if is_uneven:
            block = rows.piece(at)
            chances += np.einsum("ij,ji->i", block.A**2 @ rates.T, _by_class(block))
        if rows.w is not None:
            chances[rows.w[as_slice(at)] == 0] = 0
        chances = np.fmin(chances, 1)
        chosen = np.flatnonzero(np.random.default_rng(at.start).random(len(at)) < chances)
        return [(at.start + chosen, 1 / chances[chosen])]

    return Sample.of(rows, *map(np.concatenate, zip(*over_stretches(rows.X, drawn), strict=True)))


def _is_uneven(block: Block) -> bool:
    squares = block.A**2
    squares *= block.w[:, None]
    return bool((squares.sum(axis=0) <= FEW_ROWS * squares.max(axis=0)).any())


def _by_class(block: Block) -> Array:
    """Each class's weights. A column that gets rows of both will seldom separate the sample."""
    return np.array([block.y == 0, block.y > 0]) * block.w


def sample_and_rank(rows: Rows, among: Array, only_constants: bool) -> tuple[Rows, Array]:
    """A sample, and the columns that are independent over all the rows.

    What is independent in a sample is independent. What is not is checked against every row,
    and the rows that disagree join the sample.
    """
    sample = None if rows.is_small else _draw(rows)
    while sample:
        kept, null = independent(sample, among, only_constants)
        if not null.size or not (missed := sample.lacks(moved_by(rows, null))).size:
            return sample, kept
        sample = sample.widened(missed)
    return rows, independent(rows, among, only_constants)[0]


def moved_by(rows: Rows, directions: Array) -> Array:
    """A mask of the live rows whose scores change along some of the directions."""
    moved = np.zeros(len(rows), bool)

    def fill(block: Block) -> int:
        moved[block.positions] = along(rows, block, directions).any(axis=1) & (block.w > 0)
        return 0

    rows.sum_of_pieces(fill)
    return moved
