"""Run a graph over long data a block of rows at a time, in the cache and on every core.

It takes any graph that treats each row alone until it sums over them.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np
from pytensor.graph import Apply, FunctionGraph, Variable, ancestors
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from ..arguments import Array, Function
from .gram import gram
from .rewrites import op_class
from .threads import spread_sum, workers

CELLS = 2**18  # in a block: with fewer, threads spend their time passing the GIL about
SUMMED = -1  # in the place of the rows' axis

type Printer = Callable[[list[Variable], list[Variable]], Function]


def in_blocks(graph: FunctionGraph, printer: Printer, whole: Function) -> Function:
    """`whole` is the graph as a function, and `printer` makes one of any part of it."""
    plan = functools.cache(functools.partial(_plan, graph, printer))

    def run(*values: Array) -> tuple[Array, ...]:
        rows = max((len(x) for x in values if getattr(x, "size", 0) > 2 * CELLS), default=0)
        if not rows:
            return whole(*values)
        long = tuple(i for i, x in enumerate(values) if np.shape(x)[:1] == (rows,))
        width = sum(values[i][0].size for i in long)
        size = max(CELLS // width, 4 * width)  # so that a sum of outer products is small beside it
        split = plan(long) if rows > 2 * size else None
        return split(size, *values) if split else whole(*values)

    return run


def _plan(graph: FunctionGraph, printer: Printer, long: tuple[int, ...]) -> Function | None:
    """A function of a block's length and the inputs, where those at `long` have the rows."""
    data = [graph.inputs[i] for i in long]
    axes = dict.fromkeys(data, 0)
    totals = []
    fixed = dict[Variable, None]()
    for node in graph.toposort():
        out = node.outputs[0]
        found = [axes.get(v) for v in node.inputs]
        is_length = op_class(out) in ("Shape", "Shape_i") and node.inputs[0] in data
        if is_length or found.count(None) == len(found):
            continue
        if (axis := _row_axis(node, found)) is None:
            return None
        fixed |= dict.fromkeys(v for v in node.inputs if v not in axes)
        if axis == SUMMED:
            totals.append(out)
        else:
            axes[out] = axis
    if not totals or axes.keys() & graph.outputs or {*totals} & {*ancestors(fixed)}:
        return None
    recipes = [_gram_operands(total) or [total] for total in totals]
    before, after = printer(graph.inputs, [*fixed]), printer(graph.inputs + totals, graph.outputs)
    on_block = printer([*data, *fixed], [*itertools.chain(*recipes)])

    def run(size: int, *values: Array) -> tuple[Array, ...]:
        tables = [values[i] for i in long]
        others = before(*values) or ()

        def part(i: int) -> list[list[Array]]:
            found = iter(on_block(*(x[i : i + size] for x in tables), *others))
            return [[gram(next(found), next(found)) if r[1:] else next(found) for r in recipes]]

        with workers():
            parts = spread_sum(part, range(0, len(tables[0]), size))
        return after(*values, *map(sum, zip(*parts, strict=True)))

    return run


def _row_axis(node: Apply, axes: list[int | None]) -> int | None:
    """Where the result has the rows, given where the operands do. None if it mixes them."""
    op = node.op
    name = op_class(node.outputs[0])
    axis = next(a for a in axes if a is not None)
    if isinstance(op, Elemwise) and len(node.outputs) == 1:
        each = zip(node.inputs, axes, strict=True)
        is_aligned = all(v.broadcastable[axis] if a is None else a == axis for v, a in each)
        return axis if is_aligned else None
    if isinstance(op, DimShuffle):
        return op.new_order.index(axis)
    if name == "Sum":
        is_over_rows = op.axis is None or axis in op.axis
        return SUMMED if is_over_rows else axis - sum(a < axis for a in op.axis)
    if name == "Dot":
        return {(0, None): 0, (None, 1): 1, (1, 0): SUMMED}.get((axes[0], axes[1]))
    return None


def _gram_operands(total: Variable) -> list[Variable] | None:
    """X and w, if this is (w × Xᵀ) @ X, whose symmetry halves the work."""
    if op_class(total) != "Dot" or op_class(total.owner.inputs[0]) != "Mul":
        return None
    scaled, X = total.owner.inputs
    for w, turned, *rest in itertools.permutations(scaled.owner.inputs):
        is_turned = op_class(turned) == "DimShuffle" and turned.owner.inputs == [X]
        if is_turned and not rest and w.broadcastable == (True, False):
            return [X, w.squeeze(0)]
    return None
