"""A fit from start to finish. The estimator and the command line are both thin covers on it."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import arguments
from ..arguments import Array, Table
from ..backend.capture import loss_formula, penalty_formula
from ..backend.formula import Formula
from ..backend.gram import gram
from ..backend.threads import workers
from ..costs import Loss, Penalty, cross_entropy, l2
from ..features import require_few
from ..solver.linalg import EPS
from ..solver.objective import Objective
from ..solver.rows import Rows, scores_of
from ..solver.sampling import spaced_rows
from ..solver.solve import Cost, Solution, solve
from ..solver.traits import is_likelihood, require_smooth, to_log_odds
from . import labels
from .causes import Cause, causes_of_separation
from .design import Design, learn
from .evidence import Evidence, Scored, evidence_from

CENTRE_ROWS = 15  # the median of so few is already well inside the data
THREADS_FROM = 16  # terms; with more, NumPy's and SciPy's BLAS may each start threads, and fight
UNSHIFT_ROUNDING = 1e4 * EPS  # of a coefficient that many terms are multiplied out into


@dataclass(repr=False, eq=False)
class Fit:
    """With more than two classes, every vector of coefficients has one class's after another's."""

    design: Design
    target: str
    classes: Array
    loss: Formula
    lambda_: float
    standardise: bool
    centre: Array
    solution: Solution
    std_err: Array  # NaN where there is none
    causes: list[Cause] = field(default_factory=list)  # of separation
    # The rows' scores wait here until a summary or a pickle needs figures that are slow to make.
    figures: Scored | Evidence | None = None

    @property
    def terms(self) -> list[str]:
        return ["Intercept", *self.design.terms]

    def by_class(self, values: Array) -> Array:
        """A row for each class that has coefficients, and a column for each term."""
        return values.reshape(len(values) // (n := len(self.centre) + 1), n, *values.shape[1:])

    def uncentre(self, theta: Array, size: bool = False) -> Array:
        """θ, or a matrix of them, in the user's units. `size` takes every sign as positive."""
        offset = np.abs(self.centre) if size else -self.centre
        parts = (np.concatenate([t[:1] + offset @ t[1:], t[1:]]) for t in self.by_class(theta))
        return np.concatenate([self.design.unshift(part, size) for part in parts])

    @property
    def theta(self) -> Array:
        """In the user's units. Penalised classes' intercepts sum to 0, as in scikit-learn."""
        theta = self.uncentre(self.solution.theta)
        if self.lambda_ and len(self.classes) > 2:
            self.by_class(theta)[:, 0] -= self.by_class(theta)[:, 0].mean()
        return theta

    def with_theta(self, theta: Array) -> Fit:
        """A copy that predicts with other coefficients, in the user's units."""
        if theta.shape != (shape := self.by_class(self.solution.theta).shape):
            raise ValueError(f"coef_ must keep its shape, {(shape[0], shape[1] - 1)}.")
        design = replace(self.design, origins={})
        solution = replace(self.solution, theta=theta.ravel())
        return replace(self, design=design, centre=0 * self.centre, solution=solution)

    @property
    def redundant(self) -> list[str]:
        terms = self.terms
        kept = {*(self.solution.kept % (len(self.centre) + 1)).tolist(), 0}
        return [term for j, term in enumerate(terms) if j not in kept] + self.design.constant

    @property
    def infinite(self) -> Array:
        """Which coefficients the rows that overlap leave undecided."""
        free = self.solution.free
        rounding = UNSHIFT_ROUNDING * self.uncentre(np.abs(free), size=True)
        return np.count_nonzero(np.abs(self.uncentre(free)) > rounding, axis=1) > 0

    @property
    def separated(self) -> list[str]:
        if not self.solution.free.size:
            return []
        infinite = self.by_class(self.infinite).sum(axis=0)
        return [term for term, flag in zip(self.terms, infinite, strict=True) if flag]

    def log_odds(self, X: ArrayLike) -> Array:
        """Of the second class; or with more than two, a score for each."""
        X = arguments.table(X)
        terms = self.design.apply(X)
        theta = self.by_class(self.solution.theta)
        with np.errstate(all="ignore"):
            z = scores_of(terms, self.centre, theta)
        if not (np.isfinite(z).all() and theta[:, 1:].all()):  # BLAS may skip a coefficient of 0
            self.design.require_finite(terms, X)
        return to_log_odds(self.loss, z)

    def evidence(self) -> Evidence:
        if isinstance(self.figures, Scored):
            baseline = None if self.design.intercept else to_log_odds(self.loss, np.zeros(1))
            self.figures = evidence_from(self.figures, len(self.classes), baseline)
        if self.figures is None:
            raise ValueError("This fit was stored without a summary. Fit it again.")
        return self.figures


