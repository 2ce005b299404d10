"""Lay a graph out with Graphviz, and draw it."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pygraphviz
from pytensor.compile import SharedVariable

from ..arguments import Array, brief
from ..costs import Tensor
from . import graphs
from .canvas import Arrow, Box, Picture, Text, width_of
from .graphs import Names

MOST_BOXES = 2000
LONGEST_EDGE = 30  # levels; Graphviz routes an edge through each one, so a longer goes straight
SCREEN = 1060, 500  # pixels that a notebook on a 1366 × 768 screen has for a graph
LINE, PAD, GAP, MARGIN = 16, 5, 14, 6  # pixels: a line of text, inside a box, between, and around
LONGEST_LABEL = 60
RANK_GAPS = {"LR": 0.36, "TB": 0.22}  # inches between levels, by the direction of the graph
GREY, LIT = "#555555", "#d55e00"
_INPUT, _SHARED, _STEP, _OUTPUT = "#d6eaf8", "#fde9b8", "#f4f4f4", "#d4efdf"
_graphviz = threading.Lock()  # it keeps its work in globals, and aborts if two threads meet

type Link = tuple[Tensor, Tensor]  # from an operand to its user


class Layout(NamedTuple):
    width: float
    height: float
    boxes: dict[Tensor, Box]
    arrows: dict[Link, Array]
    slots: dict[Tensor, list[tuple[float, float]]]  # where each of a box's texts starts

    @property
    def scale(self) -> float:
        """The most at which it fits a screen."""
        return min(SCREEN[0] / self.width, SCREEN[1] / self.height)

    def shapes(self, lit: Sequence[Link], backward: bool) -> list[Box | Text | Arrow]:
        plain = [Arrow(route) for link, route in self.arrows.items() if link not in lit]
        bright = [Arrow(self.arrows[link][:: -1 if backward else 1], LIT, 3) for link in lit]
        return [*plain, *self.boxes.values(), *bright]


def label(v: Tensor, names: Names) -> str:
    is_input = v.owner is None and graphs.literal(v) is None
    return names[v] if is_input else f"{names[v]} = {graphs.infix(v, names)}"


def lay_out(
    texts: dict[Tensor, list[str]], results: Sequence[Tensor], forms: Sequence[list[list[int]]]
) -> Layout:
    """The first layout that fits a screen, or else the nearest.

    A form says which texts share each line of a box.
    """
    widths = {v: [width_of(text) for text in own] for v, own in texts.items()}
    layouts = []
    for form, way in itertools.product(forms, RANK_GAPS):
        layouts.append(_layout(widths, results, form, way))
        if layouts[-1].scale >= 1:
            break
    return max(layouts, key=lambda layout: layout.scale)


def _layout(
    widths: dict[Tensor, list[float]], results: Sequence[Tensor], form: list[list[int]], way: str
) -> Layout:
    ids = {v: str(i) for i, v in enumerate(widths)}
    levels = dict[Tensor, int]()
    slots: dict[Tensor, list[tuple[float, float]]] = {}
    links = [(u, v) for v in widths for u in dict.fromkeys(graphs.operands(v)) if u in ids]
    lines = [
        f"rankdir={way} nodesep=0.14 ranksep={RANK_GAPS[way]}",
        'node[shape=box fixedsize=true label=""]',
    ]
    sizes = {}
    for v, own in widths.items():
        levels[v] = 1 + max((levels.get(u, 0) for u in graphs.operands(v)), default=0)
        starts = [np.cumsum([PAD, *(own[i] + GAP if own[i] else 0 for i in line)]) for line in form]
        rows = [row for row in starts if row[-1] > PAD]
        slots[v] = [(x, (k + 1) * LINE - 1) for k, row in enumerate(starts) for x in row[:-1]]
        sizes[v] = np.array([max(row[-1] for row in starts) - GAP + PAD, len(rows) * LINE + PAD])
        lines.append("{} [width={:.3f} height={:.3f}]".format(ids[v], *sizes[v] / 72))
    routed = [(u, v) for u, v in links if levels[v] - levels[u] <= LONGEST_EDGE]
    lines += [f"{ids[u]} -> {ids[v]} [arrowhead=none]" for u, v in routed]
    with _graphviz:
        graph = pygraphviz.AGraph("digraph {" + "\n".join(lines) + "}")
        plain = [
            row.split() for row in graph.draw(format="plain", prog="dot").decode().splitlines()
        ]
        graph.close()

    width, height = 72 * np.array(plain[0][2:4], float)

    def points(words: list[str]) -> Array:
        return np.array(words, float).reshape(-1, 2) * [72, -72] + [MARGIN, MARGIN + height]

    centres = {row[1]: points(row[2:4])[0] for row in plain if row[0] == "node"}
    routes = {(r[1], r[2]): points(r[4 : 4 + 2 * int(r[3])]) for r in plain if r[0] == "edge"}
    boxes, arrows = {}, {}
    for v, size in sizes.items():
        fill = _SHARED if isinstance(v, SharedVariable) else _STEP if v.owner else _INPUT
        x, y = centres[ids[v]] - size / 2
        across, down = size
        boxes[v] = box = Box(x, y, across, down, _OUTPUT if v in results else fill)
        slots[v] = [(box.x + x, box.y + y) for x, y in slots[v]]
    for u, v in links:
        ends = np.linspace(centres[ids[u]], centres[ids[v]], 4)
        arrows[u, v] = _curve(routes.get((ids[u], ids[v]), ends))
    return Layout(width + 2 * MARGIN, height + 2 * MARGIN, boxes, arrows, slots)


def _curve(controls: Array) -> Array:
    """Points along Graphviz's cubic Bézier curves."""
    t = np.linspace(0, 1, 6)[:, None]
    weights = np.hstack([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3])
    return np.vstack([weights @ controls[i : i + 4] for i in range(0, len(controls) - 1, 3)])


