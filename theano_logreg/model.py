"""Logistic regression as a graph: a `shared` theta, `grad`, and a `function` with `updates`."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import jacobian

from . import checks
from .backend import descent
from .backend.modes import INTERPRETED, Tiered
from .backend.tracing import loss_formula, penalty_formula, stable
from .checks import Array
from .costs import Loss, Penalty, assemble, cross_entropy, l2
from .run import Run, check_descent


class Model:
    """The cost J(θ) = mean loss + λ · penalty / m, and all that PyTensor derives from it.

    `X`, `y`, `z`, `h`, `cost` and `grad` are symbolic, and `theta` is shared. With
    `intercept=True`, column 0 of X is the intercept's, and the penalty leaves θ₀ alone.
    """

    def __init__(
        self,
        loss: Loss = cross_entropy,
        penalty: Penalty = l2,
        lambda_: float = 0.0,
        intercept: bool = True,
    ) -> None:
        self.loss, self.penalty, self.intercept = loss, penalty, bool(intercept)
        self._formulas = loss_formula(loss), penalty_formula(penalty)

        # A shared variable keeps its value between calls. Theta is sized by the first step.
        self.theta = theta = pytensor.shared(np.zeros(0), name="theta", shape=(None,))
        self._lambda = pytensor.shared(np.float64(0), name="lambda")
        self.lambda_ = lambda_

        # The graph. These lines compute nothing: they record how to compute.
        self.X, self.y = X, y = pt.dmatrix("X"), pt.dvector("y")
        self.z = z = pt.dot(X, theta)
        self.h = pt.sigmoid(z)
        m = X.shape[0].astype("float64")
        weights = theta[1:] if intercept else theta
        self.cost = cost = assemble(pt.sum(stable(loss)(z, y)), penalty(weights), self._lambda, m)
        self.grad = grad = pytensor.grad(cost, theta)
        z.name, self.h.name, m.name, cost.name, grad.name = "z", "h", "m", "cost", "grad"

        # The functions. `Tiered` builds each on first use, and picks the mode that it runs in.
        rate = pt.dscalar("learning_rate")
        updates = [(theta, theta - rate * grad)]
        self._step = Tiered(
            lambda mode: pytensor.function([X, y, rate], cost, updates=updates, mode=mode)
        )
        at = pt.dvector("at")  # stands in for theta, so that asking changes nothing
        self._cost_and_gradient = Tiered(
            lambda mode: pytensor.function([at, X, y], [cost, grad], givens={theta: at}, mode=mode)
        )
        self._hessian = Tiered(  # never compiled: that takes ten seconds, and saves little
            lambda _: pytensor.function(
                [at, X, y], jacobian(grad, theta, vectorize=True), INTERPRETED, givens={theta: at}
            )
        )

    @property
    def lambda_(self) -> float:
        """The strength of the penalty. It is an input, so a new value recompiles nothing."""
        return float(self._lambda.get_value())

    @lambda_.setter
    def lambda_(self, value: float) -> None:
        self._lambda.set_value(np.float64(checks.number(value, "lambda_")))

    def cost_and_gradient(self, theta: Any, X: Any, y: Any) -> tuple[float, Array]:
        """J and ∂J/∂θ at the given theta. The model's own theta is left alone."""
        cost, gradient = self._cost_and_gradient(*self._checked(theta, "theta", X, y))
        return float(cost), gradient

    def hessian(self, theta: Any, X: Any, y: Any) -> Array:
        """The second derivatives of J: the gradient, differentiated again."""
        return self._hessian(*self._checked(theta, "theta", X, y))

    def step(self, X: Any, y: Any, learning_rate: float = 0.1) -> float:
        """Move theta one step downhill, and return the cost from before the move."""
        rate = checks.number(learning_rate, "learning_rate", positive=True)
        now = self.theta.get_value()
        now, X, y = self._checked(now if now.size else None, "model.theta", X, y)
        self.theta.set_value(now)
        cost = float(self._step(X, y, rate))
        if not np.isfinite(cost):
            check_descent(np.array([cost]), rate)
        return cost

    def descend(
        self, X: Any, y: Any, learning_rate: float = 0.1, steps: int = 5000, start: Any = None
    ) -> Run:
        """Take `steps` steps from `start`, or from zeros, and leave theta where they end.

        The result is that of calling `step` in a loop, but far sooner. After Ctrl-C, theta
        holds the progress so far.
        """
        rate = checks.number(learning_rate, "learning_rate", positive=True)
        steps = checks.whole(steps, "steps", least=0)
        start, X, y = self._checked(start, "start", X, y)
        path, costs = np.empty((steps + 1, len(start))), np.empty(steps + 1)
        path[0], (loss, penalty), first = start, self._formulas, int(self.intercept)
        for done in descent.descend(loss, penalty, X, y, rate, self.lambda_, first, path, costs):
            if not np.isfinite(costs[done]):
                break
            self.theta.set_value(path[done])
        check_descent(costs[: done + 1], rate)
        cost = self.loss, self.penalty, self.lambda_, self.intercept
        return Run(path, costs, X.copy(), y.copy(), rate, *cost)

    def _checked(self, theta: Any, name: str, X: Any, y: Any) -> tuple[Array, Array, Array]:
        X, y = checks.data(X, y)
        if self.intercept and self.lambda_ and (X[:, 0] != 1).any():
            raise ValueError(
                "Column 0 of X is taken as the intercept and is not penalised, but it is not all "
                "ones. Use add_intercept(X), or Model(intercept=False)."
            )
        n = X.shape[1]
        return np.zeros(n) if theta is None else checks.vector(theta, name, n, "column of X"), X, y

    def __repr__(self) -> str:
        loss, penalty = (getattr(f, "__name__", f) for f in (self.loss, self.penalty))
        return (
            f"Model({loss=!s}, {penalty=!s}, lambda_={self.lambda_:g}, intercept={self.intercept})"
        )