class Prepared(NamedTuple):
    X: Table
    design: Design
    classes: Array
    rows: Rows
    cost: Cost


def prepare(
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    lambda_: float = 0.0,
    degree: int = 1,
    loss: Loss = cross_entropy,
    penalty: Penalty = l2,
    fit_intercept: bool = True,
    standardise: bool = False,
) -> Prepared:
    """Check the estimator's arguments, and turn them into the solver's."""
    lambda_ = arguments.number(lambda_, "lambda_")
    degree = arguments.whole(degree, "degree", 1)
    for name, flag in ("fit_intercept", fit_intercept), ("standardise", standardise):
        if not isinstance(flag, bool | np.bool_):
            raise ValueError(f"{name} must be True or False; got {flag!r}.")
    formulas = loss_formula(loss), penalty_formula(penalty)
    intercept = bool(fit_intercept)
    X = arguments.table(X)
    arguments.require_same_order(X, y, "y")
    arguments.require_same_order(X, sample_weight, "sample_weight")
    classes, coded = labels.encode(y, len(X))
    w = labels.weights(sample_weight, coded, labels.target_name(y))
    if w is not None and not w.all() and (len(classes) > 2 or hasattr(X, "columns")):
        X, coded, w = X[w > 0], coded[w > 0], w[w > 0]  # a level or a class may go with its rows
        present, coded = np.unique(coded, return_inverse=True)
        classes = classes[present]
        coded = coded.astype(np.uint8)
    if len(classes) > 2 and loss is not cross_entropy:
        raise ValueError(
            f"Only binary classification is supported with a loss of your own, but y has "
            f"{len(classes)} classes. Use the default loss, which becomes softmax."
        )
    design, terms = learn(X, degree, intercept, shift=intercept and not lambda_)
    rows = Rows(terms, coded, w, np.zeros(terms.width - 1))
    if intercept:  # medians ignore outliers, and keep dummies exact
        sample = np.asarray(terms.piece(spaced_rows(rows, CENTRE_ROWS), rows.centre))[:, 1:]
        rows.centre = np.sort(sample, axis=0)[len(sample) // 2]
    if len(classes) > 2:
        require_few(len(classes) * rows.n, f"X, with a set of terms for {len(classes)} classes,")
    if lambda_:
        require_smooth(formulas[1], rows.n - 1)
    cost = Cost(*formulas, lambda_, intercept, bool(standardise), len(classes))
    return Prepared(X, design, classes, rows, cost)


def fit(prepared: Prepared, target: str) -> Fit:
    _, design, classes, rows, cost = prepared
    with solving(prepared):
        solution, overlap = solve(rows, cost)
        unknown = np.full(len(solution.theta), np.nan)
        settings = cost.loss, cost.lambda_, cost.standardise
        result = Fit(design, target, classes, *settings, rows.centre, solution, unknown)
        # All that needs X is done now, so that the caller is free to change it afterwards.
        if not cost.lambda_ and len(overlap.kept):
            result.std_err[overlap.kept] = _std_err(result, overlap)[overlap.kept]
        del overlap  # its weights take as much room as the scores will
        z = rows.scores(result.by_class(solution.theta))
        result.figures = Scored(to_log_odds(cost.loss, z), rows.y, rows.w)
    if solution.free.size:
        result.std_err[result.infinite] = np.nan
        result.causes = causes_of_separation(design, rows, classes, not solution.limit_kept.size)
    return result


@contextlib.contextmanager
def solving(prepared: Prepared) -> Iterator[None]:
    """Use threads, let trial steps overflow in silence, and explain a start that is not finite."""
    X, design, _, rows, cost = prepared
    is_slight = rows.is_small and (cost.classes - 1) * rows.n < THREADS_FROM
    threads = contextlib.nullcontext() if is_slight else workers()
    try:
        with np.errstate(all="ignore"), threads:
            # A NaN shows in the first gradient, which saves a pass to look for one.
            if rows.w is not None and not rows.w.all():
                design.require_finite(rows.X, X)
            yield
    except FloatingPointError:
        design.require_finite(rows.X, X)
        raise ValueError(
            "The cost or its gradient is not finite where the fit starts. Rescale any column with "
            "values beyond 1e150, and see that the loss and penalty have a slope at 0."
        ) from None


def _std_err(fit: Fit, objective: Objective) -> Array:
    """From the observed Hessian H for a likelihood; otherwise from the sandwich H⁻¹·V·H⁻¹."""
    theta = fit.solution.limit
    rows = objective.rows
    root = objective.root(theta)[0] / np.sqrt(rows.total)
    left = right = fit.uncentre(root)
    if not is_likelihood(fit.loss):
        left = left @ rows.sum(lambda b: gram(b.A @ root, b.w * objective.by_row(theta, b)[1] ** 2))
    return np.sqrt(np.einsum("ij,ij->i", left, right))
