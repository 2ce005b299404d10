"""Hold rows out: to judge a fit, and to choose λ by following the held-out loss downhill."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from ..arguments import Array
from ..solver.objective import Objective
from ..solver.rows import Rows, scores_of
from ..solver.solve import Cost, solve
from ..solver.traits import to_log_odds
from .evidence import Evidence, Scored, evidence_from

FOLDS = 5
TRIES = 10
MOST_DEALT = 1e9  # NumPy's limit for drawing without replacement
# A term's weight is held at about 0 once λ passes its sum of squares, and is free far below it.
ALL_HELD, ALL_FREE = 1e9, 1e-12
STRIDE = 1.5  # the first step in log λ; each later one is longer by as much
SAME_LAMBDA = 1e-3  # in log λ
WIDE_RANGE = 15  # in log λ: terms whose sizes differ by more give the loss several valleys

type Split = tuple[Rows, Rows]  # to fit, and to judge by


def too_rare(rows: Rows, folds: int) -> Array:
    """The classes that cannot have a row in each fold."""
    units = rows.w if _counts(rows) else None if rows.w is None else rows.w > 0
    return np.flatnonzero(np.bincount(rows.y, units) < folds)


def _counts(rows: Rows) -> bool:
    return rows.w is not None and not (rows.w % 1).any() and rows.w.max() > 1


def stratified(rows: Rows, folds: int = FOLDS) -> list[Split]:
    """Seeded folds with the classes in proportion. Counts are dealt out as rows."""
    w = np.ones(len(rows)) if rows.w is None else rows.w
    held = np.zeros((folds, len(rows)))
    if _counts(rows) and w.sum() < MOST_DEALT:
        rng = np.random.default_rng(0)
        for members in (rows.y == k for k in np.unique(rows.y)):
            for fold in range(folds):
                left = (w - held.sum(axis=0))[members].astype(np.int64)
                share = left.sum() // (folds - fold)
                held[fold, members] = rng.multivariate_hypergeometric(left, share)
    else:
        live = np.flatnonzero(w)
        splitter = StratifiedKFold(folds, shuffle=True, random_state=0)
        for fold, (_, test) in enumerate(splitter.split(live, rows.y[live])):
            held[fold, live[test]] = w[live[test]]
    return [(replace(rows, w=w - part), replace(rows, w=part)) for part in held]


def held_out(splits: list[Split], costs: list[Cost]) -> Evidence:
    """The figures of each split's held-out rows, pooled, under a fit of its cost to the others."""
    parts = []
    for (train, test), cost in zip(splits, costs, strict=True):
        assert test.w is not None
        theta = solve(train, cost)[0].theta.reshape(-1, train.n)
        live = test.w > 0
        z = to_log_odds(cost.loss, scores_of(test.X, test.centre, theta)[live])
        parts.append((z, test.y[live], test.w[live]))
    return evidence_from(Scored(*map(np.concatenate, zip(*parts, strict=True))), cost.classes)


class Slope(NamedTuple):
    loss: float  # the mean over the validation rows, with no penalty
    gradient: float  # its derivative with respect to λ


def slope_by_lambda(train: Objective, theta: Array, test: Rows) -> Slope:
    """At the optimum the gradient is 0, whatever λ is. If a change in λ would add g to it, θ must
    move by −H⁻¹g to cancel that: the implicit function theorem.
    """
    pull = replace(train, lambda_=1.0).penalised(theta)[1] / train.rows.total
    T = train.root(theta)[0]
    loss, gradient = replace(train, rows=test, lambda_=0.0)(theta)
    return Slope(float(loss), float(-gradient @ T @ (pull @ T)))


def search(rows: Rows, splits: list[Split], cost: Cost, tries: int = TRIES) -> Array:
    """A row for each λ tried: λ, the mean held-out loss, and its gradient."""

    def validate(train: Rows, test: Rows, lambda_: float) -> Slope:
        solution, objective = solve(train, cost._replace(lambda_=lambda_))
        return slope_by_lambda(objective, solution.theta, test)

    sizes = np.log(rows.total * (np.ones(1) if cost.standardise else rows.deviations() ** 2))
    low, high = sizes.min(initial=0), sizes.max(initial=0)
    limits = low + math.log(ALL_FREE), high + math.log(ALL_HELD)
    # Trying the top first ensures that the answer is no worse than the intercept alone.
    starts = [limits[1], math.log(cost.lambda_)]
    if np.ptp(sizes) > WIDE_RANGE or sizes.min() - starts[1] > WIDE_RANGE or sizes.max() < 0:
        starts += np.unique(np.quantile(sizes, [0, 1 / 3, 2 / 3, 1]) - 3).tolist()
    seen: list[tuple[float, float, float]] = []  # log λ, the loss, and its slope in log λ
    while len(seen) < tries:
        if (at := starts.pop(0) if starts else _next_guess(seen, limits)) is None:
            break
        value, gradient = np.mean([validate(*split, math.exp(at)) for split in splits], axis=0)
        seen.append((at, value, gradient * math.exp(at)))
    return np.array([(math.exp(at), value, slope / math.exp(at)) for at, value, slope in seen])


def _next_guess(
    seen: list[tuple[float, float, float]], limits: tuple[float, float]
) -> float | None:
    """Stride downhill until the minimum is bracketed, then fit a cubic to the bracket's ends."""
    from scipy.interpolate import CubicHermiteSpline

    best = at, _, slope = min(seen, key=lambda point: point[1])
    guess = float(np.clip(at - math.copysign(STRIDE * (len(seen) - 1), slope), *limits))
    if beyond := [point for point in seen if (point[0] - at) * slope < 0]:
        ends = np.array(sorted([best, min(beyond, key=lambda point: abs(point[0] - at))]))
        if (
            at == limits[1]
            or not ends[0, 0] < guess < ends[1, 0]
            or np.ptp(ends[:, 0]) < WIDE_RANGE
        ):
            inside = np.linspace(ends[0, 0], ends[1, 0], 1001)[1:-1]
            guess = float(inside[CubicHermiteSpline(*ends.T)(inside).argmin()])
    return guess if abs(guess - at) > SAME_LAMBDA and slope else None
