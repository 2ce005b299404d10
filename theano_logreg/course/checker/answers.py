"""Call a learner's function under one reading of its arguments and its results."""

import copy
import types
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...arguments import Array
from ...autodiff.display import numbers
from ...autodiff.report import Fault, explain_exception, floats
from ...by_hand import sigmoid


class Problem(NamedTuple):
    theta: Array
    X: Array
    y: Array
    lambda_: float


class Layout(NamedTuple):
    """The defaults are the course's."""

    theta: str = "flat"  # or "column" or "row"
    y: str = "flat"
    across: bool = False  # X has a column for each sample
    bare: bool = False  # X lacks its ones
    matrix: bool = False  # every array is an np.matrix
    signed: bool = False  # labels are −1 and +1
    intercept: str = "first"  # or "last" in theta, or "keyed" where theta is a dict of w and b


class Aim(NamedTuple):
    """A multiple of the course's cost, which has the same optimum."""

    summed: bool = False
    sign: int = 1

    def scale(self, m: int) -> int:
        return self.sign * (m if self.summed else 1)


_KEYS = {"w": "theta", "W": "theta", "weights": "theta", "b": "b", "bias": "b"}
AIMS = [Aim(), Aim(summed=True), Aim(summed=True, sign=-1), Aim(sign=-1)]


class Slot(NamedTuple):
    """A way for a value to reach the function."""

    name: str
    kind: str  # "positional", "keyword", "global" or "attribute"


class Picks(NamedTuple):
    """Which of the result's parts hold what. With no `gradient`, it is the whole result."""

    gradient: tuple[int, ...] = ()
    cost: int | None = None


def parts_of(result: Any) -> Iterator[tuple[str, Any]]:
    """The arrays and numbers in any nest of tuples and dicts, each with its key if it has one."""
    if isinstance(result, Mapping):
        yield from (
            (str(key), part) for key, value in result.items() for _, part in parts_of(value)
        )
    elif isinstance(result, tuple) or (
        isinstance(result, list) and len({*map(np.size, result)}) > 1
    ):
        for part in result:
            yield from parts_of(part)
    else:
        yield "", result


