"""What a learner may have done on one edge, whatever the network around it.

Each function gives labelled shares. The first, labelled "", is the right one.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pytensor.graph import ancestors
from scipy.special import expit

from ..arguments import Array
from ..costs import Tensor
from . import graphs, rules
from .circuit import Circuit, Edge, Values

type Shares = Iterator[tuple[str, Array]]

_SLOPE_NAMES = {
    "mul": "the other factor",
    "truediv": "the division's slope",
    "maximum": "max's mask",
}
_SLOPE_NAMES |= {"neg": "the minus sign", "sub": "the minus sign", "pow": "the power's slope"}
_CURVES = {
    "{}": np.positive,
    "{}²": np.square,
    "{}³": lambda x: x**3,
    "({} > 0)": lambda x: x > 0,
    "1/{}": np.reciprocal,
    "1/{}²": lambda x: x**-2,
    "σ({})": expit,
    "σ({})²": lambda x: expit(x) ** 2,
    "exp({})": np.exp,
    "sin({})": np.sin,
    "cos({})": np.cos,
}


class Pass(NamedTuple):
    """Both passes, done rightly, at one point."""

    values: Values
    adjoints: Values
    shares: dict[Edge, Array]


def changed_rules(circuit: Circuit, edge: Edge, at: Pass, stand_ins: bool = True) -> Shares:
    """Slips, each by its sentence. `stand_ins` adds every other value in each operand's place."""
    names = circuit.names
    values, adjoints, shares = at
    v = names[edge.node]
    u = names[edge.source]
    op = graphs.op_name(edge.node).lower()
    incoming = adjoints[edge.node]
    share = shares[edge]
    slope = rules.slope(edge, names)
    rule = f"The rule from {v} to {u}"

    def back(adjoint: Array = incoming, changes: Values | None = None) -> Array:
        return edge.back(values | (changes or {}), adjoint)

    yield "", share
    if over := rules.spread_over(edge):
        broadcast = f"{u} was broadcast over {over}, so its adjoint is their sum"
        yield f"{broadcast}, not their mean.", share * share.size / incoming.size
        for which, end in ("first", 0), ("last", -1):
            one = np.zeros(incoming.shape)
            where = tuple(end if n == 1 else slice(None) for n in _entering(edge, values))
            one[where] = incoming[where]
            yield f"{broadcast}, not the {which} one's alone.", back(one)
        yield f"{broadcast}, not the sum of every entry.", share.sum()
        if _is_square(incoming):
            yield f"{broadcast}: you sum along the other axis.", back(incoming.T)
    if slope not in (None, "1"):
        what = _SLOPE_NAMES.get(op, f"{op}'s slope")
        yield f"The adjoint of {u} lacks {what}, {slope}.", _gather(edge, values, incoming)
    elif slope is None and (whole := _spread(edge, values, incoming)) is not None:
        yield f"adj({v}) goes back to every entry of {u} as it is, without the rule of {op}.", whole
    yield f"{rule} ignores the incoming adjoint, adj({v}).", back(np.ones(incoming.shape))
    if op.startswith("advancedsubtensor"):
        places = edge.forward(values, np.arange(1.0 * share.size).reshape(share.shape))
        np.put(once := np.zeros(share.shape), places.astype(int), incoming)
        yield f"An entry of {u} that is taken twice gets only one share: use np.add.at.", once
    if _is_square(share):
        yield f"The share of {v} in the adjoint of {u} is transposed.", share.T
    if _is_square(incoming):
        yield f"{rule} has adj({v}) transposed.", back(incoming.T)
    operands = [w for w in dict.fromkeys(graphs.operands(edge.node)) if w in names]
    for w in operands:
        if _is_square(values[w]) and w is not edge.source:
            yield f"{rule} has {names[w]} the wrong way round.", back(changes={w: values[w].T})

    later = set(ancestors([edge.node]))  # their adjoints are not known yet
    others = {names[w]: values[w] for w in (names if stand_ins else [edge.node])}
    others |= {f"adj({names[w]})": a for w, a in adjoints.items() if stand_ins and w not in later}
    for name, value in others.items():
        if _alike(value, incoming) and edge.node is not circuit.output:
            yield (
                f"{rule} uses {name} in the place of adj({v}).",
                back(value.reshape(incoming.shape)),
            )
        for w in operands:
            if name != names[w] and _alike(value, values[w]):
                other = back(changes={w: value.reshape(values[w].shape)})
                yield f"{rule} uses {name} in the place of {names[w]}.", other


