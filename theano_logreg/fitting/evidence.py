"""How well some rows' scores predict their classes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, log_softmax, xlogy

from ..arguments import Array


class Scored(NamedTuple):
    log_odds: Array  # of the second class; or with more than two, a column of scores for each
    y: Array
    w: Array | None


@dataclass(eq=False)
class Evidence:
    rows: int  # of positive weight
    weight: float  # their total
    deviance: float
    null_deviance: float
    accuracy: float
    baseline: float
    auc: float  # with more than two classes, the mean of each class's against the rest
    confusion: Array | None = None  # the weight of each actual class, by predicted class

    @property
    def log_loss(self) -> float:
        return self.deviance / (2 * self.weight)


def log_probabilities(log_odds: Array) -> Array:
    """A column for each class."""
    if log_odds.ndim == 2:
        return log_softmax(log_odds, axis=1)
    return log_expit(np.array([-log_odds, log_odds])).T


def probabilities(log_odds: Array) -> Array:
    if log_odds.ndim == 2:
        return np.exp(log_probabilities(log_odds))
    with np.errstate(over="ignore"):  # three times as quick as by way of the logs
        return 1 / (1 + np.exp(np.array([log_odds, -log_odds]).T))


def likeliest(log_odds: Array) -> Array:
    """Each row's likeliest class, as a position."""
    return log_odds.argmax(axis=1) if log_odds.ndim == 2 else (log_odds > 0).view(np.uint8)


def evidence_from(scored: Scored, classes: int, null_odds: Array | None = None) -> Evidence:
    """The null model gives every row the classes' shares, or else `null_odds`."""
    from sklearn.metrics import roc_auc_score

    z, y, w = scored
    z, y, w = (z, y, np.ones(len(y))) if w is None else (z[w > 0], y[w > 0], w[w > 0])
    cells = y.astype(np.intp) * classes + likeliest(z)
    confusion = np.bincount(cells, w, classes**2).reshape(classes, classes)
    totals = confusion.sum(axis=1)
    total = w.sum()
    log_p = log_probabilities(z)
    shares = totals / total
    if null_odds is not None:
        shares = probabilities(null_odds)[0] if classes == 2 else np.full(classes, 1 / classes)
    rankings = [(1, z)] if classes == 2 else enumerate(log_p.T)
    areas = [
        roc_auc_score(y == k, ranking, sample_weight=None if scored.w is None else w)
        for k, ranking in rankings
        if totals[k] and np.count_nonzero(totals) > 1
    ]
    return Evidence(
        rows=len(y),
        weight=float(total),
        deviance=float(-2 * w @ log_p[np.arange(len(y)), y]),
        null_deviance=float(-2 * xlogy(totals, shares).sum()),
        accuracy=float(confusion.trace() / total),
        baseline=float(totals.max() / total),
        auc=float(np.mean(areas)) if areas else np.nan,
        confusion=confusion,
    )
