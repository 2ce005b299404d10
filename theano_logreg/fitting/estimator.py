"""The scikit-learn estimator."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from ..checks import Array
from ..costs import Loss, Penalty, cross_entropy, l2
from .fit import Fit, fit
from .summary import Summary, summarise


class LogisticRegression(ClassifierMixin, BaseEstimator):
    """Minimise mean loss + `lambda_` · penalty / m, by Newton's method on derivatives from `grad`.

    Columns need no scaling, and text or categorical columns of a DataFrame are dummy-coded.
    `degree` adds the powers and products of the numeric columns. A fit that cannot converge
    raises `ConvergenceError`.

    After `fit`: `coef_` (one entry for each of `terms_`), `intercept_`, `classes_`, `cost_`,
    and the names of any terms that are `separated_` or `redundant_`.
    """

    def __init__(
        self,
        lambda_: float = 0.0,
        degree: int = 1,
        loss: Loss = cross_entropy,
        penalty: Penalty = l2,
        fit_intercept: bool = True,
    ) -> None:
        self.lambda_ = lambda_
        self.degree = degree
        self.loss = loss
        self.penalty = penalty
        self.fit_intercept = fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to any two labels. A weight counts as that many repeats of its row."""
        for name in [name for name in vars(self) if name.endswith("_") and name != "lambda_"]:
            delattr(self, name)  # so that a failure cannot leave an earlier fit in place
        self.fit_ = result = fit(
            X,
            y,
            sample_weight,
            lambda_=self.lambda_,
            degree=self.degree,
            loss=self.loss,
            penalty=self.penalty,
            fit_intercept=self.fit_intercept,
        )
        theta, columns = result.theta, result.design.columns
        self.intercept_, self.coef_, self.classes_ = theta[:1], theta[None, 1:], result.classes
        self.cost_, self.n_iter_ = float(result.solution.cost), result.solution.iterations
        self.separated_, self.redundant_ = result.separated, result.redundant
        self.n_features_in_ = len(columns)
        if result.design.named and all(isinstance(name, str) for name in columns):
            self.feature_names_in_ = np.array(columns, dtype=object)
        for notice in result.notices():
            warnings.warn(notice, stacklevel=2)
        if np.asarray(y).ndim == 2:
            text = "A column-vector y was passed when a 1d array was expected. It was flattened."
            warnings.warn(text, DataConversionWarning, stacklevel=2)
        return self

    @property
    def terms_(self) -> list[str]:
        return self._fitted().design.terms

    def decision_function(self, X: Any) -> Array:
        """The log odds of the second class. Unless the loss has its own link, that is the score."""
        result = self._fitted()
        return result.log_odds(result.scores(X))

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`. A DataFrame's columns are matched by name."""
        result = self._fitted()
        return result.probabilities(result.scores(X))

    def predict_log_proba(self, X: Any) -> Array:
        return -np.logaddexp(0, np.outer(self.decision_function(X), [1, -1]))

    def predict(self, X: Any) -> Array:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.view(np.uint8)]

    def summary(self) -> Summary:
        return summarise(self._fitted())

    def _fitted(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        return self.fit_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")  # the usual test would take lambda_ for a fitted attribute

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
