"""The rows of a fit, read in blocks from wherever the caller keeps them."""

import collections
import contextvars
import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from ..checks import Array
from .formula import Formula
from .modes import can_compile
from .threads import spread

T = TypeVar("T")
Columns = Array | list[Array]  # a matrix, or its columns

BLOCK = 1024  # rows that a kernel takes through the cache at a time
BLOCK_CELLS = 2**17  # cells in a block for NumPy; smaller data are a single block, made once
# Cells, summed over the large fits so far, from which a compiled sweep is worth its wait.
# A process that makes one fit and ends, as the command line does, sets this far higher.
COMPILE_AFTER = contextvars.ContextVar("cells", default=1_500_000)
_cells: dict[Formula, int] = collections.defaultdict(int)


class Block(NamedTuple):
    """Rows of positive weight."""

    A: Array  # a column of ones, then the columns less their centres
    y: Array
    w: Array
    positions: Array


def aligned(rows: int, length: int) -> Array:
    """Zeros that start on a cache line."""
    room = np.zeros(rows * length + 8)
    skip = -room.ctypes.data % 64 // 8
    return room[skip : skip + rows * length].reshape(rows, length)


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


@dataclass
class Rows:
    """Features, labels and weights. A score is theta[0] + (x − centre) · theta[1:]."""

    X: Columns  # as `readable` returns it
    y: Array  # uint8
    w: Array | None  # a weight of 0 leaves a row out, with no copy of the rest
    centre: Array
    is_sample: bool = False  # made by `subset`: one block, whose X is centred already
    _sweeps: dict[Formula, Callable[[Array], Array] | None] = field(default_factory=dict)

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
        run = len(index) and index[-1] - index[0] == len(index) - 1
        at = slice(index[0], index[-1] + 1) if run else index
        w = np.ones(len(index)) if self.w is None else self.w[at]
        A = centred(self.X, at, self.centre, len(index))
        return Block(A, self.y[at].astype(np.float64), w, index)

    @functools.cached_property
    def whole(self) -> Block:
        return self.take(np.arange(len(self)))

    def only(self, mask: Array) -> "Rows":
        return Rows(self.X, self.y, mask * (1.0 if self.w is None else self.w), self.centre)

    def subset(self, index: Array, stands_for: Array) -> "Rows":
        """A copy of a few rows of positive weight, each weighted for those it stands for."""
        A = np.empty((len(index), self.n), order=_order(self.X))
        for i in range(0, len(index), step := BLOCK_CELLS // (4 * self.n) + 1):
            few = index[i : i + step]  # gathering them all at once would take a second copy
            A[i : i + step] = centred(self.X, few, self.centre, len(few))
        w = stands_for if self.w is None else stands_for * self.w[index]
        sample = Rows(A[:, 1:], self.y[index], w, self.centre, is_sample=True)
        sample.whole = Block(A, sample.y.astype(np.float64), w, np.arange(len(index)))
        return sample

    def copy(self) -> "Rows":
        X = [column.copy() for column in self.X] if isinstance(self.X, list) else self.X.copy("K")
        return Rows(X, self.y, None if self.w is None else self.w.copy(), self.centre)

    def sum(self, function: Callable[[Block], T]) -> T:
        """The sum of `function` over blocks. It may be of lists, which joins them in order."""
        if self.is_small:
            return function(self.whole)
        size = max(BLOCK_CELLS // self.n, 2 * self.n)
        starts = range(0, len(self), size)

        def add(starts: range) -> T:
            blocks = (self.take(np.arange(i, min(i + size, len(self)))) for i in starts)
            return functools.reduce(operator.iadd, map(function, blocks))

        share = min(-(-len(starts) // 4), 64)
        shares = [starts[i : i + share] for i in range(0, len(starts), share)]
        return functools.reduce(operator.iadd, spread(add, shares))

    def sweep(self, loss: Formula, theta: Array) -> Array:
        """The total loss and then its gradient, in one array."""
        if loss not in self._sweeps:
            _cells[loss] += len(self) * self.n * (not self.is_sample)
            pays = _cells[loss] >= COMPILE_AFTER.get() and can_compile()
            self._sweeps[loss] = self._compiled(loss) if pays else None
        if compiled := self._sweeps[loss]:
            return compiled(theta)

        def part(block: Block) -> Array:
            values, slopes = loss.value_and_slope(block.A @ theta, block.y)
            return np.concatenate([[block.w @ values], (block.w * slopes) @ block.A])

        return self.sum(part)

    def _compiled(self, loss: Formula) -> Callable[[Array], Array]:
        from .kernels import sweep_kernel

        # Nothing below refers to self, so the rows are freed as soon as the fit lets go of them.
        kernel, X, y, m, n = sweep_kernel(loss), self.X, self.y, len(self), self.n - 1
        if isinstance(X, list):
            columns, stride = np.array([column.ctypes.data for column in X]), 0
        else:
            columns = X.ctypes.data + X.strides[1] * np.arange(n)
            stride = 0 if X.strides[0] == 8 else X.strides[0]
        block = max(16, min(BLOCK, (2**11 if stride else 2**16) // n // 32 * 32))
        # The shares depend on the data alone, so the sum does not vary with the thread count.
        shares = 1 if m * (n + 15) < 2**19 else 2 * (1 + m * n // 2**24)
        share = -(-m // (shares * block)) * block
        centre, weights, ones = *aligned(2, -(-(n + 3) // 8) * 8), np.ones(block)
        centre[:n] = 0 if self.is_sample else self.centre
        w = ones[:0] if self.w is None else self.w

        def part(bias: float, start: int) -> Array:
            z, gradient = aligned(2, max(block + 8, len(centre)))
            data = (columns, stride, centre, bias, weights, y, w)
            sums = kernel(*data, start, min(start + share, m), z, ones, gradient)
            return np.concatenate([sums, gradient[:n]])

        def sweep(theta: Array) -> Array:
            weights[:n] = theta[1:]
            parts = spread(functools.partial(part, theta[0]), range(0, m, share))
            return functools.reduce(operator.iadd, parts)

        return sweep
