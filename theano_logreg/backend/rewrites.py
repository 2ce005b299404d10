"""Rewrites that keep a row's loss and its derivatives accurate at any score.

PyTensor's own do most of the work. Those here add the logs of a probability that it misses,
such as log(1 − Φ(z)), so that a loss can be written as it stands in a textbook.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.compile import SharedVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import (
    Apply,
    Constant,
    FunctionGraph,
    clone_replace,
    node_rewriter,
    rewrite_graph,
)
from pytensor.graph.rewriting.basic import MergeOptimizer, WalkingGraphRewriter
from pytensor.tensor.elemwise import Elemwise

from ..arguments import Array
from ..costs import Tensor

type Scalars = list[ps.ScalarVariable]


def op_class(variable: Tensor) -> str:
    """The class of the Op that makes a variable, such as 'Exp' or 'Dot'. An input has none: ''."""
    if variable.owner is None:
        return ""
    op = variable.owner.op
    return type(getattr(op, "scalar_op", op) if isinstance(op, Elemwise) else op).__name__


def constant(value: ArrayLike) -> Tensor:
    return pt.constant(np.asarray(value, dtype="float64"))


def _inner_graph(op: OpFromGraph, inputs: list[Tensor]) -> list[Tensor]:
    inner = op.fgraph.unfreeze()
    return clone_replace(inner.outputs, dict(zip(inner.inputs, inputs, strict=True)))


@node_rewriter([OpFromGraph])
def _open(_: FunctionGraph, node: Apply) -> list[Tensor]:
    return _inner_graph(node.op, node.inputs)


# Softmax and its kind are graphs inside an Op, which PyTensor would stop to compile.
OPEN_INNER_GRAPHS = WalkingGraphRewriter(_open, ignore_newtrees=False)


class MergeAll(MergeOptimizer):
    """PyTensor's own forgets a duplicate whose twin was rewritten while the merge was pending."""

    def apply(self, fgraph: FunctionGraph) -> object:
        for node in fgraph.toposort():
            fgraph.merge_feature.process_node(fgraph, node)
        return super().apply(fgraph)


def self_contained(output: Tensor) -> Tensor:
    """A copy with inner graphs opened up, and all constants and shared values fixed in float64.

    Left alone, PyTensor would work out `pt.sqrt(2)` in float32.
    """
    copies: dict[Tensor, Tensor] = {}

    def copy(variable: Tensor) -> Tensor:
        if variable not in copies:
            copies[variable] = rebuilt(variable)
        return copies[variable]

    def rebuilt(variable: Tensor) -> Tensor:
        node = variable.owner
        if isinstance(variable, SharedVariable):
            return constant(variable.get_value())
        if node is None:
            return variable
        inputs = [copy(v) for v in node.inputs]
        if op_class(variable) == "LogAddExp" and len(inputs) == 2:
            a, b = sorted(inputs, key=lambda v: not isinstance(v, Constant))
            return self_contained(a + pt.softplus(b - a))
        if isinstance(node.op, OpFromGraph):
            return self_contained(_inner_graph(node.op, inputs)[variable.index])
        if isinstance(node.op, Elemwise):
            inputs = [constant(v.data) if isinstance(v, Constant) else v for v in inputs]
        return node.op.make_node(*inputs).outputs[variable.index]

    return copy(output)


def simplify(outputs: list[Tensor], *, stabilise: bool = False) -> list[Tensor]:
    """Tidy copies of scalar graphs. Stabilise before differentiating, not after."""
    if stabilise:
        # The first pass comes before PyTensor's, which would turn some of these logs into
        # forms that neither pass knows.
        outputs = rewrite_graph(_walk(outputs, _stable_log), ("canonicalize", "stabilize"))
        return _walk([self_contained(out) for out in outputs], _stable_log)
    return _walk(rewrite_graph(outputs, ("canonicalize",), clone=True), _one_minus_sigmoid)


def lower(outputs: list[Tensor]) -> list[Tensor]:
    return _walk(outputs, lowered)


