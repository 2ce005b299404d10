"""Plots of data, boundaries and descents. Each takes `ax=` and returns the Axes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from . import checks
from .backend.descent import value_and_gradient
from .backend.tracing import loss_formula, penalty_formula
from .checks import Array
from .run import Run
from .surfaces import Features, log_odds

BLUE = "#0072b2"
MOST_POINTS = 20_000
_MARKERS = [
    {"marker": "o", "markerfacecolor": "gold", "markeredgecolor": "#665200", "markersize": 5.5},
    {"marker": "+", "color": "black", "markeredgewidth": 1.5, "markersize": 7},
]


class Points(NamedTuple):
    X: pd.DataFrame
    y: Array  # 0 or 1
    target: str
    classes: Array


def points(X: Any, y: Any) -> Points:
    """One or two numeric columns, less a leading column of ones, with their labels."""
    from .fitting import labels

    values = checks.matrix(pd.DataFrame(X) if np.ndim(X) == 1 else X)
    skip = int(values.shape[1] == 3 and (values[:, 0] == 1).all())
    if values.shape[1] - skip > 2:
        raise ValueError(
            f"X must have one or two columns to be drawn; got {values.shape[1]}. "
            "Pass the original columns, before any mapping."
        )
    names = list(getattr(X, "columns", []))[skip:] or ["x1", "x2"][: values.shape[1] - skip]
    classes, coded = labels.encode(y, len(values))
    table = pd.DataFrame(values[:, skip:], columns=names)
    return Points(table, coded, labels.target_name(y), classes)


def axes(ax: Any, xlabel: Any, ylabel: Any) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(6, 4.5), layout="constrained")[1]
    ax.set_xlabel(str(xlabel), parse_math=False)  # a $ in a user's name is a dollar sign
    ax.set_ylabel(str(ylabel), parse_math=False)
    return ax


def legend(ax: Any, title: str | None = None) -> None:
    """Above the plot, where it hides no data."""
    lines = [line for line in ax.lines if not line.get_label().startswith("_child")]
    box = ax.legend(
        handles=lines,
        labels=[f" {line.get_label()}" for line in lines],  # Matplotlib would hide "_name"
        title=title,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        frameon=False,
        fontsize="small",
        handletextpad=0.1,
        columnspacing=1,
    )
    for text in box.get_texts():
        text.set_parse_math(False)


def plot_data(X: Any, y: Any, ax: Any = None) -> Any:
    """The rows of X: black plus signs for the positive class, and yellow dots for the other."""
    return scatter(points(X, y), ax)


def scatter(data: Points, ax: Any) -> Any:
    names, values = list(data.X.columns), data.X.to_numpy()
    ax = axes(ax, *[*names, f"probability that {data.target} = {data.classes[1]}"][:2])
    height = values[:, 1] if len(names) == 2 else data.y
    share = MOST_POINTS / len(values)
    drawn = np.random.default_rng(0).random(len(values)) < share
    for k in (0, 1):
        rows, label = drawn & (data.y == k), f"{data.target} = {data.classes[k]}"
        label += f" ({share:.1%} drawn)" if share < 1 else ""
        style: dict[str, Any] = _MARKERS[k] | ({"markersize": 2} if len(values) > 2000 else {})
        ax.plot(values[rows, 0], height[rows], linestyle="", label=label, **style)
    legend(ax)
    return ax


def grid(data: Points, size: int) -> tuple[list[Array], Array]:
    """Evenly spaced values that cover each column, and every combination of them as rows."""
    low, high = data.X.min().to_numpy(), data.X.max().to_numpy()
    pad = np.where(high > low, 0.06 * (high - low), 0.5)
    sides = list(np.linspace(low - pad, high + pad, size).T)
    return sides, np.column_stack([side.ravel() for side in np.meshgrid(*sides)])


def draw_boundary(ax: Any, sides: list[Array], odds: Array) -> Any:
    """The line where the log odds on a grid cross 0. None if they never do."""
    if not odds.min() < 0 < odds.max():
        return None
    return ax.contour(*sides, odds.reshape(len(sides[1]), -1), [0], colors=BLUE, linewidths=2)


def plot_boundary(
    fit: Any,
    X: Any,
    y: Any,
    ax: Any = None,
    *,
    shade: bool = False,
    features: Features | None = None,
) -> Any:
    """The data in their original units, and the line where the probability is ½.

    `fit` is a fitted estimator or a descent's run. `shade` colours by probability. With one
    column, the probability is drawn as a curve. `features` maps rows of X to what `fit` was
    given, and is needed only where that is not scaling or `map_feature`.
    """
    data = points(X, y)
    sides, rows = grid(data, 250)
    odds = log_odds(fit, data.X, features)(rows)
    ax, probability = scatter(data, ax), (1 + np.tanh(odds / 2)) / 2
    if len(sides) == 1:
        ax.plot(sides[0], probability, color=BLUE, label="fitted probability")
    else:
        if shade:
            heights, levels = probability.reshape(250, 250), np.linspace(0, 1, 11)
            shading = ax.contourf(*sides, heights, levels, cmap="RdBu", alpha=0.45)
            bar = ax.figure.colorbar(shading, ax=ax)
            bar.set_label(f"probability that {data.target} = {data.classes[1]}", parse_math=False)
        label = "boundary" if draw_boundary(ax, sides, odds) else "boundary (out of view)"
        ax.plot([], [], color=BLUE, linewidth=2, label=label)
    legend(ax)
    return ax


def require_run(run: Any) -> None:
    if not isinstance(run, Run):
        raise TypeError(f"run must be what Model.descend returns; got {type(run).__name__}.")


def plot_cost(run: Run, ax: Any = None, *, label: str | None = None) -> Any:
    """The cost at each step. Pass the same `ax` again to compare runs."""
    require_run(run)
    ax = axes(ax, "step", "cost J")
    dashes = ["-", "--", "-.", ":"][len(ax.lines) % 4]
    ax.plot(run.costs, dashes, label=label or f"rate {run.learning_rate:g}")
    legend(ax)
    return ax


def plot_path(run: Run, ax: Any = None, *, plane: tuple[int, int] | None = None) -> Any:
    """The descent on the contours of the cost, for two entries of θ: by default, the last two.

    The other entries are held at their final values.
    """
    require_run(run)
    n = len(run.theta)
    pair = list(plane or (n - 2, n - 1))
    if len(set(pair)) != 2 or not set(pair) <= set(range(n)):
        raise ValueError(f"plane must be two different positions in a theta of {n}; got {pair}.")
    path = run.path[:, pair]
    pad = 0.35 * (np.ptp(path, axis=0).max() or 1.0)
    sides = np.linspace(path.min(axis=0) - pad, path.max(axis=0) + pad, 40).T
    loss, penalty = loss_formula(run.loss), penalty_formula(run.penalty)
    every = len(run.y) // MOST_POINTS + 1
    A, y, theta = run.X[::every], run.y[::every], run.theta.copy()

    def cost(*at: float) -> float:
        theta[pair], lambda_ = at, run.lambda_ * len(y) / len(run.y)
        return value_and_gradient(loss, penalty, theta, A, y, lambda_, run.intercept)[0]

    costs = np.array([[cost(a, b) for a in sides[0]] for b in sides[1]])
    ax = axes(ax, *(f"θ[{j}]" for j in pair))
    levels = np.unique(np.quantile(costs, np.linspace(0.08, 0.97, 10) ** 2))
    ax.clabel(ax.contour(*sides, costs, levels, colors="grey", linewidths=0.8), fontsize=8)
    ax.plot(*path.T, ".-" if len(path) < 300 else "-", color=BLUE, label="path over the cost")
    ax.plot(*path[0], "ko", markerfacecolor="white", label="start")
    ax.plot(*path[-1], "k*", markersize=11, label="end")
    legend(ax)
    return ax


def plot_lambdas(
    X: Any, y: Any, lambdas: Sequence[float] = (0, 1, 10, 100), degree: int = 6, ax: Any = None
) -> Any:
    """A row of boundaries, one for each λ. `ax` and the result are as many Axes."""
    from .fitting.estimator import LogisticRegression

    if (
        np.ndim(lambdas) != 1
        or not len(lambdas)
        or (ax is not None and np.size(ax) != len(lambdas))
    ):
        raise ValueError("lambdas must be a list of one or more values, with an Axes for each.")
    table = points(X, y).X
    fits = [LogisticRegression(lambda_, degree).fit(table, y) for lambda_ in lambdas]
    if ax is None:
        import matplotlib.pyplot as plt

        size = 4.2 * len(fits), 4.2
        ax = plt.subplots(1, len(fits), figsize=size, layout="constrained", squeeze=False)[1][0]
    for fit, one in zip(fits, np.ravel(ax), strict=True):
        plot_boundary(fit, table, y, one)
        legend(one, f"λ = {fit.lambda_:g}: {fit.score(table, y):.0%} of these rows right")
    return ax


def plot_influence(fit: Any, X: Any, y: Any, ax: Any = None) -> Any:
    """The boundary, with each row ringed by how much the fit would move without it."""
    from .fitting.implicit import influence

    data = points(X, y)
    distance = influence(fit, X, y).distance
    ax = plot_boundary(fit, X, y, ax)
    top = np.argsort(distance)[-500:]
    top = top[distance[top] > 0.05 * distance.max()]  # smaller rings would only blur the markers
    where = np.column_stack([data.X, data.y])[top, :2].T
    area = 700 * distance[top] / distance.max()
    ax.scatter(*where, s=area, facecolors="none", edgecolors="#d55e00", linewidths=1.3)
    ring = {"markerfacecolor": "none", "markeredgecolor": "#d55e00", "markersize": 10}
    ax.plot([], [], "o", label="influence (area)", **ring)
    legend(ax)
    return ax
