"""Building blocks for a design matrix: an intercept, polynomial terms and scaling."""

from __future__ import annotations

import collections
import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from . import arguments
from .arguments import Array

MAX_TERMS = 5000  # a Hessian of this size takes 200 MB


def add_intercept(X: ArrayLike) -> Array:
    """X with a column of ones in front. A flat X is taken as one column.

    >>> tl.add_intercept([5, 7])
    array([[1., 5.],
           [1., 7.]])
    """
    A = arguments.matrix(X, flat=True)
    return np.column_stack([np.ones(len(A)), A])


def map_feature(x1: ArrayLike, x2: ArrayLike, degree: int = 6) -> Array:
    """The monomials 1, x₁, x₂, x₁², x₁x₂, x₂², … in the course's order, as columns.

    Args:
        x1, x2: two columns of numbers.
        degree: the highest power.

    >>> tl.map_feature([2], [3], degree=2)
    array([[1., 2., 3., 4., 6., 9.]])
    """
    first = arguments.floats(x1, "x1")
    first = arguments.vector(first, "x1", first.size, "row")
    second = arguments.vector(x2, "x2", first.size, "value of x1")
    terms = monomials(2, arguments.whole(degree, "degree", least=1))
    return expand([first, second], [(), *terms])


def require_few(terms: int, cause: str) -> None:
    if terms > MAX_TERMS:
        count = f"{terms:,}" if terms < 10**12 else "over a trillion"
        raise ValueError(f"{cause} gives {count} terms, and the limit is {MAX_TERMS:,}.")


def monomials(columns: int, degree: int) -> list[tuple[int, ...]]:
    """Each term as the columns that it multiplies: (0, 0, 1) is x₁²x₂."""
    count = math.comb(columns + degree, columns) - 1
    require_few(count, f"degree {degree} on {columns} column(s)")
    return [
        term
        for power in range(1, degree + 1 if columns else 1)
        for term in itertools.combinations_with_replacement(range(columns), power)
    ]


def monomial_name(term: tuple[int, ...], names: Sequence[str]) -> str:
    powers = collections.Counter(term).items()
    return "*".join(names[j] if power == 1 else f"{names[j]}^{power}" for j, power in powers)


def expand(columns: Sequence[Array], terms: list[tuple[int, ...]]) -> Array:
    """A column for each term. Each is an earlier term times one column."""
    A = np.empty((len(columns[0]), len(terms)), order="F")
    made: dict[tuple[int, ...], Array | float] = {(): 1.0}
    with np.errstate(over="ignore", invalid="ignore"):
        for term, out in zip(terms, A.T, strict=True):
            last = columns[term[-1]] if term else 1.0
            made[term] = np.multiply(made[term[:-1]], last, out=out)
    return A


@dataclass(frozen=True, eq=False)
class Scaling:
    """Call it on any rows to get (X − shift) / scale, with the figures of the rows it came from."""

    shift: Array
    scale: Array
    columns: list[Hashable] | None = None

    def __call__(self, X: ArrayLike) -> Array:
        rows = arguments.table(
            np.atleast_2d(X) if np.ndim(X) < 2 <= len(self.shift) else X, flat=True
        )
        if self.columns and np.ndim(X) == 2 and not isinstance(rows, np.ndarray):
            if missing := [name for name in self.columns if name not in rows.columns]:
                raise ValueError(f"X lacks the column(s) {arguments.listed(missing)}.")
            rows = rows[self.columns]
        A = arguments.matrix(rows)
        if A.shape[1] != len(self.shift):
            raise ValueError(f"X must have {len(self.shift)} column(s); got {A.shape[1]}.")
        return (A - self.shift) / self.scale


def zscore(X: ArrayLike) -> Scaling:
    """The scaling that gives X's columns mean 0 and sample standard deviation 1.

    >>> scale = tl.zscore([1, 2, 3])
    >>> scale([5])
    array([[3.]])
    """
    A = arguments.matrix(X, flat=True)
    return _scaling(X, A, A.mean(axis=0), A.std(axis=0, ddof=min(1, len(A) - 1)))


def minmax(X: ArrayLike) -> Scaling:
    """The scaling that takes X's columns to the range from 0 to 1.

    >>> scale = tl.minmax([10, 30])
    >>> scale([15])
    array([[0.25]])
    """
    A = arguments.matrix(X, flat=True)
    return _scaling(X, A, A.min(axis=0), np.ptp(A, axis=0))


def _scaling(X: ArrayLike, A: Array, shift: Array, scale: Array) -> Scaling:
    # A constant column becomes zeros. Its range tells: a column of 0.1 has a std of 1e-17.
    constant = np.ptp(A, axis=0) == 0
    columns = list(X.columns) if hasattr(X, "columns") else None
    return Scaling(np.where(constant, A[0], shift), np.where(constant, 1.0, scale), columns)
