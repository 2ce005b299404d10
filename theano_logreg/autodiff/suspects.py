"""What a learner may have done on one edge, whatever the network around it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pytensor.graph import ancestors
from scipy.special import expit

from ..arguments import Array
from . import graphs, rules
from .circuit import Circuit, Edge, Values


class Pass(NamedTuple):
    """Both passes, done rightly, at one point."""

    values: Values
    adjoints: Values
    shares: dict[Edge, Array]


def changed_rules(circuit: Circuit, edge: Edge, at: Pass) -> Iterator[tuple[str, Array]]:
    """Sentences, each with the share that its slip would send along the edge."""
    names, (values, adjoints, shares) = circuit.names, at
    v, u, op = names[edge.node], names[edge.source], graphs.op_name(edge.node).lower()
    incoming, share, slope = adjoints[edge.node], shares[edge], rules.slope(edge, names)

    def is_square(array: Array) -> bool:
        return array.ndim == 2 and array.shape[0] == array.shape[1] > 1

    if over := rules.spread_over(edge):
        broadcast = f"{u} was broadcast over {over}, so its adjoint is their sum"
        yield f"{broadcast}, not their mean.", share * share.size / incoming.size
        for which, end in ("first", 0), ("last", -1):
            one = np.zeros(incoming.shape)
            where = tuple(end if n == 1 else slice(None) for n in _entering(edge, values))
            one[where] = incoming[where]
            yield f"{broadcast}, not the {which} one's alone.", edge.back(values, one)
        yield f"{broadcast}, not the sum of every entry.", share.sum() + 0 * share
        yield f"{broadcast}, not the mean of every entry.", share.sum() / incoming.size + 0 * share
        if is_square(incoming):
            yield f"{broadcast}: you sum along the other axis.", edge.back(values, incoming.T)
    if slope not in (None, "1"):
        whose = {
            "mul": "the other factor",
            "truediv": "the division's slope",
            "neg": "the minus sign",
        }
        whose |= {"sub": "the minus sign", "maximum": "max's mask", "pow": "the power's slope"}
        what = whose.get(op, f"{op}'s slope")
        yield f"The adjoint of {u} lacks {what}, {slope}.", _gather(edge, values, incoming)
    elif incoming.shape == share.shape and slope is None:
        yield f"The adjoint of {v} goes back to {u} unchanged, without the rule of {op}.", incoming
    ones = np.ones(incoming.shape)
    yield (
        f"The rule from {v} to {u} ignores the incoming adjoint, adj({v}).",
        edge.back(values, ones),
    )
    if is_square(share):
        yield f"The share of {v} in the adjoint of {u} is transposed.", share.T
    if is_square(incoming):
        yield f"The rule from {v} to {u} has adj({v}) transposed.", edge.back(values, incoming.T)

    operands = [w for w in dict.fromkeys(graphs.operands(edge.node)) if w in names]
    for w in operands:
        if is_square(values[w]):
            turned = edge.back(values | {w: values[w].T}, incoming)
            yield f"The rule from {v} to {u} has {names[w]} the wrong way round.", turned
    stand_ins = [(name, values[w]) for w, name in names.items() if values[w].dtype.kind == "f"]
    later = set(ancestors([edge.node]))  # their adjoints are not known yet
    stand_ins += [
        (f"adj({names[w]})", adjoint) for w, adjoint in adjoints.items() if w not in later
    ]
    for name, value in stand_ins:
        if _alike(value, incoming):
            other = edge.back(values, value.reshape(incoming.shape))
            yield f"The rule from {v} to {u} uses {name} in the place of adj({v}).", other
        for w in operands:
            if name != names[w] and _alike(value, values[w]) and values[w].dtype.kind == "f":
                other = edge.back(values | {w: value.reshape(values[w].shape)}, incoming)
                yield f"The rule from {v} to {u} uses {name} in the place of {names[w]}.", other


def _alike(a: Array, b: Array) -> bool:
    return a.squeeze().shape == b.squeeze().shape


def _entering(edge: Edge, values: Values) -> tuple[int, ...]:
    """The source's shape as it enters an elementwise node, with 1 where it is broadcast."""
    return values[edge.node.owner.inputs[edge.position]].shape


def _gather(edge: Edge, values: Values, full: Array) -> Array:
    """Sum an array in the node's shape down to the source's."""
    shape = values[edge.source].shape
    if full.size > np.prod(shape):
        spread = tuple(k for k, n in enumerate(_entering(edge, values)) if n == 1)
        full = full.sum(axis=spread)
    return full.reshape(shape) if full.size == np.prod(shape) else np.full(shape, np.nan)


def other_slopes(circuit: Circuit, edge: Edge, at: Pass) -> dict[str, Array]:
    """For a node that keeps its operand's shape: simple slopes, and the share that each would send.

    The learner's own slope is then solved for, as a sum of a few of these.
    """
    values, incoming, names = at.values, at.adjoints[edge.node], circuit.names
    factor = rules.slope(edge, names)
    if factor is None and not _alike(values[edge.source], incoming):
        return {}
    slopes = {"1": np.ones(incoming.shape)}
    for w in [edge.node, *edge.node.owner.inputs]:
        if (
            (name := names.get(graphs.core(w)))
            and values[w].size in (incoming.size, 1)
            or (name and factor)
        ):
            x = values[w].reshape(incoming.shape) if values[w].size == incoming.size else values[w]
            x = x + np.zeros(incoming.shape)
            slopes |= {name: x, f"{name}²": x**2, f"{name}³": x**3, f"({name} > 0)": 1.0 * (x > 0)}
            slopes |= {f"1/{name}": 1 / x, f"1/{name}²": x**-2.0, f"σ({name})": expit(x)}
            slopes |= {
                f"σ({name})²": expit(x) ** 2,
                f"exp({name})": np.exp(x),
                f"sin({name})": np.sin(x),
            }
            slopes[f"cos({name})"] = np.cos(x)
    slopes |= {
        f"(adj({names[edge.node]}) > 0)": 1.0 * (incoming > 0),
        f"adj({names[edge.node]})": incoming,
    }
    if factor is not None:
        right = edge.forward(values, np.ones(values[edge.source].shape))
        slopes |= {f"({factor})²": right**2, f"1/({factor})": 1 / right}
        for w in dict.fromkeys([edge.node, *graphs.operands(edge.node)]):
            if w in names and _alike(values[w], right):
                slopes[f"({factor}) × {names[w]}"] = right * values[w].reshape(right.shape)
        slopes[f"({factor})"] = right
    return {name: _gather(edge, values, incoming * slope) for name, slope in slopes.items()}
