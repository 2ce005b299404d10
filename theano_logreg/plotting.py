"""Plots of data, boundaries and descents. Each takes `ax=` and returns the Axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import arguments, charts, surfaces
from .arguments import Array
from .charts import ORANGE, axes, legend, points
from .features import minmax
from .run import Run
from .surfaces import Features

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from .fitting.estimator import LogisticRegression

COST_GRID, COARSE_COST_GRID = 40, 14  # points along each side, on small data and on large
FEW_STEPS = 300  # so few can each have a marker
ZIGZAGS = 50  # rises in a cost, beyond which a line through every step is a solid block
STILL = 1e-6  # a cost that ends by moving less than this is only rounding
MOST_RINGS = 500
FAINTEST_RING = 0.05  # of the largest; smaller ones would only blur the markers
COURSE_RANGE = 1.5  # the course's columns reach about ±1, where its values of λ make sense
_DASHES = ["-", "--", "-.", ":"]


def plot_data(X: ArrayLike, y: ArrayLike, ax: Axes | None = None) -> Axes:
    """The rows by class. With two, the second has black plus signs and the first yellow dots.

    Args:
        X, y: one or two columns, and their labels.
        ax: where to draw; by default, a new figure.

    >>> ax = tl.plot_data(*tl.load_exams())
    """
    return charts.scatter(points(X, y), ax)


def plot_boundary(
    fit: LogisticRegression | Run,
    X: ArrayLike,
    y: ArrayLike,
    ax: Axes | None = None,
    *,
    shade: bool = False,
    features: Features | None = None,
) -> Axes:
    """The data in their original units, and where the likeliest class changes.

    Args:
        fit: a fitted estimator, or any run.
        X, y: the original one or two columns, and their labels. One column gets a curve.
        ax: where to draw; by default, a new figure.
        shade: whether to colour two classes by probability.
        features: a function from rows of X to what `fit` was given. Scaling and `map_feature`
            are worked out without it.

    >>> X, y = tl.load_microchips()
    >>> ax = tl.plot_boundary(tl.LogisticRegression(1, degree=6).fit(X, y), X, y, shade=True)
    """
    data = points(X, y)
    if not isinstance(fit, Run):
        return charts.draw_fit(data, surfaces.of_estimator(fit, data.X, features), ax, shade)
    meaning = "" if fit.loss else "σ(cost with label 0 − cost with label 1)"
    log_odds = surfaces.of_run(fit, data.X.to_numpy(), features)
    return charts.draw_fit(data, log_odds, ax, shade, meaning)


def require_path(run: Run) -> Array:
    if not isinstance(run, Run):
        raise TypeError(f"run must be what repeat or descend returns; got {type(run).__name__}.")
    if run.path is None:
        raise ValueError("This run has no path: its first updated variable is not a vector.")
    return run.path


def plot_cost(
    run: Run | ArrayLike | Sequence[Run], ax: Axes | None = None, *, label: str | None = None
) -> Axes:
    """The cost at each step.

    Args:
        run: a run, a list of runs, or a list of costs.
        ax: where to draw. Pass the same one again to compare runs.
        label: its name in the legend; by default, its rate.

    >>> ax = tl.plot_cost(tl.Model().descend([[1, 0], [1, 1]], [0, 1], steps=100))
    """
    ax = axes(ax, "step", "cost J")
    several = isinstance(run, list | tuple) and all(isinstance(one, Run) for one in run)
    runs: Any = run if several else [run]
    for one in runs:
        costs = one.costs if isinstance(one, Run) else arguments.floats(one, "run")
        if costs.ndim != 1 or not len(costs):
            raise TypeError(f"run must be a run or a list of costs; got shape {costs.shape}.")
        rate = getattr(one, "learning_rate", None)
        name = label or (f"run {len(ax.lines) + 1}" if rate is None else f"rate {rate:g}")
        zigzags = np.count_nonzero(np.diff(np.sign(np.diff(costs))) > 1) > ZIGZAGS
        style = "." if zigzags and np.ptp(costs[-10:]) > STILL else _DASHES[len(ax.lines) % 4]
        ax.plot(costs, style, markersize=2, label=name)
        if np.nanmin(costs) > 0 and np.nanmax(costs) > 10 * costs[0]:
            ax.set_yscale("log")
    legend(ax)
    return ax


def plot_path(
    run: Run,
    ax: Axes | None = None,
    *,
    plane: tuple[int, int] | None = None,
    label: str | None = None,
) -> Axes:
    """The descent on the contours of the cost, for two entries of θ.

    The other entries change evenly from the start to the end, so both lie on their true contours.

    Args:
        run: a run whose first updated variable is a vector.
        ax: where to draw. Pass the same one again to add a path to the first one's contours.
        plane: the positions of the two entries; by default, the last two.
        label: its name in the legend.

    >>> ax = tl.plot_path(tl.Model().descend([[1, 0], [1, 1]], [0, 1], steps=100))
    """
    whole = require_path(run)
    n = whole.shape[1]
    pair = list(plane or (n - 2, n - 1))
    if len(set(pair)) != 2 or not set(pair) <= set(range(n)):
        raise ValueError(f"plane must be two different positions in a theta of {n}; got {pair}.")
    path = whole[:, pair]
    ax = axes(ax, *(f"θ[{j}]" for j in pair))
    count = sum(np.size(line.get_xdata()) > 1 for line in ax.lines)
    if not ax.collections:
        _contours(run, whole, pair, ax)
    style = ("." if len(path) < FEW_STEPS else "") + _DASHES[count % 4]
    ax.plot(*path.T, style, color=charts.colour(count), label=label or "path over the cost")
    ax.plot(*path[0], "ko", markerfacecolor="white", label=None if count else "start")
    ax.plot(*path[-1], "k*", markersize=11, label=None if count else "end")
    legend(ax)
    return ax


def _contours(run: Run, path: Array, pair: list[int], ax: Axes) -> None:
    cost = surfaces.cost_of(run)
    start = path[0]
    move = path[-1] - path[0]
    pad = 0.35 * (np.ptp(path[:, pair], axis=0).max() or 1.0)
    large = max(np.shape(value)[:1] for value in run.values.values()) > (charts.MOST_POINTS,)
    low, high = path[:, pair].min(axis=0) - pad, path[:, pair].max(axis=0) + pad
    sides = np.linspace(low, high, COARSE_COST_GRID if large else COST_GRID).T

    def height(*at: float) -> float:
        progress = (at - start[pair]) @ move[pair] / (move[pair] @ move[pair] or 1.0)
        theta = start + progress * move
        theta[pair] = at
        return cost(theta)

    costs = np.array([[height(a, b) for a in sides[0]] for b in sides[1]])
    levels = np.unique(np.nanquantile(costs, np.linspace(0.08, 0.97, 10) ** 2))
    ax.clabel(ax.contour(*sides, costs, levels, colors="grey", linewidths=0.8), fontsize=8)


def plot_lambdas(
    X: ArrayLike,
    y: ArrayLike,
    lambdas: Sequence[float] = (0, 1, 10, 100),
    degree: int = 6,
    ax: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """A boundary for each λ. Columns far from the course's range are first scaled to ±1.

    Args:
        X, y: one or two columns, and their labels.
        lambdas: the strengths of the penalty.
        degree: the highest power or product of the columns.
        ax: an Axes for each λ, which are also the result; by default, a new figure.

    >>> len(tl.plot_lambdas(*tl.load_microchips(), lambdas=[1, 100]))
    2
    """
    from .fitting.estimator import LogisticRegression

    count = len(lambdas) if np.ndim(lambdas) == 1 else 0
    if not count or (ax is not None and np.size(ax) != count):  # type: ignore[arg-type]
        raise ValueError("lambdas must be a list of one or more values, with an Axes for each.")
    table = points(X, y).X
    suits = table.abs().max().max() <= COURSE_RANGE <= np.ptp(table.to_numpy(), axis=0).min()

    def features(rows: Array) -> Array:
        return np.asarray(rows) if suits else 2 * minmax(table)(rows) - 1

    fits = [LogisticRegression(lambda_, degree).fit(features(table), y) for lambda_ in lambdas]
    panels: Any = ax
    if ax is None:
        import matplotlib.pyplot as plt

        rows = -(-count // 2)
        columns = min(count, 2)
        figure = plt.figure(figsize=(4.2 * columns, 4 * rows), layout="constrained")
        panels = np.array([figure.add_subplot(rows, columns, k + 1) for k in range(count)])
    for fit, panel in zip(fits, np.ravel(panels).tolist(), strict=True):
        plot_boundary(fit, X, y, panel, features=features)
        right = fit.score(features(table), y)
        panel.set_title(f"λ = {fit.lambda_:g}: {right:.0%} of these rows right")
    return panels


def plot_influence(
    fit: LogisticRegression, X: ArrayLike, y: ArrayLike, ax: Axes | None = None
) -> Axes:
    """The boundary, with each row ringed by how much the fit would move without it.

    Args:
        fit: a `LogisticRegression` fitted to two classes.
        X, y: the one or two columns and the labels that it was fitted on.
        ax: where to draw; by default, a new figure.

    >>> X, y = tl.load_exams()
    >>> ax = tl.plot_influence(tl.LogisticRegression().fit(X, y), X, y)
    """
    from .fitting.implicit import influence

    data = points(X, y)
    distance = influence(fit, X, y).distance
    ax = plot_boundary(fit, X, y, ax)
    top = np.argsort(distance)[-MOST_RINGS:]
    top = top[distance[top] > FAINTEST_RING * distance.max()]
    across, up = np.column_stack([data.X, data.y])[top, :2].T
    area = 700 * distance[top] / distance.max()
    ax.scatter(across, up, s=area, facecolors="none", edgecolors=ORANGE, linewidths=1.3)
    ax.plot([], [], "o", color=ORANGE, fillstyle="none", markersize=10, label="influence (area)")
    legend(ax)
    return ax
