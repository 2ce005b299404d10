"""Run a graph on NumPy, with no wait for a compiler: PyTensor prints it as a Python function."""

import functools
import threading
from collections.abc import Hashable, Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any

import numpy as np
import pytensor
from pytensor.compile import SharedVariable
from pytensor.compile.mode import Mode
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable, graph_inputs, graph_replace
from pytensor.graph.rewriting.db import RewriteDatabaseQuery
from pytensor.graph.traversal import toposort
from pytensor.link.basic import JITLinker
from pytensor.link.utils import fgraph_to_python, unique_name_generator
from pytensor.tensor import TensorType
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise

from ..arguments import Array, Function
from .blocks import in_blocks
from .rewrites import (
    OPEN_INNER_GRAPHS,
    MergeAll,
    Tensor,
    factored,
    lowered,
    op_class,
    squeezed,
    walker,
)

type Pairs = Iterable[tuple[Variable, Variable]] | Mapping[Variable, Variable]

# Fusion would hide the operations in one node. One of the rewrites for C prints a long warning
# about BLAS. Exclude it by its tag: excluding a name that is not registered yet would stop
# PyTensor from registering it.
LEFT_OUT = ["fusion", "cxx_only"]
PASSES = ["canonicalize", "stabilize", "specialize"]
# PyTensor sets its default mode while it builds a function. Two builds at once would leave ours.
_building = threading.Lock()


def ufunc(node: Apply) -> Function:
    """The NumPy or SciPy function that PyTensor names for an elementwise node."""
    op = node.op.scalar_op
    dtype = node.outputs[0].dtype
    if op_class(node.outputs[0]) == "Second":
        return lambda like, value: np.broadcast_arrays(like, value)[1]
    if op_class(node.outputs[0]) in ("Cast", "Identity"):
        return lambda value: np.asarray(value).astype(dtype)
    if not getattr(op, "nfunc_spec", None):
        return np.vectorize(op.impl, otypes=[dtype])
    module, _, name = op.nfunc_spec[0].rpartition(".")
    return getattr(import_module(module or "numpy"), name)


def _elementwise(node: Apply) -> Function:
    function = ufunc(node)
    dtype = node.outputs[0].dtype
    operands = node.inputs[1:] if function is np.where else node.inputs
    if isinstance(function, np.ufunc) and len(operands) != function.nin:  # a + b + c
        pair = function
        function = lambda *values: functools.reduce(pair, values)  # noqa: E731
    if dtype == "bool" or (dtype == "float64" and any(v.dtype == dtype for v in operands[:2])):
        return function
    # Among the narrower types, NumPy's choice of the result's differs from PyTensor's.
    wide = "float64" if dtype.startswith("float") else None
    return lambda *values: np.asarray(function(*(np.asarray(v, wide) for v in values)), dtype)


def _performed(node: Apply) -> Function:
    """Any other node, by PyTensor's own Python implementation."""
    node = node.clone_with_new_inputs([v.type() for v in node.inputs])
    cells: dict[Variable, list[Any]] = {v: [None] for v in node.inputs + node.outputs}
    thunk = node.op.make_thunk(node, cells, {v: [True] for v in cells}, [], impl="py")
    lock = threading.Lock()

    def perform(*values: Any) -> Any:
        with lock:
            for v, value in zip(node.inputs, values, strict=True):
                cells[v][0] = np.asarray(value) if isinstance(v.type, TensorType) else value
            thunk()
            results = [cells[v][0] for v in node.outputs]
            for cell in cells.values():  # or the next call might write into this one's result
                cell[0] = None
        return results if len(results) > 1 else results[0]

    return perform


