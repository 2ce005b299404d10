"""From a user's columns to the model's terms: numbers, their powers, and dummies for text."""

import collections
import itertools
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from .. import arguments
from ..arguments import Array, Table
from ..features import expand, monomial_name, monomials, require_few
from ..solver.terms import Lookup, Terms, merged
from .columns import Factor, as_numbers, codes, factor, is_numeric, levels_of

FEW_CELLS = 600_000  # a smaller DataFrame is quicker to copy whole than to read by column
FAR_OFFSET = 4  # a column whose middle is this many spreads from 0 has its powers taken about it


@dataclass
class Design:
    """How the columns seen in `fit` become terms, so that new rows get the same ones."""

    columns: list[Hashable]
    named: bool  # whether they came from a DataFrame, and are to be found by name
    levels: dict[int, list[Hashable]]  # for each categorical column; the first is the reference
    degree: int
    intercept: bool
    # Powers are taken of x − origin for these columns: year⁶ would leave nothing of a decade.
    origins: dict[int, float] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)  # the terms of declared levels with no rows

    def has_reference(self, j: int) -> bool:
        """Whether the first level has no dummy. Without an intercept, one column codes them all."""
        return self.intercept or j != min(self.levels)

    @property
    def constant(self) -> list[str]:
        """The categorical columns that have one level, and so no term."""
        single = (j for j, levels in self.levels.items() if len(levels) == 1)
        return [str(self.columns[j]) for j in single if self.has_reference(j)]

    @property
    def _powers(self) -> list[tuple[int, ...]]:
        if self.degree == 1:
            return []
        numeric = [j for j in range(len(self.columns)) if j not in self.levels]
        terms = monomials(len(numeric), self.degree)[len(numeric) :]
        return [tuple(numeric[i] for i in term) for term in terms]

    @property
    def terms(self) -> list[str]:
        """Each column or its dummies, then the products of numeric columns."""
        names = [str(name) for name in self.columns]
        terms = []
        for j, name in enumerate(names):
            terms += (
                [f"{name}[{v}]" for v in self.levels[j][self.has_reference(j) :]]
                if j in self.levels
                else [name]
            )
        return terms + [monomial_name(term, names) for term in self._powers]

    @property
    def _sources(self) -> list[tuple[int, ...]]:
        """The columns that each term is made from. Names will not do: a column may be "x^2"."""
        sources = []
        for j in range(len(self.columns)):
            count = len(self.levels[j]) - self.has_reference(j) if j in self.levels else 1
            sources += [(j,)] * count
        return sources + self._powers

    def apply(self, X: Table) -> Terms:
        """The terms of some rows. Columns of the usual types are not copied."""
        if isinstance(X, pd.DataFrame):
            X = self._in_order(X)
        if X.shape[1] != len(self.columns):
            raise ValueError(
                f"X has {X.shape[1]} features, but LogisticRegression is expecting "
                f"{len(self.columns)} features as input: {arguments.listed(self.columns)}."
            )
        return self.terms_of(X, _factors(X))

    def terms_of(self, X: Table, factors: dict[int, Factor]) -> Terms:
        """The same, given X's columns of text."""
        if self.degree == 1 and not self.levels and not factors:
            if isinstance(X, np.ndarray) and is_numeric(X.dtype):
                return Terms(X, len(X))
            if isinstance(X, pd.DataFrame) and math.prod(X.shape) < FEW_CELLS:
                return Terms(X.to_numpy(np.float64, na_value=np.nan), len(X))
        numeric = {}
        lookups = []
        place = 1
        for j, (_, column) in enumerate(pd.DataFrame(X, copy=False).items()):
            if j in self.levels:
                found = codes(factors.get(j) or factor(column), self.columns[j], self.levels[j])
                table = np.eye(len(self.levels[j]))[:, self.has_reference(j) :]
                lookups.append(Lookup(found, table, place + np.arange(table.shape[1])))
            elif (
                isinstance(column.dtype, np.dtype) and is_numeric(column.dtype) and self.degree == 1
            ):
                numeric[j] = column.to_numpy()
            else:
                numeric[j] = as_numbers(column, self.columns[j])
            place += table.shape[1] if j in self.levels else 1
        columns = list(numeric.values())
        if self.degree > 1 and numeric:
            moved = [x - self.origins[j] if j in self.origins else x for j, x in numeric.items()]
            columns += list(expand(moved, monomials(len(numeric), self.degree)).T[len(numeric) :])
        return Terms(columns, len(X), merged(lookups, len(X)), [each.places for each in lookups])

    def unshift(self, theta: Array, size: bool = False) -> Array:
        """Coefficients, intercept first, with the powers of x − origin multiplied out.

        With `size`, every sign is taken as positive, which bounds the rounding in the result.
        """
        if not self.origins:
            return theta
        place = {term: i for i, term in enumerate([(), *self._sources])}
        result = theta.copy()
        for term in self._powers:
            powers = collections.Counter(term)
            choices = (range(p + 1) if j in self.origins else [p] for j, p in powers.items())
            for kept in list(itertools.product(*choices))[:-1]:
                factor = 1.0
                lower = []
                for (j, power), left in zip(powers.items(), kept, strict=True):
                    factor *= math.comb(power, left) * (-self.origins.get(j, 0)) ** (power - left)
                    lower += [j] * left
                share = abs(factor) if size else factor
                result[place[tuple(lower)]] += share * theta[place[term]]
        return result

    def _in_order(self, X: pd.DataFrame) -> pd.DataFrame:
        if not self.named or X.columns.tolist() == self.columns:
            return X
        if missing := [name for name in self.columns if name not in X.columns]:
            raise ValueError(
                f"X lacks the column(s) {arguments.listed(missing)}, which the model was fitted "
                f"on. It has {arguments.listed(X.columns)}."
            )
        return X[self.columns]

    def require_finite(self, terms: Terms, X: Table) -> None:
        index = X.index if isinstance(X, pd.DataFrame) else None
        names = ["", *self.terms]
        each = zip(terms.places[1:], terms.columns, strict=True)
        columns = {names[place]: column for place, column in each}
        own = [name for name in map(str, self.columns) if name in columns]
        for group in own, list(columns):  # a power may only repeat its column's fault
            arguments.all_of(
                partial(arguments.require_finite, columns[name], f"Column {name!r} of X", index)
                for name in group
            )


