"""Read a PyTensor graph as a person would: with the plumbing folded away, and in infix."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from pytensor.graph import Constant, FunctionGraph, Variable, ancestors, rewrite_graph
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.subtensor import IncSubtensor, Subtensor, indices_from_subtensor

from ..backend import rewrites
from ..backend.linker import LEFT_OUT, PASSES
from ..costs import Tensor
from .display import numbers

type Names = dict[Tensor, str]

_INFIX = {"Add": "+", "Sub": "−", "Mul": "×", "TrueDiv": "/", "Pow": "^", "Dot": "@"}
_INFIX |= {"LT": "<", "GT": ">", "LE": "≤", "GE": "≥", "EQ": "=", "NEQ": "≠"}
_FORMS = {"Neg": "−{}", "Sqr": "{}²", "DimShuffle": "{}ᵀ"}
_CALLS = {"Sigmoid": "σ", "Shape_i": "length", "Maximum": "max", "Minimum": "min"}
_CALLS |= {
    "LogSoftmax": "log_softmax",
    "DisconnectedGrad": "stop_gradient",
    "ZeroGrad": "zero_grad",
}
_PLUMBING = {"Identity", "SpecifyShape", "Alloc", "ScalarFromTensor", "TensorFromScalar"}
_PLUMBING |= {"DeepCopyOp", "CheckAndRaise", "Assert"}
_COURSE_SHAPES = {"X": ["m", "n"], "y": ["m"], "theta": ["n"]}


def op_name(v: Tensor) -> str:
    """The operation that makes v, whether or not it is applied to a batch."""
    inner = getattr(v.owner.op, "core_op", None) if v.owner else None
    return rewrites.op_class(v) if inner is None else type(inner).__name__


def rewritten[Graph: (list[Tensor], FunctionGraph)](graph: Graph, clone: bool) -> Graph:
    """After PyTensor's rewrites, except fusion, which would hide it all in one node."""
    return rewrite_graph(graph, PASSES, clone=clone, exclude=LEFT_OUT)


def expressions(given: object, name: str = "expression") -> list[Tensor]:
    found = list(given) if isinstance(given, list | tuple) else [given]
    if not found or not all(isinstance(v, Variable) for v in found):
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
        elif (
            name in _PLUMBING
            or _widens(v)
            or (name == "DimShuffle" and not _transposes(v.owner.op))
        ):
            v = v.owner.inputs[0]
        else:
            break
    return v


def _widens(v: Tensor) -> bool:
    return op_name(v) == "Cast" and (
        v.dtype.startswith("float") or "int" in v.owner.inputs[0].dtype
    )


def _transposes(op: DimShuffle) -> bool:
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
            axis = v.owner.op.i
        else:
            of = core(of).owner.inputs[0]
            axis = getattr(core(v.owner.inputs[-1]), "data", None)
        if np.ndim(axis) or axis is None:
            return "size"
        name = dimensions([of])[of][int(axis)]
        if name == "?" or (axis and name == "n"):  # X alone does not show which way round it is
            return {0: "rows", 1: "columns"}.get(int(axis), "size")
        return name
    if v.owner and isinstance(v.owner.op, Elemwise):
        parts = [core(u) for u in v.owner.inputs]
        if all(isinstance(u, Constant) and np.size(u.data) == 1 for u in parts):
            return _number(v.owner.op.scalar_op.impl(*(np.asarray(u.data).item() for u in parts)))
    if isinstance(v, Constant):
        return _number(np.squeeze(v.data)) if v.data is not None else "None"
    return None


def _number(value: ArrayLike) -> str:
    return numbers(value, most=4).replace("-", "−")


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


def names(outputs: Sequence[Tensor]) -> Names:
    """The nodes in order, each with its own name, that of its plumbing, or else v1, v2, …"""
    given = {core(v): v.name for v in ancestors(outputs) if v.name and not v.name.endswith(".T")}
    spare = (name for k in itertools.count(1) if (name := f"v{k}") not in given.values())
    found: Names = {}
    uses = Counter[str]()
    for v in nodes(outputs):
        name = v.name if v.name and not v.name.endswith(".T") else given.get(v) or next(spare)
        uses[name] += 1  # PyTensor lets two variables share a name
        found[v] = name if uses[name] == 1 else f"{name}#{uses[name]}"
    return found


