"""Read a PyTensor graph as a person would: with the plumbing folded away, and in infix."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
from pytensor.compile import SharedVariable
from pytensor.gradient import pushforward
from pytensor.graph import Constant, ancestors, graph_inputs, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.subtensor import indices_from_subtensor

from ..backend.modes import AS_WRITTEN, LEFT_OUT
from ..backend.rewrites import op_name
from ..costs import Tensor
from .display import numbers

_INFIX = {"Add": "+", "Sub": "−", "Mul": "×", "TrueDiv": "/", "Pow": "^", "Dot": "@", "Matmul": "@"}
_INFIX |= {"LT": "<", "GT": ">", "LE": "≤", "GE": "≥", "EQ": "=", "NEQ": "≠"}
_FORMS = {"Neg": "−{}", "Sqr": "{}²", "DimShuffle": "{}ᵀ"}
_CALLS = {"Sigmoid": "σ", "Shape_i": "length", "Shape": "shape"}
_PLUMBING = {"Cast", "Identity", "SpecifyShape", "Alloc", "ScalarFromTensor", "TensorFromScalar"}
_PLUMBING |= {"DeepCopyOp", "CheckAndRaise", "Assert"}


def optimised(graph: Any, clone: bool) -> Any:
    """After PyTensor's rewrites, except fusion, which would hide it all in one node."""
    passes = "canonicalize", "stabilize", "specialize"
    return rewrite_graph(graph, passes, clone=clone, exclude=LEFT_OUT)


def expressions(given: Any, name: str = "expression") -> list[Tensor]:
    found = list(given) if isinstance(given, list | tuple) else [given]
    if not found or not all(isinstance(v, pytensor.graph.Variable) for v in found):
        raise TypeError(
            f"{name} must be a PyTensor expression, such as model.cost; got {type(given).__name__}."
        )
    return found


def core(v: Tensor) -> Tensor:
    """The variable whose numbers v holds, behind any broadcasting and casting."""
    while v.owner is not None and not is_size(v):
        name = op_name(v)
        if name == "Second":  # the second input, spread to the shape of the first
            v = v.owner.inputs[1]
        elif name in _PLUMBING or (name == "DimShuffle" and not _transposes(v.owner.op)):
            v = v.owner.inputs[0]
        else:
            break
    return v


def _transposes(op: Any) -> bool:
    order = [axis for axis in op.new_order if axis != "x"]
    return order != sorted(order)


def is_size(v: Tensor) -> bool:
    """Whether v is the length of an axis, such as m."""
    if op_name(v) == "Cast":
        return bool(v.name) and is_size(v.owner.inputs[0])
    if op_name(v) == "Subtensor":
        return op_name(core(v.owner.inputs[0])) == "Shape"
    return op_name(v) == "Shape_i"


@np.errstate(all="ignore")
def literal(v: Tensor) -> str | None:
    """The text of a constant or a size, which is written where it is used and gets no node."""
    if is_size(v):
        if v.name or op_name(v) == "Cast":
            return v.name
        of = v.owner.inputs[0]
        if op_name(v) == "Shape_i":
            return dimensions(of)[v.owner.op.i]
        axis = core(v.owner.inputs[-1])
        return (
            dimensions(core(of).owner.inputs[0])[int(axis.data)]
            if isinstance(axis, Constant)
            else "size"
        )
    if v.owner and isinstance(v.owner.op, Elemwise):
        parts = [core(u) for u in v.owner.inputs]
        if all(isinstance(u, Constant) and np.size(u.data) == 1 for u in parts):
            return _number(v.owner.op.scalar_op.impl(*(np.asarray(u.data).item() for u in parts)))
    if isinstance(v, Constant):
        return _number(np.squeeze(v.data)) if v.data is not None else "None"
    return None


def _number(value: Any) -> str:
    return numbers(value).replace("-", "−")


def operands(v: Tensor) -> list[Tensor]:
    """The cores of v's inputs. A slice's bounds are part of its label."""
    if v.owner is None or literal(v) is not None:
        return []
    count = {"Subtensor": 1, "IncSubtensor": 2}.get(op_name(v))
    return [core(u) for u in v.owner.inputs[:count]]


def nodes(outputs: Sequence[Tensor]) -> list[Tensor]:
    """What is left after folding, with inputs before their users."""
    order: dict[Tensor, None] = {}
    waiting = [(core(v), False) for v in reversed(outputs)]
    while waiting:
        v, ready = waiting.pop()
        if ready:
            order[v] = None
        elif v not in order:
            waiting += [(v, True), *((u, False) for u in operands(v)[::-1] if literal(u) is None)]
    return list(order)


def names(outputs: Sequence[Tensor]) -> dict[Tensor, str]:
    """The nodes in order, each with its own name, that of its plumbing, or else v1, v2, …"""
    given = {core(v): v.name for v in ancestors(outputs) if v.name and not v.name.endswith(".T")}
    count, found, uses = itertools.count(1), dict[Tensor, str](), Counter[str]()
    for v in nodes(outputs):
        name = (v.owner is None and v.name) or given.get(v) or f"v{next(count)}"
        uses[name] += 1  # PyTensor lets two variables share a name
        found[v] = name if uses[name] == 1 else f"{name}#{uses[name]}"
    return found


