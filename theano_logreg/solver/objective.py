"""What the solver sees of a fit: θ goes in; the cost, its gradient and its curvature come out."""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..arguments import Array
from ..backend.capture import PenaltyFormula
from ..backend.compiling import pays
from ..backend.formula import Formula
from ..backend.gram import gram
from ..backend.threads import spread_sum
from ..costs import assemble
from .linalg import inverse_root, qr_root, submatrix
from .rows import Block, Rows
from .terms import Coded
from .traits import traits_of

SHARE_CELLS = 2**20  # of the kernel's work, worth handing to another thread
USUAL_SWEEPS = 8  # in a fit of large data
LEAST_CURVATURE = 1e-12  # times a row's slope; far on the wrong side it would ask for any step
NO_CURVATURE = 1e-200  # stands in for a curvature of 0
TINY = 1e-140  # stands in for a size of 0, and its square is still a normal number
RIDGE = 1e-14  # times a column's size: the rounding of QR, which keeps the triangle invertible
FLATTEST = 1e-8  # the least curvature assumed in a direction that neither rises nor falls
OUTLYING = 5  # root mean squares: a sampled row beyond this hints at worse ones unsampled
UNEVEN_WEIGHTS = 10  # how far a few heavy rows may inflate a sample's curvature


def _lifted(block: Block, values: Array, slopes: Array) -> Array:
    return np.concatenate([[block.w @ values], (block.w * slopes) @ block.A])


