"""Step through autodiff on a few real rows, one node at a time. PyTensor does all the sums."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.gradient import pullback
from pytensor.graph import ancestors, graph_replace, rewrite_graph

from .. import checks
from ..backend.rewrites import op_name
from ..checks import Array
from ..costs import Tensor
from ..model import Model
from . import display, draw, graphs
from .display import numbers


class Step(NamedTuple):
    node: Tensor
    column: str  # "value", "adjoint" or "tangent"
    result: Array
    text: str


@dataclass(repr=False, eq=False)
class Trace:
    """`steps` in order. `values` and `derivatives` are the finished numbers, by node name."""

    title: str
    names: dict[Tensor, str]
    steps: list[Step]

    @property
    def values(self) -> dict[str, Array]:
        return {self.names[s.node]: s.result for s in self.steps if s.column == "value"}

    @property
    def derivatives(self) -> dict[str, Array]:
        return {self.names[s.node]: s.result for s in self.steps if s.column != "value"}

    def frame(self, position: int) -> str:
        """The graph and the table after one of the steps, as HTML."""
        step, columns = self.steps[position], ["value", self.steps[-1].column]
        done = {(s.node, s.column): numbers(s.result) for s in self.steps[: position + 1]}
        rows = [
            [name + (f" = {graphs.infix(v, self.names)}" if v.owner else "")]
            + [done.get((v, column), "") for column in columns]
            for v, name in self.names.items()
        ]
        table = display.table(["node", *columns], rows, bold=list(self.names).index(step.node))
        picture = draw.svg(self.names, list(self.names)[-1:], "TB", step.node)
        picture = picture.replace("<svg", '<svg style="flex:0 1 36%;min-width:0;height:auto"', 1)
        return display.html(
            f'<p style="min-height:3.2em;line-height:1.5"><b>{escape(step.text)}</b></p>',
            '<div class="jp-RenderedHTMLCommon" style="display:flex;gap:1em;align-items:start">',
            f'{picture}<div style="flex:1">{table}</div></div>',
        )

    def widget(self) -> Any:
        import ipywidgets

        slider = ipywidgets.IntSlider(1, 1, len(self.steps), description="step")
        slider.layout.width, view = "90%", ipywidgets.HTML(self.frame(0))
        slider.observe(lambda change: setattr(view, "value", self.frame(change.new - 1)), "value")
        return ipywidgets.VBox([ipywidgets.Label(self.title), slider, view])

    def __repr__(self) -> str:
        return "\n".join([self.title, *(f"{i:3}. {s.text}" for i, s in enumerate(self.steps, 1))])

    def _repr_html_(self) -> str:
        steps = display.bullets([step.text for step in self.steps], "ol")
        return display.html(f"<p>{escape(self.title)}</p>", self.frame(len(self.steps) - 1), steps)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        still = {"text/plain": repr(self), "text/html": self._repr_html_()}
        try:
            return display.live(self.widget(), still)
        except ImportError:  # no ipywidgets, so no slider
            return still


def step_through(
    model: Model,
    theta: Any,
    X: Any,
    y: Any,
    *,
    mode: str = "reverse",
    direction: Any = None,
    rows: int = 3,
) -> Trace:
    """The cost on the first `rows` rows: each node's value, then its adjoint ∂cost/∂node.

    With mode="forward", each node's tangent instead: its rate of change as theta moves along
    `direction`, which is by default its first axis.
    """
    if mode not in ("reverse", "forward"):
        raise ValueError(f"mode must be 'reverse' or 'forward'; got {mode!r}.")
    X, y = (part[: checks.whole(rows, "rows", least=1)] for part in checks.data(X, y))
    theta = checks.vector(theta, "theta", X.shape[1], "column of X")
    given = {model.theta: theta, model.X: X, model.y: y}
    names = graphs.names([model.cost])
    values = dict(zip(names, _evaluate(list(names), given, names), strict=True))
    steps = [
        Step(
            v,
            "value",
            values[v],
            f"{name} = {f'{graphs.infix(v, names)} = ' * bool(v.owner)}{numbers(values[v])}",
        )
        for v, name in names.items()
    ]
    moving = [v for v in names if model.theta in set(ancestors([v])) and v.dtype == "float64"]
    if mode == "reverse":
        title = f"Reverse mode on m = {len(y)} rows. The adjoint of v, adj(v), is ∂cost/∂v."
        return Trace(title, names, steps + _backward(model, moving, names, given))
    direction = np.eye(len(theta))[0] if direction is None else direction
    direction = checks.vector(direction, "direction", len(theta), "entry of theta")
    title = f"Forward mode on m = {len(y)} rows. The tangent of v, d(v), is its rate of change."
    return Trace(title, names, steps + _forward(model, moving, names, given, direction))


def _evaluate(
    outputs: list[Tensor], given: dict[Tensor, Array], of: Iterable[Tensor]
) -> list[Array]:
    """Values for the nodes `of`. PyTensor makes a column of X @ theta; we show it flat."""
    pairs = zip(graphs.evaluate(outputs, given), of, strict=True)
    return [value[:, 0] if v.type.shape[1:] == (1,) else value for value, v in pairs]


def _cut_loose(v: Tensor, names: dict[Tensor, str]) -> tuple[Tensor, dict[Tensor, Tensor]]:
    """v's own operation on new inputs, so that its derivatives are local; and what they replace."""
    inputs, stands_for = [], {}
    for u in v.owner.inputs:
        if (source := graphs.core(u)) in names:
            stands_for[new := source.type(names[source])] = source
            u = new if u is source else graph_replace(u, {source: new})
        inputs.append(u)
    return v.owner.op.make_node(*inputs).outputs[v.index], stands_for


