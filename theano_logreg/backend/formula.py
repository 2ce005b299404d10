"""A scalar function and its first two derivatives, from `grad`, as straight-line Python.

The same source runs on NumPy arrays at once, and inside Numba's loops when that pays.
"""

import functools
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor import grad
from pytensor.graph import Constant, ancestors, graph_replace, vectorize_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from ..checks import Array
from ..costs import Tensor
from .rewrites import constant, lower, op_name, simplify

Z, Y = pt.dscalar("z"), pt.dscalar("y")

_INFIX = {"Add": " + ", "Mul": " * ", "Sub": " - "}
_TEMPLATES = {
    "Neg": "-{0}",
    "Second": "{1}",
    "Identity": "{0}",
    "Clip": "np.minimum(np.maximum({0}, {1}), {2})",
}


class Formula:
    """f(z, y) with ∂f/∂z and ∂²f/∂z², for a graph of the scalars `Z` and `Y`."""

    def __init__(self, graph: Tensor) -> None:
        self.written = graph
        self.graph = simplify([graph], stabilise=True)[0]
        self._differentiate(guarded=False)
        # A smooth function may be built from pieces, such as |z| and max(z, 0), that `grad` gets
        # wrong exactly where they meet. Every fit starts there, so step just off it.
        with np.errstate(all="ignore"):
            sides = np.array([self(np.array([-1e-100, 0, 1e-100]), y)[1:] for y in (0.0, 1.0)])
        left, middle, right = sides.T
        if np.allclose(left[0], right[0]) and not np.allclose(middle, right):
            self.graph = graph_replace(self.graph, {Z: Z + constant(1e-100) * pt.eq(Z, 0)})
            self._differentiate(guarded=False)
        extremes = np.array([-800.0, -40.0, 40.0, 800.0])
        with np.errstate(all="ignore"):
            finite = all(np.isfinite(self(extremes, y)).all() for y in (0.0, 1.0))
        if not finite:
            self.graph = _by_label(self.graph)
            self._differentiate(guarded=True)

    def _differentiate(self, guarded: bool) -> None:
        slope = grad(self.graph, Z, disconnected_inputs="ignore")
        curvature = grad(slope, Z, disconnected_inputs="ignore")
        if guarded:  # 0 · ∞ in a tail where the loss has gone flat
            slope = pt.switch(pt.isnan(slope) & (abs(self.graph) < 1e-100), 0, slope)
            curvature = pt.switch(pt.isnan(curvature), 0, curvature)
        outputs = lower(simplify([self.graph, slope, curvature]))
        # A constant derivative must still come out once for each row.
        outputs = [out if Z in set(ancestors([out])) else out + 0 * Z for out in outputs]
        self.source, self.nodes = source(outputs[:2])
        self.value_and_slope = on_numpy(self.source, self.nodes)
        self._all = on_numpy(*source(outputs))

    def __call__(self, z: Array, y: Array | float) -> tuple[Array, Array, Array]:
        """The value, slope and curvature of each row."""
        return self._all(z, y)

    def symbolic(self, z: Tensor, y: Tensor) -> Tensor:
        """The stabilised graph, applied to tensors."""
        return vectorize_graph(self.graph, {Z: z, Y: y})


def _by_label(graph: Tensor) -> Tensor:
    """One graph for each label, so that y · log(p) is 0, not NaN, where y and p are both 0."""
    result = None
    for label, chosen in [(Y, pt.neq(Y * (1 - Y), 0)), *((v, pt.eq(Y, v)) for v in (0, 1))]:
        given = graph if label is Y else graph_replace(graph, {Y: constant(label)}, strict=False)
        branch = simplify([given], stabilise=True)[0]
        score = Z
        if label is not Y:  # where the loss has gone flat, stop before its pieces overflow
            with np.errstate(all="ignore"):
                far = np.array([-800.0, -300, 300, 800])
                flat = np.broadcast_to(on_numpy(*source(lower([branch])))(far, 0.0)[0] == 0, 4)
            score = pt.switch(score < -300, -300, score) if flat[:2].all() else score
            score = pt.switch(score > 300, 300, score) if flat[2:].all() else score
        # `grad` sends 0 into the branch not chosen, and 0 · ∞ is NaN: give it a harmless score.
        branch = graph_replace(branch, {Z: pt.switch(chosen, score, 0)}, strict=False)
        result = branch if result is None else pt.switch(chosen, branch, result)
    return result


def source(outputs: list[Tensor]) -> tuple[str, dict[str, Any]]:
    """The text of `formula(z, y)`, and a node of the graph for each function that it calls."""
    names, lines, called = {Z: "z", Y: "y"}, ["def formula(z, y):"], {}

    def name(variable: Tensor) -> str:
        return f"({float(variable.data)})" if isinstance(variable, Constant) else names[variable]

    for i, node in enumerate(toposort(outputs)):
        out = node.outputs[0]
        op = op_name(out)
        if not isinstance(node.op, Elemwise) or out.ndim:
            raise NotImplementedError(op)
        arguments = [name(v) for v in node.inputs]
        if op in _INFIX:
            expression = _INFIX[op].join(arguments)
        elif op in _TEMPLATES:
            expression = _TEMPLATES[op].format(*arguments)
        elif op == "Cast":
            expression = f"np.{out.dtype}({arguments[0]})"
        else:
            expression, called[op] = f"{op}({', '.join(arguments)})", node
        names[out] = f"v{i}"
        lines.append(f"    v{i} = {expression}")
    lines.append(f"    return {', '.join(map(name, outputs))},")
    return "\n".join(lines), called


def define(text: str, functions: dict[str, Any]) -> Callable[..., Any]:
    namespace = {"np": np, "inf": np.inf, "nan": np.nan, **functions}
    exec(text, namespace)
    return namespace["formula"]


def ufunc(node: Any) -> Callable[..., Any]:
    """The NumPy or SciPy function that PyTensor names for a node's operation."""
    op = node.op.scalar_op
    if not getattr(op, "nfunc_spec", None):
        return np.vectorize(op.impl, otypes=[float])
    module, _, name = op.nfunc_spec[0].rpartition(".")
    return getattr(import_module(module or "numpy"), name)


def on_numpy(text: str, nodes: dict[str, Any]) -> Callable[..., Any]:
    return define(text, {name: ufunc(node) for name, node in nodes.items()})


class _ByText:
    """A graph that equals any other with the same source, as a key for the cache below."""

    def __init__(self, graph: Tensor) -> None:
        self.graph, self.text = graph, source([graph])[0]

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: Any) -> bool:
        return bool(self.text == other.text)


@functools.lru_cache(maxsize=128)
def _cached(key: _ByText) -> Formula:
    return Formula(key.graph)


def formula(graph: Tensor) -> Formula:
    """Remembered by what the graph computes: a user's function may read a changing global."""
    return _cached(_ByText(graph))
