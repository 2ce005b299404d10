"""Call a user's loss or penalty on symbolic inputs, check it, and get its derivatives."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import jacobian
from pytensor.graph import Constant, ancestors, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from ..checks import Array
from ..costs import Loss, Penalty, Tensor, cross_entropy, l2
from .formula import Formula, Y, Z, formula
from .modes import INTERPRETED, Tiered
from .rewrites import op_name, plain


def _call(function: Callable[..., Any], signature: str, *inputs: Tensor) -> Tensor:
    try:
        result = function(*inputs)
    except Exception as error:
        raise ValueError(
            f"{signature} must be a function that works on symbolic inputs, but calling it gave "
            f"{type(error).__name__}: {error}. Write it with pytensor.tensor (pt.log, pt.switch), "
            "not with NumPy, math or `if`."
        ) from error
    if not isinstance(result, pt.TensorVariable):
        raise ValueError(f"{signature} must return a PyTensor expression; got {result!r}.")
    return result


def _scalar(variable: Tensor, given: dict[Tensor, Tensor]) -> Tensor:
    """What one entry of an elementwise graph computes. Other graphs raise NotImplementedError."""
    scalars = dict(given)

    def entry(v: Tensor) -> Tensor:
        if v in scalars:
            return scalars[v]
        if isinstance(v, Constant) and v.data.size == 1:
            return pt.constant(v.data.reshape(()))
        raise NotImplementedError("an array" if v.owner is None else op_name(v))

    for node in toposort([variable], blockers=list(given)):
        out = node.outputs[0]
        if isinstance(node.op, Elemwise):
            scalars[out] = node.op(*map(entry, node.inputs))
        elif isinstance(node.op, DimShuffle) and node.inputs[0].ndim == 0:
            scalars[out] = entry(node.inputs[0])
    return entry(variable)


def trace_loss(loss: Loss) -> Tensor:
    """One row's loss as a graph of the scalars `Z` and `Y`, just as it was written."""
    z, y = pt.dvector("z"), pt.dvector("y")
    losses = _call(loss, "loss(z, y)", z, y)
    if losses.ndim != 1:
        raise ValueError(
            f"loss(z, y) must return one value per row, in the shape of z; got {losses.ndim} "
            "dimensions. Leave out any sum or mean: the cost takes the mean for you."
        )
    if z not in set(ancestors([losses])):
        raise ValueError("loss(z, y) does not depend on the score z, so there is nothing to fit.")
    try:
        return _scalar(plain(losses), {z: Z, y: Y})
    except NotImplementedError as error:
        raise ValueError(
            f"loss(z, y) must compute each row's value from that row's z and y alone, but it uses "
            f"{error}, which mixes rows or tells them apart. Use elementwise operations only; "
            "to weight rows, pass sample_weight to fit."
        ) from None


def loss_formula(loss: Loss) -> Formula:
    return _default_loss() if loss is cross_entropy else formula(trace_loss(loss))


@functools.cache
def _default_loss() -> Formula:
    return formula(trace_loss(cross_entropy))


class PenaltyFormula:
    """A penalty's value, gradient and Hessian.

    `term` is f where the penalty is Σ f(wⱼ), which is quick to run. Otherwise it is None, and
    the whole graph runs as a PyTensor function.
    """

    def __init__(self, penalty: Penalty) -> None:
        self.weights = w = pt.dvector("w")
        graph = _call(penalty, "penalty(weights)", w)
        if graph.ndim != 0:
            raise ValueError(
                f"penalty(weights) must return one number; got {graph.ndim} dimension(s). Sum it."
            )
        self.graph = plain(graph)
        try:
            self.term: Formula | None = formula(_term(self.graph, w))
        except NotImplementedError:
            self.term = None
            value = rewrite_graph(self.graph, ("canonicalize", "stabilize"), clone=True)
            slope = pytensor.grad(value, w, disconnected_inputs="ignore")
            bend = jacobian(slope, w, disconnected_inputs="ignore", vectorize=True)
            self._first = Tiered(lambda mode: pytensor.function([w], [value, slope], mode=mode))
            self._second = Tiered(lambda _: pytensor.function([w], bend, mode=INTERPRETED))

    def __call__(self, w: Array) -> tuple[float, Array]:
        if self.term is None:
            value, gradient = self._first(w)
            return float(value), gradient
        values, gradient = self.term.value_and_slope(w, 0.0)
        return values.sum(), gradient

    def hessian(self, w: Array) -> Array:
        return self._second(w) if self.term is None else np.diag(self.term(w, w)[2])


def _term(total: Tensor, w: Tensor) -> Tensor:
    """f, where `total` is a linear combination of sums over the weights."""
    name, inputs = op_name(total), total.owner.inputs if total.owner else []
    varies = [w in set(ancestors([v])) for v in inputs]
    if name == "Sum" and inputs[0].ndim == 1 and varies[0]:
        return _scalar(inputs[0], {w: Z})
    if name in ("Add", "Sub", "Neg") and all(varies):
        return total.owner.op(*(_term(v, w) for v in inputs))
    if (name == "Mul" and sum(varies) == 1) or (name == "TrueDiv" and varies == [True, False]):
        parts = zip(inputs, varies, strict=True)
        return total.owner.op(*(_term(v, w) if is_sum else _scalar(v, {}) for v, is_sum in parts))
    raise NotImplementedError(name)


def penalty_formula(penalty: Penalty) -> PenaltyFormula:
    return _default_penalty() if penalty is l2 else PenaltyFormula(penalty)


@functools.cache
def _default_penalty() -> PenaltyFormula:
    return PenaltyFormula(l2)


def stable(loss: Loss) -> Loss:
    """The same loss, rewritten so that it and its derivatives stay finite at large scores."""
    return loss if loss is cross_entropy else loss_formula(loss).symbolic
