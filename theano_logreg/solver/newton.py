"""Newton's method with a line search. Where a Hessian costs many gradients, BFGS makes it last."""

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from ..arguments import Array
from .objective import Objective
from .stopping import ROUNDING, History, is_stationary, judge, only_gains

MOST_STEPS = 500  # an outlier of 1e13 takes about 60
SETTLED = 1e-15  # a decrement, as a share of the cost, with next to nothing left to gain
SAME_COST = 1e-14  # costs within this share of each other differ only by rounding
CLOSE = 5e-6  # after such a decrement, one more step on the same Hessian usually finishes
SHORTEST_FOR_BFGS = 0.05  # a step cut shorter than this shows that the Hessian is out of date
LOOSEST = 1e5  # how far a score may move for a rise of ½ in the cost, at a true minimum

LONGEST_GAIN = 100  # a step may promise at most this many times the whole cost
MOST_TRIALS = 50  # each at least halves the step, so the last is lost in rounding
ARMIJO = 1e-4  # the usual share of its promised gain that a step must deliver
WOLFE = 0.9  # the usual share of its slope that a step may keep
LEVEL = 1e-7  # a rise in the cost, as a share of it, that rounding could have made
LEVEL_DECREMENT = 1e-6  # a promised gain so small that such rounding could hide it
CUTS = 0.1, 0.5  # the least and the most of a failed step to try next

type Reason = Literal["converged", "runaway", "stuck", "out of steps"]


class Result(NamedTuple):
    """Why the solver stopped, at which point, and the last small step that it would take."""

    reason: Reason
    point: Array
    value: float
    gradient: Array
    root: Array  # of the inverse Hessian at `point`, if converged
    step: Array
    iterations: int

    @property
    def theta(self) -> Array:
        return self.point + self.step


def minimise(
    objective: Objective,
    theta: Array,
    patience: int = 0,
    steps: int = MOST_STEPS,
    may_separate: bool = False,
) -> Result:
    """Minimise from `theta`, with a new Hessian after every `patience` BFGS updates.

    With `may_separate`, stop once every row is right, or the cost goes flat while scores move.
    """
    value, gradient = objective(theta)
    if not np.isfinite(gradient).all():
        raise FloatingPointError
    scale = min(abs(value), 1.0) or 1.0
    past = History(scale)
    age = 0  # the steps taken since the last Hessian
    settled: Result | None = None

    def result(reason: Reason, step: Array | float = 0.0) -> Result:
        # Rounding can pull the solver along a flat valley until it is lost. Then go back.
        lost = reason in ("stuck", "out of steps")
        if lost and settled and settled.value < value + SAME_COST * scale:
            return settled
        reason = "stuck" if reason == "converged" and not convex else reason
        return Result(reason, theta, value, gradient, root.copy(), step + 0 * theta, iteration)

    for iteration in range(1, steps + 1):  # noqa: B007
        if not age:
            root, convex = objective.root(theta)
        whitened = gradient @ root
        step = root @ -whitened
        decrement = float(whitened @ whitened)
        verdict, last_step = judge(objective, theta, gradient, step, not age, past)
        if verdict == "new Hessian":
            age = 0
            continue
        if verdict == "converged":
            return result(verdict, last_step)
        if verdict == "stuck" or (verdict == "runaway" and may_separate):
            return result(verdict)
        if may_separate and only_gains(objective, theta, step, decrement):
            return result("runaway", step)
        trusted = objective.sample is None and convex and not age
        if trusted and decrement < SETTLED * scale and is_stationary(objective, gradient):
            settled = result("converged")

        found = _line_search(objective, theta, value, step, decrement, scale)
        if found is None and not age:
            done = decrement < ROUNDING * scale and is_stationary(objective, gradient)
            return result("converged" if done else "stuck")
        if found is None:
            age = 0
            continue
        length, theta, value, new_gradient = found
        if may_separate and value * objective.rows.total < objective.least_error:
            return result("runaway")
        change = new_gradient - gradient
        gradient = new_gradient
        age = age + 1
        is_close = decrement < CLOSE * scale and objective.lambda_ > 0
        most_age = patience + 1 if is_close else patience
        if age <= most_age and length > SHORTEST_FOR_BFGS and change @ step > 0:
            root = _bfgs(root, length * step, -length * whitened, change)
        else:
            age = 0
    return result("out of steps")


def is_minimum(objective: Objective, result: Result) -> bool:
    """On a plateau, or where slopes have underflowed, the gradient is 0 but scores move freely."""
    if result.reason != "converged":
        return False
    return objective.movement(result.theta, result.root.sum(axis=1)) < LOOSEST


def _line_search(
    objective: Objective, theta: Array, value: float, step: Array, decrement: float, scale: float
) -> tuple[float, Array, float, Array] | None:
    """Back off until the cost falls enough. Gives the step's length and the new θ, J and g."""
    length = min(1.0, LONGEST_GAIN * (abs(value) + scale) / decrement) if decrement else 1.0
    for _ in range(MOST_TRIALS):
        trial = theta + length * step
        new_value, gradient = objective(trial)
        rise, slope = new_value - value, gradient @ step
        if not math.isfinite(rise + slope):
            length *= CUTS[0]
            continue
        # Near the optimum, rounding hides the fall in the cost, but not in its slope.
        level = rise <= LEVEL * scale and decrement < LEVEL_DECREMENT * scale
        if rise <= -ARMIJO * length * decrement or (level and slope <= WOLFE * decrement):
            return length, trial, new_value, gradient
        parabola = length * decrement / (2 * (rise + length * decrement))
        length *= float(np.clip(parabola, *CUTS))
    return None


def _bfgs(root: Array, step: Array, whitened_step: Array, change: Array) -> Array:
    """The BFGS update, made on the root so that it cannot lose positive definiteness."""
    curvature, expected = step @ change, whitened_step @ whitened_step
    row = whitened_step / np.sqrt(curvature * expected) - change @ root / curvature
    return dger(1.0, step, row, a=root, overwrite_a=True)
