"""Write the source of one Numba loop that takes many steps of a graph with updates.

The graph is evaluated once first. That gives every shape, and the value of each node that no
update reaches. Every other node gets a buffer and a line of code, and elementwise lines of one
shape share a `for`. Sizes and constants are read at run time, so one kernel serves many.
Anything else raises NotImplementedError, and the graph stays on NumPy.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.subtensor import IncSubtensor, Subtensor, indices_from_subtensor

from .rewrites import op_class
from .views import (
    Buffer,
    Shape,
    View,
    blas_layout,
    extent,
    loop_axes,
    spread,
    strides_of,
    transposed,
    whole_lines,
)

_SAME_NUMBERS = {"ScalarFromTensor", "TensorFromScalar", "SpecifyShape", "DeepCopyOp"}
_REDUCTIONS = {"Sum": ("add", "0.0"), "Max": ("maximum", "-np.inf")}
# Numba widens the other types as it works, which would round or wrap differently.
_EXACT_TYPES = {"float64", "int64", "int32", "int8", "bool"}


@dataclass
class Stage:
    """One nest of `for`s over `sizes`, with lines in its innermost loop and on either side."""

    sizes: Shape | None  # None for a stage that others may not join
    body: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    at_hand: dict[str, str] = field(default_factory=dict)  # entries that have a local variable


class Loop:
    """The source for a graph whose outputs are the cost and then its first inputs' new values."""

    def __init__(self, graph: FunctionGraph, shapes: dict[Variable, Shape]) -> None:
        self.graph, self.shapes = graph, shapes
        self.rows = max((size for shape in shapes.values() for size in shape), default=1)
        self.longest_sum = 0  # of those over the rows, which `lanes.py` may divide among threads
        self.nodes: list[Apply] = []  # those that an update reaches
        self.buffers: list[Buffer] = []
        self.numbers: list[int] = []  # sizes and strides
        self.functions: dict[str, Apply] = {}  # a node for each operation that the source calls
        self._stages: list[Stage] = []
        self._unwritten: dict[int, tuple[Stage, str]] = {}  # stores that nothing has needed yet
        self._views: dict[Variable, View] = {}

        cost, *new_values = graph.outputs
        self.state = [self._view(v) for v in graph.inputs[: len(new_values)]]
        moving = set(graph.inputs[: len(new_values)])
        for node in graph.toposort():
            # Shapes never change: the loop hands a step back to NumPy if a slice's would.
            if moving & {*node.inputs} and op_class(node.outputs[0]) not in ("Shape", "Shape_i"):
                self._views[node.outputs[0]] = self._translate(node, moving)
                moving.add(node.outputs[0])
                self.nodes.append(node)
        # All the new values are worked out before any old one is overwritten.
        drafts = [self._map("{}", [self._view(v)], self._new(v)) for v in new_values]
        if [draft.shape for draft in drafts] != [view.shape for view in self.state]:
            raise NotImplementedError("an update that changes a shape")
        self._finish_step(self._view(cost), drafts)
        self.source = self._source()
        lengths = [
            0 if i in self._unwritten else whole_lines(extent(buffer.shape))
            for i, buffer in enumerate(self.buffers)
        ]
        # Where each buffer starts, in bytes, and where the last ends. Each has its own cache lines.
        self.offsets = np.cumsum([0, *lengths], dtype=np.intp) * 8

    def _translate(self, node: Apply, moving: set[Variable]) -> View:
        out = node.outputs[0]
        op = node.op
        name = op_class(node.outputs[0])
        if isinstance(op, Elemwise):
            function = f"{name}_{out.dtype}_{len(node.inputs)}"
            if not type(op.scalar_op).__module__.startswith(("pytensor.", __package__)):
                raise NotImplementedError(name)
            self.functions[function] = node
            call = f"{function}({', '.join('{}' for _ in node.inputs)})"
            views = [self._view(v) for v in node.inputs]
            # A loop that ends after a series has a shorter chain of results to wait for.
            return self._map(call, views, self._new(out), ends_loop=name in ("Exp", "SmallLog1p"))
        source = self._view(node.inputs[0])
        if isinstance(op, DimShuffle):
            return self._shuffled(node, source)
        if name in _SAME_NUMBERS:
            return source
        if name == "Alloc" and not moving & {*node.inputs[1:]}:
            return spread(source, self.shapes[out])
        if isinstance(op, CAReduce) and name in _REDUCTIONS and out.dtype == "float64":
            return self._pooled(self._reduce(node, source), source)
        if name == "Dot" and {v.dtype for v in node.inputs} == {"float64"}:
            product = self._product(source, self._view(node.inputs[1]), self._new(out))
            return self._pooled(product, source)
        if name == "Subtensor":
            return self._slice(source, op, node.inputs[1:], self.shapes[out])
        if name == "IncSubtensor" and not moving & {*node.inputs[2:]}:
            whole = self._map("{}", [source], self._new(out))
            addition = self._view(node.inputs[1])
            part = self._slice(whole, op, node.inputs[2:], addition.shape)
            self._map("{1}" if op.set_instead_of_inc else "{0} + {1}", [part, addition], part)
            self._write_out(part)
            return whole._replace(ready=len(self._stages))
        raise NotImplementedError(name)

    def _view(self, v: Variable) -> View:
        if v not in self._views:  # no update reaches it
            if v.owner and isinstance(v.owner.op, DimShuffle):  # so that X and Xᵀ are one buffer
                self._views[v] = self._shuffled(v.owner, self._view(v.owner.inputs[0]))
            else:
                self._views[v] = self._new(v, initial=v)
        return self._views[v]

    def _new(self, like: Variable, initial: Variable | None = None) -> View:
        dtype = getattr(like.type, "dtype", "")
        shape = self.shapes[like]
        if initial is not None:  # it is only read, so a wider type holds the same numbers
            dtype = {"float32": "float64", "int16": "int32", "uint8": "int32"}.get(dtype, dtype)
        if dtype not in _EXACT_TYPES or 0 in shape:
            raise NotImplementedError(str(like.type))
        self.buffers.append(Buffer(shape, dtype, initial))
        return View(len(self.buffers) - 1, shape, strides_of(shape))

    def _shuffled(self, node: Apply, view: View) -> View:
        strides = tuple(0 if axis == "x" else view.strides[axis] for axis in node.op.new_order)
        return view._replace(shape=self.shapes[node.outputs[0]], strides=strides)

    def _number(self, value: int) -> str:
        if value > 1 and value not in self.numbers:
            self.numbers.append(value)
        return f"n{self.numbers.index(value)}" if value > 1 else str(value)

    def _entry(self, view: View, axes: Sequence[int] = ()) -> str:
        steps = [
            f" + i{depth} * {self._number(view.strides[axis])}"
            for depth, axis in enumerate(axes)
            if view.strides[axis]
        ]
        return f"p{view.buffer}[{view.offset}{''.join(steps)}]"

    def _write_out(self, view: View) -> View:
        """Make sure that a view's entries reach memory."""
        if view.buffer in self._unwritten:
            stage, line = self._unwritten.pop(view.buffer)
            stage.body.append(line)
        return view

    def _join(self, shape: Shape, views: list[View], earliest: int) -> tuple[int, list[str]]:
        """A stage of this shape that can have these operands, and their names in it.

        It is the last such stage, where the result is likeliest to be used without being stored.
        """
        axes = loop_axes(shape)
        sizes = tuple(shape[a] for a in axes)
        entries = [self._entry(v, axes) for v in views]
        usable = [
            i
            for i, stage in enumerate(self._stages)
            if i >= earliest
            and stage.sizes == sizes
            and all(
                v.ready <= i or (v.ready == i + 1 and entry in stage.at_hand)
                for v, entry in zip(views, entries, strict=True)
            )
        ]
        if not usable:
            self._stages.append(Stage(sizes))
        position = max(usable, default=len(self._stages) - 1)
        stage = self._stages[position]
        for view, entry in zip(views, entries, strict=True):
            if entry not in stage.at_hand:
                self._write_out(view)
                stage.at_hand[entry] = name = f"v{position}_{len(stage.at_hand)}"
                varies = axes and view.strides[axes[-1]]
                dtype = self.buffers[view.buffer].dtype
                lines = stage.body if varies else stage.before
                lines.append(f"{name} = {entry} != 0" if dtype == "bool" else f"{name} = {entry}")
        return position, [stage.at_hand[entry] for entry in entries]

    def _map(self, formula: str, views: list[View], out: View, ends_loop: bool = False) -> View:
        position, names = self._join(out.shape, views, out.ready)
        stage = self._stages[position]
        entry = self._entry(out, loop_axes(out.shape))
        name = f"r{position}_{len(stage.body)}"
        dtype = self.buffers[out.buffer].dtype
        cast = "np.bool_" if dtype == "bool" else f"np.{dtype}"
        stage.body.append(f"{name} = {cast}({formula.format(*names)})")
        self._unwritten[out.buffer] = stage, f"{entry} = {name}"
        if not ends_loop:
            stage.at_hand[entry] = name
        return out._replace(ready=position + 1)

    def _reduce(self, node: Apply, source: View) -> View:
        function, start = _REDUCTIONS[op_class(node.outputs[0])]
        out = self._write_out(self._map(start, [], self._new(node.outputs[0])))
        kept = iter(out.strides)
        axes = loop_axes(source.shape)
        reduced = range(len(source.shape)) if node.op.axis is None else node.op.axis
        strides = tuple(0 if axis in reduced else next(kept) for axis in range(len(source.shape)))
        position, (name,) = self._join(source.shape, [source], out.ready)
        stage = self._stages[position]
        total = self._entry(out._replace(strides=strides), axes)
        if axes and axes[-1] in reduced:  # gather the innermost loop's share in a register
            stage.before.append(f"t{out.buffer} = {total}")
            stage.after.append(f"{total} = t{out.buffer}")
            total = f"t{out.buffer}"
        stage.body.append(f"{total} = {function}({total}, np.float64({name}))")
        return out._replace(ready=position + 1)

    def _alone(self, lines: list[str], result: View) -> View:
        self._stages.append(Stage(None, lines))
        return result._replace(ready=len(self._stages))

    def _pooled(self, total: View, source: View) -> View:
        if self.rows in total.shape or self.rows not in source.shape:
            return total
        length = extent(total.shape)
        self.longest_sum = max(self.longest_sum, length)
        line = f"if not pooled(team, p{total.buffer}, {self._number(length)}): return step"
        return self._alone([line], total)

    def _slice(
        self, view: View, op: Subtensor | IncSubtensor, bounds: list[Variable], shape: Shape
    ) -> View:
        """A slice, whose bounds may move. If it lacks the expected shape, NumPy takes the step."""

        def bound(v: Variable | None, default: str) -> str:
            return default if v is None else self._entry(self._write_out(self._view(v)))

        index = indices_from_subtensor(bounds, op.idx_list)
        index += (slice(None),) * (len(view.shape) - len(index))
        if sum(isinstance(part, slice) for part in index) != len(shape):
            raise NotImplementedError("a slice that is broadcast")
        offset = f"o{len(self._stages)}"
        lengths = iter(shape)
        strides = []
        lines = [f"{offset} = {view.offset}"]
        for part, size, stride in zip(index, view.shape, view.strides, strict=True):
            end = self._number(size)
            if not isinstance(part, slice):
                lines.append(f"first = position({bound(part, '')}, {end})")
            elif part.step is None:
                limits = f"{bound(part.start, '0')}, {bound(part.stop, end)}"
                lines.append(f"first = slice_start({limits}, {end}, {self._number(next(lengths))})")
                strides.append(stride)
            else:
                raise NotImplementedError("a slice with a step")
            lines += ["if first < 0: return step", f"{offset} += first * {self._number(stride)}"]
        strides = [stride if size > 1 else 0 for stride, size in zip(strides, shape, strict=True)]
        return self._alone(lines, View(view.buffer, shape, tuple(strides), offset))

    def _product(self, a: View, b: View, out: View) -> View:
        """out = a @ b, with each column of `out` contiguous, as BLAS wants."""
        if out.strides[0] != 1 and out.strides[1]:
            return transposed(self._product(transposed(b), transposed(a), transposed(out)))
        rows, inner = a.shape
        columns = b.shape[1]
        at_a, at_b, at_out = (f"a{self._write_out(v).buffer} + 8 * {v.offset}" for v in (a, b, out))
        if columns == 1 and b.strides[0] == 1 and 1 in a.strides:
            function, lines = (
                ("dot_lines", a) if a.strides[1] == 1 else ("add_lines", transposed(a))
            )
            count, length = lines.shape
            if a.offset == b.offset == "0":  # take in the zeros after a line, to fill the vectors
                length = whole_lines(length)
            sizes = self._settings([8 * lines.strides[0], count, length], "int64")
            return self._alone([f"{function}(p{sizes}, {at_a}, {at_b}, {at_out})"], out)
        (flip_a, lead_a), (flip_b, lead_b) = blas_layout(a), blas_layout(b)
        settings = [flip_a, flip_b, rows, columns, inner, lead_a, lead_b, max(out.strides[1], rows)]
        whole, real = self._settings(settings, "int32"), self._settings([0.0, 1.0], "float64")
        *layout, lda, ldb, ldc = (f"a{whole} + {4 * i}" for i in range(len(settings)))
        arguments = *layout, f"a{real} + 8", at_a, lda, at_b, ldb, f"a{real}", at_out, ldc
        return self._alone([f"call(dgemm, ({', '.join(arguments)}))"], out)

    def _settings(self, values: Sequence[float], dtype: str) -> int:
        self.buffers.append(Buffer((len(values),), dtype, list(values)))
        return len(self.buffers) - 1

    def _finish_step(self, cost: View, drafts: list[View]) -> None:
        """Record the cost and the path, and only then overwrite the state."""
        lines = [f"costs[step] = {self._entry(self._write_out(cost))}"]
        lines.append("if not np.isfinite(costs[step]): return step + 1")
        self._alone(lines, cost)
        for draft, view in zip(drafts, self.state, strict=True):
            self._write_out(self._map("{}", [draft], view._replace(ready=len(self._stages))))
        if self.state:
            entry = f"path[step + 1, j] = p{self.state[0].buffer}[j]"
            self._alone([f"for j in range(path.shape[1]): {entry}"], cost)

    def _source(self) -> str:
        steps = []
        for stage in self._stages:
            loops = [
                f"for i{k} in range({self._number(n)}):" for k, n in enumerate(stage.sizes or ())
            ]
            depth = max(len(loops) - 1, 0)
            steps += ["    " * k + line for k, line in enumerate(loops[:-1])]
            steps += _nested(stage.before + loops[-1:], depth)
            steps += _nested(stage.body, len(loops)) + _nested(stage.after, depth)
        lines = [f"n{i} = numbers[{i}]" for i in range(len(self.numbers))]
        for i, buffer in enumerate(self.buffers):
            if i in self._unwritten:
                continue
            # Numba cannot point at a bool. Our own are as wide as a float, so that they vectorise.
            dtype = buffer.dtype.replace("bool", "int64" if buffer.initial is None else "int8")
            lines += [f"a{i} = addresses[{i}]", f"p{i} = pointer(a{i}, np.{dtype})"]
        lines += ["for step in range(start, stop):", *_nested(steps, 1), "return stop"]
        head = "def steps(numbers, addresses, dgemm, team, costs, path, start, stop):"
        return "\n".join([head, *_nested(lines, 1)])


def _nested(lines: list[str], depth: int) -> list[str]:
    return ["    " * depth + line for line in lines]
