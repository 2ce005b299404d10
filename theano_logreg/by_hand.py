"""The course's cost and its derivatives, worked out on paper and written in plain NumPy.

This module never imports PyTensor: it is the independent check on everything that does.
`theta` has n entries, `X` is m × n with ones in column 0, `y` has m labels, and `lambda_` is λ.

>>> tl.by_hand.gradient([0, 0], [[1, 2], [1, 4]], [0, 1])
array([ 0. , -0.5])
"""

from collections.abc import Callable

import numpy as np

from .arguments import Array


def sigmoid(z: Array) -> Array:
    """1 / (1 + e⁻ᶻ), without overflow."""
    return np.exp(-np.logaddexp(0, -z))


def cost(theta: Array, X: Array, y: Array, lambda_: float = 0.0) -> float:
    """J = mean(−y log h − (1 − y) log(1 − h)) + λ/(2m) · Σ θⱼ², over j ≥ 1."""
    theta, X, y = _arrays(theta, X, y)
    z = X @ theta
    losses = y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z)
    return float(losses.sum() + lambda_ / 2 * theta[1:] @ theta[1:]) / len(y)


def gradient(theta: Array, X: Array, y: Array, lambda_: float = 0.0) -> Array:
    """∂J/∂θ = (Xᵀ(h − y) + λ · (0, θ₁, θ₂, …)) / m."""
    theta, X, y = _arrays(theta, X, y)
    h = sigmoid(X @ theta)
    return (X.T @ (h - y) + lambda_ * np.append(0, theta[1:])) / len(y)


def hessian(theta: Array, X: Array, y: Array, lambda_: float = 0.0) -> Array:
    """∂²J/∂θ² = (Xᵀ · diag(h(1 − h)) · X + λ · diag(0, 1, 1, …)) / m."""
    theta, X, y = _arrays(theta, X, y)
    z = X @ theta
    penalty = lambda_ * np.diag(np.arange(len(theta)) > 0)
    return ((X.T * sigmoid(z) * sigmoid(-z)) @ X + penalty) / len(y)


def finite_differences(
    f: Callable[[Array], float], theta: Array, step: float | Array = 1e-5, central: bool = True
) -> Array:
    """The gradient of f from its values alone, by nudging one entry of θ at a time."""
    theta = np.asarray(theta, float)
    nudges = np.eye(len(theta)) * step
    ahead = np.array([f(theta + nudge) for nudge in nudges])
    if central:
        return (ahead - [f(theta - nudge) for nudge in nudges]) / (2 * step)
    return (ahead - f(theta)) / step


def _arrays(theta: Array, X: Array, y: Array) -> tuple[Array, Array, Array]:
    """Flat floats: a y of shape (m, 1) would turn h − y into an m × m table."""
    return np.asarray(theta, float).ravel(), np.asarray(X, float), np.asarray(y, float).ravel()
