"""Find the optimum of a cost over rows, or the limit that it has when classes are separated."""

import contextlib
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arguments import Array
from ..backend.capture import PenaltyFormula, loss_formula
from ..backend.formula import Formula
from ..costs import cross_entropy
from .newton import SAME_COST, Result, is_minimum, minimise
from .objective import Objective
from .overlap import judged_by, overlap_of
from .rank import independent
from .routes import exact_newton, optimum
from .rows import Block, Rows
from .sampling import sample_and_rank
from .separation import Layer
from .softmax import SoftmaxObjective
from .traits import is_likelihood, traits_of

SPOILT = 1e-4  # a rise in the cost of the rows that overlap, from going out to the limit
NEGLIGIBLE_LOSS = 1e-13  # of a row that is certain: the cross-entropy's at a margin of 30
LAST_DIGITS = 1e-15  # of coefficients: a cost that depends on them is only rounding
_LOST = (
    "The classes are separated, but only by terms so nearly redundant that their limit is lost in "
    "rounding. Drop one of each pair of all but equal columns, or use λ > 0."
)


class ConvergenceError(RuntimeError):
    """The solver found no optimum, so there is no fit to report.

    >>> issubclass(tl.ConvergenceError, RuntimeError)
    True
    """


class Cost(NamedTuple):
    """All that defines a fit, apart from its rows."""

    loss: Formula
    penalty: PenaltyFormula
    lambda_: float
    intercept: bool
    standardise: bool
    classes: int

    def over(self, rows: Rows, kept: Array) -> Objective:
        units = rows.deviations() if self.standardise and self.lambda_ else 1.0
        settings = rows, kept, self.loss, self.penalty, self.lambda_, units
        if self.classes == 2:
            return Objective(*settings)
        return SoftmaxObjective(*settings, self.classes)


@dataclass
class Solution:
    """Every θ here is for centred rows, and `kept` lists positions in it."""

    theta: Array  # always finite; with separation, far enough out to give the limit's predictions
    cost: float
    iterations: int
    kept: Array  # the terms that are not redundant
    # The rest is about the overlap: the rows that are not separated, which is usually all.
    limit: Array  # their optimum
    limit_kept: Array
    free: Array  # as columns, the directions that change none of their scores


def solve(rows: Rows, cost: Cost) -> tuple[Solution, Objective]:
    """The solution, and the objective that its `limit` minimises."""
    terms = np.arange(0 if cost.intercept else 1, rows.n)
    sample, kept = sample_and_rank(rows, terms, only_constants=cost.lambda_ > 0)
    if cost.classes > 2:
        # Only differences between scores matter, so the first class's coefficients stay at 0,
        # except where a penalty shares them out.
        others = [k * rows.n + kept for k in range(1, cost.classes)]
        kept = np.concatenate([kept[(kept > 0) & (cost.lambda_ > 0)], *others])
    whole = cost.over(rows, kept)
    if sample is not rows and cost.classes == 2:
        with contextlib.suppress(ConvergenceError):  # all the rows may do what a sample cannot
            return _solved(whole, sample)
    return _solved(whole, rows)


def _solved(whole: Objective, sample: Rows) -> tuple[Solution, Objective]:
    if traits_of(whole.loss).monotone and not whole.lambda_:
        layers, rest, free, result = overlap_of(whole, sample)
    else:
        layers = []
        rest = whole
        free = np.zeros((whole.size, 0))
        result = optimum(whole, sample)
    result = result and _finished(rest, result)
    theta = limit = result.theta if result else np.zeros(whole.size)
    if result and not layers:
        value = result.value + result.gradient @ result.step / 2
    else:
        theta = _far_out(whole, layers, limit)
        if result and not rest(theta)[0] < result.value + SPOILT:
            raise ConvergenceError(_LOST)
        value = whole(theta)[0]
    iterations = result.iterations if result else 0
    return Solution(theta, value, iterations, whole.kept, limit, rest.kept, free), rest


def _finished(objective: Objective, result: Result) -> Result:
    """A converged result for rows that are not separated, or ConvergenceError."""
    is_convex = traits_of(objective.loss).convex
    if result.reason == "converged" and (is_convex or is_minimum(objective, result)):
        return result
    if result.reason in ("runaway", "out of steps"):  # far outliers cause both; go on by Newton
        result = minimise(objective, result.theta)
    if not is_convex and not is_minimum(objective, result):
        # A loss that levels off has plateaus, and the logistic fit is a start that avoids most.
        start = minimise(replace(objective, loss=loss_formula(cross_entropy)), 0 * result.theta)
        result = minimise(objective, start.theta)
    if is_convex:
        is_done = result.reason == "converged" or _is_least(objective, result)
    else:
        is_done = is_minimum(objective, result)
    nudge = LAST_DIGITS * np.random.default_rng(0).normal(size=objective.size)
    if is_done and objective(result.theta * (1 + nudge))[0] < result.value + SPOILT:
        return result
    raise ConvergenceError(
        f"The fit did not converge in {result.iterations} iterations. A loss that levels off may "
        "have no finite optimum: try a penalty, λ > 0. Otherwise look for a kink in the loss or "
        "penalty, or for columns that are all but redundant."
    )


def _is_least(objective: Objective, result: Result) -> bool:
    """Whether the cost is at its least, to rounding, though Newton's steps never settled.

    They may not if only certain rows bear on some term. No loss is below 0, so the least total of
    the other rows alone is a lower bound.
    """
    rows, loss = objective.rows, objective.loss
    if objective.classes > 1 or objective.lambda_ or not is_likelihood(loss):
        return False
    unsure = rows.only(loss.value_and_slope(rows.margins(result.theta), 1.0)[0] > NEGLIGIBLE_LOSS)
    if not unsure.total:
        return False
    others = replace(objective, rows=unsure, kept=independent(unsure, objective.kept)[0])
    bound = exact_newton(others, result.theta)
    gap = objective(result.theta)[0] - bound.value * unsure.total / rows.total
    return bound.reason == "converged" and abs(gap) < SAME_COST


def _far_out(whole: Objective, layers: list[Layer], theta: Array) -> Array:
    """Go out along each direction until its rows are certain. No later layer's rows notice."""
    rows = judged_by(whole)
    certain = traits_of(whole.loss).certain
    each = [(replace(rows, w=layer.separated), layer.direction) for layer in reversed(layers)]

    def needed(theta: Array, direction: Array, block: Block) -> list[float]:
        return [((certain - block.margins(theta)) / block.margins(direction)).max()]

    for own, direction in each:
        theta = theta + direction * max(0, *own.sum(partial(needed, theta, direction)))
    if any(own.sum(lambda b: int((b.margins(theta) < certain / 2).any())) for own, _ in each):
        raise ConvergenceError(_LOST)
    return theta
