"""What sort of loss or penalty a user has written, found by trying it on many values."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..backend.formula import Formula
from ..backend.tracing import PenaltyFormula
from ..checks import Array


@functools.lru_cache(maxsize=128)
@np.errstate(all="ignore")
def is_likelihood(loss: Formula) -> bool:
    """Whether exp(−loss) sums to 1 over the two labels."""
    z = np.linspace(-4, 4, 81) + 0.001
    return np.allclose(np.exp(-loss(z, 0.0)[0]) + np.exp(-loss(z, 1.0)[0]), 1, rtol=0, atol=1e-6)


@np.errstate(all="ignore")
def to_log_odds(loss: Formula, z: Array) -> Array:
    """From exp(−loss) where that is a probability. Otherwise the score is the log odds."""
    if not is_likelihood(loss):
        return z
    return loss.value_and_slope(z, 0.0)[0] - loss.value_and_slope(z, 1.0)[0]


class Kind(NamedTuple):
    likelihood: bool
    monotone: bool  # a greater margin is always better, so separated classes have no optimum
    convex: bool
    certain: float  # a margin at which the loss has all but reached its limit


@functools.lru_cache(maxsize=128)
@np.errstate(all="ignore")
def kind_of(loss: Formula) -> Kind:
    """Classify a loss, or raise ValueError if Newton's method cannot minimise it."""
    z = np.linspace(-12, 12, 241) + 0.001
    (_, slope_0, bend_0), (_, slope_1, bend_1) = loss(z, 0.0), loss(z, 1.0)
    convex = not (np.append(bend_0, bend_1) < -1e-9).any()
    for y in (0.0, 1.0):
        if not np.isfinite(loss(np.zeros(1), y)[0]).all():
            raise ValueError(f"loss(z, y) must be finite at z = 0, y = {y:g}, where a fit starts.")
        _refuse_kink(lambda z, y=y: loss(z, y), "loss", "z", "softplus(1 − margin) for the hinge")  # type: ignore[misc]
    # A loss that reaches its floor at a small margin, as the squared hinge does, has an optimum.
    falls = (np.minimum(slope_0, -slope_1)[np.abs(z) < 3] > 0).all()
    monotone = falls and not ((slope_0 < 0) | (slope_1 > 0)).any()
    tail = loss(np.array([30.0, 1e9]), 1.0)[0] + loss(np.array([-30.0, -1e9]), 0.0)[0]
    return Kind(
        is_likelihood(loss), bool(monotone), convex, 1e9 if tail[0] - tail[1] > 1e-9 else 30.0
    )


@functools.lru_cache(maxsize=128)
@np.errstate(all="ignore")
def _smooth_term(term: Formula) -> None:
    _refuse_kink(lambda w: term(w, 0.0), "penalty", "w", "sqrt(w**2 + 1e-4) for |w|")


def require_smooth(penalty: PenaltyFormula, n: int) -> None:
    if penalty.term is not None:
        return _smooth_term(penalty.term)
    # Norms have their kink at 0: the gradient's jump across it does not shrink with the gap.
    direction = np.random.default_rng(0).normal(size=n)
    try:
        wide, narrow = (
            np.abs(penalty(gap * direction)[1] - penalty(-gap * direction)[1]).max()
            for gap in (1e-10, 1e-14)
        )
    except (ValueError, IndexError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"penalty(weights) fails on this fit's {n} weights: {reason}") from None
    if narrow > wide / 2 > 0:
        raise _kink("penalty", "w = 0", "sqrt(sum(w**2) + 1e-4) for a norm")


def _refuse_kink(
    f: Callable[[Array], tuple[Array, Array, Array]], name: str, variable: str, example: str
) -> None:
    """Zoom in on where the slope rises by more than the curvature explains.

    Only a rise matters: an optimum can rest on such a corner, but not on the opposite kind.
    """
    x = np.sinh(np.linspace(-5, 5.001, 4001))
    for _ in range(5):
        value, slope, curvature = f(x)
        jump = np.diff(slope) - np.diff(x) * (curvature[1:] + curvature[:-1]) / 2
        jump = np.where(np.isfinite(jump + value[1:]), jump / (1 + np.abs(slope[1:])), 0)
        at = int(np.argmax(jump))
        if jump[at] < 1e-4:
            return
        x = np.linspace(x[at], x[at + 1], 102)
    if np.ptp(value) < 1e-7:  # otherwise it is the rounding of a probability near 1
        raise _kink(name, f"{variable} = {round(x[0], 6) + 0:g}", example)


def _kink(name: str, where: str, example: str) -> ValueError:
    return ValueError(
        f"The {name} has a kink at {where}, and Newton's method needs a smooth one. Round the "
        f"corner off, with something like {example}, or use Model.descend."
    )
