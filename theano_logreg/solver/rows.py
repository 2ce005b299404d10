"""The rows of a fit, read in blocks from wherever the caller keeps them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from ..arguments import Array
from ..backend.threads import spread_sum

T = TypeVar("T")
Columns = Array | list[Array]  # a matrix, or its columns

BLOCK_CELLS = 2**17  # cells in a block for NumPy; smaller data are a single block, made once
SAFE_OFFSET = 1e3  # in a score; its rounding is too small to be worth a pass to centre X
CONSTANT = 1e-14  # a deviation below this share of the mean is only rounding


class Block(NamedTuple):
    """Rows of positive weight."""

    A: Array  # a column of ones, then the columns less their centres
    y: Array
    w: Array
    positions: Array


def readable(X: Columns) -> Columns:
    """X itself if its rows or its columns are contiguous; otherwise a copy."""
    if isinstance(X, list):
        return [np.require(column, np.float64, ["C", "A"]) for column in X]
    fine = X.dtype == np.float64 and X.flags.aligned and 8 in X.strides and min(X.strides) > 0
    return X if fine else X.astype(np.float64, order="C")


def _order(X: Columns) -> Literal["C", "F"]:
    """The quicker layout for a block: X's own, unless its rows are very short."""
    return "C" if not isinstance(X, list) and X.strides[1] == 8 and X.shape[1] > 8 else "F"


def centred(X: Columns, index: Array | slice, centre: Array, count: int) -> Array:
    """`count` rows of X less `centre`, after a column of ones."""
    A = np.empty((count, len(centre) + 1), order=_order(X))
    A[:, 0] = 1.0
    if isinstance(X, list):
        for j, column in enumerate(X):
            np.subtract(column[index], centre[j], out=A[:, j + 1])
    else:
        np.subtract(X[index], centre, out=A[:, 1:])
    return A


def scores_of(X: Columns, centre: Array, theta: Array, count: int) -> Array:
    """The rows' scores for each row of `theta`: a vector for one, or else a column for each."""
    if isinstance(X, np.ndarray) and (np.abs(theta[:, 1:]) @ np.abs(centre)).max() < SAFE_OFFSET:
        z = X @ theta[:, 1:].T
        z += theta[:, 0] - theta[:, 1:] @ centre
    else:
        z, size = np.empty((count, len(theta))), BLOCK_CELLS // len(theta.T) + 1
        for i in range(0, count, size):
            out = z[i : i + size]
            out[:] = centred(X, slice(i, i + size), centre, len(out)) @ theta.T
    return z[:, 0] if len(theta) == 1 else z


@dataclass
class Rows:
    """Features, labels and weights. A score is theta[0] + (x − centre) · theta[1:]."""

    X: Columns  # as `readable` returns it
    y: Array  # uint8
    w: Array | None  # a weight of 0 leaves a row out, with no copy of the rest
    centre: Array
    is_sample: bool = False  # made by `subset`: one block, whose X is centred already

    def __len__(self) -> int:
        return len(self.y)

    @property
    def n(self) -> int:
        return len(self.centre) + 1

    @functools.cached_property
    def total(self) -> float:
        return float(len(self) if self.w is None else self.w.sum())

    @functools.cached_property
    def is_small(self) -> bool:
        return self.is_sample or len(self) <= max(BLOCK_CELLS // self.n, 4 * self.n)

    def take(self, index: Array) -> Block:
        """The rows of positive weight among those in `index`, which is in increasing order."""
        index = index if self.w is None else index[self.w[index] > 0]
        w = np.ones(len(index)) if self.w is None else self.w[index]
        return Block(self._terms(index), self.y[index].astype(np.float64), w, index)

    def _terms(self, index: Array) -> Array:
        is_run = len(index) and (np.diff(index) == 1).all()
        at = slice(index[0], index[-1] + 1) if is_run else index
        return centred(self.X, at, self.centre, len(index))

    @functools.cached_property
    def whole(self) -> Block:
        return self.take(np.arange(len(self)))

    def only(self, mask: Array) -> "Rows":
        return replace(self, w=mask * (1.0 if self.w is None else self.w))

    def deviations(self) -> Array:
        """Each column's standard deviation, with a weight as that many rows; 1 if it has none."""
        mean = self.sum(lambda block: block.w @ block.A) / self.total
        found = np.sqrt(self.sum(lambda block: block.w @ (block.A - mean) ** 2) / self.total)[1:]
        return np.where(found > CONSTANT * np.abs(mean[1:] + self.centre), found, 1.0)

    def subset(self, index: Array, stands_for: Array) -> "Rows":
        """A copy of a few rows of positive weight, each weighted for those it stands for."""
        A = np.empty((len(index), self.n), order=_order(self.X))
        for i in range(0, len(index), step := BLOCK_CELLS // (4 * self.n) + 1):
            A[i : i + step] = self._terms(index[i : i + step])  # all at once takes a second copy
        w = stands_for if self.w is None else stands_for * self.w[index]
        sample = Rows(A[:, 1:], self.y[index], w, self.centre, is_sample=True)
        sample.whole = Block(A, sample.y.astype(np.float64), w, np.arange(len(index)))
        return sample

    def sum(self, function: Callable[[Block], T]) -> T:
        """The sum of `function` over blocks. It may be of lists, which joins them in order."""
        if self.is_small:
            return function(self.whole)
        size = max(BLOCK_CELLS // self.n, 2 * self.n)

        def of_block(start: int) -> T:
            return function(self.take(np.arange(start, min(start + size, len(self)))))

        return spread_sum(of_block, range(0, len(self), size))
