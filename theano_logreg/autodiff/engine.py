"""Check a learner's scalar autodiff engine, on the smallest graphs that tell its slips apart."""

from __future__ import annotations

import math
import operator
import traceback
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import Function, listed
from ..by_hand import finite_differences
from .report import UNANSWERED, Report, explain_exception

POINTS = [(1.3, 0.7), (-0.8, 2.1), (2.6, -1.4)]  # off 0 and 1, which hide slips
OUTER = 1.9  # the incoming adjoint
TRIES = 8  # of a diamond: an engine that keeps its operands in a set visits them in any order
TOLERANCE = 1e-6, 1e-8  # relative and absolute, against finite differences


class Operation(NamedTuple):
    text: str  # in a and b
    apply: Function  # to numbers, or to the learner's values
    derived: bool = False  # often made of others, whose slips it would only inherit

    @property
    def operands(self) -> str:
        return "ab" if " b" in self.text else "a"


def _method(name: str, of_number: Callable[[float], float]) -> Operation:
    return Operation(
        f"a.{name}()", lambda a: of_number(a) if isinstance(a, float) else getattr(a, name)()
    )


OPERATIONS = [
    Operation("a + b", operator.add),
    Operation("a * b", operator.mul),
    Operation("a ** 3", lambda a: a**3),
    *(_method(name, getattr(math, name)) for name in ("exp", "log", "tanh", "sin", "cos", "sqrt")),
    _method("relu", lambda x: max(x, 0.0)),
    _method("sigmoid", lambda x: 1 / (1 + math.exp(-x))),
    Operation("a ** -2", lambda a: a**-2, True),
    Operation("-a", operator.neg, True),
    Operation("a - b", operator.sub, True),
    Operation("a / b", operator.truediv, True),
    *(
        Operation(text, apply, True)
        for sign, f in zip(
            "+*-/", [operator.add, operator.mul, operator.sub, operator.truediv], strict=True
        )
        for text, apply in [
            (f"a {sign} 3", lambda a, f=f: f(a, 3)),
            (f"3 {sign} a", lambda a, f=f: f(3, a)),
        ]
    ),
]