def _numpy_function(op: Op, node: Apply, **_: object) -> Function:
    name = op_class(node.outputs[0])
    if isinstance(op, Elemwise) and len(node.outputs) == 1:
        return _elementwise(node)
    if isinstance(op, DimShuffle) and not op.drop:
        index = tuple(None if axis == "x" else slice(None) for axis in op.new_order)
        return lambda value: value.transpose(op.shuffle)[index]
    if isinstance(op, DimShuffle) and sorted(op.shuffle) == list(op.new_order):
        return functools.partial(np.squeeze, axis=tuple(op.drop))
    if isinstance(op, CAReduce) and name == "Sum" and node.inputs[0].dtype == "float64":
        return functools.partial(np.add.reduce, axis=op.axis, dtype=node.outputs[0].dtype)
    if name == "Dot":
        return np.dot
    return _performed(node)


def _printed(graph: FunctionGraph) -> Function:
    """Each result takes the name of one that is no longer needed, and so frees its memory."""
    order = graph.toposort()
    new_name = unique_name_generator(["fgraph_to_python"])
    last_use = {v: node for node in order for v in node.inputs if v.owner}
    names: dict[Variable, str] = {}
    spare: list[str] = []
    for node in order:
        spare += [names[v] for v in {*node.inputs} - {*graph.outputs} if last_use.get(v) is node]
        names |= {v: spare.pop() if spare else new_name(v) for v in node.outputs}
    return fgraph_to_python(
        graph, _numpy_function, order=order, unique_name=lambda v: names.get(v) or new_name(v)
    )


