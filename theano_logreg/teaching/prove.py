"""Prove or refute a learner's own derivative of a loss."""

import ast
import contextlib
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
import sympy

from ..backend.formula import Y, Z, on_numpy, source
from ..backend.rewrites import plain
from ..backend.tracing import trace_loss
from ..costs import Loss, Tensor, cross_entropy
from ..model import Model
from .algebra import SYMBOLS, at_most, in_exponentials, is_zero, slope_of, to_sympy, y, z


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


def check_derivative(answer: Any, model: Model | Loss = cross_entropy) -> Proof:
    """Is `answer` the derivative ∂loss/∂z, at y = 0 and at y = 1?

    It is text such as "sigmoid(z) - y" (h is σ(z)), a SymPy expression in z and y, or a function
    of (z, y) written with pytensor.tensor.
    """
    right, yours = (
        slope_of(trace_loss(model.loss if isinstance(model, Model) else model)),
        _read(answer),
    )
    pairs, tried = [], 0
    with at_most(500_000):
        both = [to_sympy(graph, SYMBOLS) for graph in (yours, right)]
        pairs = [[side.subs(y, label) for side in both] for label in (0, 1)]
        for label, pair in enumerate(pairs):
            points = _in_range([yours, right], label)
            if proof := _refute([in_exponentials(side) for side in pair], label, points):
                return Proof("refuted", *proof)
            tried += 1
    if pairs and all(is_zero(a - b) for a, b in pairs):
        return Proof("proved", "the difference cancels to 0, at y = 0 and at y = 1.")
    evidence = "they agree wherever I tried them, but I found no proof"
    return Proof("undecided", f"{evidence if tried == 2 else 'they are too long to compare'}.")


def _in_range(graphs: list[Tensor], label: int) -> list[float]:
    """Scores at which nothing overflows a float. mpmath would go on, however long it took."""
    f, points = on_numpy(*source(graphs)), []
    for point in (1, -1, 0.5, -2, 3, -0.3, 0.05, 1.7, -4.1, 6, -7, 12, -12):
        with contextlib.suppress(FloatingPointError), np.errstate(all="ignore", over="raise"):
            f(np.float64(point), np.float64(label))
            points.append(point)
    return points


def _refute(
    pair: list[Any], label: int, points: list[float]
) -> tuple[str, tuple[float, int]] | None:
    import mpmath

    f = sympy.lambdify(z, pair, "mpmath")
    for point in points:
        with mpmath.workdps(120):  # so that rounding cannot pass for a counterexample
            try:
                a, b = (complex(value) for value in f(mpmath.mpf(point)))
            except (ArithmeticError, NameError, ValueError):
                continue
        if math.isfinite(abs(b)) and abs(a - b) > 1e-10 * (1 + abs(b)):
            yours = f"{a.real:.12g}" if not a.imag else "no real number"
            reason = f"at z = {point}, y = {label} yours gives {yours}, but it is {b.real:.12g}."
            return reason, (point, label)
    return None


@np.errstate(all="ignore")  # PyTensor tries each constant as a float32
def _read(answer: Any) -> Tensor:
    """The answer as a graph of `Z` and `Y`."""
    try:
        if isinstance(answer, str | sympy.Basic):
            text = str(answer).replace("^", "**").replace("−", "-").replace("σ", "sigma")
            tree = ast.parse(text.strip(), mode="eval")
            for node in ast.walk(tree):  # in floats, 9**9**9 overflows at once
                if isinstance(node, ast.Constant):
                    node.value = float(node.value)  # type: ignore[arg-type]
            words = vars(pt) | {"sigma": pt.sigmoid, "atan": pt.arctan, "pi": math.pi, "e": math.e}
            words |= {"__builtins__": {}, "z": Z, "y": Y, "h": pt.sigmoid(Z), "np": pt, "pt": pt}
            result = eval(compile(tree, "answer", "eval"), words)
        else:
            result = answer(Z, Y)
        graph = plain(1.0 * pt.as_tensor(result))
        on_numpy(*source([graph]))  # fails on anything but elementwise maths in z and y
        return graph
    except Exception as error:
        raise ValueError(
            'answer must be a formula in z and y, such as "sigmoid(z) - y", or a function of '
            f"(z, y) written with pytensor.tensor. Reading it gave {type(error).__name__}: {error}"
        ) from None
