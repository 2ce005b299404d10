"""Building blocks for a design matrix: an intercept, polynomial terms and scaling."""

import collections
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import checks
from .checks import Array

MAX_TERMS = 5000  # a Hessian of this size takes 200 MB


def add_intercept(X: Any) -> Array:
    """X with a column of ones in front. A flat X is taken as one column."""
    A = _table(X)
    return np.column_stack([np.ones(len(A)), A])


def map_feature(x1: Any, x2: Any, degree: int = 6) -> Array:
    """The monomials 1, x₁, x₂, x₁², x₁x₂, x₂², … up to `degree`, in the course's order."""
    first = checks.floats(x1, "x1")
    first = checks.vector(first, "x1", first.size, "row")
    second = checks.vector(x2, "x2", first.size, "value of x1")
    terms = monomials(2, checks.whole(degree, "degree", least=1))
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
    made: dict[tuple[int, ...], Any] = {(): 1.0}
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
    columns: list[Any] | None = None

    def __call__(self, X: Any) -> Array:
        if self.columns and hasattr(X, "columns"):
            if missing := [name for name in self.columns if name not in X.columns]:
                raise ValueError(f"X lacks the column(s) {checks.listed(missing)}.")
            X = X[self.columns]
        A = _table(np.atleast_2d(X) if np.ndim(X) < 2 and len(self.shift) > 1 else X)
        if A.shape[1] != len(self.shift):
            raise ValueError(f"X must have {len(self.shift)} column(s); got {A.shape[1]}.")
        return (A - self.shift) / self.scale


def zscore(X: Any) -> Scaling:
    """The scaling that gives X's columns mean 0 and sample standard deviation 1."""
    A = _table(X)
    return _scaling(X, A, A.mean(axis=0), A.std(axis=0, ddof=min(1, len(A) - 1)))


def minmax(X: Any) -> Scaling:
    """The scaling that takes X's columns to the range from 0 to 1."""
    A = _table(X)
    return _scaling(X, A, A.min(axis=0), np.ptp(A, axis=0))


def _scaling(X: Any, A: Array, shift: Array, scale: Array) -> Scaling:
    # A constant column becomes zeros. Its range tells: a column of 0.1 has a std of 1e-17.
    constant = np.ptp(A, axis=0) == 0
    columns = list(X.columns) if hasattr(X, "columns") else None
    return Scaling(np.where(constant, A[0], shift), np.where(constant, 1.0, scale), columns)


def _table(X: Any) -> Array:
    A = checks.floats(X, "X")
    return checks.matrix(A[:, None] if A.ndim == 1 else X)
