"""The scikit-learn estimator."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .. import arguments
from ..arguments import Array
from ..costs import Loss, Penalty, cross_entropy, l2
from . import evidence, stored
from .fit import Fit, fit, prepare
from .labels import target_name
from .notices import notices
from .summary import Summary, summarise


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """Minimise mean loss + λ · penalty / m, by Newton's method on derivatives from `grad`.

    Text and categorical columns of a DataFrame become dummies, and more than two classes are
    fitted by softmax. After `fit` it has `coef_` (a column for each of `terms_`), `intercept_`,
    `classes_`, `cost_`, and the names of any terms that are `separated_` or `redundant_`.

    Args:
        lambda_: the strength λ of the penalty.
        degree: the highest power or product of the numeric columns to add as terms.
        loss: for two classes, a function of the scores z and labels y that gives each row's loss.
        penalty: a function of the weights that gives one number.
        fit_intercept: whether to add an intercept, which the penalty leaves alone.
        standardise: whether the penalty sees the weights of standardised terms, so that λ means
            the same in any units. Results are in your units either way.

    >>> X, y = tl.load_exams()
    >>> tl.LogisticRegression(lambda_=1).fit(X, y).predict([[45, 85], [40, 40]])
    array([1, 0])
    """

    def __init__(
        self,
        lambda_: float = 0.0,
        degree: int = 1,
        loss: Loss = cross_entropy,
        penalty: Penalty = l2,
        fit_intercept: bool = True,
        standardise: bool = False,
    ) -> None:
        self.lambda_ = lambda_
        self.degree = degree
        self.loss = loss
        self.penalty = penalty
        self.fit_intercept = fit_intercept
        self.standardise = standardise

    def settings(self) -> dict[str, Any]:
        """`get_params`, without its look at the signature, which takes a fifth of a small fit."""
        names = "lambda_", "degree", "loss", "penalty", "fit_intercept", "standardise"
        return {name: getattr(self, name) for name in names}

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the rows of X to their labels y. A weight counts as that many repeats of its row."""
        for name in [name for name in vars(self) if name.endswith("_") and name != "lambda_"]:
            delattr(self, name)  # so that a failure cannot leave an earlier fit in place
        self.fit_ = result = fit(prepare(X, y, sample_weight, **self.settings()), target_name(y))
        theta = result.by_class(result.theta)
        columns = result.design.columns
        self.intercept_ = theta[:, 0]
        self.coef_ = theta[:, 1:]
        self._as_fitted = theta.copy()
        self.classes_ = result.classes
        self.cost_ = float(result.solution.cost)
        self.n_iter_ = result.solution.iterations
        self.separated_, self.redundant_ = result.separated, result.redundant
        self.n_features_in_ = len(columns)
        if result.design.named and all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = np.array(columns, dtype=object)
        for notice in notices(result):
            warnings.warn(notice, stacklevel=2)
        if len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 2:
            text = "A column-vector y was passed when a 1d array was expected. It was flattened."
            warnings.warn(text, DataConversionWarning, stacklevel=2)
        return self

    @property
    def terms_(self) -> list[str]:
        return self._fitted().design.terms

    def decision_function(self, X: ArrayLike) -> Array:
        """The log odds of the second class; or with more than two, a score for each."""
        result = self._fitted()
        theta = self._coefficients()
        # The fit's own are for centred terms, which is more accurate. Yours count, if you set any.
        is_edited = not np.array_equal(theta, self._as_fitted)
        return (result.with_theta(theta) if is_edited else result).log_odds(X)

    def predict_proba(self, X: ArrayLike) -> Array:
        """A column for each of `classes_`. A DataFrame's columns are matched by name."""
        return evidence.probabilities(self.decision_function(X))

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """The logs of `predict_proba`, which stay accurate where that rounds to 0."""
        return evidence.log_probabilities(self.decision_function(X))

    def predict(self, X: ArrayLike) -> Array:
        """Each row's likeliest class."""
        return self._fitted().classes[evidence.likeliest(self.decision_function(X))]

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The share of rows whose class is predicted rightly."""
        arguments.require_same_order(X, y, "y")
        return super().score(X, y, sample_weight)

    def summary(self) -> Summary:
        """Coefficients with their errors, and how well the fitted rows are predicted."""
        return summarise(self._fitted())

    def _coefficients(self) -> Array:
        weights = np.atleast_2d(self.coef_)
        return np.column_stack([np.full(len(weights), self.intercept_), weights])

    def _fitted(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.fit_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")  # the usual test would take lambda_ for a fitted attribute

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.loss is cross_entropy
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"fit_": stored.to_plain(self.fit_)} if hasattr(self, "fit_") else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(vars(LogisticRegression()) | state)  # defaults for later parameters
        if "fit_" in state:
            self.fit_ = stored.from_plain(state["fit_"])
            self._as_fitted = state.get("_as_fitted", self._coefficients())
