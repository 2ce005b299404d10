"""Newton's method with a line search. Where a Hessian costs many gradients, BFGS makes it last."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.linalg.blas import dger

from ..checks import Array
from .objective import Objective


class Result(NamedTuple):
    """Why the solver stopped, at which point, and the last small step that it would take."""

    reason: Literal["converged", "runaway", "stuck", "out of steps"]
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
    *,
    guess: Callable[[Array], Array] | None = None,
    guesses: int = 1,
    patience: int = 0,
    steps: int = 500,
    watch: bool = False,
) -> Result:
    """Minimise from `theta`, with a new Hessian after every `patience` BFGS updates.

    `guess` gives a cheap root of the inverse Hessian, for the first `guesses` steps. With
    `watch`, stop early if the cost goes flat while scores still move, as they do in separation.
    """
    value, gradient = objective(theta)
    if not np.isfinite(gradient).all():
        raise FloatingPointError
    root: Array | None = None
    scale = min(abs(value), 1.0) or 1.0
    iteration, age, convex = 0, 1, True  # age: the steps taken since the last Hessian
    previous, stalls = np.inf, 0  # the last decrement, and how often it has failed to fall
    proposed = None  # a last step from BFGS, waiting for a new Hessian to agree
    settled: Result | None = None  # the last point with next to nothing left to gain

    def stop(reason: Any, step: Array | float = 0.0) -> Result:
        # Rounding can pull the solver along a flat valley until it is lost. Then go back.
        lost = reason in ("stuck", "out of steps")
        if lost and settled and settled.value < value + 1e-14 * scale:
            return settled
        reason = "stuck" if reason == "converged" and not convex else reason
        return Result(reason, theta, value, gradient, root, step + 0 * theta, iteration)  # type: ignore[arg-type]

    while iteration < steps:
        iteration += 1
        if guess and iteration <= guesses and (iteration == 1 or root is not None):
            root = guess(theta)
            root = root if np.isfinite(root.sum()) else None
        if root is None:
            (root, convex), age = objective.root(theta), 0
        whitened = gradient @ root
        decrement = whitened @ whitened  # twice the gain that a full step promises
        step = root @ -whitened
        at_rounding = decrement < 1e-17 * scale

        # What a BFGS step leaves is smaller again, by about the ratio of the last two steps.
        # With few terms that ratio jumps about, and is given less credit.
        ratio = (decrement / previous) ** 0.5 if 0 < previous < np.inf else 1
        left = min(1, 2 * ratio + 5 / len(theta))

        # A small decrement is not enough: the cost barely notices a rare or outlying row.
        if decrement < 1e-8 * scale and (not age or decrement * left**2 < 1e-12 * scale):
            movement = objective.movement(theta, step)
            if age:
                if movement * left < 6e-7:
                    root, proposed, previous = None, step, decrement
                    continue
            elif objective.exact:  # then this step leaves about the square of its movement
                stalled = proposed is None and decrement > previous / 2
                stalls += stalled and at_rounding
                if movement < (1e-4 if stalled else 3e-5 if patience else 1e-5) or stalls > 8:
                    return stop("converged", step)
            elif proposed is not None and decrement > 100 * previous + 1e-20 * scale:
                return stop("stuck")  # the sample lacks some row that matters, such as an outlier
            elif movement < (1e-7 if proposed is None else 2e-4):  # a sample's Hessian overshoots
                return stop("converged", step if proposed is None else proposed)
            if watch and decrement < 1e-12 * scale and movement > 1e-3:
                return stop("runaway")
            if objective.exact and convex and not age and decrement < 1e-15 * scale:
                settled = stop("converged")._replace(root=root.copy())  # BFGS overwrites it
        previous, proposed = decrement, None

        # Curvature peaks at θ = 0, so the first step falls short. For the cross-entropy, it is
        # a least-squares fit with this R², and dividing by 1 − R² gives Fisher's discriminant.
        if iteration == 1 and not patience and not theta.any() and decrement < 2 * value:
            stretch = 1 / (1 - min(np.log(2) * decrement / value, 0.5))
            step, decrement = stretch * step, stretch * decrement

        found = _line_search(objective, theta, value, step, decrement, scale)
        if found is None and not age:
            return stop("converged" if at_rounding else "stuck")
        if found is None:
            root = None
            continue
        length, theta, value, new_gradient = found
        change, gradient, age = new_gradient - gradient, new_gradient, age + 1
        if age <= patience and length > 0.05 and change @ step > 0:
            root = _bfgs(root, length * step, -length * whitened, change)
        else:
            root = None
    return stop("out of steps")


def is_minimum(objective: Objective, result: Result) -> bool:
    """On a plateau, or where slopes have underflowed, the gradient is 0 but scores move freely."""
    if result.reason != "converged":
        return False
    return objective.movement(result.theta, result.root.sum(axis=1)) < 1e5


def _line_search(
    objective: Objective, theta: Array, value: float, step: Array, decrement: float, scale: float
) -> tuple[float, Array, float, Array] | None:
    """Back off until the cost falls enough. Gives the step's length and the new θ, J and g."""
    length = min(1.0, 100 * (abs(value) + scale) / decrement) if decrement else 1.0
    for _ in range(50):
        trial = theta + length * step
        new_value, gradient = objective(trial)
        rise, slope = new_value - value, gradient @ step
        if np.isfinite(rise + slope):
            # Near the optimum, rounding hides the fall in the cost, but not in its slope.
            level = rise <= 1e-7 * scale and decrement < 1e-6 * scale
            if rise <= -1e-4 * length * decrement or (level and slope <= 0.9 * decrement):
                return length, trial, new_value, gradient
            parabola = 0.5 * length * decrement / (rise + length * decrement)
            length *= min(max(parabola, 0.1), 0.5)
        else:
            length *= 0.1
    return None


def _bfgs(root: Array, step: Array, whitened_step: Array, change: Array) -> Array:
    """The BFGS update, made on the root so that it cannot lose positive definiteness."""
    curvature, whitened_change = step @ change, change @ root
    row = whitened_step / np.sqrt(curvature * (whitened_step @ whitened_step))
    return dger(1.0, step, row - whitened_change / curvature, a=root, overwrite_a=True)
