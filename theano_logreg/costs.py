"""Losses, penalties, and the one place that assembles a cost from them.

A loss is a function of a row's score `z` and label `y`. A penalty is a function of the
weights. Both are written with `pytensor.tensor`, and neither comes with a derivative.
"""

from collections.abc import Callable
from typing import TypeAlias

import pytensor.tensor as pt

Tensor: TypeAlias = pt.TensorVariable
Loss = Callable[[Tensor, Tensor], Tensor]
Penalty = Callable[[Tensor], Tensor]


def cross_entropy(z: Tensor, y: Tensor) -> Tensor:
    """−y log σ(z) − (1 − y) log(1 − σ(z)), in a form that cannot overflow.

    softplus(z) is log(1 + eᶻ). The shorter softplus(z) − y·z would round tiny losses to zero.
    """
    return y * pt.softplus(-z) + (1 - y) * pt.softplus(z)


def squared_error(z: Tensor, y: Tensor) -> Tensor:
    """(σ(z) − y)². It is not convex in z."""
    return (pt.sigmoid(z) - y) ** 2


def probit(z: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy with the normal distribution's Φ(z) in the place of σ(z)."""
    p = (1 + pt.erf(z / 2**0.5)) / 2
    return -y * pt.log(p) - (1 - y) * pt.log(1 - p)


def focal(z: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy times (σ(z) − y)², so that rows that are already right count for little."""
    return squared_error(z, y) * cross_entropy(z, y)


def l2(weights: Tensor) -> Tensor:
    """½ Σ w²."""
    return pt.sum(weights**2) / 2


def assemble(total_loss: Tensor, penalty: Tensor, lambda_: Tensor, m: Tensor) -> Tensor:
    """The cost: mean loss + λ · penalty / m.

    It is linear, so the solver combines gradients and Hessians with it too.
    """
    return (total_loss + lambda_ * penalty) / m
