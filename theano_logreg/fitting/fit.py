"""A fit from start to finish. The estimator and the command line are both thin covers on it."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .. import checks
from ..backend.rows import Columns, Rows, centred
from ..backend.threads import workers
from ..backend.tracing import loss_formula, penalty_formula
from ..checks import Array
from ..costs import Loss, Penalty, cross_entropy, l2
from . import labels
from .design import Design, as_table, learn
from .evidence import Evidence, gather
from .kinds import kind_of, require_smooth, to_log_odds
from .linalg import EPS
from .sampling import scatter
from .solve import Solution, solve


class SeparationWarning(UserWarning):
    """Some terms separate the classes, so their coefficients have no finite optimum."""


class RedundancyWarning(UserWarning):
    """Some terms were left out because they repeat others."""


@dataclass(repr=False, eq=False)
class Fit:
    design: Design
    target: str
    classes: Array
    loss: Loss
    penalty: Penalty
    lambda_: float
    intercept: bool
    likelihood: bool
    centre: Array
    solution: Solution
    # The rows wait here until a summary or a pickle needs figures that would slow a plain fit.
    pending: Rows | None
    gathered: Evidence | ValueError | None = field(default=None, init=False)

    @property
    def terms(self) -> list[str]:
        return ["Intercept", *self.design.terms]

    def uncentre(self, theta: Array) -> Array:
        """θ, or a matrix of them, in the user's units."""
        return self.design.unshift(np.concatenate([theta[:1] - self.centre @ theta[1:], theta[1:]]))

    @property
    def theta(self) -> Array:
        return self.uncentre(self.solution.theta)

    @property
    def redundant(self) -> list[str]:
        kept = self.solution.kept
        if len(kept) == len(self.centre) + self.intercept:
            return []
        terms = self.terms
        return [terms[j] for j in np.setdiff1d(np.arange(1, len(terms)), kept)]

    @property
    def infinite(self) -> Array:
        """Which terms the rows that overlap leave undecided."""
        free = self.solution.free
        size = np.abs(free)
        size[0] += np.abs(self.centre) @ size[1:]
        rounding = 1e4 * EPS * self.design.unshift(size, size=True)
        return np.count_nonzero(np.abs(self.uncentre(free)) > rounding, axis=1) > 0

    @property
    def separated(self) -> list[str]:
        if self.solution.overlap is None:
            return []
        return [term for term, infinite in zip(self.terms, self.infinite, strict=True) if infinite]

    def notices(self) -> list[Warning]:
        found: list[Warning] = []
        if redundant := self.redundant:
            text = "Left out as constant, or as a combination of earlier terms"
            found.append(RedundancyWarning(f"{text}: {checks.listed(redundant, 30)}."))
        if separated := self.separated:
            kind = "Quasi-complete" if self.solution.limit_kept.size else "Complete"
            found.append(
                SeparationWarning(
                    f"{kind} separation: the cost keeps falling as the coefficients of "
                    f"{checks.listed(separated, 30)} go to infinity. Predictions are those of "
                    "the limit. For finite coefficients, use a penalty: λ > 0 (lambda_, --lambda)."
                )
            )
        return found

    def scores(self, X: Any) -> Array:
        X = as_table(X)
        terms, theta = self.design.apply(X), self.solution.theta
        # Centring costs a pass, so it is kept for offsets whose rounding would show.
        offset = np.abs(self.centre) @ np.abs(theta[1:]) > 1e3
        with np.errstate(all="ignore"):
            if isinstance(terms, np.ndarray) and not offset:
                z = terms @ theta[1:] + (theta[0] - self.centre @ theta[1:])
            else:
                z, size = np.empty(len(X)), 8192
                for i in range(0, len(X), size):
                    out = z[i : i + size]
                    out[:] = centred(terms, slice(i, i + size), self.centre, len(out)) @ theta
        if not (np.isfinite(z).all() and theta[1:].all()):  # BLAS may skip a coefficient of 0
            self.design.require_finite(terms, X)
        return z

    def log_odds(self, z: Array) -> Array:
        return z if self.loss is cross_entropy else to_log_odds(loss_formula(self.loss), z)

    def probabilities(self, z: Array) -> Array:
        """A column for each class."""
        p = np.empty((len(z), 2))
        p[:, 0] = self.log_odds(z)
        p[:, 1] = -p[:, 0]
        with np.errstate(over="ignore"):
            np.exp(p, out=p)
        p += 1
        return np.reciprocal(p, out=p)

    def evidence(self) -> Evidence:
        if (rows := self.pending) is not None:
            try:
                with quietly(rows):
                    self.gathered = gather(self, rows)
            except ValueError as error:
                self.gathered = ValueError(str(error))
            self.pending = None
        if isinstance(self.gathered, Evidence):
            return self.gathered
        raise ValueError(str(self.gathered))

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the summary's figures, and never the user's rows."""
        with contextlib.suppress(ValueError):
            self.evidence()
        return self.__dict__


def fit(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    lambda_: float = 0.0,
    degree: int = 1,
    loss: Loss = cross_entropy,
    penalty: Penalty = l2,
    fit_intercept: bool = True,
) -> Fit:
    lambda_ = checks.number(lambda_, "lambda_")
    formulas = loss_formula(loss), penalty_formula(penalty)
    likelihood, X = kind_of(formulas[0]).likelihood, as_table(X)
    design, classes, rows = prepare(X, y, sample_weight, degree, fit_intercept, lambda_ > 0)
    if lambda_:
        require_smooth(formulas[1], rows.n - 1)
    try:
        with quietly(rows):
            # In large data a NaN shows in the first gradient, which saves a pass to look for one.
            masked = rows.w is not None and not rows.w.all()
            if (rows.is_small or masked) and not _all_finite(rows.X):
                raise FloatingPointError
            solution = solve(rows, *formulas, lambda_, bool(fit_intercept))
    except FloatingPointError:
        design.require_finite(rows.X, X if len(X) == len(rows) else X[np.ravel(sample_weight) > 0])
        raise ValueError(
            "The cost or its gradient is not finite where the fit starts. Rescale any column with "
            "values beyond 1e150, and see that the loss and penalty have a slope at 0."
        ) from None
    if rows.is_small:
        rows = rows.copy()  # so that the caller's arrays are free to change before the summary
    settings = loss, penalty, lambda_, bool(fit_intercept), likelihood
    return Fit(design, labels.target_name(y), classes, *settings, rows.centre, solution, rows)


def prepare(
    X: Any, y: Any, sample_weight: Any, degree: int, intercept: bool, penalised: bool
) -> tuple[Design, Array, Rows]:
    """The design, the two classes and the rows, for a table from `as_table`."""
    if not isinstance(intercept, bool | np.bool_):
        raise ValueError(f"fit_intercept must be True or False; got {intercept!r}.")
    classes, coded = labels.encode(y, len(X))
    w = labels.weights(sample_weight, coded, labels.target_name(y))
    settings = checks.whole(degree, "degree", least=1), intercept, intercept and not penalised
    design = learn(X, *settings)
    if design.levels and w is not None and not w.all():  # a level may go with its rows
        X, coded, w = X[w > 0], coded[w > 0], w[w > 0]
        design = learn(X, *settings)
    terms = design.apply(X)
    centre = _centre(terms, w, len(X))
    return design, classes, Rows(terms, coded, w, centre if intercept else np.zeros(len(centre)))


def _all_finite(terms: Columns) -> bool:
    return all(np.isfinite(part.sum()) for part in (terms if isinstance(terms, list) else [terms]))


def _centre(terms: Columns, w: Array | None, m: int) -> Array:
    """The medians of a few rows. Unlike means they ignore outliers, and keep dummies exact."""
    index = scatter(m, 15) if w is None else (live := np.flatnonzero(w))[scatter(len(live), 15)]
    few = (
        np.array([column[index] for column in terms]).T if isinstance(terms, list) else terms[index]
    )
    return np.sort(few, axis=0)[len(few) // 2]


@contextlib.contextmanager
def quietly(rows: Rows) -> Any:
    """A trial step may overflow; the line search sees that for itself."""
    tiny = len(rows) * rows.n < 20_000
    with np.errstate(all="ignore"), contextlib.nullcontext() if tiny else workers():
        yield
