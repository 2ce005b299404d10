"""The ways to an optimum. Small data take plain Newton; large data first try a short cut.

A short cut changes only how soon the solver arrives. All the rows decide when it has, and if
what it finds cannot be proved, the plain route takes over.
"""

from dataclasses import replace

import numpy as np

from .newton import Result, minimise
from .objective import Objective
from .rows import Rows
from .separation import proves_overlap

WIDE = 150  # from this many terms, even on few rows, a Hessian costs several sweeps
TERMS_PER_SWEEP = 12  # there, it costs one more sweep for every so many terms
PATIENCE = 4  # sweeps that cost as much as a Hessian, on many rows of fewer terms
PILOT_STEPS = 4  # on the sample, whose own optimum is only near the true one
SAMPLE_PATIENCE = 20  # BFGS learns what the sample lacks, and a new Hessian would forget it
SHORT_CUT_STEPS = 45  # after which the sample is plainly misleading


def _proved(objective: Objective, result: Result, may_separate: bool) -> bool:
    return proves_overlap(objective, result) if may_separate else result.reason == "converged"


def optimum(objective: Objective, sample: Rows, may_separate: bool) -> tuple[Result, bool]:
    """The solver's result, and whether it is proved to be a finite optimum."""
    rows, theta = objective.rows, np.zeros(objective.size)
    if not len(objective.kept):
        return Result(
            "converged", theta, *objective(theta), np.zeros((len(theta), 0)), theta, 0
        ), True
    if sample.is_sample and objective.classes == 1:
        # A rough fit to the sample gives a start, and the sample's Hessian steers from there.
        start = minimise(replace(objective, rows=sample), theta, PATIENCE, PILOT_STEPS).theta
        quick = replace(objective, sample=sample)
        result = minimise(quick, start, SAMPLE_PATIENCE, SHORT_CUT_STEPS, may_separate)
        if _proved(quick, result, may_separate):
            return result, True
        theta = result.theta if result.value < objective(theta)[0] else theta
    patience = 0 if rows.is_small else PATIENCE
    if len(theta) > WIDE:
        patience = len(theta) // TERMS_PER_SWEEP
    result = minimise(objective, theta, patience, may_separate=may_separate)
    return result, _proved(objective, result, may_separate)
