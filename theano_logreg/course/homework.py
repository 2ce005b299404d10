"""The homework's parts, each with its points and a test that raises a `Fault` that explains."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.random import Generator
from numpy.typing import ArrayLike
from pytensor.graph import ancestors

from .. import by_hand
from ..arguments import Array, Function
from ..autodiff.backward import check_backward
from ..autodiff.display import numbers
from ..autodiff.report import (
    NO_RETURN,
    Fault,
    Report,
    explain_exception,
    learners_line,
    returned_array,
)
from ..backend.capture import no_python_equality
from ..backend.linker import NUMPY, evaluate, function
from ..backend.rewrites import op_class
from ..costs import Tensor, cross_entropy, l2
from .checker.probes import random_problem
from .checker.verdict import check_answers

TOLERANCE = 1e-5, 1e-7  # relative and absolute: room for an answer in float32


def _require(
    got: ArrayLike, right: ArrayLike, what: str, hints: dict[str, Array] | None = None
) -> None:
    """`hints` has the results of likely slips, by the sentence that names each."""
    values = returned_array(got)

    def equals(other: ArrayLike) -> bool:
        return values.shape == np.shape(other) and np.allclose(values, other, *TOLERANCE)

    if not equals(right):
        hint = next((text for text, value in (hints or {}).items() if equals(value)), "")
        if values.shape != np.shape(right):
            hint = hint or f"The shape is {values.shape}, not {np.shape(right)}."
        raise Fault(f"{hint} {what} is {numbers(values)}, but should be {numbers(right)}.".strip())


def _require_ok(report: Report, lead: str = "", with_notes: bool = True) -> None:
    if not report.ok:
        notes = report.notes if with_notes or not report.mistakes else []
        raise Fault(" ".join([lead, *report.mistakes, *notes]).strip())


def _refuse_pytensor(answer: Function, *arguments: ArrayLike) -> None:
    """Call an answer once, and see whether it has PyTensor do its work."""
    modules = set()
    previous = sys.getprofile()
    sys.setprofile(lambda frame, *_: modules.add(frame.f_globals.get("__package__")))
    try:
        with contextlib.suppress(Exception):  # the probes will meet it again
            answer(*arguments)
    finally:
        sys.setprofile(previous)
    if "pytensor.compile" in modules or "pytensor.tensor" in modules:
        raise Fault("This part is to be worked out by hand, in NumPy, but yours calls PyTensor.")


def _checked(answer: Function, rng: Generator, is_cost: bool, with_lambda: bool) -> None:
    _refuse_pytensor(answer, *random_problem(rng, 5, 3, 1.0)[: 3 + with_lambda])
    gradient, cost = (None, answer) if is_cost else (answer, None)
    _require_ok(check_answers(gradient, cost, seed=rng, with_lambda=with_lambda))


def _sigmoid(answer: Function, rng: Generator) -> None:
    for z in (
        rng.normal(size=()),
        rng.normal(size=3),
        8 * rng.normal(size=(2, 3)),
        np.array([-30, 0, 30.0]),
    ):
        hints = {"The exponent has the wrong sign.": by_hand.sigmoid(-z)}
        _require(answer(np.copy(z)[()]), by_hand.sigmoid(z), f"sigmoid({numbers(z)})", hints)


def _predict(answer: Function, rng: Generator) -> None:
    theta, X, _, _ = random_problem(rng, 400, 3, 0.0)
    X[:2, 1] = (np.array([-1e-3, 1e-3]) - theta[0]) / theta[1]  # two rows just either side of ½
    X[:2, 2] = 0
    z = X @ theta
    hints = {
        "These are probabilities: compare them with 0.5.": by_hand.sigmoid(z),
        "You compare the score with 0.5: that threshold is for the probability.": z >= 0.5,
        "The classes are swapped.": z < 0,
    }
    _require(
        returned_array(answer(theta.copy(), X.copy())).squeeze(), z >= 0, "The prediction", hints
    )


@contextlib.contextmanager
def _building() -> Iterator[None]:
    """While a student's code builds a graph, say what its usual errors mean."""
    try:
        with no_python_equality():
            yield
    except Exception as error:
        hint = ""
        text = str(error)
        if "np." in learners_line(error):
            hint = (
                "NumPy cannot build a graph: use pt in the place of np, as in pt.mean and pt.dot."
            )
        elif "must be a scalar" in text:
            hint = (
                "grad needs one number: sum it. On symbolic vectors, np.dot and * work entry by "
                "entry."
            )
        elif type(error).__name__ == "UnusedInputError":
            raise Fault(
                "An input of your function is never used. If that is the rate, pass updates= to "
                "pytensor.function, with the rate in the new value of theta."
            ) from None
        elif "Length of" in text:
            hint = "A symbolic array has no len: use X.shape[0]."
        raise Fault(f"{explain_exception(error)} {hint}".strip()) from None


def _symbolic(answer: Function, *inputs: Tensor) -> Tensor:
    with _building():
        result = answer(*inputs)
    if not isinstance(result, pt.TensorVariable):
        wrong_kind = f"Return a PyTensor expression, not {type(result).__name__}."
        raise Fault(NO_RETURN if result is None else wrong_kind)
    return result


def _symbolic_cost(answer: Function, rng: Generator) -> None:
    inputs = [pt.dvector("theta"), pt.dmatrix("X"), pt.dvector("y"), pt.dscalar("lambda_")]
    if (cost := _symbolic(answer, *inputs)).ndim:
        raise Fault(
            "The cost must be a scalar. Use pt.dot or @ (np.dot is elementwise here), and sum."
        )
    run = function(inputs, [cost])

    def evaluated(theta: Array, X: Array, y: Array, lambda_: float) -> Array:
        return run(theta, X, y, lambda_)[0]

    _require_ok(check_answers(cost=evaluated, seed=rng, with_lambda=True), with_notes=False)


