"""Where Newton's method starts."""

import math

import numpy as np

from ..arguments import Array
from ..backend.capture import loss_formula
from ..backend.gram import gram
from ..costs import cross_entropy
from .linalg import inverse_root, submatrix
from .objective import Objective

LEAST_UNEXPLAINED = 0.4  # of the labels' variance; with less, the discriminant overshoots


def start_of(objective: Objective, guess: Array | None = None) -> Array:
    """A guess, if it beats having no features. For the cross-entropy, there is one to be had."""
    rows = objective.rows
    theta = np.zeros(objective.size)
    share = float(np.count_nonzero(rows.y) if rows.w is None else rows.w @ rows.y) / rows.total
    is_logistic = objective.classes == 1 and objective.loss is loss_formula(cross_entropy)
    if not (is_logistic and objective.kept[0] == 0 and 0 < share < 1):
        return theta if guess is None or not objective(theta)[0] > objective(guess)[0] else guess
    theta[0] = log_odds = math.log(share / (1 - share))
    if guess is None and rows.is_small:
        guess = _discriminant(objective, theta, share)
    entropy = -math.log(1 - share) - share * log_odds
    return guess if guess is not None and objective(guess)[0] < entropy else theta


def _discriminant(objective: Objective, flat: Array, share: float) -> Array | None:
    """Fisher's linear discriminant, which is the optimum if each class is normal.

    It is the least-squares fit of the labels, rescaled. On real tables it saves a step or two.
    """
    rows = objective.rows
    kept = objective.kept
    variance = share * (1 - share)
    A, y, w, _ = rows.whole
    G = rows.gram if rows.w is None else gram(A, w)
    H = variance * G + objective.lambda_ * objective.bend(flat)
    if (T := inverse_root(submatrix(H, kept))) is None:
        return None
    whitened = ((w * (y - share)) @ A)[kept] @ T
    explained = float(whitened @ whitened) / rows.total
    stretch = 1 / max(1 - explained, LEAST_UNEXPLAINED)
    theta = flat.copy()
    theta[kept] += T @ whitened * stretch
    theta[0] += stretch * explained * (share - 0.5) / variance
    return theta
