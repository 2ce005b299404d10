"""Find where an expression first stops being finite, and the rewrite that avoids it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph import Apply, FunctionGraph, clone_replace
from pytensor.graph.features import Feature

from ..arguments import Array
from ..backend.linker import evaluate
from ..costs import Tensor
from . import display, graphs
from .display import numbers


class Rewrite(NamedTuple):
    name: str
    before: str
    after: str


@dataclass(repr=False, eq=False)
class Diagnosis:
    """`culprit` is the first node to blame that is not finite, as text, or None if all are."""

    culprit: str | None
    explanation: list[str]
    rewrites: list[Rewrite]  # those that remove an overflow or a NaN at these inputs
    value: Array  # as written
    rewritten_value: Array

    def __repr__(self) -> str:
        changes = [f"{name}\n  before: {old}\n  after:  {new}" for name, old, new in self.rewrites]
        return "\n".join(self.explanation + changes)

    def _repr_html_(self) -> str:
        changes = display.table(["rewrite", "before", "after"], [list(r) for r in self.rewrites])
        text = map(display.paragraph, self.explanation)
        return display.html(*text, changes if self.rewrites else "")


class _Log(Feature):
    """Keeps a copy of both sides of each replacement, since later ones change them in place."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, str, str], list[Tensor]] = {}

    def on_change_input(
        self,
        fgraph: FunctionGraph,
        node: Apply,
        i: int,
        old: Tensor,
        new: Tensor,
        reason: object = None,
    ) -> None:
        name = str(reason)
        before = graphs.infix(old)
        after = graphs.infix(new)
        if before != after and "merge" not in name.lower() and "constant_folding" not in name:
            self.entries.setdefault((name, before, after), [clone_replace(v) for v in (old, new)])


def why_nan(expression: Tensor, inputs: Mapping[Tensor, ArrayLike]) -> Diagnosis:
    """Run an expression as written, and find the node where it stops being finite.

    Args:
        expression: any PyTensor expression.
        inputs: a dict from its variables to their values. Shared variables bring their own.

    >>> z = pt.dscalar("z")
    >>> tl.why_nan(pt.log(1 + pt.exp(z)), {z: 800}).culprit
    'exp(z)'
    """
    (expression,) = graphs.expressions([expression])
    # A scan's buffer starts as unset memory, which may hold anything.
    order = [
        v
        for v in graphs.nodes([expression])
        if hasattr(v, "dtype") and "AllocEmpty" not in map(graphs.op_name, [v, *graphs.operands(v)])
    ]
    value, *found = evaluate([expression, *order], inputs)
    values = dict(zip(order, found, strict=True))
    culprit = _culprit([v for v in order if not np.isfinite(values[v]).all()], expression)
    if culprit is None:
        return Diagnosis(
            None, [f"Every node is finite. The result is {numbers(value)}."], [], value, value
        )

    graph = FunctionGraph(outputs=[expression], clone=True, copy_inputs=False)
    log = _Log()
    graph.attach_feature(log)
    rewritten = graphs.rewritten(graph, clone=False).outputs[0]
    (after,) = evaluate([rewritten], inputs)

    # A rewrite helps if some number on the way to its result was not finite, and now all are.
    sides = [graphs.nodes([side]) for pair in log.entries.values() for side in pair]
    every = [v for side in sides for v in side]
    results = dict(zip(every, evaluate(every, inputs), strict=True))
    clean = [all(np.isfinite(results[v]).all() for v in side) for side in sides]
    cures = [Rewrite(*e) for i, e in enumerate(log.entries) if clean[2 * i + 1] > clean[2 * i]]

    explanation = [_describe(culprit, values), f"As written, the result is {numbers(value)}."]
    if np.isfinite(after).all() and (cures or not np.isfinite(value).all()):
        cures = cures or [
            Rewrite("several in turn", graphs.infix(expression), graphs.infix(rewritten))
        ]
        explanation.append(f"PyTensor avoids that by rewriting, and gets {numbers(after)}.")
    elif not np.isfinite(after).all():
        explanation.append(f"PyTensor's rewrites do not cure it: they give {numbers(after)}.")
    return Diagnosis(graphs.infix(culprit), explanation, cures, value, after)


def _culprit(broken: list[Tensor], expression: Tensor) -> Tensor | None:
    """Of the nodes that are not finite, the first behind the harm: 1/∞ or a switch may do none."""
    harmful = {graphs.core(expression)}
    for v in reversed(broken):
        if v in harmful:
            harmful |= {*graphs.operands(v)}
    start = next((v for v in broken if v in harmful), expression)
    behind = set(graphs.nodes([start]))
    return next((v for v in broken if v in behind), None)


def _describe(culprit: Tensor, values: dict[Tensor, Array]) -> str:
    result = np.asarray(values[culprit])
    at = np.unravel_index(np.argmin(np.isfinite(result)), result.shape)
    where = f" at entry {', '.join(str(int(i)) for i in at)}" if at else ""
    if culprit.owner is None:
        return f"The input {graphs.infix(culprit)} is already {result[at]}{where}."
    causes = []
    for u in filter(values.__contains__, graphs.operands(culprit)):
        value = values[u][at] if np.shape(values[u]) == result.shape else values[u]
        causes.append(f"{graphs.infix(u)} = {numbers(value)}")
    return (
        f"The first node that is not finite is {graphs.infix(culprit)}. It gives {result[at]}"
        f"{where}{', where ' if causes else ''}{' and '.join(causes)}."
    )
