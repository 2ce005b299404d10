"""What sort of loss or penalty a user has written, found by trying it on many values."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..arguments import Array
from ..backend.capture import PenaltyFormula
from ..backend.formula import Formula

OFF_CENTRE = 0.001  # keeps trial scores off the round numbers where pieces meet
GUARD = 1e-2  # how far a guard such as log(p + 1e-3) may take two probabilities from summing to 1
NEGLIGIBLE = 1e-9  # a curvature, or a fall in the loss
CERTAIN = 30.0  # a margin at which the cross-entropy is 1e-13
CERTAIN_IN_A_HEAVY_TAIL = 1e9
ZOOMS = 5  # each a hundredfold, from a gap of 0.003
BREAK = 1e-4  # a jump of this share that outlasts the zooms is no rounding
NOISY = 1e-7  # values that vary this much across the last gap: a probability rounding near 1
GAPS = 1e-10, 1e-14  # around w = 0: a smooth gradient changes far less across the second


@functools.lru_cache(maxsize=128)
@np.errstate(all="ignore")
def class_weights(loss: Formula) -> tuple[float, float] | None:
    """a and b, if the loss is −a log(1 − p) for label 0 and −b log p for label 1."""
    z = np.linspace(-4, 4, 81) + OFF_CENTRE
    losses = np.array([loss(z, y)[0] for y in (0.0, 1.0)])

    def excess(log_weights: Array) -> Array:
        return np.exp(-losses / np.exp(log_weights)[:, None]).sum(axis=0) - 1

    found = np.zeros(2)
    if not np.abs(excess(found)).max() < GUARD and (losses > -GUARD).all():
        from scipy.optimize import least_squares

        found = least_squares(excess, np.log(np.abs(losses[:, len(z) // 2]) + GUARD)).x
    varies = np.ptp(np.exp(-losses[1] / np.exp(found[1]))) > 10 * GUARD
    return tuple(np.exp(found)) if varies and np.abs(excess(found)).max() < GUARD else None


def is_likelihood(loss: Formula) -> bool:
    """Whether exp(−loss) sums to 1 over the two labels."""
    return class_weights(loss) == (1, 1)


@functools.lru_cache(maxsize=128)
def is_logit(loss: Formula) -> bool:
    """Whether the score is the log odds."""
    z = np.array([-2.0, 0.5, 3.0])
    return np.allclose(_implied_log_odds(loss, z), z, atol=3 * GUARD)


@np.errstate(all="ignore")
def _implied_log_odds(loss: Formula, z: Array) -> Array:
    if (weights := class_weights(loss)) is None:
        return z
    no, yes = (loss.value_and_slope(z, y)[0] for y in (0.0, 1.0))
    return no / weights[0] - yes / weights[1]


def to_log_odds(loss: Formula, z: Array) -> Array:
    """By the loss's own link, if it is a likelihood or a multiple of one. Otherwise the score."""
    return z if is_logit(loss) else _implied_log_odds(loss, z)


class Traits(NamedTuple):
    monotone: bool  # a greater margin is always better, so separated classes have no optimum
    convex: bool
    certain: float  # a margin at which the loss has all but reached its limit


@functools.lru_cache(maxsize=128)
@np.errstate(all="ignore")
def traits_of(loss: Formula) -> Traits:
    """Classify a loss, or raise ValueError if Newton's method cannot minimise it."""
    z = np.linspace(-12, 12, 241) + OFF_CENTRE
    (_, slope_0, bend_0), (_, slope_1, bend_1) = loss(z, 0.0), loss(z, 1.0)
    convex = not (np.append(bend_0, bend_1) < -NEGLIGIBLE).any()
    for y in (0.0, 1.0):
        if not np.isfinite(loss(np.zeros(1), y)[0]).all():
            raise ValueError(f"loss(z, y) must be finite at z = 0, y = {y:g}, where a fit starts.")
        example = "softplus(1 − margin) for the hinge"
        _refuse_breaks(functools.partial(loss, y=y), "loss", "z", example)
    # A loss that reaches its floor at a small margin, as the squared hinge does, has an optimum.
    falls = (np.minimum(slope_0, -slope_1)[np.abs(z) < 3] > 0).all()
    monotone = falls and not ((slope_0 < 0) | (slope_1 > 0)).any()
    far = np.array([CERTAIN, CERTAIN_IN_A_HEAVY_TAIL])
    tail = loss(far, 1.0)[0] + loss(-far, 0.0)[0]
    return Traits(bool(monotone), convex, far[int(tail[0] - tail[1] > NEGLIGIBLE)])


@functools.lru_cache(maxsize=128)
@np.errstate(all="ignore")
def _smooth_term(term: Formula) -> None:
    _refuse_breaks(functools.partial(term, y=0.0), "penalty", "w", "sqrt(w**2 + 1e-4) for |w|")


def require_smooth(penalty: PenaltyFormula, n: int) -> None:
    if penalty.term is not None:
        return _smooth_term(penalty.term)
    # Norms have their kink at 0: the gradient's jump across it does not shrink with the gap.
    direction = np.random.default_rng(0).normal(size=n)
    try:
        wide, narrow = (
            np.abs(penalty(gap * direction)[1] - penalty(-gap * direction)[1]).max() for gap in GAPS
        )
    except (ValueError, IndexError, AssertionError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(f"penalty(weights) fails on this fit's {n} weights: {reason}") from None
    if narrow > wide / 2 > 0:
        raise _not_smooth("penalty", "a kink at w = 0", "sqrt(sum(w**2) + 1e-4) for a norm")


def _refuse_breaks(
    f: Callable[[Array], tuple[Array, Array, Array]], name: str, variable: str, example: str
) -> None:
    """Zoom in on where the value, or the slope, changes by more than its derivative explains.

    Only a rise in the slope matters: an optimum can rest on such a corner, but not on the other.
    """
    for order, kind in enumerate(["jump", "kink"]):
        x = np.sinh(np.linspace(-5, 5 + OFF_CENTRE, 4001))
        for _ in range(ZOOMS):
            value, *derivatives = f(x)
            level, rate = [value, *derivatives][order : order + 2]
            jump = np.diff(level) - np.diff(x) * (rate[1:] + rate[:-1]) / 2
            jump = (jump if order else np.abs(jump)) / (1 + np.abs(level[1:]))
            # A naive link's tail moves in steps of rounding, far from where any fit's rows are.
            counts = np.isfinite(jump + value[1:]) & (order or (np.abs(value[1:]) < CERTAIN / 2))
            at = int(np.argmax(np.where(counts, jump, 0)))
            if not counts[at] or jump[at] < BREAK:
                break
            x = np.linspace(x[at], x[at + 1], 102)
        else:
            if not order or np.ptp(value) < NOISY:
                raise _not_smooth(name, f"a {kind} at {variable} = {round(x[0], 6) + 0:g}", example)


def _not_smooth(name: str, what: str, example: str) -> ValueError:
    return ValueError(
        f"The {name} has {what}, and Newton's method needs a smooth one. Round it off, with "
        f"something like {example}, or use Model.descend."
    )
