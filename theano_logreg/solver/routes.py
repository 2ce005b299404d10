"""The ways to an optimum. Small data take plain Newton; large data first try a short cut.

A short cut changes only how soon the solver arrives. All the rows decide when it has, and if
what it finds cannot be proved, the plain route takes over.
"""

from dataclasses import replace

import numpy as np

from ..arguments import Array
from ..backend.capture import loss_formula
from ..costs import cross_entropy
from .newton import Result, minimise
from .objective import Objective
from .rows import Rows
from .separation import proves_overlap

# Patience is the number of BFGS steps between Hessians: about as many as cost one Hessian.
NARROW = 20  # terms; with fewer, on few rows, a Hessian costs little more than a sweep
PATIENCE = 3
TERMS_PER_SWEEP = 30  # with many terms, it costs one more sweep for every so many
PILOT_PATIENCE, PILOT_STEPS = 1, 10  # on the sample, whose own optimum is only near the true one
SAMPLE_PATIENCE = 20  # BFGS learns what the sample lacks, and a new Hessian would forget it
SHORT_CUT_STEPS = 45  # after which the sample is plainly misleading


def _proved(objective: Objective, result: Result, may_separate: bool) -> bool:
    return proves_overlap(objective, result) if may_separate else result.reason == "converged"


def optimum(
    objective: Objective, sample: Rows, may_separate: bool, guess: Array | None = None
) -> tuple[Result, bool]:
    """The solver's result, and whether it is proved to be a finite optimum.

    `guess` is an earlier fit's θ, which becomes the start if it is better than the usual one.
    """
    rows, theta = objective.rows, np.zeros(objective.size)
    if not len(objective.kept):
        return Result(
            "converged", theta, *objective(theta), np.zeros((len(theta), 0)), theta, 0
        ), True
    if (
        objective.classes == 1
        and not objective.kept[0]
        and objective.loss is loss_formula(cross_entropy)
    ):
        # The best intercept alone is a free start.
        share = (np.count_nonzero(rows.y) if rows.w is None else rows.w @ rows.y) / rows.total
        theta[0] = np.log(share / (1 - share)) if 0 < share < 1 else 0.0
    if guess is not None and objective(theta)[0] > objective(guess)[0]:
        theta = guess
    if sample.is_sample and objective.classes == 1:
        # A rough fit to the sample gives a start, and the sample's Hessian steers from there.
        start = minimise(replace(objective, rows=sample), theta, PILOT_PATIENCE, PILOT_STEPS).theta
        quick = replace(objective, sample=sample)
        result = minimise(quick, start, SAMPLE_PATIENCE, SHORT_CUT_STEPS, may_separate)
        if _proved(quick, result, may_separate):
            return result, True
        theta = result.theta if result.value < objective(theta)[0] else theta
    is_cheap = rows.is_small and len(theta) <= NARROW
    patience = 0 if is_cheap else max(PATIENCE, len(theta) // TERMS_PER_SWEEP)
    result = minimise(objective, theta, patience, may_separate=may_separate)
    return result, _proved(objective, result, may_separate)
