"""A graph as nodes and edges, each with its local rule, and the two passes that string them up.

PyTensor supplies every rule. All that this file adds is the order, and the adding up of shares.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.compile.builders import OpFromGraph
from pytensor.gradient import NullTypeGradError, pullback
from pytensor.graph import ancestors, graph_replace
from pytensor.graph.op import HasInnerGraph

from ..arguments import Array, listed
from ..backend.linker import leaves, refuse_stretching, to_python, values_of
from ..costs import Tensor
from . import graphs

type Values = dict[Tensor, Array]


def cut_loose(
    v: Tensor, among: Collection[Tensor], fold: bool = True
) -> tuple[Tensor, dict[int, Tensor]]:
    """v's own operation with a new variable for each operand that is `among` the nodes.

    Its derivatives by those variables, which come by position, are v's local rules. With `fold`,
    broadcasts and casts on the way in belong to the operation.
    """
    inputs = list(v.owner.inputs)
    loose = {}
    for i, u in enumerate(inputs):
        if (source := graphs.core(u) if fold else u) in among:
            loose[i] = new = source.type()
            inputs[i] = new if u is source else graph_replace(u, {source: new})
    return v.owner.op.make_node(*inputs).outputs[v.index], loose


def _runner(output: Tensor, loose: dict[Tensor, Tensor], last: Tensor) -> Callable[..., Array]:
    """A function of the nodes' values and of one more. `loose` says what stands for which node."""
    inputs = [u for u in leaves([output]) if u is not last]
    run = to_python([*inputs, last], [output])
    sources = [loose.get(u, u) for u in inputs]
    return lambda values, extra: np.asarray(run(*(values[u] for u in sources), extra)[0])


@dataclass(eq=False)
class Edge:
    """The use of `source` as the operand of `node` at `position`."""

    node: Tensor
    source: Tensor
    position: int
    share: Tensor  # of the source's adjoint, in terms of `incoming`, the node's
    incoming: Tensor
    loose: dict[Tensor, Tensor]

    @functools.cached_property
    def back(self) -> Callable[[Values, Array], Array]:
        """From the node's adjoint to this edge's share of the source's."""
        return _runner(self.share, self.loose, self.incoming)

    @functools.cached_property
    def forward(self) -> Callable[[Values, Array], Array]:
        """From the source's tangent to this edge's share of the node's: `back`, transposed."""
        tangent = self.share.type()
        try:
            share = pullback(self.share, self.incoming, tangent, disconnected_inputs="ignore")
        except NullTypeGradError, NotImplementedError:  # as for prod
            return self._forward_by_entry
        run = _runner(share, self.loose | {self.incoming: self.node}, tangent)
        return lambda values, given: run(values, given) + np.zeros(values[self.node].shape)

    def _forward_by_entry(self, values: Values, tangent: Array) -> Array:
        """Sending back a 1 in one entry gives that entry's row of the Jacobian."""
        shape = values[self.node].shape
        places = np.arange(values[self.node].size).reshape(shape)
        rows = (self.back(values, np.where(places == i, 1.0, 0.0)) for i in places.flat)
        return np.reshape([np.sum(row * tangent) for row in rows], shape)