def _backward(
    model: Model, moving: list[Tensor], names: dict[Tensor, str], given: dict[Tensor, Array]
) -> list[Step]:
    adjoints = pytensor.grad(model.cost, moving, disconnected_inputs="ignore")
    adjoint = dict(zip(moving, adjoints, strict=True))
    edges, shares = [], []
    for v in reversed([v for v in moving if v.owner]):
        (local, stands_for), incoming = _cut_loose(v, names), v.type(f"adj({names[v]})")
        for new in [new for new, u in stands_for.items() if u in moving]:
            share = pullback(local, new, incoming, disconnected_inputs="ignore")
            rule = graphs.infix(share, {local: names[v]}) + " for every entry" * (
                op_name(v) == "Sum"
            )
            edges.append((v, stands_for[new], rule))
            shares.append(graph_replace(share, {incoming: adjoint[v], **stands_for}, strict=False))

    steps = [Step(moving[-1], "adjoint", np.ones(()), "The backward pass starts: adj(cost) = 1.")]
    so_far: dict[Tensor, Array] = {}
    results = _evaluate(shares, given, [u for _, u, _ in edges])
    for (v, u, rule), share in zip(edges, results, strict=True):
        name, uses = names[u], sum(edge[1] is u for edge in edges)
        text = f"Back through {names[v]} = {graphs.infix(v, names)}: adj({name}) "
        text += f"{'+=' if u in so_far else '='} {rule} = {numbers(share)}."
        if u in so_far:
            times = "twice" if uses == 2 else f"{uses} times"
            text += f" {name} is used {times}, so its shares add: {numbers(so_far[u])} + "
            text += f"{numbers(share)} = {numbers(so_far[u] + share)}."
        so_far[u] = so_far.get(u, 0) + share
        steps.append(Step(u, "adjoint", so_far[u], text))
    return steps


def _forward(
    model: Model,
    moving: list[Tensor],
    names: dict[Tensor, str],
    given: dict[Tensor, Array],
    direction: Array,
) -> list[Step]:
    tangent, texts = {model.theta: pt.as_tensor(direction)}, ["The seed: d(theta)"]
    for v in [v for v in moving if v.owner]:
        local, stands_for = _cut_loose(v, names)
        seeds = {new: new.type(f"d({names[u]})") for new, u in stands_for.items() if u in moving}
        rule = graphs.forward_mode(local, list(seeds), list(seeds.values()))
        # The raw rule has a term "× 0" for each fixed input, and for w² that is log(w) × 0 = NaN.
        rule = rewrite_graph(rule, ("canonicalize",), clone=True)
        known = {seed: tangent[stands_for[new]] for new, seed in seeds.items()}
        tangent[v] = graph_replace(rule, known | stands_for, strict=False)
        step = f"Through {names[v]} = {graphs.infix(v, names)}"
        texts.append(f"{step}: d({names[v]}) = {graphs.infix(rule)}")
    results = _evaluate(list(tangent.values()), given, tangent)
    return [
        Step(v, "tangent", result, f"{text} = {numbers(result)}.")
        for v, text, result in zip(tangent, texts, results, strict=True)
    ]