def _compile_update(answer: Function, rng: Generator) -> None:
    start, X, y, _ = random_problem(rng, 9, 4, 0.0)
    theta = pytensor.shared(start.copy(), name="theta")
    with _building():
        step = answer(theta, NUMPY)
    if not isinstance(step, pytensor.compile.Function):
        raise Fault(f"Return the result of pytensor.function, not {type(step).__name__}.")
    inputs = [i.variable for i in step.maker.inputs if not i.implicit]
    if [v.ndim for v in inputs] != [2, 1, 0]:
        raise Fault(
            "Your function's inputs must be the matrix X, the vector y and a scalar rate, in that "
            f"order; it takes {', '.join(map(str, inputs)) or 'none'}."
        )

    def after(at: Array, *given: ArrayLike) -> tuple[Array, Array]:
        theta.set_value(at.astype(float))
        cost = step(*(np.asarray(value, v.dtype) for value, v in zip(given, inputs, strict=True)))
        return theta.get_value(), cost

    slow, cost = after(start, X, y, 0.25)
    fast = after(start, X, y, 0.5)[0]
    if np.array_equal(fast, start):
        raise Fault("Calling it leaves theta as it was: pass updates= to pytensor.function.")
    if np.allclose(slow, fast):
        raise Fault("The step is the same at any rate: a fixed number is frozen into the graph.")
    if np.allclose(2 * slow, fast):
        raise Fault(
            "The update replaces theta by the step. Its new value is theta − rate × gradient."
        )
    if not np.allclose(2 * (start - slow), start - fast):
        raise Fault(
            "The new value is not theta minus the rate times something that the rate leaves alone."
        )

    def followed(theta: Array, X: Array, y: Array) -> Array:
        return (theta - after(theta, X, y, 0.5)[0]) / 0.5

    # The gradient is `grad`'s, so its rounding at large scores is not the student's mistake.
    report = check_answers(followed, seed=rng, with_lambda=False, large_scores=False)
    _require_ok(report, "Judging by the step that it takes:", with_notes=False)
    _require(
        np.squeeze(returned_array(cost)), by_hand.cost(start, X, y), "The cost that it returns"
    )


def _backward_rule(answer: Function, rng: Generator) -> None:
    theta = pt.dvector("theta")
    X = pt.dmatrix("X")
    h_bar = pt.dvector("h_bar")
    h = pt.sigmoid(z := pt.dot(X, theta))
    z.name, h.name = "z", "h"
    (J := pt.sum(h * h_bar)).name = "J"
    for m, n in (7, 4), (4, 4), (2, 6):
        start, A, _, _ = random_problem(rng, m, n, 0.0)
        adjoint = rng.normal(size=m)
        _refuse_pytensor(answer, start.copy(), A.copy(), adjoint.copy())
        inputs = {theta: start, X: A, h_bar: adjoint}
        report = check_backward(lambda *values: answer(*values), J, inputs, [theta])
        _require_ok(report, with_notes=False)


def _hessian_vector_product(answer: Function, rng: Generator) -> None:
    theta, X, y, lambda_ = problem = random_problem(rng, 4, 7, rng.uniform(1, 3))
    at = pt.dvector("theta")
    v = pt.dvector("v")
    direction = rng.normal(size=7)
    cost = (pt.sum(cross_entropy(X @ at, y)) + lambda_ * l2(at[1:])) / len(y)
    product = _symbolic(answer, cost, at, v)
    given = {at: theta, v: direction}
    H = by_hand.hessian(*problem)
    g = by_hand.gradient(*problem)
    steps = [u for u in ancestors([product]) if isinstance(u, pt.TensorVariable)]
    # X has fewer entries than H, so only a Hessian is as large. A scan builds one row by row.
    if "Scan" in map(op_class, steps) or any(
        value.size >= H.size for value in evaluate(steps, given)
    ):
        raise Fault("Yours forms the n × n Hessian, which the task forbids. Differentiate ∇J · v.")
    hints = {
        "That is ∇J · v: differentiate it once more.": g @ direction,
        "That is ∇J times v: sum it, and differentiate once more.": g * direction,
        "v is not used: differentiate ∇J · v, not the sum of ∇J.": H.sum(axis=1),
        "That is only ∇J: take its dot product with v, and differentiate once more.": g,
        "v multiplies the result entry by entry: it belongs inside the second grad.": H.sum(axis=1)
        * direction,
        "That is the gradient of the mean of ∇J times v: take their sum.": H @ direction / len(H),
        "That is v · Hv, one number: leave out the last dot product.": direction @ H @ direction,
    }
    _require(evaluate([product], given)[0], H @ direction, "The product", hints)


# The course's six parts make 100 points, and the four on autodiff another 100.
PARTS: dict[str, tuple[int, Callable[[Function, Generator], None]]] = {
    "sigmoid": (5, _sigmoid),
    "cost": (30, partial(_checked, is_cost=True, with_lambda=False)),
    "gradient": (30, partial(_checked, is_cost=False, with_lambda=False)),
    "predict": (5, _predict),
    "regularised_cost": (15, partial(_checked, is_cost=True, with_lambda=True)),
    "regularised_gradient": (15, partial(_checked, is_cost=False, with_lambda=True)),
    "symbolic_cost": (25, _symbolic_cost),
    "compile_update": (25, _compile_update),
    "backward_rule": (25, _backward_rule),
    "hessian_vector_product": (25, _hessian_vector_product),
}
