"""The ways to an optimum. Small data take plain Newton; large data first try a short cut.

A short cut changes only how soon the solver arrives. All the rows decide when it has, and if it
does not, the plain route takes over.
"""

from dataclasses import replace

import numpy as np

from ..arguments import Array
from .newton import Result, minimise
from .objective import Objective
from .rows import Rows
from .starts import start_of

# Patience is the number of BFGS steps between Hessians: about as many as cost one Hessian.
NARROW = 20  # terms; with fewer, on few rows, a Hessian costs little more than a sweep
PATIENCE = 4
TERMS_PER_SWEEP = 30  # with many terms, it costs one more sweep for every so many
PILOT_PATIENCE, PILOT_STEPS = 3, 8  # on the sample, whose own optimum is only near the true one
SAMPLE_PATIENCE = 20  # BFGS learns what the sample lacks, and a new Hessian would forget it
SHORT_CUT_STEPS = 45  # after which the sample is plainly misleading


def optimum(objective: Objective, sample: Rows, pilot: Array | None = None) -> Result:
    """`pilot` is a fit to the sample, if there is one already."""
    if sample is objective.rows or not len(objective.kept):
        return exact_newton(objective)
    if pilot is None:
        on_sample = replace(objective, rows=sample)
        pilot = minimise(on_sample, start_of(on_sample), PILOT_PATIENCE, PILOT_STEPS).theta
    steered = replace(objective, sample=sample)
    result = minimise(steered, pilot, SAMPLE_PATIENCE, SHORT_CUT_STEPS)
    return result if result.reason == "converged" else exact_newton(objective, result.theta)


def exact_newton(
    objective: Objective, guess: Array | None = None, may_separate: bool = False
) -> Result:
    """Newton's method on exact Hessians. It starts from `guess` if that beats the usual start."""
    if not len(objective.kept):
        theta = np.zeros(objective.size)
        return Result("converged", theta, *objective(theta), np.zeros((len(theta), 0)), theta, 0)
    theta = start_of(objective, guess)
    is_cheap = objective.rows.is_small and len(theta) <= NARROW
    patience = 0 if is_cheap else max(PATIENCE, len(theta) // TERMS_PER_SWEEP)
    return minimise(objective, theta, patience, may_separate=may_separate)
