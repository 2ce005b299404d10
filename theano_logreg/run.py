"""`repeat`, the one way to train; its record, and the test of whether it went well."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from . import arguments
from .arguments import Array
from .backend.linker import Structure, leaves, values_of
from .backend.stepping import take_steps
from .costs import Loss, Tensor

type Updates = Iterable[tuple[SharedVariable, Tensor]] | Mapping[SharedVariable, Tensor]

MOST_RECORDED = 250_000_000  # numbers in a run's costs and path, which take 2 GB
ROUNDING = 1e-10  # a rise in the cost below this share of its start is not a rise
_RATE_NAMES = ("rate", "learning_rate", "lr", "alpha", "eta")


class DivergenceWarning(RuntimeWarning):
    """The steps of a descent are too long for its cost to settle.

    >>> warnings.simplefilter("ignore", tl.DivergenceWarning)  # to study one in peace
    """


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """What `repeat` and `Model.descend` return.

    Args:
        costs: the cost at the start, and after each step.
        path: the same for the first updated variable, if that is a vector; otherwise None.
        graph: the cost's expression.
        values: what each of its inputs and shared variables held at the end.
        updated: the shared variables that moved.
        loss: a `Model`'s, which turns its scores into probabilities for the plots.

    >>> run = tl.Model().descend([[1, 0], [1, 1]], [0, 1], steps=10)
    >>> run.costs.shape, run.path.shape, run.diverged
    ((11,), (11, 2), False)
    """

    costs: Array
    path: Array | None
    graph: Tensor
    values: dict[Variable, Any]
    updated: list[SharedVariable]
    loss: Loss | None = None

    @property
    def theta(self) -> Array | None:
        """Where the path ends."""
        return None if self.path is None else self.path[-1]

    @property
    def learning_rate(self) -> float | None:
        """The value of the scalar called rate, or by another usual name, if there is one."""
        rates = (x for v, x in self.values.items() if v.name in _RATE_NAMES and np.ndim(x) == 0)
        return next(map(float, rates), None)

    @property
    def diverged(self) -> bool:
        """Whether the steps were too long for the cost to settle."""
        start, late = self.costs[0], self.costs[-max(3, len(self.costs) // 10) :]
        if len(self.updated) > 1:  # momentum and minibatches raise the cost on some steps anyway
            return bool(late.min() > start + abs(start))
        # A rate that suits plain descent lowers the cost at every step. Early bumps may die away.
        rounding = ROUNDING * abs(start)
        return bool(late[-1] > start + rounding or (np.diff(late) > rounding).any())

    def __repr__(self) -> str:
        rate = "" if self.learning_rate is None else f" at rate {self.learning_rate:g}"
        text = (
            f"{len(self.costs) - 1:,} steps{rate}: cost {self.costs[0]:.6g} → {self.costs[-1]:.6g}"
        )
        if self.diverged:
            text += ", diverged"
        if self.theta is not None:
            text += f", theta {np.array2string(self.theta, precision=4, threshold=6)}"
        return f"Run({text})"


def repeat(
    cost: Tensor, updates: Updates, inputs: Mapping[Tensor, ArrayLike], steps: int = 5000
) -> Run:
    """Do what calling `pytensor.function(inputs, cost, updates=updates)` in a loop does, sooner.

    The shared variables hold their last values afterwards, even after Ctrl-C or an error.

    Args:
        cost: a scalar expression, recorded before each step and after the last.
        updates: pairs of a shared variable and an expression for its next value.
        inputs: a dict from the graph's other variables to their values.
        steps: how many times to apply the updates.

    >>> w, target = pytensor.shared(np.zeros(2)), pt.dvector("target")
    >>> cost = pt.sum((w - target) ** 2)
    >>> updates = [(w, w - 0.1 * pytensor.grad(cost, w))]
    >>> tl.repeat(cost, updates, {target: [3, 4]}, steps=200).theta.round(6)
    array([3., 4.])
    """
    if not isinstance(cost, TensorVariable) or cost.ndim:
        raise TypeError(f"cost must be a scalar PyTensor expression; got {cost!r:.60}.")
    steps = arguments.whole(steps, "steps", least=0)
    pairs = checked_updates(cost, updates)
    updated = list(pairs)
    outputs = [cost, *pairs.values()]
    values = values_of(list(dict.fromkeys(updated + leaves(outputs))), inputs)
    start = values[updated[0]] if updated and getattr(updated[0], "ndim", 0) == 1 else np.zeros(0)
    if (steps + 1) * (len(start) + 1) > MOST_RECORDED:
        raise ValueError(
            f"{steps:,} steps would record over {MOST_RECORDED:,} numbers, which is the limit. "
            "Take fewer steps, and go on from where they end."
        )
    costs, path = np.empty(steps + 1), np.empty((steps + 1, len(start)))
    path[0] = start

    def record(count: int) -> Run:
        return Run(costs[:count], path[:count] if path.size else None, cost, values, updated)

    structure = Structure(list(values), outputs)
    done = 0
    try:
        with np.errstate(all="ignore"):
            for progress in take_steps(structure, list(values.values()), costs, path):
                state, done = progress
                values.update(zip(updated, state, strict=True))
    finally:
        for variable in updated:
            variable.set_value(values[variable])
    # An infinite last cost has overflowed. A NaN may mean only that the batches are used up.
    count = done if done < steps or np.isnan(costs[-1]) and len(updated) > 1 else steps + 1
    run = record(steps + 1)
    try:
        require_finite_costs(costs[: max(count, 1)], run.learning_rate)
    except FloatingPointError as error:
        error.run = record(np.argmin(np.isfinite(costs)))  # type: ignore[attr-defined, arg-type]
        raise
    if run.diverged:
        change = f"the cost went from {costs[0]:.4g} to {costs[-1]:.4g}, and rises on some steps"
        warnings.warn(_divergence(change, run.learning_rate), DivergenceWarning, stacklevel=2)
    return run


def checked_updates(cost: Tensor, updates: Updates) -> dict[SharedVariable, Tensor]:
    """The updates, with those that random number generators bring with them."""
    pairs: dict[SharedVariable, Tensor] = {}
    for pair in updates.items() if isinstance(updates, Mapping) else updates:
        is_pair = isinstance(pair, tuple | list) and len(pair) == 2
        if not is_pair or not isinstance(pair[0], SharedVariable):
            raise TypeError(
                "updates must be a list of pairs (shared variable, its next value), as in "
                f"[(theta, theta - rate * grad)]; got {pair!r:.60} in it."
            )
        if pair[0] in pairs:
            raise ValueError(f"updates has two next values for {pair[0]}.")
        pairs[pair[0]] = pair[0].type.filter_variable(pair[1], allow_convert=True)
    for v in leaves([cost, *pairs.values()]):
        if getattr(v, "default_update", None) is not None:
            pairs.setdefault(v, v.default_update)
    return pairs


def require_finite_costs(costs: Array, rate: float | None, fresh: bool = True) -> None:
    """`fresh` says that no step came before the first of these costs."""
    if fresh and not math.isfinite(costs[0]):
        raise FloatingPointError(
            f"The cost is {costs[0]} at the start, before any step, so the rate is not the cause. "
            "Start from another point, or ask why_nan which operation is not finite."
        )
    if not np.isfinite(costs).all():
        value = costs[np.argmin(np.isfinite(costs))]
        raise FloatingPointError(_divergence(f"the cost became {value}", rate))


def _divergence(what: str, rate: float | None) -> str:
    if rate is None:
        return (
            f"The descent diverged: {what}. Try a smaller rate, or scale the columns with zscore."
        )
    return (
        f"The descent diverged at learning_rate={rate:g}: {what}. Try a learning_rate below "
        f"{rate:g}, or scale the columns with zscore."
    )
