"""The ways to an optimum. Small data take plain Newton; large data first try a short cut.

A short cut changes only how soon the solver arrives. All the rows decide when it has, and if
what it finds cannot be proved, the plain route takes over.
"""

import numpy as np

from ..backend.rows import Rows
from ..checks import Array
from .newton import Result, minimise
from .objective import Objective
from .sampling import sample_and_rank, uncorrelated
from .separation import proves_overlap

WIDE = 150  # from this many terms, even a sample's Hessian costs several sweeps of all the rows


def _proved(objective: Objective, result: Result, may_separate: bool) -> bool:
    return proves_overlap(objective, result) if may_separate else result.reason == "converged"


def optimum(objective: Objective, sample: Rows, may_separate: bool) -> tuple[Result, bool]:
    """The solver's result, and whether it is proved to be a finite optimum."""
    rows, kept = objective.rows, objective.kept
    theta, root = np.zeros(rows.n), None
    if not len(kept):
        return Result("converged", theta, *objective(theta), np.zeros((rows.n, 0)), theta, 0), True
    if sample is not rows:
        # A rough fit to the sample gives a start, and the sample's Hessian steers from there.
        pilot, quick = objective.over(sample), objective.over(rows, sample)
        plain = uncorrelated(sample, kept)  # if so, its off-diagonal part is only noise
        root = pilot.rough_root(theta) if plain else None
        start = minimise(pilot, theta, root=root, patience=4, steps=4).theta
        root = quick.rough_root(start) if plain else None
        result = minimise(quick, start, root=root, patience=20, steps=45, watch=may_separate)
        if _proved(quick, result, may_separate):
            return result, True
        theta, root = result.theta if result.value < objective(theta)[0] else theta, None
    elif rows.n > WIDE and rows.is_small:
        root = objective.rough_root(theta)
    # The number of sweeps that cost as much as a Hessian.
    patience = rows.n // 12 if rows.n > WIDE else 0 if rows.is_small else 4
    result = minimise(objective, theta, root=root, patience=patience, watch=may_separate)
    return result, _proved(objective, result, may_separate)


def optimum_if_wide_and_plain(
    objective: Objective, may_separate: bool
) -> tuple[Result, Array] | None:
    """The result and the columns kept, for many uncorrelated columns.

    One small Hessian, at the end, proves convergence, overlap and full rank all at once.
    """
    rows, theta = objective.rows, np.zeros(objective.rows.n)
    if rows.n <= WIDE or rows.is_small:
        return None
    sample, kept, _ = sample_and_rank(rows, objective.kept, True, int(1.6 * rows.n) + 50)
    if not sample.is_small or not uncorrelated(sample, kept):
        return None
    quick = objective.over(rows, sample, kept)
    rough = quick.rough_root(theta)
    variance = np.einsum("ij,ij->i", rough, rough)
    # The sample is too small to fit, so one step gives the start. From 0 it always falls short.
    start = -1.3 * rough @ (quick(theta)[1] @ rough)
    root = quick.rough_root(start)
    if not np.isfinite(root).all():
        return None
    result = minimise(quick, start, root=root, patience=25, steps=25, watch=may_separate)
    if not _proved(quick, result, may_separate):
        return None
    full_rank = (np.einsum("ij,ij->i", result.root, result.root) <= 1e6 * variance).all()
    return (result, kept) if full_rank else None
