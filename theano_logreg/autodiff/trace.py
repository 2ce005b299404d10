"""Step through autodiff on any scalar expression, with the numbers on its picture."""

import functools
import json
import os
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .. import arguments
from ..arguments import Array
from ..costs import Tensor
from . import display, draw, graphs, rules
from .canvas import FONT_SIZE, INK, Picture, Text, page
from .circuit import Circuit, Values
from .display import glimpse
from .graphs import Names
from .marking import check_adjoints
from .report import Report

MOST_NODES = 60
VALUE, DERIVATIVE = "#005a9c", "#a83f00"
NARROWEST = 760  # pixels, so that a caption has room
LETTER = 0.56 * FONT_SIZE  # the width of an average one
# A box's formula, value and derivative: on three lines, two or one.
FORMS = [[[0], [1], [2]], [[0], [1, 2]], [[0, 1, 2]]]


class Step(NamedTuple):
    node: Tensor
    text: str
    value: Array | None  # the node's, if this step finds it
    derivative: Array | None  # the same, as far as its shares have been added
    lit: list[draw.Link]


@dataclass(repr=False, eq=False)
class Trace:
    """`steps` in order. `values` and `derivatives` are the finished numbers, by node name."""

    circuit: Circuit
    mode: str
    steps: list[Step]

    @property
    def values(self) -> dict[str, Array]:
        return {self.circuit.names[s.node]: s.value for s in self.steps if s.value is not None}

    @property
    def derivatives(self) -> dict[str, Array]:
        found = (s for s in self.steps if s.derivative is not None)
        return {self.circuit.names[s.node]: s.derivative for s in found}  # type: ignore[misc]

    def check(self, /, **adjoints: ArrayLike | None) -> Report:
        """Mark your own adjoints, given by node name, as in `trace.check(Z=dZ, H=dH)`."""
        if self.mode != "reverse":
            raise ValueError("check marks adjoints, so it needs a trace in reverse mode.")
        return check_adjoints(self.circuit, adjoints)

    @property
    def _key(self) -> str:
        if self.mode == "forward":
            return "Forward mode. In each box: its value, and its tangent d(v), its rate of change."
        output = self.circuit.names[self.circuit.output]
        return f"Reverse mode. In each box: its value, and its adjoint adj(v) = ∂{output}/∂v."

    def _shown(self, step: Step) -> tuple[str, str]:
        mark = "d" if self.mode == "forward" else "adj"
        value = "" if step.value is None else glimpse(step.value)
        if step.derivative is None:
            return value, ""
        text = glimpse(step.derivative)
        return value, f"{mark} {text[max(text.find('['), 0) :]}"  # the value has shown the shape

    @functools.cached_property
    def _layout(self) -> tuple[draw.Layout, list[list[str]], float]:
        """Room for the widest text that each box will ever hold, so that nothing moves."""
        names = self.circuit.names
        texts = {
            v: [arguments.brief(draw.label(v, names), draw.LONGEST_LABEL), "", ""] for v in names
        }
        for step in self.steps:
            own = texts[step.node]
            own[1:] = (
                max(pair, key=draw.width_of)
                for pair in zip(own[1:], self._shown(step), strict=True)
            )
        layout = draw.lay_out(texts, [self.circuit.output], FORMS)
        letters = int(max(layout.width * min(layout.scale, 1), NARROWEST) / LETTER)
        return (
            layout,
            [textwrap.wrap(step.text, letters) for step in self.steps],
            min(layout.scale, 1),
        )

    def picture(self, step: int = -1) -> Picture:
        """The graph after one step. They count from 1, and −1 is the last."""
        count = len(self.steps)
        if not isinstance(step, int | np.integer) or not 0 < abs(step) <= count:
            raise ValueError(f"step must be from 1 to {count}; got {step!r}.")
        number = step if step > 0 else count + 1 + step
        layout, captions, scale = self._layout
        now = self.steps[number - 1]
        shapes = layout.shapes(now.lit, backward=now.value is None)
        shapes.append(layout.boxes[now.node]._replace(fill="#fff3e0", stroke=draw.LIT, weight=2))
        texts = {
            (v, 0): arguments.brief(draw.label(v, self.circuit.names), draw.LONGEST_LABEL)
            for v in layout.boxes
        }
        for done in self.steps[:number]:
            texts |= {(done.node, k): text for k, text in enumerate(self._shown(done), 1) if text}
        shapes += [
            Text(*layout.slots[v][k], text, [INK, VALUE, DERIVATIVE][k])
            for (v, k), text in texts.items()
        ]

        # The caption keeps its size on the screen, however much the graph has to shrink.
        line = (draw.LINE + 2) / scale
        size = FONT_SIZE / scale
        lines = [
            (f"Step {number} of {count}. {self._key}", draw.GREY),
            *((text, INK) for text in captions[number - 1]),
        ]
        shapes += [
            Text(draw.MARGIN, layout.height + line * (k + 1), *part, size)
            for k, part in enumerate(lines)
        ]
        height = layout.height + line * (1.5 + max(map(len, captions)))
        return Picture(max(layout.width, NARROWEST / scale), height, shapes, now.text)

    def save(self, path: str | os.PathLike[str], step: int | None = None) -> None:
        """Write a page with a slider (.html), or one `step` (.svg, .png): by default, the last."""
        if Path(path).suffix.lower() == ".html" and step is None:
            Path(path).write_text(page(self._repr_html_()), encoding="utf-8")
        else:
            self.picture(-1 if step is None else step).save(path)

    def __repr__(self) -> str:
        return "\n".join([self._key, *(f"{i:3}. {s.text}" for i, s in enumerate(self.steps, 1))])

    def _repr_html_(self) -> str:
        """The last step as an image. Where scripts may run, a slider shows the others."""
        pieces: dict[str, int] = {}  # most are the same in every frame
        frames = [
            [pieces.setdefault(part, len(pieces)) for part in self.picture(k + 1).parts()]
            for k in range(len(self.steps))
        ]
        data = json.dumps([list(pieces), frames], separators=(",", ":")).replace("<", "\\u003c")
        listing = display.bullets([step.text for step in self.steps], "ol")
        script = (Path(__file__).parent / "slider.js").read_text(encoding="utf-8")
        return display.html(
            f'<div class="theano-logreg-trace">{self.picture().img(self._layout[2])}',
            f'<script type="application/json">{data}</script></div>',
            f"<details><summary>Every step, in words</summary>{listing}</details>",
            f"<script>{script}</script>",
        )


