"""Differentiate through a fit: by λ, and by the weight of each row."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.model_selection import check_cv

from .. import arguments
from ..arguments import Array
from ..backend.capture import penalty_formula
from ..solver.objective import Objective
from ..solver.rows import Rows
from ..solver.solve import Cost
from . import labels, validation
from .estimator import LogisticRegression
from .fit import Fit, prepare, solving
from .validation import Slope

SAME_COST = 1e-7  # the fit's own rows give its cost back far more closely than this


def _rows(fit: Fit, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Rows:
    """More rows, coded as the fit's own were. Those of weight 0 may hold anything."""
    X = arguments.table(X)
    arguments.require_same_order(X, y, "y")
    y = arguments.one_each(np.asarray(y), "y", len(X), "row of X")
    w = labels.weights(sample_weight, pd.factorize(y)[0], "y")
    X, y, w = (X, y, w) if w is None else (X[w > 0], y[w > 0], w[w > 0])
    terms = fit.design.apply(X)
    coded = pd.Index(fit.classes).get_indexer(y)
    fit.design.require_finite(terms, X)
    if coded.min() < 0:
        raise ValueError(f"y must hold the fit's labels, {arguments.listed(fit.classes)}.")
    return Rows(terms, coded.astype(np.uint8), w, fit.centre)


def _at_optimum(
    estimator: LogisticRegression, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
) -> tuple[Fit, Objective]:
    if not isinstance(getattr(estimator, "fit_", None), Fit):
        raise TypeError("fit must be a fitted theano_logreg.LogisticRegression.")
    fit = estimator.fit_
    if fit.separated:
        raise ValueError("A separated fit has no optimum to differentiate. Use lambda_ > 0.")
    settings = fit.lambda_, fit.design.intercept, fit.standardise, len(fit.classes)
    cost = Cost(fit.loss, penalty_formula(estimator.penalty), *settings)
    objective = cost.over(_rows(fit, X, y, sample_weight), fit.solution.kept)
    if not math.isclose(objective(fit.solution.theta)[0], fit.solution.cost, rel_tol=SAME_COST):
        raise ValueError(
            "X, y, sample_weight and the penalty must be those that the fit was made on."
        )
    return fit, objective


@np.errstate(all="ignore")
def validation_gradient(
    fit: LogisticRegression,
    X: ArrayLike,
    y: ArrayLike,
    X_valid: ArrayLike,
    y_valid: ArrayLike,
    sample_weight: ArrayLike | None = None,
) -> Slope:
    """The mean `loss` on validation rows, and its `gradient` by λ, with no refitting.

    Args:
        fit: a fitted `LogisticRegression`.
        X, y, sample_weight: what it was fitted on.
        X_valid, y_valid: other rows, and their labels.

    >>> X, y = tl.load_microchips()
    >>> fit = tl.LogisticRegression(lambda_=10, degree=6).fit(X[:80], y[:80])
    >>> tl.validation_gradient(fit, X[:80], y[:80], X[80:], y[80:]).gradient > 0  # λ is too large
    True
    """
    result, objective = _at_optimum(fit, X, y, sample_weight)
    if not result.lambda_ and (result.redundant or len(result.classes) > 2):
        raise ValueError(
            "With redundant terms or more than two classes, the derivative at λ = 0 is not "
            "defined. Use λ > 0."
        )
    valid = _rows(result, X_valid, y_valid)
    return validation.slope_by_lambda(objective, result.solution.theta, valid)


class Influence(NamedTuple):
    change: pd.DataFrame  # for each row, how each coefficient would move without it
    distance: Array  # the size of that move δ, as δᵀ(mH)δ: squared standard errors


@np.errstate(all="ignore")
def influence(
    fit: LogisticRegression, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
) -> Influence:
    """What leaving out each row would do to the fit: one Newton step, in the place of a refit.

    Args:
        fit: a `LogisticRegression` fitted to two classes.
        X, y, sample_weight: what it was fitted on.

    >>> X, y = tl.load_exams()
    >>> tl.influence(tl.LogisticRegression().fit(X, y), X, y).change.shape
    (100, 3)
    """
    if len(getattr(fit, "classes_", ())) > 2:
        raise ValueError(f"influence is for two classes, and this fit has {len(fit.classes_)}.")
    result, objective = _at_optimum(fit, X, y, sample_weight)
    theta = result.solution.theta
    rows = objective.rows
    T = objective.root(theta)[0] / math.sqrt(rows.total)
    block = rows.whole
    _, slope, curvature = objective.by_row(theta, block)
    whitened = block.A @ T
    # The row leaves the Hessian too: Sherman and Morrison's formula makes that a division.
    leverage = block.w * curvature * (whitened**2).sum(axis=1)
    moves = np.zeros((np.size(y), T.shape[1]))
    live = np.ravel(1 if sample_weight is None else sample_weight) * np.ones(len(moves)) > 0
    moves[live] = whitened * (block.w * slope / (1 - leverage))[:, None]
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
    estimator: LogisticRegression,
    X: ArrayLike,
    y: ArrayLike,
    cv: Any = validation.FOLDS,
    tries: int = validation.TRIES,
) -> Tuning:
    """Follow the cross-validated loss downhill in log λ, to a local minimum.

    The result is never worse than a λ so large that only the intercept is left.

    Args:
        estimator: a `LogisticRegression`. The search starts from its λ, or from 1.
        X, y: the rows and their labels.
        cv: a number of shuffled, stratified folds, or any scikit-learn splitter or list of splits.
        tries: the most values of λ to try.

    >>> tuning = tl.tune_lambda(tl.LogisticRegression(degree=6), *tl.load_microchips())
    >>> tuning.estimator.lambda_ == tuning.lambda_ < 1
    True
    """
    if not isinstance(estimator, LogisticRegression):
        raise TypeError("estimator must be a theano_logreg.LogisticRegression.")
    settings: dict[str, Any] = estimator.settings() | {"lambda_": estimator.lambda_ or 1.0}
    prepared = prepare(X, y, **settings)
    rows = prepared.rows
    every = np.arange(len(prepared.rows))
    if np.issubdtype(type(cv), np.number):
        splits = validation.stratified(rows, arguments.whole(cv, "cv", least=2))
    else:
        splits = [
            tuple(rows.only(np.bincount(every[part], minlength=len(rows))) for part in split)  # type: ignore[misc]
            for split in check_cv(cv, rows.y, classifier=True).split(prepared.X, rows.y)
        ]
    if not splits or not all(part.total for split in splits for part in split):
        raise ValueError("cv must give at least one split, with rows on both sides of each.")
    with solving(prepared):
        tried = validation.search(rows, splits, prepared.cost, arguments.whole(tries, "tries", 1))
    lambda_, loss, _ = tried[tried[:, 1].argmin()].tolist()
    history = pd.DataFrame(tried, columns=["lambda_", "loss", "gradient"])
    final = clone(estimator).set_params(lambda_=lambda_).fit(X, y)
    return Tuning(lambda_, loss, len(tried) * len(splits), history, final)
