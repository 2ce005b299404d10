"""The offline grader. Inputs are drawn afresh each time, so remembered answers earn nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt

from ..backend.modes import INTERPRETED
from . import by_hand, display
from .answers import Answer, Fault, explain_exception
from .check import Report, check
from .display import numbers
from .probes import random_problem

Function = Callable[..., Any]


class Mark(NamedTuple):
    points: int
    possible: int
    feedback: str


@dataclass(repr=False)
class Grade:
    """`score` and `possible` are plain integers. `parts` has a `Mark` for each part handed in."""

    parts: dict[str, Mark]

    @property
    def score(self) -> int:
        return sum(mark.points for mark in self.parts.values())

    @property
    def possible(self) -> int:
        return sum(mark.possible for mark in self.parts.values())

    def _rows(self) -> list[list[str]]:
        return [[name, f"{m.points}/{m.possible}", m.feedback] for name, m in self.parts.items()]

    def __repr__(self) -> str:
        rows = [f"{name:<22} {points:>5}  {text}" for name, points, text in self._rows()]
        return "\n".join([*rows, f"Score: {self.score}/{self.possible}"])

    def _repr_html_(self) -> str:
        total = f"<p><b>{escape(repr(self).splitlines()[-1])}</b></p>"
        return display.html(display.table(["part", "points", "feedback"], self._rows()), total)


def grade(**answers: Function) -> Grade:
    """Mark functions by the name of their part, as in `grade(sigmoid=sigmoid, cost=cost)`."""
    if set(answers) - set(PARTS) or not answers:
        raise ValueError(
            f"grade takes any of {', '.join(PARTS)}; got {', '.join(answers) or 'none'}."
        )
    marks = {}
    for name, answer in answers.items():
        points, test = PARTS[name]
        try:
            with np.errstate(all="ignore"):
                test(answer, np.random.default_rng())
            marks[name] = Mark(points, points, "Right.")
        except Exception as error:
            feedback = str(error) if isinstance(error, Fault) else explain_exception(error)
            unanswered = "NotImplementedError" in feedback or answer is None
            marks[name] = Mark(0, points, "Not answered yet." if unanswered else feedback)
    return Grade(marks)


def _require(got: Any, right: Any, what: str, hints: dict[str, Any] | None = None) -> None:
    """`hints` has the results of likely slips, by the sentence that names each."""
    if got is None:
        raise Fault("Your function returns None: it needs a `return`.")
    got = np.asarray(got, float)

    def equals(other: Any) -> bool:
        return got.shape == np.shape(other) and np.allclose(got, other, rtol=1e-5, atol=1e-7)

    if not equals(right):
        hint = next((text for text, value in (hints or {}).items() if equals(value)), "")
        if got.shape != np.shape(right):
            hint = hint or f"The shape is {got.shape}, not {np.shape(right)}."
        raise Fault(f"{hint} {what} is {numbers(got)}, but should be {numbers(right)}.".strip())


def _checked(kind: str, with_lambda: bool) -> Callable[[Function, Any], None]:
    def test(function: Function, rng: Any) -> None:
        gradient, cost = (Answer(function) if kind == k else None for k in ("gradient", "cost"))
        report = check(gradient, cost, None, int(rng.integers(2**32)), with_lambda)
        if not report.ok:
            raise Fault(" ".join(report.mistakes + report.notes))

    return test


def _sigmoid(function: Function, rng: Any) -> None:
    for z in (
        rng.normal(),
        rng.normal(size=3),
        8 * rng.normal(size=(2, 3)),
        np.array([-30, 0, 30.0]),
    ):
        hints = {"The exponent has the wrong sign.": by_hand.sigmoid(-z)}
        _require(function(np.copy(z)[()]), by_hand.sigmoid(z), f"sigmoid({numbers(z)})", hints)


def _predict(function: Function, rng: Any) -> None:
    theta, X, _, _ = random_problem(rng, 400, 3, 0.0)
    X[:2, 1], X[:2, 2] = (np.array([-1e-3, 1e-3]) - theta[0]) / theta[1], 0  # either side of ½
    z = X @ theta
    hints = {
        "These are probabilities: compare them with 0.5.": by_hand.sigmoid(z),
        "You compare the score with 0.5: that threshold is for the probability.": z >= 0.5,
        "The classes are swapped.": z < 0,
    }
    got = function(theta.copy(), X.copy())
    _require(got if got is None else np.squeeze(got), z >= 0, "The prediction", hints)


def _symbolic(result: Any) -> Any:
    if not isinstance(result, pt.TensorVariable):
        raise Fault(f"Return a PyTensor expression, not {type(result).__name__}.")
    return result


def _check_graph(function: Function, rng: Any) -> Report:
    """The gradient is `grad`'s, so its rounding at large scores is not the learner's mistake."""
    return check(Answer(function), None, None, int(rng.integers(2**32)), large_scores=False)


def _symbolic_cost(function: Function, rng: Any) -> None:
    inputs = [pt.dvector("theta"), pt.dmatrix("X"), pt.dvector("y"), pt.dscalar("lambda_")]
    cost = _symbolic(function(*inputs))
    if cost.ndim:
        raise Fault(
            "The cost must be a scalar. Use pt.dot or @ (np.dot is elementwise here), and sum."
        )
    outputs = [cost, pytensor.grad(cost, inputs[0], disconnected_inputs="ignore")]
    compiled = pytensor.function(inputs, outputs, mode=INTERPRETED, on_unused_input="ignore")
    report = _check_graph(lambda theta, X, y, lambda_: compiled(theta, X, y, lambda_), rng)
    if not report.ok:
        raise Fault(" ".join(report.mistakes or report.notes))


def _compile_update(function: Function, rng: Any) -> None:
    start, X, y, _ = random_problem(rng, 9, 4, 0.0)
    theta = pytensor.shared(start.copy(), name="theta")
    step = function(theta, INTERPRETED)
    if not isinstance(step, pytensor.compile.Function):
        raise Fault(f"Return the result of pytensor.function, not {type(step).__name__}.")

    def moved(at: Any, X: Any, y: Any, rate: float = 0.5) -> Any:
        """The gradient that one call must have followed."""
        theta.set_value(at)
        step(X, y, rate)
        return (at - theta.get_value()) / rate

    if not moved(start, X, y).any():
        raise Fault("Calling it leaves theta as it was: pass updates= to pytensor.function.")
    if not np.allclose(moved(start, X, y, 0.3), moved(start, X, y, 0.7)):
        raise Fault(
            "The step is not theta − rate × gradient: is a fixed rate frozen into the graph?"
        )
    report = _check_graph(lambda theta, X, y: moved(theta, X, y), rng)
    if not report.ok:
        raise Fault(
            " ".join(["Judging by the step that it takes:", *(report.mistakes or report.notes)])
        )
    theta.set_value(start)
    _require(step(X, y, 0.1), by_hand.cost(start, X, y), "The cost that it returns")


def _backward_rule(function: Function, rng: Any) -> None:
    for m, n in (5, 3), (4, 4), (2, 6):
        theta, X, _, _ = random_problem(rng, m, n, 0.0)
        adjoint, at = rng.normal(size=m), pt.dvector("theta")
        back = pytensor.gradient.pullback(pt.sigmoid(X @ at), at, pt.as_tensor(adjoint))
        right = pytensor.function([at], back, mode=INTERPRETED)
        hints = {
            "The sigmoid's local derivative is missing.": adjoint @ X,
            "The incoming adjoint must multiply the local derivative.": by_hand.hessian(
                theta, X, adjoint
            )[0]
            * m,
            "A backward rule sums over rows: the mean belongs to the cost.": right(theta) / m,
        }
        _require(
            function(theta.copy(), X.copy(), adjoint.copy()), right(theta), "Theta's adjoint", hints
        )


def _hessian_vector_product(function: Function, rng: Any) -> None:
    theta, X, y, lambda_ = problem = random_problem(rng, 8, 4, rng.uniform(1, 3))
    at, v, direction = pt.dvector("theta"), pt.dvector("v"), rng.normal(size=4)
    z = X @ at
    cost = (pt.sum(pt.softplus(z) - y * z) + lambda_ * pt.sum(at[1:] ** 2) / 2) / len(y)
    product = _symbolic(function(cost, at, v))
    compiled = pytensor.function([at, v], product, mode=INTERPRETED, on_unused_input="ignore")
    H, g = by_hand.hessian(*problem), by_hand.gradient(*problem)
    hints = {
        "That is ∇J · v: differentiate it once more.": g @ direction,
        "That is ∇J times v: sum it, and differentiate once more.": g * direction,
        "v is not used: differentiate ∇J · v, not the sum of ∇J.": H.sum(axis=1),
    }
    _require(compiled(theta, direction), H @ direction, "The product", hints)


# The course's six parts make 100 points, and the four on autodiff another 100.
PARTS: dict[str, tuple[int, Callable[[Function, Any], None]]] = {
    "sigmoid": (5, _sigmoid),
    "cost": (30, _checked("cost", with_lambda=False)),
    "gradient": (30, _checked("gradient", with_lambda=False)),
    "predict": (5, _predict),
    "regularised_cost": (15, _checked("cost", with_lambda=True)),
    "regularised_gradient": (15, _checked("gradient", with_lambda=True)),
    "symbolic_cost": (25, _symbolic_cost),
    "compile_update": (25, _compile_update),
    "backward_rule": (25, _backward_rule),
    "hessian_vector_product": (25, _hessian_vector_product),
}
