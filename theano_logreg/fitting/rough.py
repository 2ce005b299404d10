"""Curvature at the price of a few dot products, for columns that are uncorrelated.

There the off-diagonal part of a sample's Hessian is only noise, so leaving it out steers better.
"""

import functools
from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dgemm

from ..backend.rows import Rows
from ..checks import Array
from .linalg import gram, inverse_root
from .objective import Objective


def uncorrelated(sample: Rows, kept: Array) -> bool:
    """Whether up to 100 of the columns show no more correlation than chance gives them."""
    A = sample.whole.A[:: len(sample) // 1000 + 1, kept[kept > 0][:: len(kept) // 100 + 1]]
    A = A - A.mean(axis=0)
    G, (m, n) = A.T @ A, A.shape
    squares = G**2 / np.outer(G.diagonal(), G.diagonal())
    return bool(n > 1 and (squares.sum() - n) * m / (n * (n - 1)) < 1.1 + 6 / n)


def moments(objective: Objective) -> tuple[Array, Array]:
    """Each column's mean, which the intercept takes up if there is one, and the variance left."""
    block, kept = objective.sample.whole, objective.kept
    A, share, terms = block.A, block.w / block.w.sum(), kept[kept > 0]
    mean = share @ A * (kept[0] == 0)
    mean[0] = 0
    variance = np.einsum("i,ij,ij->j", share, A, A) - mean**2
    # If the columns look standardised, mean 0 and one variance beat a sample's estimates.
    zero = -np.append(0, objective.rows.centre)
    if len(terms) and np.mean((mean - zero)[terms] ** 2 / variance[terms]) * len(A) < 1.5:
        mean = zero
        if np.var(np.log(variance[terms])) * len(A) < 3:
            variance[terms] = variance[terms].mean()
    return mean, variance


def rough_root(objective: Objective, mean: Array, variance: Array, theta: Array) -> Array:
    """`objective.root(theta)` as if the columns were uncorrelated."""
    block, kept, m = objective.sample.whole, objective.kept, objective.rows.total
    h = block.w * np.abs(objective.by_row(theta, block)[2]) / m
    bend = np.zeros(len(theta))
    if objective.lambda_:
        bend = objective.lambda_ / m * np.abs(objective.bend(theta).diagonal())
    size = np.sqrt(variance * h.sum() + bend)[kept]
    T = np.zeros((len(theta), len(kept)), order="F")
    T[kept, np.arange(len(kept))] = 1 / size
    T[0] -= mean[kept] / size
    # Curvature falls as scores grow, which shows along θ and the intercept. Measure it there.
    along = theta[kept] * size * (kept > 0)
    if kept[0] == 0 and along.any():
        U = np.column_stack([kept == 0, along / np.linalg.norm(along)])
        plane = T @ U
        if (exact := inverse_root(gram(block.A @ plane, h) + gram(plane, bend))) is not None:
            T = dgemm(1.0, plane @ (exact - np.eye(2)), U.T, 1.0, T, overwrite_c=True)
    return T


def guesser(objective: Objective) -> Callable[[Array], Array]:
    return functools.partial(rough_root, objective, *moments(objective))
