"""What the solver sees of a fit: θ goes in; the cost, its gradient and its curvature come out."""

import numpy as np
from scipy.linalg import solve_triangular

from ..backend.formula import Formula
from ..backend.rows import Block, Rows
from ..backend.tracing import PenaltyFormula
from ..checks import Array
from ..costs import assemble
from .linalg import gram, inverse_root, part, qr_root, triangle


class Objective:
    """The cost over `rows`, as a function of the `kept` entries of θ. The others stay at 0.

    Given a `sample`, the curvature is estimated from that; the cost and gradient never are.
    """

    def __init__(
        self,
        rows: Rows,
        kept: Array,
        loss: Formula,
        penalty: PenaltyFormula,
        lambda_: float,
        sample: Rows | None = None,
    ) -> None:
        self.rows, self.kept, self.sample = rows, kept, sample or rows
        self.loss, self.penalty, self.lambda_ = loss, penalty, lambda_
        self.exact = sample is None
        self._latest: tuple[Array, Block, tuple[Array, ...]] | None = None

    def over(
        self, rows: Rows, sample: Rows | None = None, kept: Array | None = None
    ) -> "Objective":
        """The same cost, on other rows or columns."""
        kept = self.kept if kept is None else kept
        return Objective(rows, kept, self.loss, self.penalty, self.lambda_, sample)

    def by_row(self, theta: Array, block: Block) -> tuple[Array, ...]:
        """Each row's loss, slope and curvature. Small fits ask twice at every θ."""
        latest = self._latest
        if latest is None or latest[0] is not theta or latest[1] is not block:
            latest = self._latest = theta, block, self.loss(block.A @ theta, block.y)
        return latest[2]

    def __call__(self, theta: Array) -> tuple[float, Array]:
        if self.rows.is_sample or not self.rows.is_small:
            sums = self.rows.sweep(self.loss, theta)
            loss, of_loss = sums[0], sums[1:]
        else:
            block = self.rows.whole
            values, slopes, _ = self.by_row(theta, block)
            loss, of_loss = block.w @ values, (block.w * slopes) @ block.A
        penalty, of_penalty = 0.0, np.zeros(len(theta))
        if self.lambda_:
            penalty, of_penalty[1:] = self.penalty(theta[1:])
        rest = self.lambda_, self.rows.total
        return assemble(loss, penalty, *rest), assemble(of_loss, of_penalty, *rest)

    def bend(self, theta: Array) -> Array:
        """The penalty's Hessian, with the intercept's row and column of zeros."""
        P = np.zeros((len(theta), len(theta)))
        if self.lambda_:
            P[1:, 1:] = self.penalty.hessian(theta[1:])
            P[~np.isfinite(P)] = 0  # as for |w|^1.5 at 0
        return P

    def hessian(self, theta: Array) -> Array:
        of_loss = self.sample.sum(lambda b: gram(b.A, b.w * self.by_row(theta, b)[2]))
        if not self.lambda_:
            return of_loss / self.rows.total
        return assemble(of_loss, self.bend(theta), self.lambda_, self.rows.total)

    def root(self, theta: Array) -> tuple[Array, bool]:
        """T with T·Tᵀ the inverse Hessian, and whether the cost curves up in every direction.

        Where it does not, T treats curvature as positive, so −T·Tᵀ·g still points downhill.
        """
        T, convex = inverse_root(part(self.hessian(theta), self.kept)), True
        if T is None:
            T, convex = self._careful_root(theta)
        if len(T) == len(theta):
            return T, convex
        full = np.zeros((len(theta), len(T)), order="F")
        full[self.kept] = T
        return full, convex

    def _careful_root(self, theta: Array) -> tuple[Array, bool]:
        """Whiten by QR with every curvature made positive, then look at the true Hessian."""
        kept, m = self.kept, self.rows.total

        def weighted(block: Block) -> Array:
            _, slope, curvature = self.by_row(theta, block)
            # Far on the wrong side a row has slope but no curvature, and would ask for any step.
            size = np.maximum(np.abs(curvature), 1e-12 * np.abs(slope) + 1e-200)
            return block.A[:, kept] * np.sqrt(block.w * size / m)[:, None]

        def downward(block: Block) -> Array:
            h = block.w * self.by_row(theta, block)[2] / m
            return gram(block.A[h < 0][:, kept] @ T, -h[h < 0])

        R, P = triangle(self.sample, weighted), part(self.bend(theta), kept) * self.lambda_ / m
        bends, axes = np.linalg.eigh(P) if self.lambda_ else (np.zeros(0), P[:, :0])
        of_penalty = np.sqrt(np.abs(bends))[:, None] * axes.T
        ridge = np.diag(1e-14 * np.linalg.norm(R, axis=0) + 1e-140)
        R = qr_root(np.vstack([R, of_penalty, ridge]))
        T = solve_triangular(R, np.eye(len(R)), check_finite=False)
        down = self.sample.sum(downward) + gram(of_penalty @ T, 1.0 * (bends < 0))
        if not down.any():
            return T, True
        values, vectors = np.linalg.eigh(np.eye(len(T)) - 2 * down)
        T = T @ vectors / np.sqrt(np.maximum(np.abs(values), 1e-8))
        return np.asfortranarray(T), bool(values[0] > 0)

    def movement(self, theta: Array, step: Array) -> float:
        """The most that a step changes a score: outright, or as a share of a large one."""

        def most(block: Block) -> list[float]:
            change = np.abs(block.A @ step) / (1 + np.abs(block.A @ theta))
            largest = change.max(initial=0)
            if self.exact or not largest:
                return [largest]
            # If one sampled row stands far out, rows beyond the sample will stand out further.
            # And with uneven weights, a few heavy rows can make its curvature far too large.
            tail = max(1, largest / np.sqrt(np.mean(change**2)) / 5)
            return [largest * tail * (1 if self.rows.w is None else 10)]

        return max(self.sample.sum(most))
