"""`step_through`: the tracer of any expression, with a short form for a `Model`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import ancestors, vectorize_graph

from .. import arguments
from ..autodiff.trace import Trace, trace
from ..backend.capture import loss_formula, penalty_formula
from ..backend.formula import Y, Z
from ..costs import Tensor, assemble
from ..model import Model


def step_through(
    expression: Tensor | Model | None = None,
    inputs: Mapping[Tensor, ArrayLike] | ArrayLike | None = None,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    wrt: Sequence[Tensor] | None = None,
    mode: str = "reverse",
    direction: Mapping[Tensor, ArrayLike] | ArrayLike | None = None,
    rows: int = 3,
    model: Model | None = None,
    theta: ArrayLike | None = None,
) -> Trace:
    """Watch autodiff on any scalar expression, node by node, exactly as it was written.

    `step_through(model, theta, X, y)` does the same for a `Model`'s cost.

    Args:
        expression: a scalar PyTensor expression.
        inputs: a dict from its variables to their values. Shared variables bring their own.
        wrt: the inputs to differentiate by; by default, every float one.
        mode: "reverse" for each node's adjoint, or "forward" for its tangent.
        direction: in forward mode, a dict from inputs to their tangents, or a vector for a
            `Model`'s theta. By default, the first entry of the first input moves.
        model, theta, X, y: a `Model`, and the point and the data at which to trace it.
        rows: how many rows of X a `Model` is traced on.

    >>> x, y, z = pt.dscalars("x", "y", "z")
    >>> trace = tl.step_through((x + y) * z, {x: -2, y: 5, z: -4})
    >>> [float(trace.derivatives[name]) for name in "xyz"]
    [-4.0, -4.0, 3.0]
    """
    if isinstance(expression, Model):
        model, theta = expression, theta if inputs is None else inputs  # type: ignore[assignment]
    if model is None:
        return trace(expression, {} if inputs is None else inputs, wrt, mode, direction)  # type: ignore[arg-type]
    if theta is None or X is None or y is None:
        raise TypeError("A Model is traced at a point, on data: step_through(model, theta, X, y).")
    A, labels = (part[: arguments.whole(rows, "rows", least=1)] for part in arguments.data(X, y))
    given = {model.theta: arguments.vector(theta, "theta", A.shape[1], "column of X")}
    given |= {model.X: A, model.y: labels}
    if direction is not None and not isinstance(direction, Mapping):
        direction = {
            model.theta: arguments.vector(direction, "direction", A.shape[1], "entry of theta")
        }
    return trace(as_written(model), given, wrt or [model.theta], mode, direction)


def as_written(model: Model) -> Tensor:
    """The model's cost before its loss is stabilised, and with no penalty if λ is 0."""
    losses = vectorize_graph(loss_formula(model.loss).written, {Z: model.z, Y: model.y})
    named = {v.name: v for v in ancestors([model.cost])}
    cost = pt.sum(losses) / named["m"]
    if model.lambda_:
        weights = model.theta[1:] if model.intercept else model.theta
        penalty = penalty_formula(model.penalty).symbolic(weights)
        cost = assemble(pt.sum(losses), penalty, named["lambda"], named["m"])
    cost.name = "cost"
    return cost
