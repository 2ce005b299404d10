"""Find the optimum of a cost over rows, or the limit that it has when classes are separated."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..arguments import Array
from ..backend.capture import PenaltyFormula, loss_formula
from ..backend.formula import Formula
from ..costs import cross_entropy
from .newton import Result, is_minimum, minimise
from .objective import Objective
from .rank import independent
from .routes import optimum
from .rows import Rows
from .sampling import sample_and_rank
from .separation import Layer, one_sided, separate
from .softmax import Contests, SoftmaxObjective
from .traits import traits_of

SPOILT = 1e-4  # a rise in the cost of the rows that overlap, from going out to the limit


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
    may_separate = traits_of(cost.loss).monotone and not cost.lambda_
    terms = np.arange(0 if cost.intercept else 1, rows.n)
    sample, kept, _ = sample_and_rank(rows, terms, only_constants=cost.lambda_ > 0)
    if cost.classes > 2:
        # Only differences between scores matter, so the first class's coefficients stay at 0,
        # except where a penalty shares them out.
        others = [k * rows.n + kept for k in range(1, cost.classes)]
        kept = np.concatenate([kept[(kept > 0) & (cost.lambda_ > 0)], *others])
    objective = cost.over(rows, kept)
    if may_separate and cost.classes == 2 and (layer := one_sided(rows, kept)):
        return _solve_separated(objective, None, layer)  # type: ignore[return-value]
    result, proved = optimum(objective, sample, may_separate)
    if may_separate and not proved and (separated := _solve_separated(objective, result)):
        return separated
    result = _finished(objective, result)
    theta, value = result.theta, result.value + result.gradient @ result.step / 2
    free = np.zeros((len(theta), 0))
    return Solution(theta, value, result.iterations, kept, theta, kept, free), objective


def _finished(objective: Objective, result: Result) -> Result:
    """A converged result for rows that are not separated, or ConvergenceError."""
    if result.reason in ("runaway", "out of steps"):  # far outliers cause both; go on by Newton
        result = minimise(objective, result.theta)
    traits = traits_of(objective.loss)
    if not traits.convex and not is_minimum(objective, result):
        # A loss that levels off has plateaus, and the logistic fit is a start that avoids most.
        start = minimise(replace(objective, loss=loss_formula(cross_entropy)), 0 * result.theta)
        result = minimise(objective, start.theta)
        if not is_minimum(objective, result):
            result = result._replace(reason="runaway")
    if result.reason != "converged":
        raise ConvergenceError(
            f"The fit did not converge ({result.reason} after {result.iterations} iterations). "
            "A loss that levels off may have no finite optimum: try a penalty, λ > 0. Otherwise "
            "look for a kink in the loss or penalty, or for columns that are all but redundant."
        )
    return result


def _solve_separated(
    whole: Objective, result: Any, first: Layer | None = None
) -> tuple[Solution, Objective] | None:
    """Set separated rows aside until the rest overlap, and fit those. None if there are none."""
    logistic = loss_formula(cross_entropy)  # separation depends on the rows alone
    rows = whole.rows if whole.classes == 1 else Contests.of(whole.rows, whole.classes)

    def fit(some: Rows, loss: Formula) -> tuple[Objective, Array, Result, bool]:
        if isinstance(some, Contests):
            sample, (kept, free) = whole.rows, independent(some, whole.kept)
            row, _, other = some.sides(np.flatnonzero(~overlap))
            won = np.zeros((len(whole.rows), whole.classes), bool)
            won[row, other] = True
            rest = replace(whole, kept=kept, won=won)  # type: ignore[call-arg]
        else:
            sample, kept, free = sample_and_rank(some, whole.kept, False)
            rest = replace(whole, rows=some, kept=kept, loss=loss)
        guess = _within(result.theta, kept, free) if result and loss is logistic else None
        return rest, free, *optimum(rest, sample, True, guess)

    overlap, layers = np.ones(len(rows), bool) if rows.w is None else rows.w > 0, []
    rest, left, proved = whole, rows, False
    if first is None and whole.loss is not logistic:
        rest, _, result, proved = fit(left, logistic)
    while not proved and (layer := first or separate(left, rest.kept, result)):
        layers.append(layer)
        overlap, first = overlap & ~layer.separated, None
        if not overlap.any():
            break
        rest, free, result, proved = fit(left := layer.rest or rows.only(overlap), logistic)
    if not layers:
        return None

    if not overlap.any():
        rest = replace(whole, kept=whole.kept[:0])
        limit, free = np.zeros(rows.n), np.eye(rows.n)[:, whole.kept]
    else:
        if whole.loss is not logistic:
            rest, _, result, _ = fit(left, whole.loss)
        limit = (result := _finished(rest, result)).theta
    # Go out along each direction until its rows are certain. No later layer's rows notice.
    theta, certain = limit, traits_of(whole.loss).certain
    for separated, direction, _ in reversed(layers):
        own = rows.only(separated)
        lacking = certain - own.margins(theta)
        theta = theta + direction * max(0, (lacking / own.margins(direction))[separated].max())
    is_short = (rows.only(~overlap).margins(theta) < certain / 2).any()
    if is_short or (overlap.any() and not rest(theta)[0] < result.value + SPOILT):
        raise ConvergenceError(
            "The classes are separated, but only by terms so nearly redundant that their limit is "
            "lost in rounding. Drop one of each pair of all but equal columns, or use λ > 0."
        )
    iterations = result.iterations if result else 0
    return Solution(theta, whole(theta)[0], iterations, whole.kept, limit, rest.kept, free), rest


def _within(theta: Array, kept: Array, null: Array) -> Array:
    """θ with only the kept terms, and the same scores. Each null vector has a 1 for another."""
    dropped = theta.copy()
    dropped[kept] = 0
    return theta - null @ (dropped @ null)
