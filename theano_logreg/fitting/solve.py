"""Find the optimum of a cost over rows, or the limit that it has when classes are separated."""

from dataclasses import dataclass

import numpy as np

from ..backend.formula import Formula
from ..backend.rows import Rows
from ..backend.tracing import PenaltyFormula, loss_formula
from ..checks import Array
from ..costs import cross_entropy
from .kinds import kind_of
from .newton import Result, is_minimum, minimise
from .objective import Objective
from .routes import go_on, optimum, optimum_if_wide_and_plain
from .sampling import sample_and_rank
from .separation import margins, separate


class ConvergenceError(RuntimeError):
    """The solver found no optimum, so there is no fit to report."""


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
    overlap: Array | None = None  # a mask, if any rows are separated


def solve(
    rows: Rows, loss: Formula, penalty: PenaltyFormula, lambda_: float, intercept: bool
) -> Solution:
    may_separate = not lambda_ and kind_of(loss).monotone
    objective = Objective(rows, np.arange(0 if intercept else 1, rows.n), loss, penalty, lambda_)
    if found := optimum_if_wide_and_plain(objective, may_separate):
        result, objective = found[0], objective.over(rows, kept=found[1])
    else:
        sample, kept, _ = sample_and_rank(rows, objective.kept, lambda_ > 0)
        objective = objective.over(rows, kept=kept)
        result, proved = optimum(objective, sample, may_separate)
        if may_separate and not proved and (separated := _solve_separated(objective, result)):
            return separated
    result, kept = _finished(objective, result), objective.kept
    theta, cost = result.theta, result.value + result.gradient @ result.step / 2
    return Solution(theta, cost, result.iterations, kept, theta, kept, np.zeros((rows.n, 0)))


def _finished(objective: Objective, result: Result) -> Result:
    """A converged result for rows that are not separated, or ConvergenceError."""
    if result.reason in ("runaway", "out of steps"):  # far outliers cause both; go on by Newton
        result = go_on(objective, result.theta)
    if not kind_of(objective.loss).convex and not is_minimum(objective, result):
        # A loss that levels off has plateaus, and the logistic fit is a start that avoids most.
        logistic = loss_formula(cross_entropy), objective.penalty, objective.lambda_
        start = minimise(Objective(objective.rows, objective.kept, *logistic), 0 * result.theta)
        result = minimise(objective, start.theta)
        if not is_minimum(objective, result):
            result = result._replace(reason="runaway")
    if result.reason != "converged":
        raise ConvergenceError(
            f"The fit did not converge ({result.reason} after {result.iterations} iterations). "
            "A loss that levels off may have no finite optimum: try lambda_ > 0. Otherwise look "
            "for a kink in the loss or penalty, or for columns that are all but redundant."
        )
    return result


def _solve_separated(objective: Objective, result: Result) -> Solution | None:
    """Set separated rows aside until the rest overlap, and fit those. None if there are none."""
    rows, kept, loss, penalty = objective.rows, objective.kept, objective.loss, objective.penalty
    logistic = loss_formula(cross_entropy)  # separation depends on the rows alone

    def fit(rest: Rows, loss: Formula) -> tuple[Objective, Array, Result, bool]:
        sample, rest_kept, free = sample_and_rank(rest, kept, only_constants=False)
        objective = Objective(rest, rest_kept, loss, penalty, 0.0)
        return objective, free, *optimum(objective, sample, may_separate=True)

    proved, free, iterations = False, np.eye(rows.n)[:, kept], result.iterations
    if loss is not logistic:
        objective, _, result, proved = fit(rows, logistic)
    overlap, layers = np.ones(len(rows), bool) if rows.w is None else rows.w > 0, []
    while not proved and (layer := separate(objective.rows, objective.kept, result.theta)):
        layers.append(layer)
        overlap &= ~layer[0]
        if not overlap.any():
            break
        objective, free, result, proved = fit(rows.only(overlap), logistic)
    if not layers:
        return None

    limit, limit_kept = np.zeros(rows.n), objective.kept
    if not overlap.any():
        limit_kept, free = kept[:0], np.eye(rows.n)[:, kept]
    else:
        if loss is not logistic:
            objective, _, result, _ = fit(objective.rows, loss)
        limit = _finished(objective, result).theta
    # Go out along each direction until its rows are certain. No later layer's rows notice.
    theta = limit
    for separated, direction in reversed(layers):
        lacking = kind_of(loss).certain - margins(rows, theta)[separated]
        theta = theta + direction * max(0, (lacking / margins(rows, direction)[separated]).max())
    cost = Objective(rows, kept, loss, penalty, 0.0)(theta)[0]
    return Solution(theta, cost, iterations, kept, limit, limit_kept, free, overlap)
