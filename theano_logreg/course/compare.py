"""Three ways to a gradient, side by side: how accurate each is, and what each costs."""

from __future__ import annotations

import functools
import timeit
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.gradient import pushforward

from .. import arguments, by_hand
from ..arguments import Array, Function
from ..autodiff.display import html, paragraph
from ..backend.linker import function
from ..charts import axes, legend
from ..costs import cross_entropy, l2
from ..model import Model
from .checker.answers import Problem
from .checker.probes import Judge
from .checker.readings import read

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NUDGE = 1e-5  # to the scores: the cube root of the rounding, which suits central differences
SMALLEST_UNIT = 1e-2  # a tinier column would get a nudge long enough to feel the penalty bend
AGREEMENT = 1e-6  # as a share of the numbers summed; central differences do about 1e-10
LEAST_SIZE = 1e-3  # of those numbers, so that a column of zeros is allowed some rounding too
TIMED_ROWS = 2000  # enough that arithmetic, and not the calls, takes the time


@dataclass(repr=False, eq=False)
class Comparison:
    """`table` has a row for each entry of θ. Its errors are distances from the symbolic value."""

    table: pd.DataFrame
    ok: bool
    verdict: str

    def _shown(self) -> pd.DataFrame:
        return self.table.apply(
            lambda column: column.map(("{:.1e}" if "error" in column.name else "{:.10g}").format)
        )

    def __repr__(self) -> str:
        return f"{self._shown().to_string()}\n{self.verdict}"

    def _repr_html_(self) -> str:
        return html(self._shown().to_html(border=0), paragraph(self.verdict, bold=True))


def _differences(model: Model, theta: Array, X: Array, y: Array) -> Callable[..., Array]:
    cost = function([at := pt.dvector(), model.X, model.y], [model.cost], givens={model.theta: at})
    return functools.partial(by_hand.finite_differences, lambda t: cost(t, X, y)[0], theta)


def compare_gradients(
    model: Model,
    theta: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    hand: Function | None = None,
) -> Comparison:
    """The model's symbolic gradient, beside a hand-derived one and central differences.

    Args:
        model: a `Model`.
        theta, X, y: the point, the design matrix and the labels.
        hand: a function in any form that `check_gradient` takes. It defaults to
            `by_hand.gradient` where the model's cost is the course's.

    >>> tl.compare_gradients(tl.Model(), [0.5, -1], [[1, 2], [1, 3]], [0, 1]).verdict
    'All three agree.'
    """
    symbolic = model.cost_and_gradient(theta, X, y)[1]
    X, y = arguments.data(X, y)
    theta = arguments.floats(theta, "theta").ravel()
    if model.loss is cross_entropy and (
        not model.lambda_ or model.penalty is l2 and model.intercept
    ):
        hand = hand or by_hand.gradient
    others = {}
    if hand is not None:
        others["by hand"] = read(hand, Judge(model))[0].gradient(
            Problem(theta, X, y, model.lambda_)
        )
    # A nudge should move the scores by about 1e-5, whatever the column's units.
    size = np.abs(X).max(axis=0)
    size = np.where(size > 0, size, 1.0)
    nudges = NUDGE / np.maximum(size, SMALLEST_UNIT)
    others["finite differences"] = _differences(model, theta, X, y)(nudges)

    table = pd.DataFrame({"symbolic": symbolic, **others}, [f"θ[{j}]" for j in range(len(theta))])
    faults = []
    for name, values in others.items():
        table[f"error, {name}"] = error = np.abs(values - symbolic)
        wrong = ~(error <= AGREEMENT * (np.abs(symbolic) + np.abs(X).mean(axis=0) + LEAST_SIZE))
        if wrong.any():
            faults.append(
                f"Symbolic and {name} differ at {arguments.listed(table.index[wrong], 5)}."
            )
    agreed = "All three agree." if hand else "Both agree. Pass hand= to add your own derivation."
    return Comparison(table, not faults, " ".join(faults) or agreed)


def plot_step_sizes(
    model: Model, theta: ArrayLike, X: ArrayLike, y: ArrayLike, ax: Axes | None = None
) -> Axes:
    """The error of finite differences: rounding spoils small steps, and curvature large ones.

    Args:
        model: a `Model`.
        theta, X, y: the point, the design matrix and the labels.
        ax: where to draw; by default, a new figure.

    >>> ax = tl.plot_step_sizes(tl.Model(), [0.5, -1], [[1, 2], [1, 3]], [0, 1])
    """
    exact = model.cost_and_gradient(theta, X, y)[1]
    differences = _differences(model, np.ravel(theta), *arguments.data(X, y))
    steps = np.logspace(-14, 0, 29)
    ax = axes(ax, "step size", "largest error in the gradient")
    for name, style in ("one-sided", "s--"), ("central", "o-"):
        errors = [np.abs(differences(step, name == "central") - exact).max() for step in steps]
        ax.loglog(steps, errors, style, markersize=4, label=f"{name} differences")
    legend(ax)
    return ax


def plot_gradient_costs(
    model: Model | None = None,
    sizes: Sequence[int] = (2, 4, 8, 16, 32, 64, 128),
    ax: Axes | None = None,
) -> Axes:
    """Time a whole gradient by each method, as a multiple of the time of the cost alone.

    Args:
        model: whose cost to time, on random rows; by default, the course's.
        sizes: the numbers of parameters.
        ax: where to draw; by default, a new figure.

    >>> ax = tl.plot_gradient_costs(sizes=[2, 8])
    """
    model = model or Model()
    at, direction = pt.dvector("at"), pt.dvector("direction")
    along = pushforward(model.cost, [model.theta], [direction])
    cost, forward, reverse = (
        function([at, model.X, model.y, *extra], [model.cost, *outputs], givens={model.theta: at})
        for outputs, extra in [([], []), ([along], [direction]), ([model.grad], [])]
    )
    methods: dict[str, Callable[..., object]] = {
        "finite differences": lambda t, *data: by_hand.finite_differences(
            lambda t: cost(t, *data)[0], t
        ),
        "forward mode": lambda *inputs: [forward(*inputs, e) for e in np.eye(len(inputs[0]))],
        "reverse mode": reverse,
    }
    rng = np.random.default_rng(0)
    ax = axes(ax, "parameters", "time of a gradient, in costs")
    counts = [arguments.whole(n, "Each of sizes", least=1) for n in sizes]
    labels = np.arange(TIMED_ROWS) % 2.0
    problems = [(rng.normal(size=n) / n, rng.normal(size=(TIMED_ROWS, n)), labels) for n in counts]

    def seconds(method: Callable[..., object], tries: int) -> Array:
        jobs = (functools.partial(method, *problem) for problem in problems)
        return np.array([min(timeit.repeat(job, number=1, repeat=tries)) for job in jobs])

    for (name, method), style in zip(methods.items(), ["s--", "^-.", "o-"], strict=True):
        ratios = seconds(method, 20 if method is reverse else 3) / seconds(cost, 20)
        ax.loglog(counts, ratios, style, label=name)
    ax.set_xticks(counts, list(map(str, counts)))
    ax.set_xticks([], minor=True)
    legend(ax)
    return ax