@dataclass
class Answer:
    function: Callable[..., Any]
    roles: dict[Slot, str]  # theta, w, b, X, y, lambda_, m, n, features, rate, switch or h
    layout: Layout = Layout()
    picks: Picks = Picks()
    aim: Aim = Aim()
    changed: set[str] = field(default_factory=set, init=False)  # arguments that it overwrote

    @property
    def takes_lambda(self) -> bool:
        return "lambda_" in self.roles.values()

    def _arrays(self, problem: Problem) -> dict[str, Array]:
        (theta, X, y, _), layout = problem, self.layout
        apart = "b" in self.roles.values() or layout.intercept == "keyed"
        shapes, turn = (
            {"flat": (-1,), "column": (-1, 1), "row": (1, -1)},
            -(layout.intercept == "last"),
        )
        X = X[:, 1:] if apart or layout.bare else np.roll(X, turn, axis=1)
        return {
            "theta": (theta[1:] if apart else np.roll(theta, turn)).reshape(shapes[layout.theta]),
            "X": X.T if layout.across else X,
            "y": (2 * y - 1 if layout.signed else y).reshape(shapes[layout.y]),
        }

    def show(self, problem: Problem) -> str:
        """The problem in the learner's own form, to be pasted."""
        values = self._arrays(problem) | {"b": problem.theta[0], "lambda_": problem.lambda_}
        shown = (
            f"{slot.name} = {numbers(values[role])}"
            for slot, role in self.roles.items()
            if role in values
        )
        return ", ".join(shown) + (f" ({len(problem.y)} rows)" if problem.X.size > 16 else "")

    def call(self, problem: Problem) -> Any:
        """Run it on copies, and note which of them it changes."""
        originals, (m, n) = self._arrays(problem), problem.X.shape
        values: dict[str, Any] = {
            "b": problem.theta.item(0),
            "lambda_": problem.lambda_,
            "rate": 1.0,
            "switch": True,
            "h": sigmoid(problem.X @ problem.theta).reshape(originals["y"].shape),
        }
        values |= {"m": m, "n": n, "features": n - 1}
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                form = np.matrix if self.layout.matrix else np.array
                copies = {role: form(array) for role, array in originals.items()}
                values |= copies
                if self.layout.intercept == "keyed":
                    values["theta"] = {key: values[role] for key, role in _KEYS.items()}
                result = self._called_with(values)
        except (Exception, SystemExit) as error:
            raise Fault(explain_exception(error) + _hint(error, n)) from error
        for slot, role in self.roles.items():
            if role in copies and not np.array_equal(
                np.ravel(copies[role]), np.ravel(originals[role])
            ):
                self.changed.add(slot.name)
        floats(0 if result is not None else None)
        return result

    def _called_with(self, values: dict[str, Any]) -> Any:
        """Globals and attributes are set on copies, so the learner's own stay as they are."""
        given: dict[str, dict[str, Any]] = {
            k: {} for k in ("positional", "keyword", "global", "attribute")
        }
        for slot, role in self.roles.items():
            given[slot.kind][slot.name] = values[role]
        function, first = self.function, []
        if given["global"] or given["attribute"]:
            if isinstance(function, types.MethodType):
                first, function = [copy.copy(function.__self__)], function.__func__
                vars(first[0]).update(given["attribute"])
            names, keywords = function.__globals__ | given["global"], function.__kwdefaults__
            function = types.FunctionType(
                function.__code__, names, None, function.__defaults__, function.__closure__
            )
            function.__kwdefaults__ = keywords
        return function(*first, *given["positional"].values(), **given["keyword"])

    def gradient(self, problem: Problem) -> Array:
        result, (m, n) = self.call(problem), problem.X.shape
        if self.picks.gradient:
            parts = [floats(part) for _, part in parts_of(result)]
            if max(self.picks.gradient) >= len(parts):
                raise Fault("Your function returns more things for some inputs than for others.")
            *bias, values = (parts[i] for i in self.picks.gradient)
            values = np.append(bias, values) if bias and values.size == n - 1 else values
        else:
            values = floats(result)
        if values.size == n and n in values.shape:
            turn = self.layout.intercept == "last" and len(self.picks.gradient) < 2
            return np.roll(values.ravel(), turn) / self.aim.scale(m)
        raise Fault(_wrong_shape(values.shape, m, n))

    def cost(self, problem: Problem) -> float:
        parts = [part for _, part in parts_of(self.call(problem))]
        value = floats(parts[self.picks.cost or 0])
        if value.size != 1:
            raise Fault(f"The cost must be one number, but has shape {value.shape}: sum over rows.")
        return float(value.item()) / self.aim.scale(len(problem.y))


def _wrong_shape(shape: tuple[int, ...], m: int, n: int) -> str:
    why = {
        (
            n,
            m,
        ): "That is (m, 1) broadcasting: a column minus a flat y is an m × m table. Keep h and "
        "y in the same shape, with ravel(). (X.T * errors would still need its sum over the rows.)",
        (n, n): "That is broadcasting: a column of shape (n, 1) was added to a flat array.",
        (m, n): "That is one gradient for each row: sum over the rows, and divide by m.",
        (m,): "That is one value for each row: multiply by Xᵀ, or sum over axis 0, not 1.",
        (): "That is one number: sum over the rows only (axis=0), not over everything.",
        (n - 1,): "One entry is missing: is it the intercept's?",
        (n + 1,): "That is one too many: X has its column of ones already.",
    }.get(tuple(size for size in shape if size != 1), "")
    found = f"{shape} for {m} rows and {n} parameters, not ({n},)"
    return f"The gradient has the wrong shape: {found}. {why}".strip()


def _hint(error: BaseException, n: int) -> str:
    text = str(error)
    if "broadcast" in text and f"({n},)" in text and f"({n - 1},)" in text:
        return " theta[1:] is one entry short: put a 0 in front of it for the intercept."
    if any(word in text for word in ("broadcast", "mismatch", "not aligned")):
        return f" Here X has a row for each sample and {n} columns, and theta and y are flat."
    if "converted to Python scalars" in text:
        return " The math module takes one number at a time: for arrays, use np.exp and np.log."
    return ""
