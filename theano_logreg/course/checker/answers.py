"""Call a learner's function under one reading of its arguments and its results."""

import collections
import contextlib
import copy
import io
import types
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...arguments import Array, Function
from ...autodiff.display import numbers
from ...autodiff.report import NO_RETURN, Fault, explain_exception, returned_array
from ...by_hand import sigmoid
from .roles import Roles

type Parts = list[tuple[str, Any]]  # of a result, each with its key if it has one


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
    form: str = "arrays"  # or "np.matrix", "lists" or "pandas"
    signed: bool = False  # labels are −1 and +1
    intercept: str = "first"  # or "last" in theta; or theta is a "dict" or a "tuple" of w and b
    one_row: bool = False  # it takes one example at a time


class Aim(NamedTuple):
    """A multiple of the course's cost, which has the same optimum."""

    summed: bool = False
    sign: int = 1

    def scale(self, m: int) -> int:
        return self.sign * (m if self.summed else 1)


AIMS = [Aim(), Aim(summed=True), Aim(summed=True, sign=-1), Aim(sign=-1)]


class _Parameters(dict):
    """w and b, under whatever keys are asked for."""

    def __missing__(self, key: object) -> Any:
        return self["b" if str(key).lower().startswith(("b", "intercept")) else "w"]


def _in_form(array: Array, form: str, role: str) -> Any:
    if form == "pandas" and role != "theta":
        import pandas as pd

        return (pd.DataFrame if array.ndim == 2 else pd.Series)(array.copy())
    return (
        array.tolist()
        if form == "lists"
        else (np.matrix if form == "np.matrix" else np.array)(array)
    )


class Picks(NamedTuple):
    """Which of the result's parts hold what. With no `gradient`, it is all of them."""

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
    function: Function
    roles: Roles
    layout: Layout = Layout()
    picks: Picks = Picks()
    aim: Aim = Aim()
    changed: set[str] = field(default_factory=set, init=False)  # arguments that it overwrote

    @property
    def takes_lambda(self) -> bool:
        return bool({"lambda_", "settings"} & {*self.roles.values()})

    def _arrays(self, problem: Problem) -> dict[str, Array]:
        theta, X, y, _ = problem
        layout = self.layout
        apart = "b" in self.roles.values() or layout.intercept in ("dict", "tuple")
        shapes = {"flat": (-1,), "column": (-1, 1), "row": (1, -1)}
        turn = -(layout.intercept == "last")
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

    def call(self, problem: Problem) -> Parts:
        """Its result for all the rows and entries, even if it takes them one at a time."""
        m, n = problem.X.shape
        roles = self.roles.values()
        if "entry" in roles:
            return [
                ("", returned_array([self._call(problem, j)[0][1] for j in range(n)]).squeeze())
            ]
        if not (self.layout.one_row or "row" in roles):
            return self._call(problem, 0)
        rows = zip(*(self._call(problem, i) for i in range(m)), strict=False)
        return [
            (each[0][0], returned_array([part for _, part in each]).mean(axis=0)) for each in rows
        ]

    def _call(self, problem: Problem, index: int) -> Parts:
        """Run it on copies, and note which of them it changes. What it prints is not shown."""
        originals = self._arrays(problem)
        if self.layout.one_row:
            originals |= {role: originals[role][index] for role in ("X", "y")}
        try:
            with (
                warnings.catch_warnings(action="ignore"),
                np.errstate(all="ignore"),
                contextlib.redirect_stdout(io.StringIO()),
            ):
                copies = {k: _in_form(a, self.layout.form, k) for k, a in originals.items()}
                result = self._called_with(lambda role: self._value(role, problem, copies, index))
                parts = list(parts_of(result))
        except (Exception, SystemExit) as error:
            raise Fault(explain_exception(error) + _hint(error, len(problem.theta))) from error
        for slot, role in self.roles.items():
            if role in copies and not np.array_equal(copies[role], originals[role]):
                self.changed.add(slot.name)
        if result is None or not parts:
            raise Fault(NO_RETURN)
        return parts

    def _value(self, role: str, problem: Problem, arrays: dict[str, Any], index: int) -> Any:
        m, n = problem.X.shape
        b = problem.theta[0]
        w, X, y = arrays.values()
        if role == "theta":
            packed = {"dict": _Parameters(w=w, b=b), "tuple": (w, b)}
            return packed.get(self.layout.intercept, w)
        if role == "h":
            h = sigmoid(problem.X @ problem.theta)
            return h[index] if self.layout.one_row else h.reshape(np.shape(y))
        if role == "pairs":
            return list(zip(X, y, strict=True))
        if role == "table":
            return _in_form(np.column_stack([X, y]), self.layout.form, role)
        if role == "settings":
            return collections.defaultdict(lambda: problem.lambda_)
        others = {"X": X, "y": y, "pair": (X, y), "b": b, "lambda_": problem.lambda_, "rate": 1.0}
        counts = {"m": m, "n": n, "features": n - 1, "row": index, "entry": index, "switch": True}
        return (others | counts)[role]

    def _called_with(self, value_of: Callable[[str], Any]) -> Any:
        """Globals and attributes are set on copies, so the learner's own stay as they are."""
        given: dict[str, dict[str, Any]] = collections.defaultdict(dict)
        for slot, role in self.roles.items():
            given[slot.kind][slot.name] = value_of(role)
        function = self.function
        owner = []
        if given["global"] or given["attribute"]:
            if isinstance(function, types.MethodType):
                owner = [copy.copy(function.__self__)]
                function = function.__func__
                vars(owner[0]).update(given["attribute"])
            names = function.__globals__ | given["global"]
            keywords = function.__kwdefaults__
            function = types.FunctionType(
                function.__code__, names, None, function.__defaults__, function.__closure__
            )
            function.__kwdefaults__ = keywords
        before = dict(vars(*owner)) if owner else {}
        result = function(*owner, *given["positional"].values(), **given["keyword"])
        if result is None and owner:  # a method may leave its gradient in self
            return {key: new for key, new in vars(*owner).items() if new is not before.get(key)}
        return result

    def gradient(self, problem: Problem) -> Array:
        parts = [part for _, part in self.call(problem)]
        m, n = problem.X.shape
        if max(self.picks.gradient, default=0) >= len(parts):
            raise Fault("Your function returns more things for some inputs than for others.")
        *bias, values = [returned_array(parts[i]) for i in self.picks.gradient] or [
            returned_array(parts if parts[1:] else parts[0])
        ]
        values = np.append(bias, values) if bias and values.size == n - 1 else values
        if values.size == n and n in values.shape:
            turn = self.layout.intercept == "last" and len(self.picks.gradient) < 2
            return np.roll(values.ravel(), turn) / self.aim.scale(m)
        raise Fault(_wrong_shape(values.shape, m, n))

    def cost(self, problem: Problem) -> float:
        value = returned_array(self.call(problem)[self.picks.cost or 0][1])
        if value.size != 1:
            raise Fault(f"The cost must be one number, but has shape {value.shape}: sum over rows.")
        return float(value.item()) / self.aim.scale(len(problem.y))


def _wrong_shape(shape: tuple[int, ...], m: int, n: int) -> str:
    broadcast = (
        "That is (m, 1) broadcasting: a column minus a flat y is an m × m table. Keep h and y in "
        "the same shape, with ravel(). (X.T * errors would still need its sum over the rows.)"
    )
    why = {
        (n, m): broadcast,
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
