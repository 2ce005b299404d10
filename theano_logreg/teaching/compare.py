"""Three ways to a gradient, side by side: how accurate each is, and what each costs."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt

from .. import checks
from ..backend.descent import value_and_gradient
from ..backend.modes import INTERPRETED
from ..backend.tracing import loss_formula, penalty_formula
from ..checks import Array
from ..costs import cross_entropy, l2
from ..model import Model
from ..plotting import axes, legend
from . import by_hand
from .answers import Answer, Problem
from .display import html
from .graphs import forward_mode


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
        return html(self._shown().to_html(border=0), f"<p><b>{escape(self.verdict)}</b></p>")


def _differences(model: Model, theta: Array, X: Array, y: Array) -> Callable[..., Array]:
    loss, penalty = loss_formula(model.loss), penalty_formula(model.penalty)

    def cost(theta: Array) -> float:
        return value_and_gradient(loss, penalty, theta, X, y, model.lambda_, model.intercept)[0]

    return functools.partial(by_hand.finite_differences, cost, theta)


def compare_gradients(
    model: Model, theta: Any, X: Any, y: Any, hand: Callable[..., Any] | None = None
) -> Comparison:
    """The model's symbolic gradient, beside a hand-derived one and central differences.

    `hand` takes any form that `check_gradient` does. It defaults to `by_hand.gradient` where the
    model's cost is the course's.
    """
    symbolic = model.cost_and_gradient(theta, X, y)[1]
    (X, y), theta = checks.data(X, y), checks.floats(theta, "theta").ravel()
    if model.loss is cross_entropy and (
        not model.lambda_ or model.penalty is l2 and model.intercept
    ):
        hand = hand or by_hand.gradient
    others = {}
    if hand is not None:
        others["by hand"] = Answer(hand).gradient(Problem(theta, X, y, model.lambda_))
    # A nudge should move the scores by about 1e-5, whatever the column's units.
    size = np.abs(X).max(axis=0)
    size = np.where(size > 0, size, 1.0)
    others["finite differences"] = _differences(model, theta, X, y)(1e-5 / np.maximum(size, 1e-2))

    table = pd.DataFrame({"symbolic": symbolic, **others}, [f"θ[{j}]" for j in range(len(theta))])
    faults = []
    for name, values in others.items():
        table[f"error, {name}"] = error = np.abs(values - symbolic)
        wrong = ~(error <= 1e-6 * (np.abs(symbolic) + np.abs(X).mean(axis=0) + 1e-3))
        if wrong.any():
            faults.append(f"Symbolic and {name} differ at {checks.listed(table.index[wrong], 5)}.")
    agreed = "All three agree." if hand else "Both agree. Pass hand= to add your own derivation."
    return Comparison(table, not faults, " ".join(faults) or agreed)


def plot_step_sizes(model: Model, theta: Any, X: Any, y: Any, ax: Any = None) -> Any:
    """The error of finite differences: rounding spoils small steps, and curvature large ones."""
    exact = model.cost_and_gradient(theta, X, y)[1]
    differences = _differences(model, np.ravel(theta), *checks.data(X, y))
    steps, ax = np.logspace(-14, 0, 29), axes(ax, "step size", "largest error in the gradient")
    for name, style in ("one-sided", "s--"), ("central", "o-"):
        errors = [np.abs(differences(step, name == "central") - exact).max() for step in steps]
        ax.loglog(steps, errors, style, markersize=4, label=f"{name} differences")
    legend(ax)
    return ax


def plot_gradient_costs(
    model: Model | None = None, sizes: Sequence[int] = (2, 4, 8, 16, 32, 64, 128), ax: Any = None
) -> Any:
    """Time a whole gradient by each method, on 100 random rows, as parameters are added."""
    model = model or Model()
    at, direction = pt.dvector("at"), pt.dvector("direction")
    along = forward_mode(model.cost, [model.theta], [direction])
    cost, forward, reverse = (
        pytensor.function(
            [at, model.X, model.y, *extra], output, givens={model.theta: at}, mode=INTERPRETED
        )
        for output, extra in [(model.cost, []), (along, [direction]), (model.grad, [])]
    )
    methods: list[tuple[str, str, Any]] = [
        (
            "finite differences",
            "s--",
            lambda t, *data: by_hand.finite_differences(lambda t: cost(t, *data), t),
        ),
        (
            "forward mode",
            "^-.",
            lambda *inputs: [forward(*inputs, e) for e in np.eye(len(inputs[0]))],
        ),
        ("reverse mode", "o-", reverse),
    ]
    rng, ax = np.random.default_rng(0), axes(ax, "parameters", "milliseconds for one gradient")
    counts = [checks.whole(n, "Each of sizes", least=1) for n in sizes]
    problems = [
        (rng.normal(size=n) / n, rng.normal(size=(100, n)), np.arange(100.0) % 2) for n in counts
    ]
    for name, style, method in methods:
        times = [min(_milliseconds(method, problem) for _ in range(2)) for problem in problems]
        ax.loglog(counts, times, style, label=name)
    ax.set_xticks(counts, map(str, counts))
    ax.set_xticks([], minor=True)
    legend(ax)
    return ax


def _milliseconds(method: Callable[..., Any], arguments: tuple[Array, ...]) -> float:
    started = time.perf_counter()
    method(*arguments)
    return 1e3 * (time.perf_counter() - started)
