"""Call a user's loss or penalty on symbolic inputs, check the graph, and keep it."""

import contextlib
import functools
import numbers
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.ops import TypeCastingOp
from pytensor.gradient import jacobian
from pytensor.graph import Constant, Variable, ancestors, graph_replace, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from ..arguments import Array
from ..costs import Loss, Penalty
from .formula import Formula, Y, Z, formula, slope_of
from .linker import function
from .rewrites import Tensor, op_class, self_contained

_comparing = threading.RLock()


@contextlib.contextmanager
def no_python_equality() -> Iterator[None]:
    """Within this, a user's `y == 1` on a symbolic y is an error.

    Python would compare the objects and give False. That leaves no mark on the graph, so it can
    be caught only as it happens. PyTensor's own comparisons, and other threads', are unchanged.
    """
    thread = threading.get_ident()

    def refuse(self: Variable, other: object) -> Any:
        callers = (
            frame.f_globals.get("__name__", "")
            for frame, _ in traceback.walk_stack(sys._getframe())
        )
        is_users = threading.get_ident() == thread and not any(
            c.startswith("pytensor.") for c in callers
        )
        if is_users and isinstance(other, numbers.Number | np.ndarray | np.generic | Variable):
            raise TypeError(
                "== and != do not compare symbolic values: write pt.eq(a, b) or pt.neq(a, b), "
                "and choose between results with pt.switch"
            )
        return NotImplemented

    with _comparing:
        kind = pt.TensorVariable
        before = kind.__eq__, kind.__ne__
        kind.__eq__ = refuse
        kind.__ne__ = refuse
        try:
            yield
        finally:
            kind.__eq__, kind.__ne__ = before


def _call(user_function: Callable[..., Tensor], signature: str, *inputs: Tensor) -> Tensor:
    try:
        with no_python_equality():
            result = user_function(*inputs)
    except Exception as error:
        raise ValueError(
            f"{signature} must be a function that works on symbolic inputs, but calling it gave "
            f"{type(error).__name__}: {error}. Write it with pytensor.tensor (pt.log, pt.switch), "
            "not with NumPy, math or `if`."
        ) from error
    if not isinstance(result, pt.TensorVariable):
        raise ValueError(f"{signature} must return a PyTensor expression; got {result!r}.")
    for v in ancestors([result]):
        if v.owner and isinstance(v.owner.op, TypeCastingOp):
            raise ValueError(
                f"{signature} uses {op_class(v)}, which changes a gradient and not the value, so "
                "following that gradient would not minimise this cost. To descend along it anyway, "
                "write the graph yourself and give it to repeat."
            )
    return self_contained(result)


def one_entry(variable: Tensor, given: dict[Tensor, Tensor]) -> Tensor:
    """What one entry of an elementwise graph computes. Other graphs raise NotImplementedError."""
    scalars = dict(given)

    def entry(v: Tensor) -> Tensor:
        if v in scalars:
            return scalars[v]
        if isinstance(v, Constant) and v.data.size == 1:
            return pt.constant(v.data.reshape(()))
        raise NotImplementedError(v)

    for node in toposort([variable], blockers=list(given)):
        out = node.outputs[0]
        if out in given:
            continue
        if isinstance(node.op, Elemwise):
            scalars[out] = node.op(*map(entry, node.inputs))
        elif isinstance(node.op, DimShuffle) and node.inputs[0].ndim == 0:
            scalars[out] = entry(node.inputs[0])
    return entry(variable)


def _once_for_our_own[F, T](capture: Callable[[F], T]) -> Callable[[F], T]:
    """A user's function may read a global, so it is called each time. Ours read none."""
    once = functools.cache(capture)

    @functools.wraps(capture)
    def either(given: F) -> T:
        is_ours = getattr(given, "__module__", "") == "theano_logreg.costs"
        return once(given) if is_ours else capture(given)

    return either


@_once_for_our_own
def loss_formula(loss: Loss) -> Formula:
    """One row's loss, as a function of its score and label."""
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
        return formula(one_entry(losses, {z: Z, y: Y}))
    except NotImplementedError as error:
        raise ValueError(
            "loss(z, y) must compute each row's value from that row's z and y alone, but it uses "
            f"{_obstacle(error.args[0])}"
        ) from None


def _obstacle(v: Variable | str) -> str:
    if not isinstance(v, Variable):
        return f"an operation that PyTensor cannot differentiate twice: {v}."
    if v.owner and not type(v.owner.op).__module__.startswith("pytensor."):
        return (
            f"the Op {op_class(v)}, which does not declare that it works entry by entry. Make it a "
            "ScalarOp inside an Elemwise, or write the graph yourself and give it to repeat."
        )
    return (
        f"{op_class(v) or 'an array'}, which mixes rows or tells them apart. Use elementwise "
        "operations only; to weight rows, pass sample_weight to fit."
    )


class PenaltyFormula:
    """A penalty's value, gradient and Hessian.

    `term` is f where the penalty is Σ f(wⱼ), which is quick to run. Otherwise it is None, and
    the whole graph runs as a PyTensor function.
    """

    def __init__(self, penalty: Penalty) -> None:
        self.weights = w = pt.dvector("w")
        self.graph = _call(penalty, "penalty(weights)", w)
        if self.graph.ndim:
            raise ValueError("penalty(weights) must return one number, not an array. Sum it.")
        try:
            self.term: Formula | None = formula(_term(self.graph, w))
        except NotImplementedError:
            self.term = None
            value = rewrite_graph(self.graph, ("canonicalize", "stabilize"), clone=True)
            slope = slope_of(value, w)
            self._first = [value, slope]
            self._second = [jacobian(slope, w, disconnected_inputs="ignore", vectorize=True)]

    @functools.cached_property
    def is_quadratic(self) -> bool:
        return self.term is not None and not np.ptp(self.term(np.logspace(-9, 9, 37), 0.0)[2])

    def __call__(self, w: Array) -> tuple[float, Array]:
        if self.term is None:
            value, gradient = function([self.weights], self._first)(w)
            return float(value), gradient
        values, gradient = self.term.value_and_slope(w, 0.0)
        return float(np.add.reduce(values)), gradient

    def hessian(self, w: Array, units: Array | float) -> Array:
        """Of the penalty of w · units. Where it is infinite, as for |w|^1.5 at 0, it is 0."""
        if self.term is None:
            H = (function([self.weights], self._second)(w * units)[0] * units).T * units
        else:
            H = np.diag(self.term(w * units, w)[2] * units**2)
        H[~np.isfinite(H)] = 0
        return H

    def symbolic(self, weights: Tensor) -> Tensor:
        """The graph, applied to other weights."""
        return graph_replace(self.graph, {self.weights: weights}, strict=False)


def _term(total: Tensor, w: Tensor) -> Tensor:
    """f, where `total` is a linear combination of sums over the weights."""
    name = op_class(total)
    inputs = total.owner.inputs if total.owner else []
    varies = [w in set(ancestors([v])) for v in inputs]
    if name == "Sum" and inputs[0].ndim == 1 and varies[0]:
        return one_entry(inputs[0], {w: Z})
    if name in ("Add", "Sub", "Neg") and all(varies):
        return total.owner.op(*(_term(v, w) for v in inputs))
    if (name == "Mul" and sum(varies) == 1) or (name == "TrueDiv" and varies == [True, False]):
        parts = zip(inputs, varies, strict=True)
        return total.owner.op(*(_term(v, w) if is_sum else one_entry(v, {}) for v, is_sum in parts))
    raise NotImplementedError(name)


penalty_formula = _once_for_our_own(PenaltyFormula)
