"""Logistic regression as a graph: a `shared` theta, `grad`, and a `function` with `updates`."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import vectorize_graph

from . import arguments
from .arguments import Array
from .backend.capture import loss_formula, penalty_formula
from .backend.linker import function
from .costs import Loss, Penalty, assemble, cross_entropy, l2
from .run import Run, checked_updates, repeat, require_finite_costs


class Model:
    """The cost J(θ) = mean loss + λ · penalty / m, and all that PyTensor derives from it.

    `X`, `y`, `z`, `h`, `cost`, `grad` and `updates` are symbolic, and `theta` is shared.

    Args:
        loss: a function of the scores z and labels y that gives each row's loss.
        penalty: a function of the weights that gives one number.
        lambda_: the strength λ of the penalty. It alone may be changed later.
        intercept: whether column 0 of X is the intercept's, which the penalty leaves alone.

    >>> X, y = [[1, 0], [1, 1], [1, 2], [1, 3]], [0, 1, 0, 1]
    >>> tl.Model(lambda_=1).descend(X, y, learning_rate=0.5, steps=500).theta.round(2)
    array([-0.68,  0.45])
    """

    def __init__(
        self,
        loss: Loss = cross_entropy,
        penalty: Penalty = l2,
        lambda_: float = 0.0,
        intercept: bool = True,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.intercept = bool(intercept)
        # The same two functions, checked, and rewritten if they could overflow.
        loss = loss_formula(loss).symbolic
        penalty = penalty_formula(penalty).symbolic

        # A shared variable keeps its value between calls. Theta is sized by the first step.
        self.theta = theta = pytensor.shared(np.zeros(0), name="theta", shape=(None,))
        self.rate = rate = pytensor.shared(np.float64(0.1), name="rate")
        self._lambda = pytensor.shared(np.float64(0), name="lambda")
        self.lambda_ = lambda_

        # The graph. These lines compute nothing: they record how to compute.
        self.X, self.y = X, y = pt.dmatrix("X"), pt.dvector("y")
        self.z = z = pt.dot(X, theta)
        self.h = pt.sigmoid(z)
        m = X.shape[0].astype("float64")
        weights = theta[1:] if intercept else theta
        self.cost = cost = assemble(pt.sum(loss(z, y)), penalty(weights), self._lambda, m)
        self.grad = grad = pytensor.grad(cost, theta)
        self.updates = [(theta, theta - rate * grad)]
        z.name, self.h.name, m.name, cost.name, grad.name = "z", "h", "m", "cost", "grad"

        self._at = pt.dvector("at")  # stands in for theta, so that asking changes nothing
        self._hessian: pt.TensorVariable | None = None

    def step(self, X: ArrayLike, y: ArrayLike, learning_rate: float = 0.1) -> float:
        """Move theta one step downhill, and return the cost from before the move."""
        now = self.theta.get_value()
        X, y = self._start(now if now.size else None, "model.theta", X, y, learning_rate)
        (cost,) = function([self.X, self.y], [self.cost], updates=self.updates)(X, y)
        require_finite_costs(cost[None], learning_rate, fresh=not now.size)
        return float(cost)

    def descend(
        self,
        X: ArrayLike,
        y: ArrayLike,
        learning_rate: float = 0.1,
        steps: int = 5000,
        start: ArrayLike | None = None,
    ) -> Run:
        """Take `steps` steps from `start`, or from zeros, and leave theta where they end."""
        X, y = self._start(start, "start", X, y, learning_rate)
        # A run's path is that of the first variable, wherever your own rule lists theta.
        updates = {self.theta: self.theta} | checked_updates(self.cost, self.updates)
        run = repeat(self.cost, updates, {self.X: X, self.y: y}, steps)
        return replace(run, loss=self.loss)

    def cost_and_gradient(
        self, theta: ArrayLike, X: ArrayLike, y: ArrayLike
    ) -> tuple[float, Array]:
        """J and ∂J/∂θ at the given theta. The model's own theta is left alone."""
        cost, gradient = self._ask([self.cost, self.grad], theta, X, y)
        return float(cost), gradient

    def hessian(self, theta: ArrayLike, X: ArrayLike, y: ArrayLike) -> Array:
        """The second derivatives of J at the given theta: the gradient, differentiated again."""
        if self._hessian is None:
            v = pt.dvector("v")  # H · v is one more backward pass. Take every axis as v at once.
            Hv = pytensor.grad(pt.sum(self.grad * v), self.theta, disconnected_inputs="ignore")
            self._hessian = vectorize_graph(Hv, {v: pt.eye(self.theta.shape[0])})
        return self._ask([self._hessian], theta, X, y)[0]

    @property
    def lambda_(self) -> float:
        """The strength of the penalty. It is a shared variable, so a new value rebuilds nothing."""
        return float(self._lambda.get_value())

    @lambda_.setter
    def lambda_(self, value: float) -> None:
        self._lambda.set_value(np.float64(arguments.number(value, "lambda_")))

    # The rest checks arguments.

    def _ask(
        self, outputs: list[pt.TensorVariable], theta: ArrayLike, X: ArrayLike, y: ArrayLike
    ) -> list[Array]:
        ask = function([self._at, self.X, self.y], outputs, givens={self.theta: self._at})
        return ask(*self._checked(theta, "theta", X, y))

    def _start(
        self, theta: ArrayLike | None, name: str, X: ArrayLike, y: ArrayLike, rate: float
    ) -> tuple[Array, Array]:
        theta, X, y = self._checked(theta, name, X, y)
        self.rate.set_value(np.float64(arguments.number(rate, "learning_rate", positive=True)))
        self.theta.set_value(theta)
        return X, y

    def _checked(
        self, theta: ArrayLike | None, name: str, X: ArrayLike, y: ArrayLike
    ) -> tuple[Array, Array, Array]:
        X, y = arguments.data(X, y)
        if self.intercept and self.lambda_ and (X[:, 0] != 1).any():
            raise ValueError(
                "Column 0 of X is taken as the intercept and is not penalised, but it is not all "
                "ones. Use add_intercept(X), or Model(intercept=False)."
            )
        n = X.shape[1]
        theta = np.zeros(n) if theta is None else arguments.vector(theta, name, n, "column of X")
        return theta, X, y

    def __setattr__(self, name: str, value: object) -> None:
        if name in ("loss", "penalty", "intercept") and hasattr(self, name):
            raise AttributeError(f"The {name} is built into the graph. Make a new Model({name}=…).")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        loss, penalty = (getattr(f, "__name__", f) for f in (self.loss, self.penalty))
        return (
            f"Model({loss=!s}, {penalty=!s}, lambda_={self.lambda_:g}, intercept={self.intercept})"
        )
