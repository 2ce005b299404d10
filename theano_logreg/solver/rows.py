"""The rows of a fit, read in blocks from wherever the caller keeps them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arguments import Array
from ..backend.gram import BLOCK_CELLS, gram
from ..backend.threads import spread_sum
from .linalg import qr_root
from .terms import Index, Matrix, Terms, as_slice

# Small data are copied once as one block, and every Hessian is exact.
SMALL_ROWS, SMALL_CELLS = 60_000, 3_000_000  # beyond these, a sample's Hessian gains more
DUMMY_CELLS = 5  # a dummy counts as so many cells, since its code is far quicker to read
# On shorter pieces, or fewer, threads lose more in passing the GIL about than they gain.
PIECE_CELLS = 2**19
FEW_PIECES = 3
SAFE_OFFSET = 1e3  # in a score; its rounding is too small to be worth a pass to centre X
CONSTANT = 1e-14  # a deviation below this share of the mean is only rounding

# glibc keeps freed memory up to twice the largest block that it has seen freed (see mallopt).
# Without this one, a small fit spends half its time taking the same pages back from the system.
np.empty(SMALL_CELLS)


class Block(NamedTuple):
    A: Matrix  # a column of ones, then the columns less their centres
    y: Array
    w: Array
    positions: Array | slice

    def margins(self, theta: Array) -> Array:
        """Each row's score, negated where y = 0."""
        return (2 * self.y - 1) * (self.A @ theta)


def over_stretches[T](X: Terms, function: Callable[[range], T]) -> T:
    each = X.stretches(PIECE_CELLS)
    return spread_sum(function, each, is_brief=len(each) <= FEW_PIECES)


def scores_of(X: Terms, centre: Array, theta: Array) -> Array:
    """The rows' scores for each row of `theta`: a vector for one, or else a column for each."""
    weights = theta[0] if len(theta) == 1 else theta.T
    z = np.empty((X.count, *weights.shape[1:]))
    is_matrix = isinstance(X.numbers, np.ndarray) and X.numbers.dtype == float
    if is_matrix and not X.lookups and (np.abs(centre) @ np.abs(weights[1:])).max() < SAFE_OFFSET:
        bias = weights[0] - centre @ weights[1:]
        return np.add(np.matmul(X.numbers, weights[1:], out=z), bias, out=z)

    def fill(at: range) -> int:
        z[as_slice(at)] = X.piece(at, centre) @ weights
        return 0

    over_stretches(X, fill)
    return z


@dataclass
class Rows:
    """Features, labels and weights. A score is theta[0] + (x − centre) · theta[1:]."""

    X: Terms
    y: Array  # uint8
    w: Array | None  # a weight of 0 leaves a row out, with no copy of the rest
    centre: Array

    def __len__(self) -> int:
        return len(self.y)

    @functools.cached_property
    def n(self) -> int:
        return len(self.centre) + 1

    @functools.cached_property
    def total(self) -> float:
        return float(len(self) if self.w is None else self.w.sum())

    @functools.cached_property
    def is_small(self) -> bool:
        cells = len(self) * self.n * (DUMMY_CELLS if self.X.lookups else 1)
        is_few = len(self) <= SMALL_ROWS and cells <= SMALL_CELLS
        return is_few or len(self) <= 4 * self.n

    def live(self) -> Index:
        """The rows of positive weight."""
        return range(len(self)) if self.w is None or self.w.all() else np.flatnonzero(self.w)

    def piece(self, index: Index) -> Block:
        """Some rows, whose dummies stay codes."""
        at = as_slice(index)
        w = np.ones(len(index)) if self.w is None else self.w[at]
        return Block(self._terms(index), self.y[at].astype(np.float64), w, at)

    def take(self, index: Index) -> Block:
        """The same, written out."""
        A, y, w, positions = self.piece(index)
        return Block(np.asarray(A), y, w, positions)

    def _terms(self, index: Index) -> Matrix:
        return self.X.piece(index, self.centre)

    @functools.cached_property
    def whole(self) -> Block:
        return self.take(self.live())

    @functools.cached_property
    def gram(self) -> Array:
        """AᵀA, with no weights."""
        return self.sum(lambda block: gram(block.A))

    def triangle(self, weighted: Callable[[Block], Array]) -> Array:
        """R of the QR factorisation of `weighted` blocks, stacked."""
        each = self.sum(lambda block: [qr_root(weighted(block))])
        return each[0] if len(each) == 1 else qr_root(np.vstack(each))

    def only(self, mask: Array) -> Rows:
        return replace(self, w=mask * (1.0 if self.w is None else self.w))

    def scores(self, theta: Array) -> Array:
        """What `scores_of` gives, from the copy if there is one."""
        if self.is_small and self.w is None:
            return self.whole.A @ (theta[0] if len(theta) == 1 else theta.T)
        return scores_of(self.X, self.centre, theta)

    def margins(self, theta: Array) -> Array:
        """NaN where a row's weight is 0."""
        result = np.full(len(self), np.nan)

        def fill(block: Block) -> int:
            result[block.positions] = block.margins(theta)
            return 0

        self.sum(fill)
        return result

    def deviations(self) -> Array:
        """Each column's standard deviation, with a weight as that many rows; 1 if it has none."""
        mean = self.sum(lambda block: block.w @ block.A) / self.total
        found = np.sqrt(self.sum(lambda block: block.w @ (block.A - mean) ** 2) / self.total)[1:]
        return np.where(found > CONSTANT * np.abs(mean[1:] + self.centre), found, 1.0)

    def sum[T](self, function: Callable[[Block], T]) -> T:
        """The sum of `function` over blocks of the live rows, written out.

        It may be of lists, which joins them in order.
        """
        if self.is_small:
            return function(self.whole)
        live = self.live()
        size = max(BLOCK_CELLS // self.n, 2 * self.n)
        starts = range(0, len(live), size)
        return spread_sum(lambda i: function(self.take(live[i : i + size])), starts)

    def sum_of_pieces[T](self, function: Callable[[Block], T]) -> T:
        """The same, but far quicker on large data: dummies stay codes, and a weight may be 0."""
        if self.is_small:
            return function(self.whole)
        return over_stretches(self.X, lambda at: function(self.piece(at)))
