"""Turn the errors of a backward pass into a regression.

The results are linear in what crosses any one edge. Look at the error along some direction: if
one edge is to blame, that number is the change in its share times the tangent that the direction
gives its source. So each suspect slip is a column, and an exact fit names it.
"""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from ..arguments import Array
from ..costs import Tensor
from .circuit import Circuit, Values
from .suspects import Pass

EXACT = 1e-5  # of the error that a fit may leave; a guard such as p + 1e-8 leaves less
EQUATIONS = 24  # for each result: enough that no fit of a few terms is exact by chance
SPARE = 2  # the fewest equations that a fit must have beyond its unknowns


class Trial(NamedTuple):
    at: Pass
    errors: Values  # the learner's adjoints less the right ones


class Equations:
    """The errors of some results, seen along random directions."""

    def __init__(
        self,
        circuit: Circuit,
        trials: list[Trial],
        results: list[Tensor],
        held: Collection[Tensor],
        count: int = EQUATIONS,
    ) -> None:
        rng = np.random.default_rng(0)
        self.trials = trials
        seen = []
        self.tangents: list[list[Values]] = [[] for _ in trials]
        for (at, errors), tangents in zip(trials, self.tangents, strict=True):
            for v in results:
                size = np.linalg.norm(errors[v]) + np.linalg.norm(at.adjoints[v]) or 1.0
                for _ in range(min(errors[v].size, -(-count // len(trials)))):
                    direction = rng.normal(size=errors[v].shape) / size
                    tangents.append(circuit.tangents(at.values, {v: direction}, held))
                    seen.append(np.vdot(direction, errors[v]))
        self.error = np.array(seen)

    def stacks(self, v: Tensor) -> list[Array]:
        """For each trial, the tangent that each direction gives v, as a row."""
        zeros = np.zeros(self.trials[0].at.values[v].shape)
        return [np.array([t.get(v, zeros).ravel() for t in each]) for each in self.tangents]

    def columns(
        self, source: Tensor, shares: Callable[[Pass], Iterable[tuple[str, Array]]]
    ) -> dict[str, Array]:
        """What each of some shares, added to the adjoint of `source`, would add to the errors."""
        parts = [
            {
                name: stack @ np.broadcast_to(share, at.values[source].shape).ravel()
                for name, share in shares(at)
            }
            for (at, _), stack in zip(self.trials, self.stacks(source), strict=True)
        ]
        whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return {name: column for name, column in whole.items() if np.isfinite(column).all()}

    def fit(self, columns: list[Array], target: Array, tolerance: float = EXACT) -> Array | None:
        """Coefficients that reproduce the target, if there are enough equations to tell."""
        if len(target) < len(columns) + SPARE:
            return None
        A = np.transpose(columns)
        sizes = np.linalg.norm(A, axis=0) + 1e-300
        found = np.linalg.lstsq(A / sizes, target)[0] / sizes
        return found if self.is_small(A @ found - target, tolerance) else None

    def pairs(self, columns: list[Array], target: Array) -> Array:
        """The positions of each two columns that may reproduce the target. It sifts all at once."""
        A = np.reshape(columns, (-1, len(target)))
        A = A / np.linalg.norm(A, axis=1, keepdims=True)
        cosines, shares, total = A @ A.T, A @ target, target @ target
        area = 1 - cosines**2  # the normal equations' determinant, which both sides are times
        explained = shares**2 + shares[:, None] ** 2 - 2 * np.outer(shares, shares) * cosines
        slack = EXACT * (total + self.error @ self.error)
        return np.argwhere(np.triu(total * area - explained <= slack, 1))

    def is_small(self, rest: Array, tolerance: float = EXACT) -> bool:
        return bool(np.linalg.norm(rest) <= tolerance * np.linalg.norm(self.error))
