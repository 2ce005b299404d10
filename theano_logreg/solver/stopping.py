"""When Newton's method is done.

The decrement is twice the gain that a full step promises. Its thresholds are shares of the cost.
The movement is the most that the step would change any score.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..arguments import Array
from .objective import Objective

NEAR = 1e-8  # a decrement below which a pass to measure the movement is worth making
FLAT = 1e-12  # a decrement at which the cost has stopped falling, for any practical purpose
ROUNDING = 1e-17  # a decrement that is lost in the rounding of the cost
NOISE = 1e-20  # a decrement that is only the rounding of the gradient

# Scores should end within 1e-6. An exact step leaves about the square of its movement.
EXACT_STEP = 3e-5
STALLED_STEP = 1e-4  # where rounding keeps the steps from shrinking, still 1e-8 once squared
MOST_STALLS = 8  # steps at the level of rounding that gain nothing
LEFT_BY_BFGS = 6e-7  # the movement that is estimated to remain after a BFGS step
MOST_DRIFT = 0.3  # an exact Hessian is wrong by about as much as the scores have moved since
LEFT_BY_DRIFT = 1e-7  # a bound on the movement that such a Hessian leaves; a tenth is usual
SAMPLE_STEP = 1e-7  # a sample's Hessian leaves a share of its movement, not the square
SECOND_OPINION = 2e-4  # a sample's Hessian overshoots, so it need only roughly agree with BFGS
DISAGREEMENT = 100  # a new Hessian that promises so many times more shows a misleading sample
RUNAWAY = 1e-3  # scores that move this much on a flat cost are on their way to infinity
SLACK = 1e-2  # the gradient's terms must cancel to this share of their size at the start
FEW_TERMS = 5  # with about this many, the ratio of BFGS's steps jumps about too much to trust

# Separation shows long before the cost is flat, as a step that rows only gain by.
LOOK_FROM = 0.1  # a decrement, as a share of one row's loss
GAIN, LOSS = 0.5, 0.02  # in margin: Newton's method adds about 1 a step to the nearest such row's
NEAREST = 15  # a margin; rows beyond it gain much from any step

type Verdict = Literal["converged", "runaway", "stuck", "new Hessian", "go on"]


@dataclass
class History:
    """What the rule remembers from one iteration to the next."""

    scale: float  # of the cost
    decrement: float = np.inf
    stalls: int = 0
    anchor: Array | float = 0.0  # where the last Hessian was made
    at_anchor: float = np.inf  # the decrement there
    proposed: Array | None = None  # a last step from BFGS, waiting for a new Hessian to agree


def judge(
    objective: Objective, theta: Array, gradient: Array, step: Array, fresh: bool, past: History
) -> tuple[Verdict, Array]:
    """The verdict at θ, and the step to end with. `fresh` says that the Hessian is θ's own."""
    decrement = -float(gradient @ step) / past.scale
    previous, proposed = past.decrement, past.proposed
    past.decrement, past.proposed = decrement, None
    if fresh:
        past.anchor, past.at_anchor = theta, decrement

    # What a BFGS step leaves is smaller again, by about the ratio of the last two steps.
    ratio = abs(decrement / previous) ** 0.5 if 0 < previous < np.inf else 1
    left = min(1, 2 * ratio + FEW_TERMS / len(theta))
    is_near = decrement * past.at_anchor < NEAR**2 or decrement * left**2 < FLAT
    if not (decrement < NEAR and is_near):
        return "go on", step

    # A small decrement is not enough: the cost barely notices a rare or outlying row.
    movement = _movement(objective, theta, step)
    done = False
    if not fresh:
        # Without λ, the proof of overlap needs a new Hessian anyway.
        is_exact = objective.lambda_ and objective.sample is None
        if is_exact and (drift := _movement(objective, theta, theta - past.anchor)) < MOST_DRIFT:
            done = movement * drift < LEFT_BY_DRIFT
        elif movement * left < LEFT_BY_BFGS:
            past.proposed = step
            return "new Hessian", step
    elif objective.sample is None:
        stalled = proposed is None and decrement > previous / 2
        past.stalls += stalled and decrement < ROUNDING
        done = movement < (STALLED_STEP if stalled else EXACT_STEP) or past.stalls > MOST_STALLS
    elif proposed is None:
        done = movement < SAMPLE_STEP
    elif decrement > DISAGREEMENT * previous + NOISE:
        return "stuck", 0 * step
    elif movement < SECOND_OPINION:
        done, step = True, proposed
    if done and is_stationary(objective, gradient):
        return "converged", step
    return "runaway" if decrement < FLAT and movement > RUNAWAY else "go on", step


def _movement(objective: Objective, theta: Array, step: Array) -> float:
    """Where the penalty's curvature varies, the weights count too: they may move and no score."""
    movement = objective.movement(theta, step)
    if not objective.lambda_ or objective.penalty.is_quadratic:
        return movement
    change, size = (
        abs(v.reshape(objective.classes, -1)[:, 1:] * objective.units) for v in (step, theta)
    )
    return max(movement, (change / (1 + size)).max(initial=0))


def is_stationary(objective: Objective, gradient: Array) -> bool:
    """A vast curvature, as |w|^1.3 has near 0, makes any step tiny. Only the gradient tells."""
    kept = objective.kept
    return all(abs(gradient[kept]) <= SLACK * objective.first_pull.take(kept, mode="wrap"))


def only_gains(objective: Objective, theta: Array, step: Array, decrement: float) -> bool:
    """Whether a step looks like the way to infinity. It is a hint, and no proof."""
    if decrement * len(objective.rows) > LOOK_FROM:
        return False
    gains = objective.margins(step)
    if (gains < -LOSS).any() or not (gains > GAIN).any():
        return False
    return bool((objective.margins(theta)[gains > GAIN] < NEAREST).any())