def to_python(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Function:
    """A plain function from the inputs' values to a tuple of the outputs', with no rewrites."""
    graph = copied(inputs, outputs)
    OPEN_INNER_GRAPHS.rewrite(graph)
    return _printed(graph)


def copied(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> FunctionGraph:
    """A graph that is safe to rewrite, in which shared variables are ordinary inputs."""
    fresh = [v.type() for v in inputs]
    swaps = dict(zip(inputs, fresh, strict=True))
    return FunctionGraph(fresh, graph_replace(list(outputs), swaps, strict=False), clone=True)


class NumpyLinker(JITLinker):
    def fgraph_convert(self, fgraph: FunctionGraph, **_: object) -> Function:
        return in_blocks(fgraph, to_python, _printed(fgraph))

    def create_thunk_inputs(self, storage_map: dict[Variable, list[Any]]) -> list[list[Any]]:
        return [storage_map[v] for v in self.fgraph.inputs]

    def jit_compile(self, fn: Function) -> Function:
        return lambda *values: [_unboxed(result) for result in fn(*values)]


def _unboxed(result: object) -> object:
    """A ufunc gives a NumPy scalar where PyTensor expects an array of no dimensions."""
    return np.asarray(result) if isinstance(result, np.generic) else result


NUMPY = Mode(NumpyLinker(), RewriteDatabaseQuery([*PASSES, "merge"], exclude=LEFT_OUT)).register(
    (OPEN_INNER_GRAPHS, 46),
    (walker(squeezed), 46.5),
    (MergeAll(), 47.5),
    (walker(lowered), 48),
    (walker(factored), 48.2),
    (MergeAll(), 48.5),
)


def optimised(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> FunctionGraph:
    """A copy after the rewrites that `pytensor.function` would make."""
    graph = copied(inputs, outputs)
    NUMPY.optimizer.rewrite(graph)
    return graph


def function(
    inputs: Sequence[Tensor], outputs: Sequence[Tensor], updates: Pairs = (), givens: Pairs = ()
) -> Function:
    """`pytensor.function` on NumPy. It is built once for the same arguments, and is thread-safe."""
    pairs = (tuple(dict(pairs).items()) for pairs in (updates, givens))
    return _function(tuple(inputs), tuple(outputs), *pairs)


@functools.lru_cache(maxsize=64)
def _function(inputs: tuple, outputs: tuple, updates: tuple, givens: tuple) -> Function:
    with _building:
        built = pytensor.function(
            list(inputs), list(outputs), NUMPY, updates, givens, on_unused_input="ignore"
        )
    lock = threading.Lock()  # a PyTensor function keeps its inputs in itself

    def call(*values: Any) -> list[Array]:
        with lock, np.errstate(all="ignore"):
            return built(*values)

    return call


def leaves(outputs: Iterable[Variable], given: Iterable[Variable] = ()) -> list[Variable]:
    """The inputs and shared variables that the outputs are made from, in a fixed order."""
    return list(_leaves(tuple(outputs), tuple(given)))


@functools.lru_cache(maxsize=32)
def _leaves(outputs: tuple, given: tuple) -> list[Variable]:
    return [v for v in graph_inputs(outputs, given) if not isinstance(v, Constant)]


def values_of(variables: Sequence[Variable], given: Mapping[Tensor, Any]) -> dict[Variable, Any]:
    """A checked copy of each variable's value: the one given, or else a shared variable's own."""
    if not isinstance(given, Mapping) or not all(isinstance(v, Variable) for v in given):
        raise TypeError("inputs must be a dict from PyTensor variables to their values.")
    if missing := [v for v in variables if v not in given and not isinstance(v, SharedVariable)]:
        raise ValueError(f"inputs has no value for {', '.join(map(str, missing))}.")
    return {v: _filtered(v, given[v]) if v in given else v.get_value() for v in variables}


def _filtered(variable: Variable, value: Any) -> Any:
    if not isinstance(variable.type, TensorType):
        return value
    try:
        may_round = variable.dtype.startswith("float") or None
        return np.array(variable.type.filter(value, allow_downcast=may_round))
    except (TypeError, ValueError) as error:
        reason = str(error.args[0]).splitlines()[0][:200]
        raise ValueError(f"The value of {variable} must fit {variable.type}. {reason}") from None


def evaluate(outputs: Sequence[Tensor], given: Mapping[Tensor, Any]) -> list[Array]:
    """Values with no rewrites, so that every node is computed as it was written."""
    values = values_of(leaves(outputs, given if isinstance(given, Mapping) else ()), given)
    with np.errstate(all="ignore"):
        results = to_python(list(values), outputs)(*values.values())
    return [np.asarray(result) for result in results or ()]


def refuse_stretching(values: Mapping[Variable, Any]) -> None:
    """NumPy stretches any axis of length 1 to fit. PyTensor does so only where the type says."""
    for out, result in values.items():
        if out.owner and isinstance(out.owner.op, Elemwise):
            for v in out.owner.inputs:
                shape = np.shape(values.get(v, result))
                if shape != result.shape and any(
                    not may and have < want
                    for may, have, want in zip(v.broadcastable, shape, result.shape, strict=True)
                ):
                    raise ValueError(
                        f"The shapes {shape} and {result.shape} meet in {op_class(out)}, and do "
                        "not match. To spread an axis of length 1, declare it so, as pt.col does."
                    )


class Structure:
    """A graph that equals any other with the same operations and constants: a key for caches."""

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs, self.outputs = inputs, outputs
        skeleton, constants = _skeleton(tuple(inputs), tuple(outputs))
        # A constant may be a user's array, and change. Its bytes hash sooner than its signature.
        data = (
            (v.data.shape, v.data.tobytes()) if isinstance(v.data, np.ndarray) else v.signature()
            for v in constants
        )
        self.key = skeleton, *data

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Structure) and self.key == other.key


@functools.lru_cache(maxsize=32)
def _skeleton(inputs: tuple, outputs: tuple) -> tuple[Hashable, list[Constant]]:
    """The operations and their wiring, in a frozenset, which keeps its hash; and the constants."""
    constants = [v for v in graph_inputs(outputs) if isinstance(v, Constant)]
    nodes = list(toposort(outputs))
    sources = [*inputs, *constants]
    number = {v: i for i, v in enumerate(sources + [v for node in nodes for v in node.outputs])}
    steps = [(node.op, *map(number.get, node.inputs)) for node in nodes]
    return frozenset([(*(v.type for v in sources), *steps, *map(number.get, outputs))]), constants
