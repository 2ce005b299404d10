"""Losses, penalties, and the one place that assembles a cost from them.

A loss is a function of a row's score `z` and label `y`. A penalty is a function of the
weights. Both are written with `pytensor.tensor`, and neither comes with a derivative.
"""

from __future__ import annotations

from collections.abc import Callable

import pytensor.tensor as pt

type Tensor = pt.TensorVariable
type Loss = Callable[[Tensor, Tensor], Tensor]
type Penalty = Callable[[Tensor], Tensor]


def cross_entropy(z: Tensor, y: Tensor) -> Tensor:
    """−y log σ(z) − (1 − y) log(1 − σ(z)) for scores z and labels y, written not to overflow.

    softplus(z) is log(1 + eᶻ). The shorter softplus(z) − y·z would round tiny losses to zero.

    >>> model = tl.Model(loss=tl.cross_entropy)
    """
    return y * pt.softplus(-z) + (1 - y) * pt.softplus(z)


def squared_error(z: Tensor, y: Tensor) -> Tensor:
    """(σ(z) − y)² for scores z and labels y. It is not convex in z.

    >>> tl.Model(loss=tl.squared_error).cost_and_gradient([0], [[1]], [1])
    (0.25, array([-0.25]))
    """
    return (pt.sigmoid(z) - y) ** 2


def probit(z: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy for scores z and labels y, with the normal Φ(z) in the place of σ(z).

    >>> fit = tl.LogisticRegression(loss=tl.probit).fit(*tl.load_exams())
    """
    p = (1 + pt.erf(z / 2**0.5)) / 2
    return -y * pt.log(p) - (1 - y) * pt.log(1 - p)


def focal(z: Tensor, y: Tensor) -> Tensor:
    """Cross-entropy times (σ(z) − y)², so that a score z that suits its label y counts for little.

    >>> fit = tl.LogisticRegression(loss=tl.focal).fit(*tl.load_exams())
    """
    return squared_error(z, y) * cross_entropy(z, y)


def softmax_cross_entropy(Z: Tensor, Y: Tensor) -> Tensor:
    """−log of the probability of a row's own class, for more than two classes.

    Z has a score for each row and class, and Y a 1 in the column of each row's class.
    """
    return -pt.sum(Y * pt.special.log_softmax(Z, axis=1), axis=1)


def l2(weights: Tensor) -> Tensor:
    """½ Σ w², over a vector of weights.

    >>> model = tl.Model(penalty=tl.l2, lambda_=1)
    """
    return pt.sum(weights**2) / 2


def assemble(total_loss: Tensor, penalty: Tensor, lambda_: Tensor, m: Tensor) -> Tensor:
    """The cost: mean loss + λ · penalty / m.

    It is linear, so the solver combines gradients and Hessians with it too.
    """
    return (total_loss + lambda_ * penalty) / m