def other_slopes(circuit: Circuit, edge: Edge, at: Pass) -> Shares:
    """For a node that keeps its operand's shape: simple slopes, to make the learner's own from."""
    values = at.values
    incoming = at.adjoints[edge.node]
    names = circuit.names
    factor = rules.slope(edge, names)
    own = f"adj({names[edge.node]})"
    yield "", at.shares[edge]
    if factor is None and not _alike(values[edge.source], incoming):
        return
    slopes = {"1": np.ones(incoming.shape), own: incoming, f"({own} > 0)": incoming > 0}
    right = edge.forward(values, np.ones(values[edge.source].shape))
    for w in [edge.node, *(edge.node.owner.inputs if factor else [edge.source])]:
        if name := names.get(graphs.core(w)):
            x = 1.0 * values[w].reshape(incoming.shape if not factor else values[w].shape)
            slopes |= {form.format(name): curve(x) for form, curve in _CURVES.items()}
            slopes |= {f"({factor}) × {name}": right * x} if factor else {}
    if factor:
        slopes |= {f"({factor})": right, f"({factor})²": right**2, f"1/({factor})": 1 / right}
    yield from ((name, _gather(edge, values, incoming * slope)) for name, slope in slopes.items())


def ingredients(circuit: Circuit, u: Tensor, at: Pass) -> Shares:
    """What is at hand when the adjoint of u is made, to make the learner's own from."""
    values, adjoints, _ = at
    names = circuit.names
    adjoint = adjoints[u]
    own = "the right value"
    yield from [("", adjoint), (own, adjoint), ("1", np.ones(())), (f"|{own}|", abs(adjoint))]
    for w, name in names.items():
        if _alike(values[w], adjoint) and adjoint.size > 1:
            x = values[w].reshape(adjoint.shape)
            yield from [(name, x), (f"{own} × {name}", adjoint * x)]
            yield f"{own} × {name} × (1 − {name})", adjoint * x * (1 - x)
    for edge in circuit.uses(u):
        v = names[edge.node]
        incoming = adjoints[edge.node]
        out = values[edge.node]
        if incoming.shape != adjoint.shape:
            continue
        yield f"adj({v})", incoming
        if slope := rules.slope(edge, names):
            yield f"({slope})", edge.back(values, np.ones(incoming.shape))
            continue
        yield f"adj({v}) × {v}", incoming * out  # the parts of a softmax's rule, along any axis
        for axis, words in [(None, ""), *((k, f", axis {k}") for k in range(out.ndim))]:
            total, weighted = (np.sum(x, axis, keepdims=True) for x in (incoming, incoming * out))
            yield f"{v} × sum(adj({v}) × {v}{words})", out * weighted
            yield f"{v} × sum(adj({v}){words})", out * total
            yield f"exp({v}) × sum(adj({v}){words})", np.exp(out) * total


def _is_square(array: Array) -> bool:
    return array.ndim == 2 and array.shape[0] == array.shape[1] > 1


def _alike(a: Array, b: Array) -> bool:
    return a.dtype.kind == b.dtype.kind == "f" and a.squeeze().shape == b.squeeze().shape


def _entering(edge: Edge, values: Values) -> tuple[int, ...]:
    """The source's shape as it enters an elementwise node, with 1 where it is broadcast."""
    return values[edge.node.owner.inputs[edge.position]].shape


def _spread(edge: Edge, values: Values, incoming: Array) -> Array | None:
    """The node's adjoint in the source's shape, if the node keeps that or only reduces it."""
    shape = values[edge.source].shape
    axis = getattr(edge.node.owner.op, "axis", None)
    if isinstance(axis, tuple) and incoming.ndim + len(axis) == len(shape):
        return np.broadcast_to(np.expand_dims(incoming, axis), shape)
    return np.broadcast_to(incoming, shape) if incoming.shape in (shape, ()) else None


def _gather(edge: Edge, values: Values, full: Array) -> Array:
    """Sum an array in the node's shape down to the source's."""
    source = values[edge.source]
    if full.size > source.size:
        full = full.sum(axis=tuple(k for k, n in enumerate(_entering(edge, values)) if n == 1))
    return full.reshape(source.shape) if full.size == source.size else np.nan * source
