"""Call a learner's function, in whichever of the course's forms it is written."""

import inspect
import traceback
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..checks import Array
from .display import numbers


class Problem(NamedTuple):
    theta: Array
    X: Array
    y: Array
    lambda_: float


class Fault(ValueError):
    """A learner's function gave no usable answer. The message is for the learner."""


class Answer:
    """A function of (theta, X, y), (X, y, theta) or (X, y, w, b), and perhaps of lambda_."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"Expected a function of (theta, X, y); got {type(function).__name__}.")
        self.function, self.changed = function, set[str]()
        every = list(inspect.signature(function).parameters.values())
        given = [p for p in every if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        names = [p.name.lower() for p in given]
        if len(names) < 3 and any(p.kind == p.VAR_POSITIONAL for p in every):  # SciPy's style
            names = ["theta", "x", "y"]
        if len(names) < 3:
            raise TypeError(
                "The function must take (theta, X, y), (theta, X, y, lambda_) or (X, y, w, b); "
                f"it takes ({', '.join(p.name for p in given)})."
            )
        x, y = (
            next((i for i, name in enumerate(names[:3]) if name.split("_")[0] in words), None)
            for words in (("x", "features", "inputs", "data"), ("y", "labels", "targets"))
        )
        self.roles = ["theta", "X", "y"]
        if x is not None and y is not None:
            self.roles = ["X" if i == x else "y" if i == y else "theta" for i in range(3)]
        if names[3:] and names[3].split("_")[0] in ("b", "bias", "intercept"):
            self.roles = ["w" if role == "theta" else role for role in self.roles] + ["b"]
        self.keywords: dict[str, str] = {}
        self.lambda_is_optional = False
        rest = [*given[len(self.roles) :], *(p for p in every if p.kind == p.KEYWORD_ONLY)]
        for p in rest:
            sounds_like = p.name.lower().lstrip("_").startswith(("l", "reg", "λ", "penal"))
            role = "m" if p.name == "m" else "lambda_"
            if not self.takes_lambda and (sounds_like or p.default is p.empty) or role == "m":
                if p.kind == p.POSITIONAL_ONLY:
                    self.roles.append(role)
                else:
                    self.keywords[p.name] = role
                self.lambda_is_optional |= role == "lambda_" and p.default is None

    @property
    def takes_lambda(self) -> bool:
        return "lambda_" in (*self.roles, *self.keywords.values())

    def _arrays(self, problem: Problem) -> dict[str, Array]:
        theta, X, y, _ = problem
        if "b" in self.roles:
            return {"X": X[:, 1:], "y": y, "w": theta[1:]}
        return {"theta": theta, "X": X, "y": y}

    def show(self, problem: Problem) -> str:
        """The problem in the learner's own form, to be pasted."""
        parts = {name: numbers(value) for name, value in self._arrays(problem).items()}
        if "b" in self.roles:
            parts["b"] = numbers(problem.theta[0])
        if self.takes_lambda:
            parts["lambda_"] = numbers(problem.lambda_)
        size = f" ({len(problem.y)} rows)" * (problem.X.size > 16)
        return ", ".join(f"{name} = {text}" for name, text in parts.items()) + size

    def call(self, problem: Problem) -> Any:
        """Run it on copies, and note which of them it changes."""
        (theta, _, y, lambda_), originals = problem, self._arrays(problem)
        copies = {name: value.copy() for name, value in originals.items()}
        values = copies | {"b": theta.item(0), "lambda_": lambda_, "m": len(y)}
        keywords = {name: values[role] for name, role in self.keywords.items()}
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result = self.function(*(values[role] for role in self.roles), **keywords)
        except Exception as error:
            raise Fault(explain_exception(error)) from error
        for name, original in originals.items():
            if not np.array_equal(copies[name], original):
                self.changed.add(name)
        if result is None:
            raise Fault("Your function returns None: it needs a `return`.")
        return result

    def cost_and_gradient(self, problem: Problem) -> tuple[Any, Any]:
        """The result as (J, gradient), with None for J unless it is returned too."""
        result = self.call(problem)
        if not isinstance(result, tuple | list) or len(result) != 2:
            return None, result
        first, second = (_floats(part) for part in result)
        if "b" in self.roles:
            if first.size > 1 == second.size:
                raise Fault("You return (dj_dw, dj_db). The course's order is (dj_db, dj_dw).")
            return None, np.append(first, second) if first.size == 1 else first
        if first.size > 1 == second.size:
            raise Fault("You return (grad, J). The course's order is (J, grad).")
        return (first, second) if second.size > 1 else (None, result)

    def gradient(self, problem: Problem) -> Array:
        values, (m, n) = _floats(self.cost_and_gradient(problem)[1]), problem.X.shape
        if values.size == n and n in values.shape:
            return values.ravel()
        why = {
            (n, m): "That is (m, 1) broadcasting: a column minus a flat y is an m × m table. "
            "Keep h and y in the same shape, with ravel().",
            (n, n): "That is broadcasting: a column of shape (n, 1) was added to a flat array.",
            (m, n): "That is one gradient for each row: sum over the rows, and divide by m.",
            (m,): "That is one value for each row: multiply by Xᵀ, or sum over axis 0, not 1.",
            (): "That is one number: sum over the rows only (axis=0), not over everything.",
            (n - 1,): "One entry is missing: is it the intercept's?",
            (n + 1,): "That is one too many: X has its column of ones already.",
        }.get(values.squeeze().shape, "")
        if values.shape == (n, m):
            why += " (If you meant X.T * errors, it still needs its sum over the rows.)"
        raise Fault(
            f"The gradient has the wrong shape: {values.shape} for {m} rows and {n} parameters, "
            f"not ({n},). {why}".strip()
        )

    def cost(self, problem: Problem) -> float:
        result = self.call(problem)
        value = _floats(
            result[0] if isinstance(result, tuple | list) and len(result) == 2 else result
        )
        if value.size != 1:
            raise Fault(f"The cost must be one number, but has shape {value.shape}: sum over rows.")
        return float(value.item())


def _floats(result: Any) -> Array:
    try:
        return np.array(result, dtype=float)
    except (TypeError, ValueError):
        raise Fault(f"Your function must return numbers; it returns {result!r:.80}.") from None


def explain_exception(error: Exception) -> str:
    """The exception, with the learner's own line where there is one."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [frame for frame in frames if frame.filename == frames[0].filename]
    where = f" at `{own[-1].line}`" if own and own[-1].line else ""
    text, hint = " ".join(str(error).split())[:160].rstrip("."), ""
    if any(word in text for word in ("broadcast", "mismatch", "not aligned")):
        hint = (
            " X is (m, n) with its ones already, theta is (n,) and y is (m,): check transposes, "
            "slices, and * against @."
        )
    elif "converted to Python scalars" in text:
        hint = " The math module takes one number at a time: for arrays, use np.exp and np.log."
    elif isinstance(error, IndexError):
        hint = " Check the loop's range and the order of indices: y and theta are flat arrays."
    return f"Your function raises {type(error).__name__}{where}: {text}.{hint}"
