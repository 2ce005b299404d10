"""A design matrix that is never written out: the caller's own columns, and codes for dummies."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arguments import READABLE, Array

MOST_COMBINATIONS = 1024  # of the levels of columns that share one code
LOSS_CELLS = 15  # a row's loss takes as much time, and as much of the cache, as so many cells
WIDE = 36  # cells; wider rows get runs up to 4 times as long, as each column costs a call
LONG = 10_000  # rows
SHORT_ROW = 8  # numbers; a block of shorter rows is quicker by column


class Lookup(NamedTuple):
    """Terms that depend only on a code: row i has `table[codes[i]]` at `places`."""

    codes: Array
    table: Array
    places: Array


def merged(lookups: list[Lookup], rows: int) -> list[Lookup]:
    """The same terms in fewer lookups, since each costs a pass whatever its size."""
    result = lookups[:1]
    for codes, table, places in lookups[1:]:
        last, size = result[-1], len(table)
        if len(last.table) * size > min(MOST_COMBINATIONS, rows / 50):
            result.append(Lookup(codes, table, places))
            continue
        both = np.hstack([last.table.repeat(size, axis=0), np.tile(table, (len(last.table), 1))])
        result[-1] = Lookup(last.codes * size + codes, both, np.append(last.places, places))
    return result


class Piece(NamedTuple):
    """Some rows of a design less its centre, with a column of ones at place 0."""

    numbers: Array
    places: Array
    lookups: list[Lookup]
    width: int

    def dense(self) -> Array:
        if not self.lookups:
            return self.numbers
        A = np.empty((self.width, len(self.numbers)))
        A[self.places] = self.numbers.T
        for codes, table, places in self.lookups:
            A[places] = table.T.take(codes, axis=1)
        return A.T

    def times(self, theta: Array) -> Array:
        """A · θ."""
        z = self.numbers @ theta[self.places]
        for codes, table, places in self.lookups:
            z += (table @ theta[places]).take(codes, axis=0)
        return z

    def lift(self, slopes: Array) -> Array:
        """Aᵀ · slopes."""
        sums = np.empty(self.width)
        sums[self.places] = slopes @ self.numbers
        for codes, table, places in self.lookups:
            sums[places] = np.bincount(codes, slopes, len(table)) @ table
        return sums

    def each(self, function: np.ufunc) -> "Piece":
        """The function of every entry."""
        lookups = [lookup._replace(table=function(lookup.table)) for lookup in self.lookups]
        return self._replace(numbers=function(self.numbers), lookups=lookups)


@dataclass
class Terms:
    """`numbers` fills, in order, the places from 1 that the lookups leave."""

    numbers: Array | list[Array]  # a matrix, or its columns
    count: int  # of rows
    lookups: list[Lookup] = field(default_factory=list)

    def __post_init__(self) -> None:
        X = self.numbers
        self.numbers = list(map(_readable, X)) if isinstance(X, list) else _readable(X)
        coded = [place for lookup in self.lookups for place in lookup.places]
        self.width = 1 + len(coded) + (len(X) if isinstance(X, list) else X.shape[1])
        self.places = np.array(sorted({*range(self.width)} - {*coded}))

    @property
    def columns(self) -> list[Array]:
        return self.numbers if isinstance(self.numbers, list) else list(self.numbers.T)

    def piece(self, index: Array | range, centre: Array) -> Piece:
        X, at, own = self.numbers, _as_index(index), centre[self.places[1:] - 1]
        by_row = not isinstance(X, list) and X.strides[1] == X.itemsize and X.shape[1] > SHORT_ROW
        A = np.empty((len(index), len(self.places)), order="C" if by_row else "F")
        A[:, 0] = 1.0
        if isinstance(X, list):
            for column, middle, out in zip(X, own, A.T[1:], strict=True):
                np.subtract(column[at], middle, out=out, dtype=float)
        elif X.flags.f_contiguous and not isinstance(index, range):  # X[at] would go row by row
            np.subtract(X.T.take(index, axis=1).T, own, out=A[:, 1:])
        else:
            np.subtract(X[at], own, out=A[:, 1:])
        return Piece(A, self.places, self.lookups_of(index, centre), self.width)

    def lookups_of(self, index: Array | range, centre: Array) -> list[Lookup]:
        at = _as_index(index)
        return [Lookup(c[at].astype(np.intp), t - centre[p - 1], p) for c, t, p in self.lookups]

    def stretches(self, cells: int) -> list[range]:
        """The rows in runs of about so much work."""
        size = cells // min(len(self.places) + LOSS_CELLS, max(WIDE, len(self.places) // 4)) + 1
        return [range(i, min(i + size, self.count)) for i in range(0, self.count, size)]


def _readable(X: Array) -> Array:
    """Most whole numbers are small counts or codes. A byte each is far quicker to read again."""
    if X.dtype == np.int64 and len(X) > LONG and 0 <= np.bitwise_or.reduce(X, axis=None) < 256:
        return X.astype(np.uint8)
    return X if X.dtype in READABLE and X.flags.aligned else X.astype(np.float64)


def _as_index(index: Array | range) -> Array | slice:
    return slice(index.start, index.stop) if isinstance(index, range) else index
