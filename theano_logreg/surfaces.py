"""A fit or a run as a function that can be drawn: log odds by the original columns, or its cost."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import Constant, graph_inputs, vectorize_graph

from . import arguments
from .arguments import Array
from .backend.capture import loss_formula
from .backend.linker import leaves, optimised, to_python
from .costs import Tensor
from .features import expand, monomials, zscore
from .run import Run
from .solver.traits import to_log_odds

type Features = Callable[[Array], ArrayLike]

HIGHEST_DEGREE = 15  # of a map from the original columns that is worked out
SAME_COLUMN = 1e-7  # as a share of its largest entry


def of_estimator(fit: Any, X: pd.DataFrame, features: Features | None) -> Callable[[Array], Array]:
    """Log odds, or a score for each class. Columns with names of their own are found by those."""
    if not hasattr(fit, "decision_function"):
        raise TypeError(
            f"fit must be a fitted LogisticRegression, or a Run; got {type(fit).__name__}."
        )
    if features is not None:
        return lambda points: fit.decision_function(features(points))
    if hasattr(fit, "fit_") and (design := fit.fit_.design).levels:
        categories = arguments.listed(design.columns[j] for j in design.levels)
        raise ValueError(f"A boundary is drawn over numbers, but {categories} holds categories.")
    names = getattr(fit, "feature_names_in_", None)
    if names is None or (len(names) != X.shape[1] and not X.attrs["named"]):
        return fit.decision_function
    columns = X.columns if X.attrs["named"] else names
    return lambda points: fit.decision_function(pd.DataFrame(points, columns=columns))


def of_run(run: Run, X: Array, features: Features | None) -> Callable[..., Array]:
    """The same for a run, at its last θ or at another.

    For a graph that is not a `Model`'s, a point's score for a class is minus the cost of that point
    alone with that label. So nothing need be known about the layers in between.
    """
    data = {
        v: value
        for v in graph_inputs([run.graph])
        if v not in run.updated
        and np.size(value := v.data if isinstance(v, Constant) else run.values[v]) > 1
    }
    design, features = _design(data, X, features)
    labels = [v for v in data if v is not design and len(data[v]) == len(data[design])]
    if len(labels) != 1:
        raise ValueError(
            "To draw a run's boundary, its cost needs one input of rows and one of labels."
        )
    (label,) = labels
    given = data[labels[0]]
    choices = (
        np.eye(given.shape[1])[:, None] if given[0].size > 1 else np.unique(given, axis=0)[:, None]
    )

    def log_odds(points: Array, theta: Array | None = run.theta) -> Array:
        A = arguments.matrix(features(points))
        if run.loss is not None:
            return to_log_odds(loss_formula(run.loss), A @ theta)
        # A counter at 0 picks the first batch, which is the one row.
        counters = {v: 0 * run.values[v] for v in run.updated if "int" in getattr(v, "dtype", "")}
        moved = {} if theta is None else {run.updated[0]: theta}
        rows = pt.constant(A[:, None])
        values = run.values | counters | moved
        batches = [{design: rows, label: pt.constant(choice)} for choice in choices]
        costs = [vectorize_graph(run.graph, batch) for batch in batches]
        scores = -np.transpose(_stabilised(costs)({v: values[v] for v in leaves(costs)}))
        return scores[:, 1] - scores[:, 0] if len(choices) == 2 else scores

    return log_odds


def cost_of(run: Run) -> Callable[[Array], float]:
    """The run's cost at another value of its first updated variable."""
    cost = _stabilised([run.graph])
    return lambda theta: float(cost(run.values | {run.updated[0]: theta})[0])


def _stabilised(outputs: list[Tensor]) -> Callable[[dict[Tensor, Array]], tuple[Array, ...]]:
    inputs = leaves(outputs)
    graph = optimised(inputs, outputs)
    function = np.errstate(all="ignore")(to_python(graph.inputs, graph.outputs))
    return lambda values: function(*(values[v] for v in inputs))


def _design(
    data: dict[Tensor, Array], X: Array, features: Features | None
) -> tuple[Tensor, Features]:
    """The input that held the run's rows, and the map from X to it."""
    for v, A in data.items():
        if A.ndim == 2 and features and np.shape(features(X))[1:] == A.shape[1:]:
            if not (A.sum(axis=1) == 1).all():  # labels, one-hot
                return v, features
        elif A.ndim == 2 and not features and (found := _polynomial(A, X)):
            return v, found
    raise ValueError(
        "Cannot tell how the run's columns were made from X. Pass the rows that it descended on, "
        "or features=, a function from rows of X to rows of its design matrix."
    )


def _polynomial(A: Array, X: Array) -> Features | None:
    """Scaling, an intercept and `map_feature`, in any order, make polynomials of X's columns, so
    least squares finds the map exactly. Nobody has to undo a scaling by hand, or can forget to.
    """
    scale = zscore(X)

    def basis(points: Array) -> Array:
        return expand(list(scale(points).T), terms)

    for degree in range(1, HIGHEST_DEGREE + 1 if len(X) == len(A) else 0):
        terms = [(), *monomials(X.shape[1], degree)]
        if len(terms) >= len(X):
            break
        mix = np.linalg.lstsq(basis(X), A)[0]
        if (np.abs(basis(X) @ mix - A) <= SAME_COLUMN * np.abs(A).max(axis=0)).all():
            return lambda points: basis(points) @ mix  # noqa: B023
    return None
