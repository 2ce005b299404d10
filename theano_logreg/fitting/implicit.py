"""Differentiate through a fit.

At the optimum the gradient is 0, whatever λ or the row weights are. If a change in one of those
would add g to the gradient, θ must move by −H⁻¹g to cancel it: the implicit function theorem.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import StratifiedKFold, check_cv

from .. import checks
from ..backend.rows import Rows
from ..backend.tracing import loss_formula, penalty_formula
from ..checks import Array
from . import labels
from .design import as_table
from .estimator import LogisticRegression
from .fit import Fit, prepare, quietly
from .kinds import require_smooth
from .objective import Objective
from .solve import solve


class Slope(NamedTuple):
    loss: float  # the mean over the validation rows, with no penalty
    gradient: float  # its derivative with respect to λ


def _slope(train: Objective, theta: Array, held_out: Rows) -> Slope:
    pull = np.append(0, train.penalty(theta[1:])[1]) / train.rows.total  # ∂(gradient)/∂λ
    T = train.root(theta)[0]
    loss, gradient = Objective(held_out, train.kept, train.loss, train.penalty, 0.0)(theta)
    return Slope(float(loss), float(-gradient @ T @ (pull @ T)))


def _rows(fit: Fit, X: Any, y: Any, sample_weight: Any = None) -> Rows:
    """More rows, coded as the fit's own were."""
    X = as_table(X)
    terms, y = fit.design.apply(X), checks.one_each(np.asarray(y), "y", len(X), "row of X")
    fit.design.require_finite(terms, X)
    if not np.isin(y, fit.classes).all():
        raise ValueError(f"y must hold the fit's labels, {checks.listed(fit.classes)}.")
    coded = (y == fit.classes[1]).view(np.uint8)
    return Rows(terms, coded, labels.weights(sample_weight, coded, "y"), fit.centre)


def _at_optimum(estimator: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Fit, Objective]:
    if not isinstance(getattr(estimator, "fit_", None), Fit):
        raise TypeError("fit must be a fitted theano_logreg.LogisticRegression.")
    fit = estimator.fit_
    if fit.separated:
        raise ValueError("A separated fit has no optimum to differentiate. Use lambda_ > 0.")
    cost = loss_formula(fit.loss), penalty_formula(fit.penalty), fit.lambda_
    objective = Objective(_rows(fit, X, y, sample_weight), fit.solution.kept, *cost)
    if not math.isclose(objective(fit.solution.theta)[0], fit.solution.cost, rel_tol=1e-7):
        raise ValueError("X, y and sample_weight must be those that the fit was made on.")
    return fit, objective


@np.errstate(all="ignore")
def validation_gradient(
    fit: LogisticRegression, X: Any, y: Any, X_valid: Any, y_valid: Any, sample_weight: Any = None
) -> Slope:
    """The loss on validation rows and its derivative by λ, for a fit made on X and y. No refits."""
    result, objective = _at_optimum(fit, X, y, sample_weight)
    if result.redundant and not result.lambda_:
        raise ValueError("With redundant terms the derivative at λ = 0 is not defined. Use λ > 0.")
    return _slope(objective, result.solution.theta, _rows(result, X_valid, y_valid))


class Influence(NamedTuple):
    change: pd.DataFrame  # for each row, how each coefficient would move without it
    distance: Array  # the size of that move δ, as δᵀ(mH)δ: squared standard errors


@np.errstate(all="ignore")
def influence(fit: LogisticRegression, X: Any, y: Any, sample_weight: Any = None) -> Influence:
    """What leaving out each row would do to the fit: one Newton step, in the place of a refit."""
    result, objective = _at_optimum(fit, X, y, sample_weight)
    theta, rows = result.solution.theta, objective.rows
    T, block = objective.root(theta)[0] / math.sqrt(rows.total), rows.whole
    _, slope, curvature = objective.by_row(theta, block)
    whitened = block.A @ T
    # The row leaves the Hessian too: Sherman and Morrison's formula makes that a division.
    leverage = block.w * curvature * (whitened**2).sum(axis=1)
    moves = np.zeros((len(rows), T.shape[1]))
    moves[block.positions] = whitened * (block.w * slope / (1 - leverage))[:, None]
    index = X.index if isinstance(X, pd.DataFrame) else None
    change = pd.DataFrame(result.uncentre(T @ moves.T).T, index, result.terms)
    return Influence(change, (moves**2).sum(axis=1))


