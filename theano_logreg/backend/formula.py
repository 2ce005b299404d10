"""A scalar function and its first two derivatives, from `grad`.

The same graph runs on NumPy arrays at once, and inside Numba's loops when that pays.
"""

import functools

import numpy as np
import pytensor.tensor as pt
from pytensor import dprint, grad
from pytensor.graph import ancestors, graph_replace, vectorize_graph
from pytensor.graph.basic import equal_computations

from ..arguments import Array
from .linker import Structure, to_python
from .rewrites import Tensor, constant, lower, op_class, simplify

Z, Y = pt.dscalar("z"), pt.dscalar("y")

NUDGE = 1e-100  # moves a score off 0, and is lost in the rounding of anything else
EXTREMES = np.array([-800.0, -40.0, 40.0, 800.0])  # where exp overflows, and where σ rounds to 1
FLAT_FROM = 300.0  # a score at which the square of exp is still finite
_MAY_OVERFLOW = {"Log", "Log1p", "Log1mexp", "Log2", "Log10", "Exp"}


def slope_of(graph: Tensor, variable: Tensor = Z) -> Tensor:
    return grad(graph, variable, disconnected_inputs="ignore")


class Formula:
    """f(z, y) with ∂f/∂z and ∂²f/∂z², for a graph of the scalars `Z` and `Y`.

    `graph` is the one that was `written`, unless that needs stabilising. It takes any y, and the
    numbers take labels of 0 and 1.
    """

    @np.errstate(all="ignore")
    def __init__(self, graph: Tensor) -> None:
        self.written = self.graph = graph
        if _MAY_OVERFLOW & {op_class(v) for v in ancestors([graph])}:
            self.graph = simplify([graph], stabilise=True)[0]
        half = _half(self.graph)
        self._differentiate(self.graph if half is None else half, folded=half is not None)
        # A smooth function may be built from pieces, such as |z| and max(z, 0), that `grad` gets
        # wrong exactly where they meet. Every fit starts there, so step just off it.
        sides = np.array([self(np.array([-NUDGE, 0, NUDGE]), y)[1:] for y in (0.0, 1.0)])
        left, middle, right = sides.T
        if np.allclose(left[0], right[0]) and not np.allclose(middle, right):
            self.graph = graph_replace(self.graph, {Z: Z + constant(NUDGE) * pt.eq(Z, 0)})
            self._differentiate(self.graph)
        if not all(np.isfinite(self(EXTREMES, y)).all() for y in (0.0, 1.0)):
            self.graph = _by_label(self.graph)
            self._differentiate(self.graph, guarded=True)

    def _differentiate(self, graph: Tensor, guarded: bool = False, folded: bool = False) -> None:
        slope = slope_of(graph)
        curvature = slope_of(slope)
        if guarded:  # 0 · ∞ in a tail where the loss has gone flat
            slope = pt.switch(pt.isnan(slope) & (abs(graph) < NUDGE), 0, slope)
            curvature = pt.switch(pt.isnan(curvature), 0, curvature)
        outputs = simplify([graph, slope, curvature])
        if folded:  # label 1 is label 0 in a mirror, which turns the slope round
            sign = constant(1) - constant(2) * Y
            outputs = graph_replace(outputs, {Z: Z * sign}, strict=False)
            outputs[1] *= sign
        outputs = lower(outputs)
        # A constant derivative must still come out once for each row.
        self.outputs = [out if Z in set(ancestors([out])) else out + 0 * Z for out in outputs]
        self.value_and_slope = to_python([Z, Y], self.outputs[:2])
        self._all = to_python([Z, Y], self.outputs)

    def __call__(self, z: Array, y: Array | float) -> tuple[Array, Array, Array]:
        """The value, slope and curvature of each row."""
        return self._all(z, y)

    @functools.cached_property
    def at_zero(self) -> tuple[Array, Array, Array]:
        """The same at z = 0, for labels 0 and 1."""
        return self(np.zeros(2), np.arange(2.0))

    @functools.cached_property
    def text(self) -> str:
        """What tells its kernel from any other's."""
        return dprint(self.outputs[:2], file="str", print_type=True)

    def symbolic(self, z: Tensor, y: Tensor) -> Tensor:
        """The stabilised graph, applied to tensors."""
        return vectorize_graph(self.graph, {Z: z, Y: y})


def _half(graph: Tensor) -> Tensor | None:
    """Label 0's graph, if label 1 at z costs what label 0 does at −z, as is usual."""
    if Y not in ancestors([graph]):
        return None
    sides = ({Y: constant(0)}, {Y: constant(1), Z: -Z})
    no, yes = simplify([graph_replace(graph, side) for side in sides])
    return no if equal_computations([no], [yes]) else None


def _by_label(graph: Tensor) -> Tensor:
    """One graph for each label, so that y · log(p) is 0, not NaN, where y and p are both 0."""
    result = None
    for label, chosen in [(Y, pt.neq(Y * (1 - Y), 0)), *((v, pt.eq(Y, v)) for v in (0, 1))]:
        given = graph if label is Y else graph_replace(graph, {Y: constant(label)}, strict=False)
        branch = simplify([given], stabilise=True)[0]
        score = Z
        if label is not Y:  # where the loss has gone flat, stop before its pieces overflow
            far = np.array([EXTREMES[0], -FLAT_FROM, FLAT_FROM, EXTREMES[-1]])
            flat = np.broadcast_to(to_python([Z, Y], lower([branch]))(far, 0.0)[0] == 0, 4)
            score = pt.switch(score < -FLAT_FROM, -FLAT_FROM, score) if flat[:2].all() else score
            score = pt.switch(score > FLAT_FROM, FLAT_FROM, score) if flat[2:].all() else score
        # `grad` sends 0 into the branch not chosen, and 0 · ∞ is NaN: give it a harmless score.
        branch = graph_replace(branch, {Z: pt.switch(chosen, score, 0)}, strict=False)
        result = branch if result is None else pt.switch(chosen, branch, result)
    return result


@functools.lru_cache(maxsize=128)
def _cached(structure: Structure) -> Formula:
    return Formula(structure.outputs[0])


def formula(graph: Tensor) -> Formula:
    """Remembered by what the graph computes: a user's function may read a changing global."""
    return _cached(Structure([Z, Y], [graph]))
