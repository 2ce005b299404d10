"""Prove or refute a learner's own derivative of a loss."""

import contextlib
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
import sympy
from pytensor.graph import ancestors

from ..backend.capture import no_python_equality, one_entry
from ..backend.formula import Y, Z
from ..backend.linker import to_python
from ..backend.rewrites import self_contained
from ..costs import Tensor
from .algebra import SYMBOLS, at_most, in_exponentials, is_zero, to_sympy, y, z
from .parse import from_sympy, from_text

type Derivative = str | sympy.Basic | Callable[[Tensor, Tensor], Tensor]
TRIALS = 1, -1, 0.5, -2, 3, -0.3, 0.05, 1.7, -4.1, 6, -7, 12, -12  # scores, the plainest first
SAME_VALUE = 1e-10  # constants such as √2 arrive as floats, so equal formulas differ a little


@dataclass(repr=False)
class Proof:
    """`verdict` is "proved", "refuted" or "undecided"; `counterexample` is a (z, y) or None."""

    verdict: str
    reason: str
    counterexample: tuple[float, int] | None = None

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    def __repr__(self) -> str:
        return f"{self.verdict.capitalize()}: {self.reason}"


def prove(answer: Derivative, right: Tensor) -> Proof:
    """Whether an answer equals a graph of the scalars `Z` and `Y`, at y = 0 and at y = 1."""
    yours = _read(answer)
    pairs = []
    tried = 0
    with at_most(500_000):
        both = [to_sympy(graph, SYMBOLS) for graph in (yours, right)]
        pairs = [[side.subs(y, label) for side in both] for label in (0, 1)]
        for label, pair in enumerate(pairs):
            points = _in_range([yours, right], label)
            if proof := _refute([in_exponentials(side) for side in pair], label, points):
                return Proof("refuted", *proof)
            tried += bool(points)
    if pairs and all(is_zero(a - b) for a, b in pairs):
        return Proof("proved", "the difference cancels to 0, at y = 0 and at y = 1.")
    evidence = "they agree wherever I tried them, but I found no proof"
    return Proof(
        "undecided", f"{evidence if tried == 2 else 'they are too long or large to compare'}."
    )


def _in_range(graphs: list[Tensor], label: int) -> list[float]:
    """Scores at which nothing overflows a float. mpmath would go on, however long it took."""
    f = to_python([Z, Y], graphs)
    points = []
    for point in TRIALS:
        with contextlib.suppress(FloatingPointError), np.errstate(all="ignore", over="raise"):
            f(np.float64(point), np.float64(label))
            points.append(point)
    return points


def _refute(
    pair: list[sympy.Expr], label: int, points: list[float]
) -> tuple[str, tuple[float, int]] | None:
    import mpmath

    f = sympy.lambdify(z, [side.xreplace({sympy.zoo: sympy.nan}) for side in pair], "mpmath")
    for point in points:
        with mpmath.workdps(120):  # so that rounding cannot pass for a counterexample
            try:
                a, b = (complex(value) for value in f(mpmath.mpf(point)))
            except ArithmeticError, NameError, TypeError, ValueError:
                continue
        if math.isfinite(abs(b)) and not abs(a - b) <= SAME_VALUE * (1 + abs(b)):
            yours = f"{a.real:.12g}" if not a.imag else "no real number"
            reason = f"at z = {point}, y = {label} yours gives {yours}, but it is {b.real:.12g}."
            return reason, (point, label)
    return None


@np.errstate(all="ignore")  # PyTensor tries each constant as a float32
def _read(answer: Derivative) -> Tensor:
    """The answer as a graph of `Z` and `Y`."""
    try:
        if isinstance(answer, str):
            with warnings.catch_warnings(action="ignore"):
                result = from_text(answer)
        elif isinstance(answer, sympy.Basic):
            result = from_sympy(answer)
        else:
            with no_python_equality():
                result = answer(Z, Y)
        graph = one_entry(self_contained(1.0 * pt.as_tensor(result)), {Z: Z, Y: Y})
        # In exact arithmetic, 9**9**9 would take for ever.
        fixed = [v for v in ancestors([graph]) if v.owner and not {Z, Y} & {*ancestors([v])}]
        if fixed and not np.isfinite(to_python([], fixed)()).all():
            raise OverflowError("a number in it is not finite.")
        return graph
    except Exception as error:
        reason = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise ValueError(
            'answer must be a formula in z and y, such as "sigmoid(z) - y", or a function of '
            f"(z, y) written with pytensor.tensor. {reason}"
        ) from None