def operation(v: Tensor, arguments: Sequence[str]) -> str:
    """v's operation, written around the texts of its operands."""
    name = op_name(v)
    op = v.owner.op
    if name == "Pow" and arguments[0].startswith("−"):
        arguments = [f"({arguments[0]})", arguments[1]]
    if name == "Pow" and arguments[1] == "2":
        return f"{arguments[0]}²"
    is_product = name == "Dot" and v.broadcastable == (False, False)
    if is_product and all(core(u).ndim == 1 for u in v.owner.inputs):
        return f"outer({', '.join(arguments)})"
    if name in _INFIX:
        return f" {_INFIX[name]} ".join(arguments)
    if name in _FORMS:
        return _FORMS[name].format(*arguments)
    if name == "Subtensor":
        return f"{arguments[0]}[{index(op, v.owner.inputs[1:])}]"
    if name == "IncSubtensor":
        verb = "set to" if op.set_instead_of_inc else "plus"
        into = "zeros" if arguments[0] == "0" else arguments[0]
        return f"{into} with [{index(op, v.owner.inputs[2:])}] {verb} {arguments[1]}"
    if name.startswith("AdvancedSubtensor"):
        return f"{arguments[0]}[{', '.join(arguments[1:])}]"
    axis = getattr(op, "axis", None)
    one_axis = isinstance(axis, tuple) and len(axis) == 1 < v.owner.inputs[0].ndim
    extra = [f"axis {axis[0]}"] if one_axis else []  # type: ignore[index]
    inner = [text[1:-1] if _bracketed(text) else text for text in arguments]
    return f"{_CALLS.get(name, name.lower())}({', '.join(inner + extra)})"


def _bracketed(text: str) -> bool:
    depth = np.cumsum([(c == "(") - (c == ")") for c in text])
    return len(text) > 1 and bool((depth[:-1] > 0).all())


def index(op: Subtensor | IncSubtensor, inputs: Sequence[Tensor]) -> str:
    def bound(v: Tensor | None) -> str:
        return "" if v is None else infix(v)

    parts = [
        f"{bound(i.start)}:{bound(i.stop)}" + (f":{bound(i.step)}" if i.step is not None else "")
        if isinstance(i, slice)
        else bound(i)
        for i in indices_from_subtensor(inputs, op.idx_list)
    ]
    return ", ".join(parts)


def infix(v: Tensor, known: Names | None = None, depth: int = 6) -> str:
    """v on one line, down to its inputs or to the variables that have a name in `known`."""
    known = known or {}
    v = core(v)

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
            if core(u).ndim == 1 and u.broadcastable == (False, True) and not u.name:
                texts[i] += "[:, None]"
    return operation(v, texts)


def dimensions(outputs: Sequence[Tensor]) -> dict[Tensor, list[str]]:
    """Each variable's lengths: a number, the course's m or n, or ?."""
    found: dict[Tensor, list[str]] = {}

    def settle(v: Tensor, guess: list[str]) -> None:
        static = getattr(v.type, "shape", ())
        guess = guess if len(guess) == len(static) else ["?"] * len(static)
        found[v] = [g if size is None else str(size) for size, g in zip(static, guess, strict=True)]

    products = (v.owner.inputs for v in ancestors(outputs) if op_name(v) == "Dot")
    turned = {right for left, right in products if not is_vector(left)}  # X's columns are samples
    for v in ancestors(outputs):
        settle(v, [] if v in turned else _COURSE_SHAPES.get(v.name, []))
    for node in toposort(outputs):
        out = node.outputs[0]
        op = node.op
        inputs = [found[u] for u in node.inputs]
        name = op_name(out)
        guess = []
        if isinstance(op, Elemwise):
            axes = zip(*inputs, strict=True)
            guess = [next((s for s in axis if s not in ("1", "?")), "?") for axis in axes]
        elif name == "DimShuffle":
            guess = ["1" if axis == "x" else inputs[0][axis] for axis in op.new_order]
        elif name == "Dot":
            guess = inputs[0][:-1] + inputs[1][1:]
        elif isinstance(op, CAReduce) and op.axis is not None:
            guess = [size for axis, size in enumerate(inputs[0]) if axis not in op.axis]
        elif name in ("IncSubtensor", "SpecifyShape", "Softmax", "LogSoftmax"):
            guess = inputs[0]
        elif name == "Subtensor" and inputs[0] == ["n"] and index(op, node.inputs[1:]) == "1:":
            guess = ["n − 1"]
        settle(out, guess)
    return found


def is_vector(v: Tensor) -> bool:
    """Whether v is a vector that has been given an axis to take part in a matrix product."""
    return op_name(v) == "DimShuffle" and v.owner.inputs[0].ndim == 1
