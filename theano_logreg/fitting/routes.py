"""The ways to an optimum. Small data take plain Newton; large data first try a short cut.

A short cut changes only how soon the solver arrives. All the rows decide when it has, and if
what it finds cannot be proved, the plain route takes over.
"""

import numpy as np

from ..backend.rows import Rows
from ..checks import Array
from .newton import Result, minimise
from .objective import Objective
from .rough import guesser, uncorrelated
from .sampling import sample_and_rank
from .separation import proves_overlap

WIDE = 150  # from this many terms, even a sample's Hessian costs several sweeps of all the rows


def _proved(objective: Objective, result: Result, may_separate: bool) -> bool:
    return proves_overlap(objective, result) if may_separate else result.reason == "converged"


def optimum(objective: Objective, sample: Rows, may_separate: bool) -> tuple[Result, bool]:
    """The solver's result, and whether it is proved to be a finite optimum."""
    rows, kept = objective.rows, objective.kept
    theta, guess = np.zeros(rows.n), None
    if not len(kept):
        return Result("converged", theta, *objective(theta), np.zeros((rows.n, 0)), theta, 0), True
    if sample is not rows:
        # A rough fit to the sample gives a start, and the sample's Hessian steers from there.
        pilot, quick = objective.over(sample), objective.over(rows, sample)
        rough = guesser(quick) if uncorrelated(sample, kept) else None
        start = minimise(pilot, theta, guess=rough, patience=4, steps=2 if rough else 4).theta
        result = minimise(
            quick, start, guess=rough, guesses=2, patience=20, steps=45, watch=may_separate
        )
        if _proved(quick, result, may_separate):
            return result, True
        theta = result.theta if result.value < objective(theta)[0] else theta
    elif rows.n > WIDE and rows.is_small:
        guess = guesser(objective)
    # The number of sweeps that cost as much as a Hessian.
    patience = rows.n // 12 if rows.n > WIDE else 0 if rows.is_small else 4
    result = minimise(objective, theta, guess=guess, patience=patience, watch=may_separate)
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
    guess = guesser(quick)
    rough = guess(theta)
    # The sample is too small to fit, so one step gives the start. From 0 it always falls short.
    start = rough @ (quick(theta)[1] @ rough) * -1.3
    if not np.isfinite(start).all():
        return None
    result = minimise(quick, start, guess=guess, patience=25, steps=25, watch=may_separate)
    if not _proved(quick, result, may_separate):
        return None
    variance, alone = (np.einsum("ij,ij->i", root, root) for root in (result.root, rough))
    full_rank = (variance <= 1e6 * alone).all()
    return (result, kept) if full_rank else None


def go_on(objective: Objective, theta: Array) -> Result:
    """Plain Newton from θ, with the rows centred where the curvature is.

    If only a near tie keeps the classes from separating, any other centre loses it to rounding.
    """
    rows = objective.rows
    curvature = rows.sum(lambda block: [block.w * np.abs(objective.by_row(theta, block)[2])])
    upto = np.concatenate(curvature).cumsum()
    if objective.kept[0] or not 0 < upto[-1] < np.inf:  # no intercept, or no curvature
        return minimise(objective, theta)
    live = np.arange(len(rows)) if rows.w is None else np.flatnonzero(rows.w)
    few = live[np.searchsorted(upto, upto[-1] * np.arange(0.5, 15) / 15)]
    centre = rows.centre + np.median([rows.take(i).A[0, 1:] for i in few[:, None]], axis=0)
    there = np.eye(rows.n)  # turns a θ for the old centre into one for the new
    there[0, 1:] = centre - rows.centre
    back = 2 * np.eye(rows.n) - there
    found = minimise(objective.over(Rows(rows.X, rows.y, rows.w, centre)), there @ theta)
    point, step, gradient = back @ found.point, back @ found.step, found.gradient @ there
    root = back @ found.root if found.reason == "converged" else found.root
    return found._replace(point=point, step=step, gradient=gradient, root=root)