@dataclass(repr=False, eq=False)
class Tuning:
    """`history` has each λ tried, with its mean validation loss and that loss's gradient."""

    lambda_: float
    loss: float
    fits: int  # made in the search
    history: pd.DataFrame
    estimator: LogisticRegression  # fitted to all the rows at the best λ

    def __repr__(self) -> str:
        return f"Tuning(λ = {self.lambda_:.4g}, validation loss {self.loss:.5f}, {self.fits} fits)"


def tune_lambda(
    estimator: LogisticRegression, X: Any, y: Any, cv: Any = 5, tries: int = 10
) -> Tuning:
    """Follow the cross-validated loss downhill in log λ, from the estimator's λ or from 1.

    `cv` is a number of shuffled, stratified folds, or any scikit-learn splitter. The search
    finds a local minimum between 1e-12 and 1e12, and tries at most `tries` values.
    """
    if not isinstance(estimator, LogisticRegression):
        raise TypeError("estimator must be a theano_logreg.LogisticRegression.")
    table, intercept = as_table(X), estimator.fit_intercept
    design, _, rows = prepare(table, y, None, estimator.degree, intercept, penalised=True)
    design.require_finite(rows.X, table)
    loss, penalty = loss_formula(estimator.loss), penalty_formula(estimator.penalty)
    require_smooth(penalty, rows.n - 1)
    cv = StratifiedKFold(cv, shuffle=True, random_state=0) if isinstance(cv, int) else check_cv(cv)
    folds = [
        [rows.only(np.bincount(part, minlength=len(rows))) for part in split]
        for split in cv.split(table, rows.y)
    ]

    def validate(train: Rows, held_out: Rows, lambda_: float) -> Slope:
        found = solve(train, loss, penalty, lambda_, intercept)
        return _slope(Objective(train, found.kept, loss, penalty, lambda_), found.theta, held_out)

    seen: list[tuple[float, float, float]] = []  # log λ, the loss, and its slope in log λ
    at: float | None = math.log(checks.number(estimator.lambda_, "lambda_") or 1.0)
    while at is not None and len(seen) < checks.whole(tries, "tries", least=1):
        with quietly(rows):
            value, gradient = np.mean([validate(a, b, math.exp(at)) for a, b in folds], axis=0)
        seen.append((at, value, gradient * math.exp(at)))
        at = _next_guess(seen)
    history = pd.DataFrame(
        [(math.exp(t), value, slope / math.exp(t)) for t, value, slope in seen],
        columns=["lambda_", "loss", "gradient"],
    )
    best = history.loc[history["loss"].idxmin()]
    final = clone(estimator).set_params(lambda_=float(best["lambda_"])).fit(X, y)
    return Tuning(final.lambda_, float(best["loss"]), len(seen) * len(folds), history, final)


def _next_guess(seen: list[tuple[float, float, float]]) -> float | None:
    """Stride downhill until the minimum is bracketed, then fit a cubic to the bracket's ends."""
    from scipy.interpolate import CubicHermiteSpline

    best = at, _, slope = min(seen, key=lambda point: point[1])
    beyond = [point for point in seen if (point[0] - at) * slope < 0]
    if beyond:
        ends = np.array(sorted([best, min(beyond, key=lambda point: abs(point[0] - at))]))
        inside = np.linspace(ends[0, 0], ends[1, 0], 1001)[1:-1]
        guess = inside[CubicHermiteSpline(*ends.T)(inside).argmin()]
    else:
        guess = np.clip(at - math.copysign(1.5 * len(seen), slope), -math.log(1e12), math.log(1e12))
    return float(guess) if abs(guess - at) > 1e-3 and slope else None