class _Engine:
    """The learner's class, and the way to put one graph to it."""

    def __init__(self, value: Function) -> None:
        self.value, self.needs_seed = value, False

    def run(self, graph: Function, point: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        """The engine's gradient, and the true one."""
        leaves = [self.value(x) for x in point]
        out = graph(*leaves)
        if self.needs_seed:
            out.grad = 1.0
        out.backward()
        true = finite_differences(lambda at: graph(*map(float, at)), np.array(point))
        return np.array([leaf.grad or 0.0 for leaf in leaves], float), true

    def has(self, op: Operation) -> bool:
        """Python says that an operation is absent with one of these errors."""
        try:
            return op.apply(*map(self.value, POINTS[0][: len(op.operands)])) is not None
        except (AttributeError, TypeError, NotImplementedError, AssertionError) as error:
            # It is a slip, and no absence, if the learner's own code was entered.
            frames = traceback.walk_tb(error.__traceback__)
            entered = any(frame.f_code.co_filename != __file__ for frame, _ in frames)
            is_typo = isinstance(error, AttributeError) and "'int'" not in str(error)
            lacks_constants = any(map(str.isdigit, op.text)) and not is_typo
            if lacks_constants or not entered or isinstance(error, NotImplementedError):
                return False
            raise


def _same(a: ArrayLike, b: ArrayLike) -> bool:
    return bool(np.allclose(a, b, *TOLERANCE))


def check_engine(value: type) -> Report:
    """Try whichever operations a scalar autodiff engine has, and name its slips.

    Args:
        value: a class made from a number, with `.data`, `.grad`, `.backward()` and operators, as
            micrograd's `Value` is.

    >>> class Value:
    ...     def __init__(self, data, parents=()):
    ...         self.data, self.grad, self.parents = data, 0, parents
    ...     def __mul__(self, other):
    ...         return Value(self.data * other.data, [(self, other.data), (other, self.data)])
    ...     def backward(self, adjoint=1):
    ...         self.grad += adjoint
    ...         for parent, slope in self.parents:
    ...             parent.backward(adjoint * slope)
    >>> tl.check_engine(Value).ok
    True
    """
    if not callable(value):
        raise TypeError(
            f"value must be a class such as micrograd's Value; got {type(value).__name__}."
        )
    engine = _Engine(value)
    report = Report()
    try:
        if missing := [
            name for name in ("data", "grad", "backward") if not hasattr(value(1.0), name)
        ]:
            return Report(
                False, [f"A value needs .data, .grad and .backward(), and lacks {listed(missing)}."]
            )
        present = [op for op in OPERATIONS if engine.has(op)]
        if not present:
            return Report(False, [UNANSWERED])
        report.mistakes.extend(_mistakes(engine, present))
        report.notes = [f"I tried {listed((op.text for op in present), 40)}."]
        report.notes += [] if report.mistakes else list(_differences(engine, present))
    except Exception as error:
        report.mistakes.append(explain_exception(error))
    report.ok = not report.mistakes
    return report


def _mistakes(engine: _Engine, present: list[Operation]) -> Iterator[str]:
    first = present[0]
    start = POINTS[0][: len(present[0].operands)]
    if not engine.run(first.apply, start)[0].any():
        engine.needs_seed = True
        if not engine.run(first.apply, start)[0].any():
            yield (
                f"After ({first.text}).backward(), a.grad is still 0, even with a seed: no local "
                "rule ran."
            )
            return
        yield "There is no seed: backward must start by setting the output's own grad to 1."
    faults = {op: _local(engine, op) for op in present}
    # To send an adjoint other than 1 into an operation, put a sound product or sum after it.
    sound = [op.apply for op in OPERATIONS[1::-1] if op in faults and not faults[op]]
    if sound and _confuses_equals(engine, sound[0]):  # which would spoil the tests below at random
        yield "Two nodes with equal data are taken for one: remember the nodes, not their data."
        return
    chained = {op: _in_a_chain(engine, op, sound[0]) for op in present if sound and not faults[op]}
    if chained and all(fault and "order" in fault for fault in chained.values()):
        chained = {first: _WRONG_ORDER}
    faults |= chained
    basic = [fault for op, fault in faults.items() if fault and not op.derived]
    yield from basic or [fault for fault in faults.values() if fault]
    if (
        sound
        and not any(faults[op] for op in present if op.apply is sound[0])
        and _WRONG_ORDER not in basic
    ):
        yield from _in_a_diamond(engine, sound[0])
        yield from _in_a_second_step(engine, sound[0])


_WRONG_ORDER = (
    "The order is wrong: in (a * b) * c, nothing reaches a. A node's rule must run after those of "
    "the nodes that use it, so go through the topological order in reverse, and through all of it."
)


def _local(engine: _Engine, op: Operation) -> str | None:
    for point in (point[: len(op.operands)] for point in POINTS):
        if point[0] < 0 and op.text in ("a.log()", "a.sqrt()"):
            continue
        at = ", ".join(f"{name} = {x}" for name, x in zip(op.operands, point, strict=True))
        got = op.apply(*map(engine.value, point)).data
        true = op.apply(*point)
        if not _same(got, true):
            return f"The value of {op.text} is wrong: at {at} it is {got:.4g}, not {true:.4g}."
        for name, got, true in zip(op.operands, *engine.run(op.apply, point), strict=True):
            if not _same(got, true):
                return (
                    f"The local rule of {op.text} is wrong: at {at}, {name}.grad is {got:.4g}, not "
                    f"{true:.4g}."
                )
    return None


def _in_a_chain(engine: _Engine, op: Operation, join: Function) -> str | None:
    """`join` has the right local rule. Its own rule runs first, so its other slips do not show."""
    point = POINTS[0][: len(op.operands)]
    count = len(op.operands)
    local = engine.run(op.apply, point)[1]

    def scaled(*leaves: Any) -> Any:
        result = op.apply(*leaves[:count])
        return join(result, leaves[-1] if join is operator.mul else result)

    got, true = (part[:count] for part in engine.run(scaled, (*point, OUTER)))
    if not got.any():
        return (
            f"Nothing comes back through {op.text} when it is not the last operation: check the "
            "order."
        )
    if not _same(got, true):
        ignored = _same(np.where(np.isclose(got, true), local, got), local)
        what = "ignores the incoming adjoint" if ignored else "misuses the incoming adjoint"
        return (
            f"The rule of {op.text} {what}: it must multiply its local slope by the result's grad."
        )
    for k, name in enumerate(op.operands):
        got, true = engine.run(lambda *leaves, k=k: join(op.apply(*leaves), leaves[k]), point)
        if not _same(got, true):
            return (
                f"The rule of {op.text} overwrites {name}.grad, with = for +=: a value "
                "that is used twice must add up both shares."
            )
        deep = engine.run(
            lambda *v, k=k: op.apply(*v[:k], join(v[k], v[-1]), *v[k + 1 : count]), (*point, OUTER)
        )
        if not deep[0][k] and op.apply is not join:
            return (
                f"{op.text} does not record {name} as an operand, so backward never goes on from "
                "there."
            )
    if count == 2 and not _same(*engine.run(lambda a: op.apply(a, a), point[:1])):
        return (
            f"In {op.text.replace('b', 'a')}, a gets only one of its two shares: both must be "
            "added."
        )
    return None


def _in_a_diamond(engine: _Engine, join: Function) -> Iterator[str]:
    """u reaches the result by a short way and a long one. Every share is positive."""
    sign = "*" if join is operator.mul else "+"
    for long_first in [True, False] * TRIES:

        def diamond(a: Any, b: Any, c: Any, long_first: bool = long_first) -> Any:
            u = join(a, b)
            return join(*[join(join(u, c), c), u][:: 1 if long_first else -1])

        got, true = (part[0] for part in engine.run(diamond, (*POINTS[0], OUTER)))
        if not _same(got, true):
            graph = (
                f"with u = a {sign} b, the graph u {sign} (u {sign} c {sign} c) gives a.grad = "
                f"{got:.4g}, not {true:.4g}"
            )
            if got > true:
                yield (
                    f"A node is visited twice: {graph}. Run each node's rule once, after all its "
                    "shares are in."
                )
            else:
                yield (
                    f"The order is wrong: {graph}. u's rule ran before all its shares were in: "
                    "sort the nodes topologically."
                )
            return


def _confuses_equals(engine: _Engine, join: Function) -> bool:
    def twins(a: Any, b: Any, c: Any, d: Any) -> Any:
        return join(join(a, b), join(c, d))

    unlike, alike = (_same(*engine.run(twins, POINTS[0] + POINTS[k])) for k in (1, 0))
    return unlike and not alike


def _in_a_second_step(engine: _Engine, join: Function) -> Iterator[str]:
    """Training builds a new graph on the same leaves, again and again."""
    a, b = map(engine.value, POINTS[0])
    grads = []
    for _ in range(2):
        join(a, b).backward()
        grads.append(np.sum(a.grad or 0))
    first, second = grads
    if second > 2 * first and not _same(second, 2 * first):  # to add the two up is usual
        yield (
            f"A backward on a second graph, like the first, adds {second - first:.4g} to a.grad, "
            f"not {first:.4g}: it remembers the first graph. Is its list or set a default "
            "argument, or a global?"
        )


def _differences(engine: _Engine, present: list[Operation]) -> Iterator[str]:
    """Where sound engines differ."""
    texts = [op.text for op in present]
    if lacking := [
        f"3 {sign} a" for sign in "+*-/" if f"a {sign} b" in texts and f"3 {sign} a" not in texts
    ]:
        yield f"A constant on the left, as in {listed(lacking)}, would need __radd__ and its kind."
    leaves = [engine.value(x) for x in POINTS[0][: len(present[0].operands)]]
    out = present[0].apply(*leaves)
    out.backward()
    once = float(leaves[0].grad)
    try:
        out.backward()
        kept = (
            "starts afresh"
            if _same(leaves[0].grad, once)
            else "adds to the grads, as in micrograd and PyTorch, so zero them before each step"
        )
    except Exception:
        kept = "raises an error, as PyTorch's does once it has freed the graph"
    yield f"A second backward {kept}. Engines fairly differ here."
