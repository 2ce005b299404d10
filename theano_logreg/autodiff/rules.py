"""An edge's local rule, as a person would write it. The numbers never come from these words."""

from pytensor.tensor.elemwise import Elemwise

from ..costs import Tensor
from . import graphs
from .circuit import Circuit, Edge
from .graphs import Names

# The slope by each operand, where a and b are the operands and f is the result.
SLOPES = {
    "Add": ["1"],
    "Sub": ["1", "−1"],
    "Neg": ["−1"],
    "TrueDiv": ["1 / {b}", "−{a} / {b}²"],
    "Reciprocal": ["−1 / {a}²"],
    "Pow": ["{b} × {a}^({b} − 1)", "{f} × log({a})"],
    "Sqr": ["2 × {a}"],
    "Sqrt": ["1 / (2 × {f})"],
    "Exp": ["{f}"],
    "Log": ["1 / {a}"],
    "Log1p": ["1 / (1 + {a})"],
    "Sigmoid": ["{f} × (1 − {f})"],
    "Softplus": ["σ({a})"],
    "Tanh": ["1 − {f}²"],
    "Sin": ["cos({a})"],
    "Cos": ["−sin({a})"],
    "Abs": ["sign({a})"],
    "Maximum": ["({a} ≥ {b})", "({b} > {a})"],
    "Minimum": ["({a} ≤ {b})", "({b} < {a})"],
    "Switch": ["0", "{a}", "1 − {a}"],
}
# Backward and forward, for operations that move entries about. g is what arrives.
_MOVES = {
    "Sum": ("{g}, copied to every entry that was summed", "sum({g}{axis})"),
    "Max": ("{g} at the largest entry, and 0 elsewhere", "{g} at the largest entry"),
    "DimShuffle": ("{g}ᵀ", "{g}ᵀ"),
    "Reshape": ("{g}, in the shape of {a}", "{g}, in the shape of {f}"),
    "Subtensor": ("{g} at the entries that were taken, and 0 elsewhere", "the same entries of {g}"),
    "AdvancedSubtensor": ("{g}, added to the entries that were taken", "the same entries of {g}"),
    "Join": ("its own part of {g}", "{g}, in its own part"),
    "Softmax": ("{f} × ({g} − sum({g} × {f}{axis}))", "{f} × ({g} − sum({g} × {f}{axis}))"),
    "LogSoftmax": ("{g} − exp({f}) × sum({g}{axis})", "{g} − sum({g} × exp({f}){axis})"),
    "LogSumExp": ("{g} × softmax({a}{axis})", "sum({g} × softmax({a}{axis}){axis})"),
    "DisconnectedGrad": ("0, since the gradient stops here", "0"),
    "ZeroGrad": ("0, since the gradient stops here", "0"),
}


def _operands(v: Tensor, names: Names) -> list[str]:
    cores = map(graphs.core, v.owner.inputs)
    return [names.get(u) or graphs.infix(u, names) for u in cores]


def slope(edge: Edge, names: Names) -> str | None:
    """None unless the node works entry by entry."""
    name = graphs.op_name(edge.node)
    texts = _operands(edge.node, names)
    if not isinstance(edge.node.owner.op, Elemwise):
        return None
    if name == "Mul":
        return " × ".join(texts[: edge.position] + texts[edge.position + 1 :])
    if name == "Pow" and not edge.position and texts[1].lstrip("−").isdecimal():
        power = int(texts[1].replace("−", "-")) - 1
        return f"{texts[1]} × {texts[0]}" + {1: "", 2: "²"}.get(
            power, f"^{power}".replace("-", "−")
        )
    if name not in SLOPES:
        return f"∂{names[edge.node]}/∂{names[edge.source]}"
    form = SLOPES[name][min(edge.position, len(SLOPES[name]) - 1)]
    return form.format(a=texts[0], b=texts[-1], f=names[edge.node])


def _times(arriving: str, factor: str) -> str:
    if factor in ("1", "−1"):
        return factor[:-1] + arriving
    if factor.startswith("1 / "):
        return arriving + factor[1:]
    return (
        f"{arriving} × ({factor})" if factor.startswith(("1 −", "−")) else f"{arriving} × {factor}"
    )


def spread_over(edge: Edge) -> str:
    """What an elementwise node's operand was broadcast over, if anything."""
    if not isinstance(edge.node.owner.op, Elemwise):
        return ""
    entering = edge.node.owner.inputs[edge.position].broadcastable
    axes = [k for k, spread in enumerate(entering) if spread and not edge.node.broadcastable[k]]
    if axes and (len(axes) > 1 or len(entering) != 2):
        return "rows" if len(entering) == 1 else "entries"
    return ["rows", "columns"][axes[0]] if axes else ""


def _product(edge: Edge, names: Names, arriving: str) -> str:
    a, b = _operands(edge.node, names)
    vectors = [graphs.is_vector(u) for u in edge.node.owner.inputs]
    if all(vectors) and all(edge.node.broadcastable):
        return f"{arriving} × {[b, a][edge.position]}"
    if edge.position:
        return f"outer({a}, {arriving})" if vectors == [True, False] else f"{a}ᵀ @ {arriving}"
    if vectors == [True, False]:
        return f"{b} @ {arriving}"
    return f"outer({arriving}, {b})" if vectors == [False, True] else f"{arriving} @ {b}ᵀ"


def rule(edge: Edge, names: Names, forward: bool = False) -> str:
    """The edge's share of its source's adjoint, or of its node's tangent."""
    v = edge.node
    name = graphs.op_name(edge.node)
    arriving = f"d({names[edge.source]})" if forward else f"adj({names[v]})"
    if (factor := slope(edge, names)) is not None:
        over = "" if forward else spread_over(edge)
        return _times(arriving, factor) + (f", summed over the {over}" if over else "")
    texts = _operands(v, names)
    if name == "Dot" and not forward:
        return _product(edge, names, arriving)
    if name == "Dot":
        return " @ ".join(arriving if i == edge.position else text for i, text in enumerate(texts))
    if name not in _MOVES:
        return f"{arriving}, through the rule of {name.lower()}"
    axes = getattr(v.owner.op, "axis", None)
    axis = f", axis {axes[0]}" if isinstance(axes, tuple) and len(axes) < edge.source.ndim else ""
    return _MOVES[name][forward].format(g=arriving, a=texts[0], f=names[v], axis=axis)


def whole_rule(circuit: Circuit, v: Tensor) -> str:
    """v's adjoint, as the sum of its shares."""
    return " + ".join(rule(edge, circuit.names) for edge in circuit.uses(v))


def times(count: int) -> str:
    return "twice" if count == 2 else f"{count} times"