def operation(v: Tensor, arguments: Sequence[str]) -> str:
    """v's operation, written around the texts of its operands."""
    name, op = op_name(v), v.owner.op
    is_product = name in ("Dot", "Matmul") and v.broadcastable == (False, False)
    if is_product and all(core(u).ndim == 1 for u in v.owner.inputs):
        return f"outer({', '.join(arguments)})"
    if name in _INFIX:
        return f" {_INFIX[name]} ".join(arguments)
    if name in _FORMS:
        return _FORMS[name].format(*arguments)
    if name == "Subtensor":
        return f"{arguments[0]}[{_index(op, v.owner.inputs[1:])}]"
    if name == "IncSubtensor":
        verb = "set to" if op.set_instead_of_inc else "plus"
        into = "zeros" if arguments[0] == "0" else arguments[0]
        return f"{into} with [{_index(op, v.owner.inputs[2:])}] {verb} {arguments[1]}"
    if name == "Blockwise":
        name = type(op.core_op).__name__
    axis = getattr(op, "axis", None) if isinstance(op, CAReduce) else None
    extra = [f"axis {axis[0]}"] if axis and len(axis) == 1 < v.owner.inputs[0].ndim else []
    inner = [text[1:-1] if _bracketed(text) else text for text in arguments]
    return f"{_CALLS.get(name, name.lower())}({', '.join(inner + extra)})"


def _bracketed(text: str) -> bool:
    depth = np.cumsum([(c == "(") - (c == ")") for c in text])
    return len(text) > 1 and bool((depth[:-1] > 0).all())


def _index(op: Any, inputs: Sequence[Tensor]) -> str:
    def bound(v: Any) -> str:
        return "" if v is None else infix(v)

    parts = [
        f"{bound(i.start)}:{bound(i.stop)}" + (f":{bound(i.step)}" if i.step is not None else "")
        if isinstance(i, slice)
        else bound(i)
        for i in indices_from_subtensor(inputs, op.idx_list)
    ]
    return ", ".join(parts)


def infix(v: Tensor, known: dict[Tensor, str] | None = None, depth: int = 6) -> str:
    """v on one line, down to its inputs or to the variables that have a name in `known`."""
    known, v = known or {}, core(v)

    def operand(u: Tensor) -> str:
        text = known.get(u) or infix(u, known, depth - 1)
        compound = u not in known and literal(u) is None and op_name(u) in (*_INFIX, "Neg")
        return f"({text})" if compound and text != "…" else text

    if (text := literal(v)) is not None:
        return text
    if v.owner is None:
        return known.get(v) or v.name or "input"
    if not depth:
        return "…"
    texts = [operand(u) for u in operands(v)]
    if isinstance(v.owner.op, Elemwise) and v.broadcastable == (False, False):
        # A column spread across a matrix is shown, or an outer product would read like a × b.
        for i, u in enumerate(v.owner.inputs):
            texts[i] += "[:, None]" * (core(u).ndim == 1 and u.broadcastable == (False, True))
    return operation(v, texts)


def dimensions(v: Tensor) -> list[str]:
    """A name for the length of each axis: a number, the course's m or n, or ?."""
    found: dict[Tensor, list[str]] = {}

    def of(u: Tensor) -> list[str]:
        static = getattr(u.type, "shape", ())
        guess = found.get(u) or {"X": ["m", "n"], "y": ["m"], "theta": ["n"]}.get(u.name, [])
        guess = guess if len(guess) == len(static) else ["?"] * len(static)
        return [
            name if size is None else str(size) for size, name in zip(static, guess, strict=True)
        ]

    for node in toposort([v]):
        out, op, inputs = node.outputs[0], node.op, [of(u) for u in node.inputs]
        if isinstance(op, Elemwise):
            axes = zip(*inputs, strict=True)
            found[out] = [next((s for s in axis if s not in ("1", "?")), "?") for axis in axes]
        elif op_name(out) == "DimShuffle":
            found[out] = ["1" if axis == "x" else inputs[0][axis] for axis in op.new_order]
        elif op_name(out) == "Dot":
            found[out] = inputs[0][:-1] + inputs[1][1:]
        elif isinstance(op, CAReduce) and op.axis is not None:
            found[out] = [size for axis, size in enumerate(inputs[0]) if axis not in op.axis]
        elif op_name(out) in ("IncSubtensor", "SpecifyShape"):
            found[out] = inputs[0]
        elif (
            op_name(out) == "Subtensor"
            and inputs[0] == ["n"]
            and _index(op, node.inputs[1:]) == "1:"
        ):
            found[out] = ["n − 1"]
    return of(v)


def forward_mode(output: Tensor, inputs: list[Tensor], tangents: list[Tensor]) -> Tensor:
    """A few operations have no forward rule. PyTensor then builds one from two backward passes."""
    try:
        return pushforward(output, inputs, tangents, use_op_pushforward=True)
    except NotImplementedError:
        return pushforward(output, inputs, tangents)


def evaluate(outputs: list[Tensor], given: dict[Tensor, Any]) -> list[Any]:
    """Values from PyTensor with no rewrites, so that every node is computed as written."""
    if not isinstance(given, dict) or not all(hasattr(v, "owner") for v in given):
        raise TypeError("inputs must be a dict from PyTensor variables to their values.")
    free = (v for v in graph_inputs(outputs, list(given)) if v not in given)
    if missing := [str(v) for v in free if not isinstance(v, Constant | SharedVariable)]:
        raise ValueError(f"inputs has no value for {', '.join(missing)}.")
    stand_ins = {v: v.type() for v in given}
    function = pytensor.function(
        list(stand_ins.values()),
        outputs,
        givens=stand_ins,
        mode=AS_WRITTEN,
        on_unused_input="ignore",
    )
    with np.errstate(all="ignore"):
        return function(*(np.asarray(value, v.dtype) for v, value in given.items()))