class Circuit:
    """`moving` has the nodes that depend on `wrt`, and `edges` is in the backward pass's order."""

    def __init__(
        self,
        cost: Tensor,
        inputs: Mapping[Tensor, ArrayLike],
        wrt: Sequence[Tensor] | None,
        most: int,
    ) -> None:
        if not isinstance(cost, pt.TensorVariable) or cost.ndim:
            got = (
                f"{cost.ndim} dimension(s): sum it"
                if isinstance(cost, pt.TensorVariable)
                else f"{cost!r:.60}"
            )
            raise TypeError(f"The expression must be a PyTensor scalar; got {got}.")
        self.names = graphs.names([cost])
        self.output = graphs.core(cost)
        self._refuse(cost, most)
        self.given: Values = values_of(leaves([cost]), inputs)
        floats = [v for v in self.names if v in self.given and v.dtype.startswith("float")]
        self.wrt = floats if wrt is None else graphs.expressions(wrt, "wrt")
        if strangers := [v for v in self.wrt if v not in floats]:
            raise ValueError(
                f"wrt has {listed(strangers)}, which is no float input of the expression."
            )

        self.moving = dict.fromkeys(self.wrt)
        self.edges = list[Edge]()
        for v in self.names:
            if v.dtype.startswith("float") and any(u in self.moving for u in graphs.operands(v)):
                self.moving[v] = None
                self.edges[:0] = self._edges_of(v)
        if self.output not in self.moving:
            raise ValueError("The expression depends on no float input, so it has no derivatives.")
        self._every = [v for v in ancestors([cost]) if isinstance(v, pt.TensorVariable)]
        self._run = to_python(list(self.given), self._every)

    def _refuse(self, cost: Tensor, most: int) -> None:
        for v in ancestors([cost]):
            op = v.owner.op if v.owner else None
            loops = isinstance(op, HasInnerGraph) and not isinstance(op, OpFromGraph)
            if loops or isinstance(op, pt.random.op.RandomVariable):
                raise ValueError(
                    "This graph cannot be traced, for it has a loop (scan) or a random draw. Write "
                    "a loop's steps out, and pass random numbers in as an input."
                )
        if len(self.names) > most:
            raise ValueError(f"This graph has {len(self.names):,} nodes, and the limit is {most}.")

    def _edges_of(self, v: Tensor) -> list[Edge]:
        local, loose = cut_loose(v, self.names)
        incoming = v.type()
        edges = []
        sources = {new: graphs.core(v.owner.inputs[i]) for i, new in loose.items()}
        for i, new in loose.items():
            if sources[new] in self.moving:
                try:
                    share = pullback(local, new, incoming, disconnected_inputs="ignore")
                except NullTypeGradError, NotImplementedError:
                    raise ValueError(
                        f"This graph cannot be traced: PyTensor has no derivative of "
                        f"{graphs.infix(v, self.names)}."
                    ) from None
                edges.append(Edge(v, sources[new], i, share, incoming, sources))
        return edges

    @np.errstate(all="ignore")
    def values(self, changes: Values | None = None) -> Values:
        """The forward pass, as written."""
        found = self._run(*(self.given | (changes or {})).values())
        values = dict(zip(self._every, map(np.asarray, found), strict=True))
        refuse_stretching(values)
        return values

    @np.errstate(all="ignore")
    def backward(
        self,
        values: Values,
        known: Values | None = None,
        changes: Mapping[Edge, Callable[[Array], Array]] | None = None,
    ) -> tuple[Values, dict[Edge, Array]]:
        """Each node's adjoint, and each edge's share.

        A `known` adjoint is passed on in the place of the true one, and `changes` has other rules.
        """
        adjoints = {v: np.zeros(values[v].shape) for v in self.moving}
        adjoints[self.output] = np.ones(values[self.output].shape)
        shares = {}
        for edge in self.edges:
            incoming = (known or {}).get(edge.node, adjoints[edge.node])
            rule = (changes or {}).get(edge) or functools.partial(edge.back, values)
            shares[edge] = rule(incoming)
            adjoints[edge.source] = adjoints[edge.source] + shares[edge]
        return adjoints, shares

    @np.errstate(all="ignore")
    def tangents(self, values: Values, seeds: Values, held: Collection[Tensor] = ()) -> Values:
        """Forward mode, for the nodes that the seeds reach without passing one that is `held`."""
        tangents = dict(seeds)
        for edge in reversed(self.edges):
            if edge.source in tangents and edge.node not in held:
                given = tangents[edge.source]
                still = np.zeros(values[edge.node].shape)
                share = edge.forward(values, given) if given.any() else still  # 0 · NaN is NaN
                tangents[edge.node] = tangents.get(edge.node, 0) + share
        return tangents

    @functools.cached_property
    def shapes(self) -> dict[Tensor, tuple[int, ...]]:
        """As the user sees them. Inside PyTensor, X @ theta is a column."""
        values = self.values()
        shapes = {v: values[v].shape for v in self.names}
        for v in self._every:
            source = graphs.core(v)
            flattens = graphs.op_name(source) == "Dot" and v.ndim < source.ndim
            is_named = v.name and self.names.get(source) == v.name
            if (
                source in shapes
                and (flattens or is_named)
                and values[v].size == values[source].size
            ):
                shapes[source] = values[v].shape
        return shapes

    def uses(self, v: Tensor) -> list[Edge]:
        return [edge for edge in self.edges if edge.source is v]
