"""The objective for more than two classes. θ holds one class's coefficients after another's."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pytensor import grad
from scipy.linalg import block_diag

from ..arguments import Array
from ..backend.gram import WORTH_SHARING, gram
from ..backend.linker import optimised, to_python
from ..backend.threads import spread_sum
from ..costs import softmax_cross_entropy
from .linalg import submatrix
from .objective import Objective
from .rows import Block, Rows
from .terms import Index

RULED_OUT = -1e30  # a score whose probability is exactly 0, and whose product with 0 is 0
FLATTEST = 1e-14  # the least curvature that survives the rounding of a whitened Hessian


@functools.cache
def _derivatives() -> tuple[Callable[..., tuple[Array, ...]], ...]:
    """Each row's loss and its slope by each score; and that slope's change along a direction."""
    Z = pt.dmatrix("Z")
    Y = pt.dmatrix("Y")
    direction = pt.drow("direction")
    losses = softmax_cross_entropy(Z, Y)
    slopes = grad(losses.sum(), Z)
    bends = grad(pt.sum(slopes * direction), Z)
    graphs = optimised([Z, Y], [losses, slopes]), optimised([Z, Y, direction], [bends])
    return tuple(to_python(graph.inputs, graph.outputs) for graph in graphs)


@dataclass(kw_only=True)
class Contests(Rows):
    """A row for each contest between a row's own class and another, which it should win.

    As rows of two classes that all have label 1, these are what separation is about.
    """

    source: Rows
    classes: int
    sum_of_pieces = Rows.sum  # contests have no codes

    @classmethod
    def of(cls, rows: Rows, classes: int) -> Contests:
        w = None if rows.w is None else rows.w.repeat(classes - 1)
        centre = np.tile(np.append(0, rows.centre), classes)[1:]
        y = np.ones(len(rows) * (classes - 1), np.uint8)
        return cls(rows.X, y, w, centre, source=rows, classes=classes)

    def sides(self, index: Array) -> tuple[Array, Array, Array]:
        """The row, its class and the other class."""
        row, rank = np.divmod(index, self.classes - 1)
        return row, self.source.y[row], rank + (rank >= self.source.y[row])

    def _terms(self, index: Index) -> Array:
        row, own, other = self.sides(np.asarray(index))
        each = np.arange(len(index))
        A = np.zeros((len(index), self.classes, self.source.n))
        A[each, own] = self.source._terms(row)
        A[each, other] = -A[each, own]
        return A.reshape(len(index), self.n)


@dataclass(eq=False)
class SoftmaxObjective(Objective):
    """`won` marks, for each row, the classes that separation has ruled out."""

    won: Array | None = None

    def _scores_and_labels(self, theta: Array, block: Block) -> tuple[Array, Array]:
        # Each class's column is contiguous, which makes sums across a row quick.
        Z = (theta.reshape(self.classes, -1) @ block.A.T).T
        if self.won is not None:
            Z[self.won[block.positions]] = RULED_OUT
        return Z, (np.arange(self.classes)[:, None] == block.y).T.astype(float)

    def _sweep(self, theta: Array) -> Array:
        def part(block: Block) -> Array:
            losses, slopes = _derivatives()[0](*self._scores_and_labels(theta, block))
            return np.append(block.w @ losses, (slopes.T * block.w) @ block.A)

        return self.rows.sum(part)

    def _curvatures(self, theta: Array, block: Block) -> Array:
        """Entry [a, b, i] is row i's weighted second derivative by the scores of a and b."""
        Z, Y = self._scores_and_labels(theta, block)
        along = (_derivatives()[1](Z, Y, axis[None])[0] for axis in np.eye(self.classes))
        return np.array([bends.T * block.w for bends in along])

    def _data_hessian(self, theta: Array, bases: list[Array] | None = None) -> Array:
        """With `bases`, in the coordinates that those give each class."""

        # At the start all rows bend alike, and the test of rank has made their Gram matrix.
        is_even = self.rows.is_small and self.rows.w is self.won is None and not theta.any()

        def part(block: Block) -> Array:
            h = self._curvatures(theta, block)
            each = range(self.classes)
            if bases is not None:
                B = [block.A @ basis for basis in bases]
                return np.block([[(B[a].T * h[a, b]) @ B[b] for b in each] for a in each])
            H = np.zeros((self.classes, self.rows.n) * 2)
            pairs = list(itertools.combinations(each, 2))

            def of_pair(pair: tuple[int, int]) -> list[Array]:
                weights = np.abs(h[pair])
                return [weights[0] * self.rows.gram if is_even else gram(block.A, weights)]

            grams = spread_sum(
                of_pair,
                pairs,
                is_brief=len(pairs) * block.A.size * self.rows.n < WORTH_SHARING,
            )
            for (a, b), pair in zip(pairs, grams, strict=True):
                H[a, :, b] = H[b, :, a] = -pair
                # Moving all scores alike changes nothing, so each row of blocks sums to 0.
                H[a, :, a] += pair
                H[b, :, b] += pair
            return H.reshape(len(theta), len(theta))

        return self.rows.sum(part)

    def _careful_root(self, theta: Array) -> tuple[Array, bool]:
        """Whiten each class's columns by QR, and only then form the Hessian."""
        n = self.rows.n
        P = self.bend(theta) * self.lambda_ / self.rows.total
        bases = []
        for k in range(self.classes):
            kept = self.kept[self.kept // n == k]

            def size(block: Block, k: int = k) -> Array:
                return np.abs(self._curvatures(theta, block)[k, k])

            bases.append(np.zeros((n, len(kept))))
            bases[-1][kept % n] = self._whitening(size, kept % n, submatrix(P, kept))[0]
        T = block_diag(*bases)
        H = self._data_hessian(theta, bases) / self.rows.total + T.T @ P @ T
        values, vectors = np.linalg.eigh(H)
        T = T[self.kept] @ vectors / np.sqrt(np.maximum(np.abs(values), FLATTEST))
        return np.asfortranarray(T), True

    def _margins(self, theta: Array, block: Block) -> Array:
        """By how much each row's own class leads each class that is still in the running."""
        Z, Y = self._scores_and_labels(theta, block)
        return ((Z * Y).sum(axis=1, keepdims=True) - Z)[Z != RULED_OUT]

    def margins(self, theta: Array) -> Array:
        return np.concatenate(self.rows.sum(lambda block: [self._margins(theta, block)]))

    def movement(self, theta: Array, step: Array) -> float:
        def most(block: Block) -> list[float]:
            margin, change = (np.abs(self._margins(v, block)) for v in (theta, step))
            return [(change / (1 + margin)).max(initial=0)]

        return max(self.rows.sum(most))