def trace(
    expression: Tensor,
    inputs: Mapping[Tensor, ArrayLike],
    wrt: Sequence[Tensor] | None,
    mode: str,
    direction: Mapping[Tensor, ArrayLike] | None,
) -> Trace:
    if mode not in ("reverse", "forward"):
        raise ValueError(f"mode must be 'reverse' or 'forward'; got {mode!r}.")
    if direction is not None and (mode != "forward" or not isinstance(direction, Mapping)):
        raise ValueError(
            'direction goes with mode="forward", as a dict from inputs to their tangents.'
        )
    circuit = Circuit(expression, inputs, wrt, MOST_NODES)
    values = circuit.values()
    shapes, names = circuit.shapes, circuit.names
    steps = [
        Step(v, f"{draw.label(v, names)} = {glimpse(value)}.", value, None, _links(v, names))
        for v in names
        for value in [values[v].reshape(shapes[v])]
    ]
    if mode == "reverse":
        return Trace(circuit, mode, steps + _backward(circuit, values))
    tangents = circuit.tangents(values, _seeds(circuit, values, direction, inputs))
    for k, step in enumerate(steps):
        if step.node in tangents:
            tangent = tangents[step.node].reshape(shapes[step.node])
            shares = [
                rules.rule(e, names, forward=True) for e in circuit.edges if e.node is step.node
            ]
            rule = " + ".join(shares).replace("+ −", "− ") or "the seed"
            text = (
                f"{step.text} Along with it, d({names[step.node]}) = {rule} = {glimpse(tangent)}."
            )
            steps[k] = step._replace(text=text, derivative=tangent)
    return Trace(circuit, mode, steps)


def _links(v: Tensor, names: Names) -> list[draw.Link]:
    return [(u, v) for u in graphs.operands(v) if u in names]


def _seeds(
    circuit: Circuit,
    values: Values,
    direction: Mapping[Tensor, ArrayLike] | None,
    inputs: Mapping[Tensor, ArrayLike],
) -> Values:
    """By default, the first entry of the first input moves, and nothing else does."""
    seeds = {v: np.zeros(values[v].shape) for v in circuit.wrt}
    if direction is None:
        seeds[next(v for v in [*inputs, *seeds] if v in seeds)].flat[0] = 1
    for v, tangent in (direction or {}).items():
        if v not in seeds or np.shape(tangent) != seeds[v].shape:
            raise ValueError(
                f"direction must map some of {arguments.listed(seeds)} to tangents in their own "
                f"shapes; got shape {np.shape(tangent)} for {v}."
            )
        seeds[v] = arguments.floats(tangent, "direction")
    return seeds


def _backward(circuit: Circuit, values: Values) -> list[Step]:
    names, shapes, output = circuit.names, circuit.shapes, circuit.output
    steps = [
        Step(output, f"The backward pass starts: adj({names[output]}) = 1.", None, np.ones(()), [])
    ]
    so_far: Values = {}
    for edge, share in circuit.backward(values)[1].items():
        u = edge.source
        is_first = edge.source not in so_far
        share = (share + np.zeros(values[u].shape)).reshape(shapes[u])
        so_far[u] = np.asarray(so_far.get(u, 0) + share)
        text = f"Back through {draw.label(edge.node, names)}: adj({names[u]}) "
        text += f"{'=' if is_first else '+='} {rules.rule(edge, names)} = {glimpse(share)}."
        if not is_first:
            text += f" {names[u]} is used {rules.times(len(circuit.uses(u)))}, so its shares add."
        steps.append(Step(u, text, None, so_far[u], [(u, edge.node)]))
    return steps