def picture_of(
    names: Names,
    results: Sequence[Tensor],
    shapes: Mapping[Tensor, Sequence[object]],
    lit: Sequence[Link] = (),
) -> Picture:
    """Each node with its formula and its shape. The edges in `lit` stand out."""
    if len(names) > MOST_BOXES:
        raise ValueError(f"This graph has {len(names):,} boxes, and the limit is {MOST_BOXES:,}.")
    texts, listing = {}, []
    for v in names:
        shape = " × ".join(str(size) for size in shapes[v] if str(size) != "1") or "scalar"
        shape = {"?": "vector", "? × ?": "matrix"}.get(shape, shape)
        texts[v] = [brief(text := label(v, names), LONGEST_LABEL), shape]
        listing += [text] if text != names[v] else []
    layout = lay_out(texts, results, [[[0], [1]], [[0, 1]]])
    drawn = layout.shapes(lit, backward=True)
    drawn += [layout.boxes[v]._replace(stroke=LIT, weight=2) for link in lit for v in link]
    for v, (formula, shape) in texts.items():
        drawn += [Text(*layout.slots[v][0], formula), Text(*layout.slots[v][1], shape, GREY, 11)]
    return Picture(layout.width, layout.height, drawn, "\n".join(listing or names.values()))


def draw_graph(expression: Tensor | Sequence[Tensor], *, optimise: bool = False) -> Picture:
    """Draw a graph, with inputs blue, shared variables yellow and results green.

    Broadcasts, casts and shape arithmetic are folded away, and constants stand in the labels.

    Args:
        expression: any PyTensor expression, or a list of them.
        optimise: whether to draw it after PyTensor's rewrites.

    >>> x, y, z = pt.dscalars("x", "y", "z")
    >>> tl.draw_graph((x + y) * z)
    v1 = x + y
    v2 = v1 × z
    """
    outputs = graphs.expressions(expression)
    titles = [v.name for v in outputs]
    if optimise:
        outputs = graphs.rewritten(outputs, clone=True)
    results = {graphs.core(v): title for v, title in zip(outputs, titles, strict=True)}
    names = graphs.names(outputs) | {v: title for v, title in results.items() if title}
    return picture_of(names, list(results), graphs.dimensions(outputs))
