"""What the plots share: checked points, labelled axes, markers and a boundary."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from . import arguments
from .arguments import Array
from .fitting import labels
from .fitting.evidence import probabilities

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.contour import QuadContourSet

BLUE, ORANGE = "#0072b2", "#d55e00"
COLOURS = [BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#882255", "#999933", "black"]
GRID = 250  # points along each side
MOST_POINTS = 20_000
CROWD = 2000  # points, beyond which markers shrink
_COURSE_MARKERS: list[dict[str, Any]] = [
    {"marker": "o", "markerfacecolor": "gold", "markeredgecolor": "#665200", "markersize": 5.5},
    {"marker": "+", "color": "black", "markeredgewidth": 1.5, "markersize": 7},
]


class Points(NamedTuple):
    X: pd.DataFrame  # attrs["named"] says whether its names are the user's
    y: Array  # positions in `classes`
    target: str
    classes: Array


def points(X: ArrayLike, y: ArrayLike) -> Points:
    """One or two numeric columns, less a leading column of ones, with their labels."""
    given = arguments.table(X, flat=True)
    values = arguments.matrix(given)
    arguments.require_same_order(X, y, "y")
    skip = int(values.shape[1] == 3 and (values[:, 0] == 1).all())
    if values.shape[1] - skip > 2:
        raise ValueError(
            f"X must have one or two columns to be drawn; got {values.shape[1]}. "
            "Pass the original columns, before any mapping."
        )
    names = list(getattr(given, "columns", []))[skip:]
    table = pd.DataFrame(values[:, skip:], columns=names or ["x1", "x2"][: values.shape[1] - skip])
    table.attrs["named"] = bool(names)
    classes, coded = labels.encode(y, len(values))
    return Points(table, coded, labels.target_name(y), classes)


def two_classes(data: Points, tool: str) -> Points:
    if len(data.classes) > 2:
        raise ValueError(f"{tool} is for two classes, and {data.target} has {len(data.classes)}.")
    return data


def axes(ax: Axes | None, xlabel: object, ylabel: object) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(6, 4.5), layout="constrained")[1]
    ax.set_xlabel(str(xlabel), parse_math=False)  # a $ in a user's name is a dollar sign
    ax.set_ylabel(str(ylabel), parse_math=False)
    return ax


def legend(ax: Axes) -> None:
    """Below the plot, where it hides no data and leaves room for a title."""
    lines = [line for line in ax.lines if not str(line.get_label()).startswith("_child")]
    box = ax.legend(
        handles=lines,
        labels=[f" {line.get_label()}" for line in lines],  # Matplotlib would hide "_name"
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4,  # font sizes, to clear the axis's label
        ncols=3,
        frameon=False,
        fontsize="small",
        handletextpad=0.1,
        columnspacing=1,
    )
    for text in box.get_texts():
        text.set_parse_math(False)


def colour(k: int) -> str:
    return COLOURS[k % len(COLOURS)]


def scatter(data: Points, ax: Axes | None) -> Axes:
    names = list(data.X.columns)
    values = data.X.to_numpy()
    many = len(data.classes) > 2
    height = "probability" if many else f"probability that {data.target} = {data.classes[1]}"
    ax = axes(ax, *[*names, height][:2])
    heights = values[:, 1] if len(names) == 2 else -0.03 * (1 + data.y) if many else data.y
    share = MOST_POINTS / len(values)
    drawn = np.random.default_rng(0).random(len(values)) < share
    for k, name in enumerate(data.classes):
        rows = drawn & (data.y == k)
        label = f"{data.target} = {name}"
        label += f" ({share:.1%} drawn)" if share < 1 else ""
        style = {"marker": "o^sDvPX*"[k % 8], "color": colour(k)} if many else _COURSE_MARKERS[k]
        style = {"markersize": 4} | style | ({"markersize": 2} if len(values) > CROWD else {})
        ax.plot(values[rows, 0], heights[rows], linestyle="", label=label, **style)
    legend(ax)
    return ax


def grid(data: Points, size: int) -> tuple[list[Array], Array]:
    """Evenly spaced values that cover each column, and every combination of them as rows."""
    low = data.X.min().to_numpy()
    high = data.X.max().to_numpy()
    pad = np.where(high > low, 0.06 * (high - low), 0.5)
    sides = list(np.linspace(low - pad, high + pad, size).T)
    return sides, np.column_stack([side.ravel() for side in np.meshgrid(*sides)])


def boundary(ax: Axes, sides: list[Array], odds: Array) -> QuadContourSet | None:
    """The line where the log odds on a grid cross 0. None if they never do."""
    if not odds.min() < 0 < odds.max():
        return None
    return ax.contour(*sides, odds.reshape(len(sides[1]), -1), [0], colors=BLUE, linewidths=2)


def regions(ax: Axes, sides: list[Array], scores: Array) -> None:
    """Tint the part of a grid where each class has the highest score."""
    for k in np.unique(scores.argmax(axis=1)):
        lead = (scores[:, k] - np.delete(scores, k, axis=1).max(axis=1)).reshape(len(sides[1]), -1)
        ax.contourf(*sides, lead, [0, np.inf], colors=[colour(k)], alpha=0.18)


def draw_fit(
    data: Points,
    log_odds: Callable[[Array], Array],
    ax: Axes | None,
    shade: bool = False,
    meaning: str = "",
) -> Axes:
    """The points, with curves over one column, or else the boundary or the classes' regions."""
    sides, rows = grid(data, GRID)
    odds = log_odds(rows)
    meaning = meaning or f"probability that {data.target} = {data.classes[1]}"
    chances = probabilities(odds)
    if chances.shape[1] != len(data.classes):
        raise ValueError(f"The fit has {chances.shape[1]} classes, but y has {len(data.classes)}.")
    ax = scatter(data, ax)
    if len(sides) == 1 and odds.ndim == 2:
        for k, curve in enumerate(chances.T):
            ax.plot(sides[0], curve, color=colour(k))
    elif len(sides) == 1:
        ax.plot(sides[0], chances[:, 1], color=BLUE, label=meaning)
    elif odds.ndim == 2:
        regions(ax, sides, odds)
    else:
        if shade:
            heights = chances[:, 1].reshape(GRID, GRID)
            levels = np.linspace(0, 1, 11)
            shading = ax.contourf(*sides, heights, levels, cmap="RdBu", alpha=0.45)
            ax.figure.colorbar(shading, ax=ax).set_label(meaning, parse_math=False)
        label = "boundary" if boundary(ax, sides, odds) else "boundary (out of view)"
        ax.plot([], [], color=BLUE, linewidth=2, label=label)
    legend(ax)
    return ax
