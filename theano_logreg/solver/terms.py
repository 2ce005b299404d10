"""A design matrix that is never written out: the caller's own columns, and codes for dummies."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array

from ..arguments import READABLE, Array
from ..backend.gram import gram

MOST_COMBINATIONS = 1024  # of the levels of columns that share one code
LOSS_CELLS = 15  # a row's loss takes as much time, and as much of the cache, as so many cells
WIDE = 36  # cells; wider rows get runs up to 4 times as long, as each column costs a call
LONG = 10_000  # rows
SHORT_ROW = 8  # numbers; a block of shorter rows is quicker by column

type Index = Array | range


class Lookup(NamedTuple):
    """Terms that depend only on a code: row i has `table[codes[i]]` at `places`."""

    codes: Array
    table: Array
    places: Array


def merged(lookups: list[Lookup], rows: int) -> list[Lookup]:
    """The same terms in fewer lookups, since each costs a pass whatever its size."""
    result = lookups[:1]
    for codes, table, places in lookups[1:]:
        last = result[-1]
        size = len(table)
        if len(last.table) * size > min(MOST_COMBINATIONS, rows / 50):
            result.append(Lookup(codes, table, places))
            continue
        both = np.hstack([last.table.repeat(size, axis=0), np.tile(table, (len(last.table), 1))])
        result[-1] = Lookup(last.codes * size + codes, both, np.append(last.places, places))
    return result


@dataclass
class Coded:
    """A matrix whose dummies are still codes. It multiplies as the written-out one would."""

    numbers: Array
    places: Array
    lookups: list[Lookup]
    width: int
    __array_ufunc__ = None  # so that NumPy leaves `slopes @ A` to this class

    def __array__(self, *_: object, **__: object) -> Array:
        A = np.empty((self.width, len(self.numbers)))
        A[self.places] = self.numbers.T
        for codes, table, places in self.lookups:
            A[places] = table.T.take(codes, axis=1)
        return A.T

    def __matmul__(self, theta: Array) -> Array:
        z = self.numbers @ theta[self.places]
        for codes, table, places in self.lookups:
            z += (table @ theta[places]).take(codes, axis=0)
        return z

    def __rmatmul__(self, slopes: Array) -> Array:
        if slopes.ndim > 1:
            return np.array([row @ self for row in slopes])
        sums = np.empty(self.width)
        sums[self.places] = slopes @ self.numbers
        for codes, table, places in self.lookups:
            sums[places] = np.bincount(codes, slopes, len(table)) @ table
        return sums

    def __abs__(self) -> Coded:
        return self._each(np.abs)

    def __pow__(self, power: int) -> Coded:
        return self._each(lambda entries: entries**power)

    def _each(self, function: Callable[[Array], Array]) -> Coded:
        lookups = [lookup._replace(table=function(lookup.table)) for lookup in self.lookups]
        return Coded(function(self.numbers), self.places, lookups, self.width)

    def gram(self, weights: Array) -> Array:
        """Aᵀ · diag(weights) · A, from the weight that each pair of codes has."""
        G = np.empty((self.width, self.width))
        G[np.ix_(self.places, self.places)] = gram(self.numbers, weights)
        each = [*self.lookups, Lookup(np.arange(len(weights)), self.numbers, self.places)]
        for a, b in list(itertools.combinations_with_replacement(each, 2))[:-1]:
            pairs = coo_array((weights, (a.codes, b.codes)), (len(a.table), len(b.table)))
            G[np.ix_(a.places, b.places)] = part = a.table.T @ (pairs @ b.table)
            G[np.ix_(b.places, a.places)] = part.T
        return G


type Matrix = Any  # an array, or a Coded one


@dataclass
class Terms:
    """`numbers` fills, in order, the places from 1 that the lookups leave."""

    numbers: Array | list[Array]  # a matrix, or its columns
    count: int  # of rows
    lookups: list[Lookup] = field(default_factory=list)
    categories: list[Array] = field(default_factory=list)  # the places of each one's dummies

    def __post_init__(self) -> None:
        X = self.numbers
        self.numbers = list(map(_readable, X)) if isinstance(X, list) else _readable(X)
        coded = [place for lookup in self.lookups for place in lookup.places]
        self.width = 1 + len(coded) + (len(X) if isinstance(X, list) else X.shape[1])
        self.places = np.array(sorted({*range(self.width)} - {*coded}))

    @property
    def columns(self) -> list[Array]:
        return self.numbers if isinstance(self.numbers, list) else list(self.numbers.T)

    def piece(self, index: Index, centre: Array) -> Matrix:
        """Some rows less the centre, with a column of ones at place 0."""
        X = self.numbers
        at = as_slice(index)
        own = centre[self.places[1:] - 1]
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
        lookups = self.lookups_of(index, centre)
        return Coded(A, self.places, lookups, self.width) if lookups else A

    def lookups_of(self, index: Index, centre: Array) -> list[Lookup]:
        at = as_slice(index)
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


def as_slice(index: Index) -> Array | slice:
    return slice(index.start, index.stop) if isinstance(index, range) else index