def walker(rule: Callable[[Tensor], Tensor | None]) -> WalkingGraphRewriter:
    """A PyTensor rewriter that offers each elementwise result to `rule`, inputs first."""

    @node_rewriter([Elemwise])
    def rewrite(_: FunctionGraph, node: Apply) -> list[Tensor] | None:
        old = node.outputs[0]
        new = rule(old) if len(node.outputs) == 1 else None
        return None if new is None or new.type != old.type else [new]

    return WalkingGraphRewriter(rewrite, order="in_to_out", ignore_newtrees=True)


def _walk(outputs: list[Tensor], rule: Callable[[Tensor], Tensor | None]) -> list[Tensor]:
    graph = FunctionGraph(outputs=outputs, clone=True, copy_inputs=False)
    walker(rule).rewrite(graph)
    MergeOptimizer().rewrite(graph)
    return list(graph.outputs)


def _affine(u: Tensor) -> tuple[float, float, Tensor | None]:
    """Split u into a + b · core, with as small a core as possible. A constant has none."""
    if isinstance(u, Constant) and u.data.size == 1:
        return float(u.data.item()), 0.0, None
    name = op_class(u)
    if name in ("Add", "Sub", "Neg", "Mul", "TrueDiv"):
        parts = [_affine(v) for v in u.owner.inputs]
        cores = [core for _, _, core in parts if core is not None]
        if len(cores) <= 1 and not (name == "TrueDiv" and parts[1][2] is not None):
            apply = u.owner.op.scalar_op.impl
            at_0, at_1 = (float(apply(*(a + b * t for a, b, _ in parts))) for t in (0, 1))
            return at_0, at_1 - at_0, cores[0] if cores else None
    return 0.0, 1.0, u


def _stable_log(out: Tensor) -> Tensor | None:
    """Rewrite log(a + b · core) where the argument is a multiple of p or of 1 − p."""
    kind = op_class(out)
    if kind == "Log1mexp":  # PyTensor's second derivative of this is ∞/∞ in the tail
        return pt.log(-pt.expm1(out.owner.inputs[0]))
    if kind not in ("Log", "Log1p"):
        return None
    a, b, core = _affine(out.owner.inputs[0])
    a += kind == "Log1p"
    if core is None or core.owner is None:
        return None
    name = op_class(core)
    x = core.owner.inputs[0]
    if name == "Switch":  # a probability in two pieces: take the log of each
        logs = (pt.log(constant(a) + constant(b) * piece) for piece in core.owner.inputs[1:])
        return pt.switch(x, *(log if (new := _stable_log(log)) is None else new for log in logs))
    if name == "Exp" and a == 0 and b > 0:
        return constant(math.log(b)) + x
    if name == "Exp" and a == -b > 0:
        return constant(math.log(a)) + pt.log(-pt.expm1(x))
    if name not in _SYMMETRIC:
        return None
    low, width, stretch, log_cdf = _SYMMETRIC[name]
    a = a + b * low
    b = b * width
    x = constant(stretch) * x
    if a == 0 and b > 0:
        return constant(math.log(b)) + log_cdf(x)
    return constant(math.log(a)) + log_cdf(-x) if a == -b > 0 else None


def _log_sigmoid(x: Tensor) -> Tensor:
    return -pt.softplus(-x)


class LogNormalCdf(ps.UnaryScalarOp):
    """log Φ(x), which PyTensor lacks. Its rule uses its own output, so it holds in the tail."""

    nfunc_spec = ("scipy.special.log_ndtr", 1, 1)

    def make_node(self, x: ps.ScalarVariable) -> Apply:
        return Apply(self, [ps.as_scalar(x)], [ps.float64()])

    def impl(self, x: float) -> float:
        from scipy.special import log_ndtr

        return log_ndtr(x)

    def pullback(self, inputs: Scalars, outputs: Scalars, cotangents: Scalars) -> Scalars:
        (x,), (out,), (cotangent,) = inputs, outputs, cotangents
        return [cotangent * ps.exp(-x * x / 2 - out - np.log(2 * np.pi) / 2)]


class SmallLog1p(ps.UnaryScalarOp):
    """log(1 + x) for x from 0 to 1, which takes half the time that it does for any x."""

    nfunc_spec = (f"{__name__}.small_log1p", 1, 1)

    def make_node(self, x: ps.ScalarVariable) -> Apply:
        return Apply(self, [x := ps.as_scalar(x)], [x.type()])

    def impl(self, x: float) -> float:
        return math.log1p(x)


