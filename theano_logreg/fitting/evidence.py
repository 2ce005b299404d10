"""The figures of a summary that take another pass over the rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..backend.rows import Block, Rows
from ..backend.tracing import loss_formula, penalty_formula
from ..checks import Array
from ..costs import cross_entropy
from .linalg import EPS, gram
from .newton import minimise
from .objective import Objective

if TYPE_CHECKING:
    from .fit import Fit


@dataclass
class Evidence:
    rows: int  # of positive weight
    weight: float  # their total
    std_err: Array  # NaN where there is none
    deviance: float
    null_deviance: float
    accuracy: float
    baseline: float
    auc: float


def gather(fit: "Fit", rows: Rows) -> Evidence:
    loss, penalty, solution = loss_formula(fit.loss), penalty_formula(fit.penalty), fit.solution
    cost = Objective(rows, solution.kept, loss, penalty, fit.lambda_)(solution.theta)[0]

    def scored(block: Block) -> list[tuple[Array, Array, Array, Array]]:
        noise = EPS * np.abs(block.A[:50]) @ np.abs(solution.theta)
        return [(np.einsum("ij,j->i", block.A, solution.theta), block.y, block.w, noise)]

    z, y, w, noise = map(np.concatenate, zip(*rows.sum(scored), strict=True))
    if not abs(cost - solution.cost) < 1e-10 * (1 + abs(cost)) + noise.mean():
        raise ValueError(
            "X, the weights or the loss changed after the fit, and the summary needs them as they "
            "were. Fit again, and call summary() before changing them."
        )
    odds, total, positives = fit.log_odds(z), w.sum(), w @ y
    # The null model has one score for all rows: two weighted rows stand for them.
    pair = Rows(
        np.zeros((2, 0)),
        np.arange(2, dtype="u1"),
        np.array([total - positives, positives]),
        np.zeros(0),
    )
    null = Objective(
        pair, np.arange(1), loss if fit.likelihood else loss_formula(cross_entropy), penalty, 0.0
    )
    null_cost = minimise(null, np.zeros(1)).value if fit.intercept else null(np.zeros(1))[0]
    return Evidence(
        rows=len(y),
        weight=float(total),
        std_err=np.full(rows.n, np.nan) if fit.lambda_ else _std_err(fit, rows),
        deviance=float(2 * w @ null.loss.value_and_slope(z, y)[0]),
        null_deviance=float(2 * total * null_cost),
        accuracy=float(w @ ((odds > 0) == y) / total),
        baseline=float(max(positives, total - positives) / total),
        auc=_auc(odds, y, w),
    )


def _std_err(fit: "Fit", rows: Rows) -> Array:
    """From the observed Hessian H for a likelihood; otherwise from the sandwich H⁻¹·V·H⁻¹."""
    solution, std_err = fit.solution, np.full(rows.n, np.nan)
    theta, kept = solution.limit, solution.limit_kept
    if not len(kept):
        return std_err
    rows = rows if solution.overlap is None else rows.only(solution.overlap)
    objective = Objective(rows, kept, loss_formula(fit.loss), penalty_formula(fit.penalty), 0.0)
    T = objective.root(theta)[0] / np.sqrt(rows.total)
    V = np.eye(len(kept))
    if not fit.likelihood:
        V = rows.sum(lambda b: gram(b.A @ T, b.w * objective.by_row(theta, b)[1] ** 2))
    T = fit.uncentre(T)
    std_err[kept] = np.sqrt(np.einsum("ij,ij->i", T if fit.likelihood else T @ V, T))[kept]
    std_err[fit.infinite] = np.nan
    return std_err


def _auc(z: Array, y: Array, w: Array) -> float:
    """The chance that a positive row outscores a negative one; a tie counts as half."""
    order = np.argsort(z)
    starts = np.flatnonzero(np.append(True, z[order][1:] != z[order][:-1]))
    positive, negative = (np.add.reduceat((w * side)[order], starts) for side in (y, 1 - y))
    beaten = np.cumsum(negative) - negative / 2
    return float(positive @ beaten / (positive.sum() * negative.sum()))
