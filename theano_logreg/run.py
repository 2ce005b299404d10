"""The record of a gradient descent, and the test of whether it went well."""

import warnings
from dataclasses import dataclass

import numpy as np

from .checks import Array
from .costs import Loss, Penalty


class DivergenceWarning(RuntimeWarning):
    """The steps of a descent are too long for its cost to settle."""


@dataclass(frozen=True, repr=False, eq=False)
class Run:
    """`path` and `costs` have an entry for the start, then one for each step."""

    path: Array
    costs: Array
    X: Array
    y: Array
    learning_rate: float
    loss: Loss
    penalty: Penalty
    lambda_: float
    intercept: bool

    @property
    def theta(self) -> Array:
        return self.path[-1]

    @property
    def diverged(self) -> bool:
        return _diverged(self.costs)

    def __repr__(self) -> str:
        return (
            f"Run({len(self.costs) - 1:,} steps at rate {self.learning_rate:g}: cost "
            f"{self.costs[0]:.6g} → {self.costs[-1]:.6g}{', diverged' * self.diverged}, "
            f"theta {np.array2string(self.theta, precision=4, threshold=6)})"
        )


def _diverged(costs: Array) -> bool:
    """A rate that suits the cost lowers it at every step. Early bumps may still die away."""
    late = costs[-max(3, len(costs) // 10) :]
    rounding = 1e-10 * abs(costs[0])
    return bool(costs[-1] > costs[0] + rounding or (np.diff(late) > rounding).any())


def check_descent(costs: Array, rate: float) -> None:
    """Warn of a run that overshoots, which is still worth plotting. Raise if it overflowed."""
    advice = f"Try a learning_rate below {rate:g}, or scale the columns with zscore."
    if not np.isfinite(costs[-1]):
        raise FloatingPointError(
            f"The descent diverged at learning_rate={rate:g}: the cost became {costs[-1]}. {advice}"
        )
    if _diverged(costs):
        warnings.warn(
            f"The descent diverged at learning_rate={rate:g}: the cost went from {costs[0]:.4g} "
            f"to {costs[-1]:.4g}, and rises on some steps. {advice}",
            DivergenceWarning,
            stacklevel=3,
        )
