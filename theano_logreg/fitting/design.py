"""From a user's columns to the model's terms: numbers, their powers, and dummies for text."""

import collections
import itertools
import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .. import checks
from ..backend.rows import Columns, readable
from ..checks import Array
from ..features import expand, monomial_name, monomials, require_few
from ..tables.cells import mostly_numbers

_DATE = re.compile(
    r"\d{1,4}([-/.])(\d\d?|[a-z]{3,9})\1\d{1,4}([ T].*)?|\d\d:\d\d(:\d\d)?|\d\d?:\d\d ?[ap]m"
    r"|\d\d? [a-z]{3,9}\.?,? \d{4}|[a-z]{3,9}\.? \d\d?, \d{4}",
    re.IGNORECASE,
)


class NotAFeature(ValueError):
    """A column of names, IDs or dates."""


@dataclass
class Design:
    """How the columns seen in `fit` become terms, so that new rows get the same ones."""

    columns: list[Any]
    named: bool  # whether they came from a DataFrame, and are to be found by name
    levels: dict[int, list[Any]]  # for each categorical column; the first is the reference
    degree: int
    intercept: bool
    # Powers are taken of x − origin for these columns: year⁶ would leave nothing of a decade.
    origins: dict[int, float] = field(default_factory=dict)

    def _coded(self, j: int) -> int:
        """The first level that has a dummy. Without an intercept, one column codes them all."""
        return int(self.intercept or j != min(self.levels))

    @property
    def _powers(self) -> list[tuple[int, ...]]:
        numeric = [j for j in range(len(self.columns)) if j not in self.levels]
        terms = monomials(len(numeric), self.degree)[len(numeric) :]
        return [tuple(numeric[i] for i in term) for term in terms]

    @property
    def terms(self) -> list[str]:
        """Each column or its dummies, then the products of numeric columns."""
        names, terms = [str(name) for name in self.columns], []
        for j, name in enumerate(names):
            terms += (
                [f"{name}[{v}]" for v in self.levels[j][self._coded(j) :]]
                if j in self.levels
                else [name]
            )
        return terms + [monomial_name(term, names) for term in self._powers]

    def apply(self, X: Any) -> Columns:
        """The terms of some rows. Columns that are float64 already are not copied."""
        if isinstance(X, pd.DataFrame):
            X = self._in_order(X)
        if X.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {X.shape[1]} features, but LogisticRegression is expecting "
                f"{len(self.columns)} features as input: {checks.listed(self.columns)}."
            )
        if not self.levels and self.degree == 1:
            if isinstance(X, np.ndarray):
                if _is_numeric(X.dtype):
                    return readable(X)
            elif X.size < 20_000 and all(map(_is_numeric, X.dtypes)):  # quicker than by column
                return readable(X.to_numpy(np.float64, na_value=np.nan))
        table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False)
        terms, numbers = [], {}
        for j, (_, column) in enumerate(table.items()):
            if j in self.levels:
                terms += _dummies(column, self.columns[j], self.levels[j], self._coded(j))
            else:
                numbers[j] = _numbers(column, self.columns[j])
                terms.append(numbers[j])
        if self.degree > 1 and numbers:
            moved = [x - self.origins[j] if j in self.origins else x for j, x in numbers.items()]
            powers = expand(moved, monomials(len(numbers), self.degree))
            terms += list(powers.T[len(numbers) :])
        return readable(terms) if terms else np.zeros((len(X), 0))

    def unshift(self, theta: Array, size: bool = False) -> Array:
        """Coefficients, intercept first, with the powers of x − origin multiplied out.

        With `size`, every sign is taken as positive, which bounds the rounding in the result.
        """
        if not self.origins:
            return theta
        names = [str(name) for name in self.columns]
        place, result = {name: i for i, name in enumerate(["", *self.terms])}, theta.copy()
        for k, term in enumerate(self._powers, len(theta) - len(self._powers)):
            powers = collections.Counter(term)
            choices = (range(p + 1) if j in self.origins else [p] for j, p in powers.items())
            for kept in list(itertools.product(*choices))[:-1]:
                factor, lower = 1.0, []
                for (j, power), left in zip(powers.items(), kept, strict=True):
                    factor *= math.comb(power, left) * (-self.origins.get(j, 0)) ** (power - left)
                    lower += [j] * left
                result[place[monomial_name(tuple(lower), names)]] += (
                    abs(factor) if size else factor
                ) * theta[k]
        return result

    def _in_order(self, X: pd.DataFrame) -> pd.DataFrame:
        if not self.named or list(X.columns) == self.columns:
            return X
        if missing := [name for name in self.columns if name not in X.columns]:
            raise ValueError(
                f"X lacks the column(s) {checks.listed(missing)}, which the model was fitted on. "
                f"It has {checks.listed(X.columns)}."
            )
        return X[self.columns]

    def require_finite(self, terms: Columns, X: Any) -> None:
        index = X.index if isinstance(X, pd.DataFrame) else None
        columns = terms if isinstance(terms, list) else terms.T
        for name, column in zip(self.terms, columns, strict=True):
            checks.require_finite(column, f"Column {name!r} of X", index)


