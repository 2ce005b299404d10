"""The log odds of a fit or a descent as a function of the original columns, for drawing."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from . import checks
from .backend.tracing import loss_formula
from .checks import Array
from .features import expand, monomials, zscore
from .run import Run

Features = Callable[[Array], Any]


def log_odds(fit: Any, X: pd.DataFrame, features: Features | None) -> Callable[[Array], Array]:
    """A function of points in the units of X. `fit` is a `Run`, or has `decision_function`."""
    if isinstance(fit, Run):
        from .fitting.kinds import to_log_odds

        design = features or recover_features(fit, X.to_numpy(float))
        loss = loss_formula(fit.loss)
        return lambda points: to_log_odds(loss, checks.matrix(design(points)) @ fit.theta)
    if not hasattr(fit, "decision_function"):
        raise TypeError(
            "fit must be a fitted LogisticRegression, or the run that Model.descend returns; "
            f"got {type(fit).__name__}."
        )
    names = getattr(fit, "feature_names_in_", None)
    by_name = names is not None and set(names) == set(X.columns)

    def of_points(points: Array) -> Array:
        if features is not None:
            return fit.decision_function(features(points))
        if names is None or len(names) != X.shape[1]:
            return fit.decision_function(points)
        return fit.decision_function(pd.DataFrame(points, columns=X.columns if by_name else names))

    return of_points


def recover_features(run: Run, X: Array) -> Features:
    """The map from X to the design matrix that a run was given.

    Scaling, an intercept and `map_feature`, in any order, make polynomials of X's columns, so
    least squares finds the map exactly. Nobody has to undo a scaling by hand, or can forget to.
    """
    scale = zscore(X)
    for degree in range(1, 16 if len(X) == len(run.X) else 0):
        terms = [(), *monomials(X.shape[1], degree)]
        if len(terms) >= len(X):
            break

        def basis(points: Array, terms: Any = terms) -> Array:
            return expand(list(scale(points).T), terms)

        mix = np.linalg.lstsq(basis(X), run.X)[0]
        if (np.abs(basis(X) @ mix - run.X) <= 1e-7 * np.abs(run.X).max(axis=0)).all():
            return lambda points: basis(points) @ mix
    raise ValueError(
        "Cannot tell how the run's columns were made from X. Pass the rows that it descended on, "
        "or features=, a function from rows of X to rows of its design matrix."
    )