def _factors(X: Table) -> dict[int, Factor]:
    if not isinstance(X, pd.DataFrame) or all(map(is_numeric, X.dtypes.tolist())):
        return {}
    return {j: factor(c) for j, (_, c) in enumerate(X.items()) if not is_numeric(c.dtype)}


def learn(X: Table, degree: int, intercept: bool, shift: bool) -> tuple[Design, Terms]:
    """The design for a table, and the table's terms. It refuses too many terms before making any.

    `shift` allows origins, which leave the fit as it is if it has an intercept and no penalty.
    """
    require_few(X.shape[1], "X")
    named = isinstance(X, pd.DataFrame)
    factors = _factors(X)
    found = arguments.all_of(partial(levels_of, text) for text in factors.values())
    levels = {j: values for j, values in zip(factors, found, strict=True) if values}
    numeric = X.shape[1] - len(levels)
    count = len(monomials(numeric, degree)) if degree > 1 else numeric
    require_few(count + sum(len(v) - 1 for v in levels.values()), "X, with its dummy columns,")
    columns = (
        X.columns.tolist() if hasattr(X, "columns") else [f"x{j + 1}" for j in range(X.shape[1])]
    )
    design = Design(columns, named, levels, degree, intercept)
    for j, values in levels.items():
        seen = {*factors[j].seen}
        design.empty += [f"{columns[j]}[{level}]" for level in values if level not in seen]
    for j in range(X.shape[1] if shift and degree > 1 else 0):
        if j not in levels:
            x = as_numbers(pd.DataFrame(X, copy=False).iloc[:, j], columns[j])
            low, middle, high = np.sort(x)[[len(x) // 20, len(x) // 2, -1 - len(x) // 20]].tolist()
            if math.inf > abs(middle) > FAR_OFFSET * (high - low):
                design.origins[j] = middle
    return design, design.terms_of(X, factors)