@dataclass(eq=False)
class Objective:
    """The cost over `rows`, as a function of the `kept` entries of θ. The others stay at 0."""

    rows: Rows
    kept: Array
    loss: Formula
    penalty: PenaltyFormula
    lambda_: float
    units: Array | float = 1.0  # the penalty sees each weight times this
    classes: int = 1  # that have a score of their own
    sample: Rows | None = None  # to estimate the curvature from, but never the cost or gradient
    # The solver often asks twice at one θ.
    _latest: Any = field(default=(None,), init=False)
    _latest_by_row: Any = field(default=(None,), init=False)
    _bend: Array | None = field(default=None, init=False)

    @property
    def size(self) -> int:
        return self.classes * self.rows.n

    @property
    def curvature_rows(self) -> Rows:
        return self.sample or self.rows

    def __call__(self, theta: Array) -> tuple[float, Array]:
        if theta is not self._latest[0]:
            sums = self._sweep(theta)
            penalty, pull = self.penalised(theta)
            rest = self.lambda_, self.rows.total
            found = assemble(float(sums[0]), penalty, *rest), assemble(sums[1:], pull, *rest)
            self._latest = theta, found
        return self._latest[1]

    def by_row(self, theta: Array, block: Block) -> tuple[Array, ...]:
        """Each row's loss, slope and curvature."""
        latest = self._latest_by_row
        if latest[0] is not theta or latest[1] is not block:
            latest = self._latest_by_row = theta, block, self.loss(block.A @ theta, block.y)
        return latest[2]

    def _sweep(self, theta: Array) -> Array:
        """The total loss and then its gradient, in one array.

        The rows' slopes come from `grad`. Lifting them through X is written by hand, for speed:
        here, and in the kernel.
        """

        def part(block: Block) -> Array:
            values, slopes = self.loss.value_and_slope(block.A @ theta, block.y)
            if not block.w.all():  # a row that is left out may have an infinite loss
                values, slopes = np.where(block.w > 0, [values, slopes], 0)
            return _lifted(block, values, slopes)

        if self.rows.is_small:
            return _lifted(self.rows.whole, *self.by_row(theta, self.rows.whole)[:2])
        if pays(self.loss.text) and self._compiled:
            return spread_sum(
                functools.partial(self._in_kernel, theta), self.rows.X.stretches(SHARE_CELLS)
            )
        started = time.perf_counter()
        sums = self.rows.sum_of_pieces(part)
        spent = time.perf_counter() - started
        pays(self.loss.text, spent, ahead=USUAL_SWEEPS * spent)
        return sums

    def _in_kernel(self, theta: Array, at: range) -> Array:
        """The kernel reads the numbers. The dummies' part goes in and out through `extra`."""
        X = self.rows.X
        sums = np.zeros(len(theta) + 1)
        lookups = X.lookups_of(at, self.rows.centre)
        dummies = Coded(np.empty((len(at), 0)), X.places[:0], lookups, X.width)
        extra = dummies @ theta if lookups else sums[:0]
        of_numbers = self._compiled(theta[X.places], at, extra)  # type: ignore[misc]
        if lookups:
            sums[1:] = extra @ dummies
        sums[0], sums[1 + X.places] = of_numbers[0], of_numbers[1:]
        return sums

    @functools.cached_property
    def _compiled(self) -> Callable[[Array, range, Array], Array] | None:
        from ..backend.kernels import compiled_sweep

        rows = self.rows
        return compiled_sweep(
            self.loss, rows.X.columns, rows.centre[rows.X.places[1:] - 1], rows.y, rows.w
        )

    @functools.cached_property
    def first_pull(self) -> Array:
        """For each term's gradient at θ = 0, about the least size of the numbers it sums."""
        rows = self.curvature_rows
        return max(abs(self.loss.at_zero[1])) / len(rows) * np.sqrt(rows.gram.diagonal())

    @functools.cached_property
    def least_error(self) -> float:
        """The least that a row on the wrong side adds to the total of a loss that only falls."""
        lightest = 1.0 if self.rows.w is None else self.rows.w[self.rows.w > 0].min()
        return lightest * self.loss.at_zero[0].min()

    @functools.cached_property
    def _weights(self) -> list[slice]:
        """Where the penalty applies: to all of each class's coefficients but its intercept."""
        starts = range(0, self.size if self.lambda_ else 0, self.rows.n)
        return [slice(start + 1, start + self.rows.n) for start in starts]

    def penalised(self, theta: Array) -> tuple[float, Array]:
        """The penalty and its gradient."""
        total = 0.0
        pull = np.zeros(len(theta))
        for part in self._weights:
            value, gradient = self.penalty(theta[part] * self.units)
            total, pull[part] = total + value, gradient * self.units
        return total, pull

    def bend(self, theta: Array) -> Array:
        """The penalty's Hessian."""
        if self._bend is None or not self.penalty.is_quadratic:
            self._bend = np.zeros((len(theta), len(theta)))
            for part in self._weights:
                self._bend[part, part] = self.penalty.hessian(theta[part], self.units)
        return self._bend

    def _data_hessian(self, theta: Array) -> Array:
        def part(block: Block) -> Array:
            weights = block.w * self.by_row(theta, block)[2]
            if self.rows.w is not None:
                weights[block.w == 0] = 0
            return block.A.gram(weights) if isinstance(block.A, Coded) else gram(block.A, weights)

        return self.curvature_rows.sum_of_pieces(part)

    def root(self, theta: Array) -> tuple[Array, bool]:
        """T with T·Tᵀ the inverse Hessian, and whether the cost curves up in every direction.

        Where it does not, T treats curvature as positive, so −T·Tᵀ·g still points downhill.
        """
        H = assemble(self._data_hessian(theta), self.bend(theta), self.lambda_, self.rows.total)
        T = inverse_root(submatrix(H, self.kept))
        convex = True
        if T is None:
            T, convex = self._careful_root(theta)
        if len(T) == len(theta):
            return T, convex
        full = np.zeros((len(theta), len(T)), order="F")
        full[self.kept] = T
        return full, convex

    def _whitening(
        self, curvature: Callable[[Block], Array], columns: Array, P: Array
    ) -> tuple[Array, Array]:
        """By QR, the inverse root of a Hessian made positive; and the penalty's downward part."""

        def weighted(block: Block) -> Array:
            share = (curvature(block) + NO_CURVATURE) / self.rows.total
            return block.A[:, columns] * np.sqrt(share)[:, None]

        R = self.curvature_rows.triangle(weighted)
        bends, axes = np.linalg.eigh(P) if self.lambda_ else (np.zeros(0), P[:, :0])
        of_penalty = np.sqrt(np.abs(bends))[:, None] * axes.T
        R = qr_root(np.vstack([R, of_penalty, np.diag(RIDGE * np.linalg.norm(R, axis=0) + TINY)]))
        return np.linalg.inv(R), of_penalty[bends < 0]

    def _careful_root(self, theta: Array) -> tuple[Array, bool]:
        """Whiten with every curvature made positive, then look at the true Hessian."""
        kept = self.kept
        m = self.rows.total
        traits = traits_of(self.loss)
        # Where a loss has a flat floor, as the squared hinge does, take the shortest step onto it.
        floor = FLATTEST if traits.convex and not traits.monotone else 0.0

        def size(block: Block) -> Array:
            _, slope, curvature = self.by_row(theta, block)
            return block.w * (
                np.maximum(np.abs(curvature), LEAST_CURVATURE * np.abs(slope)) + floor
            )

        def downward(block: Block) -> Array:
            h = block.w * self.by_row(theta, block)[2] / m
            return gram(block.A[h < 0][:, kept] @ T, -h[h < 0])

        T, falls = self._whitening(size, kept, submatrix(self.bend(theta), kept) * self.lambda_ / m)
        down = self.curvature_rows.sum(downward) + gram(falls @ T)
        if not down.any():
            return T, True
        values, vectors = np.linalg.eigh(np.eye(len(T)) - 2 * down)
        T = T @ vectors / np.sqrt(np.maximum(np.abs(values), FLATTEST))
        return np.asfortranarray(T), bool(values[0] > 0)

    def margins(self, theta: Array) -> Array:
        return self.rows.margins(theta)

    def movement(self, theta: Array, step: Array) -> float:
        """The most that a step changes a score: outright, or as a share of a large one."""

        def most(block: Block) -> list[float]:
            change = np.abs(block.A @ step) / (1 + np.abs(block.A @ theta))
            largest = change.max(initial=0)
            if self.sample is None or not largest:
                return [largest]
            tail = max(1, largest / np.sqrt(np.mean(change**2)) / OUTLYING)
            return [largest * tail * (1 if self.rows.w is None else UNEVEN_WEIGHTS)]

        return max(self.curvature_rows.sum(most))