def small_log1p(x: Array) -> Array:
    total = 1 + x
    return np.log(total) + (x - (total - 1)) / total  # and what rounding took from that sum


_log_normal_cdf, _small_log1p = Elemwise(LogNormalCdf()), Elemwise(SmallLog1p())

# f(x) = low + width · F(stretch · x), for a distribution with 1 − F(x) = F(−x). Last is log F.
_SYMMETRIC = {
    "Sigmoid": (0, 1, 1, _log_sigmoid),
    "Tanh": (-1, 2, 2, _log_sigmoid),
    "Erf": (-1, 2, math.sqrt(2), _log_normal_cdf),
    "Erfc": (0, 2, -math.sqrt(2), _log_normal_cdf),
}


def _one_minus_sigmoid(out: Tensor) -> Tensor | None:
    a, b, core = _affine(out)
    if core is not None and op_class(core) == "Sigmoid" and a == -b == 1:
        return pt.sigmoid(-core.owner.inputs[0])
    return None


def squeezed(out: Tensor) -> Tensor | None:
    """Work on a column as a vector, so that the same sum is not done once in each form."""
    axes = tuple(axis for axis, spread in enumerate(out.broadcastable) if spread)
    if not axes:
        return None

    def without_axes(v: Tensor) -> Tensor:
        expands = op_class(v) == "DimShuffle" and v.owner.op.is_expand_dims
        return (
            v.owner.inputs[0] if expands and {*v.owner.op.augment} == {*axes} else v.squeeze(axes)
        )

    return pt.expand_dims(out.owner.op(*map(without_axes, out.owner.inputs)), axes)


def _scaled_matrix(v: Tensor) -> tuple[list[Tensor], Tensor]:
    """Split a product into its factors that are broadcast, and the one matrix that they scale."""
    full = [u for u in v.owner.inputs if not any(u.broadcastable)] if op_class(v) == "Mul" else []
    if len(full) != 1 or v.ndim != 2:
        return [], v
    inner, matrix = _scaled_matrix(full[0])
    return inner + [u for u in v.owner.inputs if u is not full[0]], matrix


def factored(out: Tensor) -> Tensor | None:
    """Pass over a matrix once: a·(b·M) + c·M is (a·b + c)·M, where a, b and c are small."""
    terms = out.owner.inputs if op_class(out) == "Add" else [out]
    scales, matrices = zip(*map(_scaled_matrix, terms), strict=True)
    if len({*matrices}) > 1 or not all(scales) or sum(map(len, scales)) < 2:
        return None
    products = (
        functools.reduce(pt.mul, (u.astype(out.dtype) for u in factors)) for factors in scales
    )
    return functools.reduce(pt.add, products) * matrices[0]


def lowered(out: Tensor) -> Tensor | None:
    """Spell an operation in those that NumPy and Numba run fastest.

    Sigmoid and softplus are both made from exp(−|x|), so a loss and its slope share one exp.
    """
    name = op_class(out)
    if name in ("Add", "Mul") and len(out.owner.inputs) > 2:  # in pairs, the smallest first
        operands = sorted(out.owner.inputs, key=lambda v: v.broadcastable.count(False))
        return functools.reduce(out.owner.op, [v.astype(out.dtype) for v in operands])
    if name == "TrueDiv" and out.dtype == "float64":
        above, below = out.owner.inputs
        if all(below.broadcastable) and not all(above.broadcastable):  # divide once, as by m
            return above * (1 / below.astype("float64"))
    if name == "Pow" and _affine(out.owner.inputs[1]) == (2, 0, None):
        return pt.sqr(out.owner.inputs[0])
    if name == "Pow" and _affine(out.owner.inputs[1]) == (1, 0, None):
        return out.owner.inputs[0]
    if name not in ("Sigmoid", "Softplus"):
        return None
    x = out.owner.inputs[0]
    a, b, core = _affine(x)
    flipped = False
    if core is not None and a == 0 and abs(b) == 1:
        x = core
        flipped = b < 0
    small = pt.exp(-pt.abs(x))
    if name == "Sigmoid":  # unlike a switch, a maximum gives the processor no branch to guess
        return pt.maximum(small, x <= 0 if flipped else x >= 0) * (1 / (1 + small))
    return pt.maximum(-x if flipped else x, 0) + _small_log1p(small)