def as_table(X: Any) -> Any:
    """A DataFrame or a two-dimensional array. The wording is what scikit-learn's checks expect."""
    if hasattr(X, "toarray"):
        raise TypeError("X is a sparse matrix, but dense data is required. Use X.toarray().")
    if isinstance(X, pd.DataFrame):
        X = X.copy(deep=False)  # with copy-on-write, later edits to the caller's do not reach it
        if not X.columns.is_unique:
            twice = X.columns[X.columns.duplicated()]
            raise ValueError(f"X has more than one column named {checks.listed(twice)}.")
    elif hasattr(X, "columns") and hasattr(X, "to_dict"):  # such as a Polars DataFrame
        X = pd.DataFrame({name: np.asarray(X[name]) for name in X.columns})
    else:
        X = np.ma.filled(X.astype(float), np.nan) if np.ma.isMaskedArray(X) else np.asarray(X)
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported: X must hold real numbers.")
    if X.ndim != 2:
        raise ValueError(
            f"X must have one row per sample and one column per feature; got shape {X.shape}. "
            "Reshape your data: reshape(-1, 1) for one feature, reshape(1, -1) for one sample."
        )
    if 0 in X.shape:
        what = "0 feature(s)" if len(X) else "no rows: 0 sample(s)"
        raise ValueError(f"X has {what} (shape={X.shape}) while a minimum of 1 is required.")
    return X


def learn(X: Any, degree: int, intercept: bool, shift: bool) -> Design:
    """The design for a table from `as_table`. It refuses too many terms before making any.

    `shift` allows origins, which leave the fit as it is if it has an intercept and no penalty.
    """
    require_few(X.shape[1], "X")
    named, levels = isinstance(X, pd.DataFrame), {}
    for j, dtype in enumerate(X.dtypes if named else []):
        if not _is_numeric(dtype) and (found := _levels(X.iloc[:, j])) is not None:
            levels[j] = found
    numeric = X.shape[1] - len(levels)
    count = len(monomials(numeric, degree)) if degree > 1 else numeric
    require_few(count + sum(len(v) - 1 for v in levels.values()), "X, with its dummy columns,")
    columns = list(X.columns) if named else [f"x{j + 1}" for j in range(X.shape[1])]
    design = Design(columns, named, levels, degree, intercept)
    for j in range(X.shape[1] if shift and degree > 1 else 0):
        if j not in levels:
            x = _numbers(X.iloc[:, j] if named else pd.Series(X[:, j]), columns[j])
            low, middle, high = np.sort(x)[[len(x) // 20, len(x) // 2, -1 - len(x) // 20]].tolist()
            if math.inf > abs(middle) > 4 * (high - low):
                design.origins[j] = middle
    return design


def _is_numeric(dtype: Any) -> bool:
    return dtype.kind in "fiub"


def _levels(column: pd.Series) -> list[Any] | None:
    """The sorted levels of a categorical column, or None if it holds numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().cat.categories.tolist()
    counts = column.value_counts()
    values, rows = counts.index, counts.sum()
    if column.dtype.kind in "mM" or all(_DATE.fullmatch(str(v)) for v in values[:20]) and rows:
        raise NotAFeature(f"Column {column.name!r} holds dates or times, which are not features.")
    is_number = pd.to_numeric(values.astype(object), errors="coerce").notna()
    # Mostly numbers means a stray word, which `_numbers` will name. But "3+" is a true level.
    words = values[~is_number]
    open_ended = len(words) == 1 and str(words[0]).endswith("+") and len(values) < 10
    if mostly_numbers(counts[is_number], counts[~is_number], words) and not open_ended:
        return None
    if len(values) == rows > 3 or len(values) > min(max(20, rows / 2), 1000):
        raise NotAFeature(
            f"Column {column.name!r} has {len(values):,} different values in {rows:,} rows, such "
            f"as {values[0]!r}: it looks like names or IDs, not categories."
        )
    return sorted(values.tolist(), key=str)


def _numbers(column: pd.Series, name: Any) -> Array:
    if _is_numeric(column.dtype):
        return column.to_numpy(np.float64)
    if column.dtype.kind in "cmM":
        raise ValueError(f"Column {name!r} should hold real numbers; got {column.dtype}.")
    try:
        return column.to_numpy(object, na_value=np.nan).astype(np.float64)
    except ValueError as error:
        raise stray_word(column, name) or error from None


def stray_word(column: pd.Series, name: Any) -> ValueError | None:
    """The error for the first cell of a column that is neither a number nor blank."""
    stray = pd.to_numeric(column.astype(object), errors="coerce").isna() & column.notna()
    if not stray.any():
        return None
    at = int(np.argmax(stray))
    return ValueError(
        f"Column {name!r} should hold numbers, but {checks.row_name(column.index, at)} has "
        f"'{column.iloc[at]}'. Correct it, mark it as missing (--na), or "
        "make the column categorical (--categorical)."
    )


def _dummies(column: pd.Series, name: Any, levels: list[Any], first: int) -> list[Array]:
    codes, seen = pd.factorize(column)
    if codes.min() < 0:
        checks.require_finite(np.where(codes < 0, np.nan, 0), f"Column {name!r}", column.index)
    codes = pd.Index(levels, dtype=object).get_indexer(pd.Index(list(seen), dtype=object))[codes]
    if codes.min() < 0:
        at = int(np.argmin(codes))
        raise ValueError(
            f"Column {name!r} has the level '{column.iloc[at]}' in "
            f"{checks.row_name(column.index, at)}, which the fit never saw. "
            f"It knows {checks.listed(levels)}."
        )
    return [(codes == k).astype(np.float64) for k in range(first, len(levels))]
