"""A PyTensor expression as a picture."""

import functools
import os
import re
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from pytensor.compile import SharedVariable

from ..costs import Tensor
from . import graphs

_INPUT, _SHARED, _STEP, _OUTPUT, _CURRENT = "#d6eaf8", "#fde9b8", "#f4f4f4", "#d4efdf", "#ffb000"


@dataclass(repr=False)
class Picture:
    """An SVG in a notebook, and a listing of the same nodes in a terminal."""

    svg: str
    listing: str

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.svg, encoding="utf-8")

    def __repr__(self) -> str:
        return self.listing

    def _repr_svg_(self) -> str:
        return self.svg


def draw_graph(expression: Any, *, optimise: bool = False) -> Picture:
    """Draw an expression or a list of them, as written or after PyTensor's rewrites.

    Broadcasts, casts and shape arithmetic are folded away, and constants stand in the labels.
    Inputs are blue, shared variables yellow and results green.
    """
    outputs = graphs.expressions(expression)
    titles = [v.name for v in outputs]
    if optimise:
        outputs = graphs.optimised(outputs, clone=True)
    results = {graphs.core(v): title for v, title in zip(outputs, titles, strict=True)}
    names = graphs.names(outputs) | {v: title for v, title in results.items() if title}
    computed = [v for v in names if v.owner or graphs.literal(v)]
    lines = [f"{names[v]} = {graphs.infix(v, names)}" for v in computed]
    # Of the two directions, take the one whose text is larger on a 16:9 screen.
    drawings = [svg(names, list(results), direction) for direction in ("LR", "TB")]
    return Picture(min(drawings, key=_screens), "\n".join(lines or names.values()))


def _screens(drawing: str) -> float:
    width, height = map(float, re.findall(r'(?:width|height)="([\d.]+)pt"', drawing)[:2])
    return max(width / 16, height / 9)


@functools.cache
def _load_fonts() -> None:
    """The first drawing makes the bundled Fontconfig grumble, from C, about the system's files."""
    import pygraphviz

    with open(os.devnull, "w") as nowhere:
        stderr = os.dup(2)
        try:
            os.dup2(nowhere.fileno(), 2)
            pygraphviz.AGraph("digraph { a }").draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def svg(
    names: dict[Tensor, str], results: list[Tensor], direction: str, current: Tensor | None = None
) -> str:
    """The nodes in `names`, each labelled with its formula and its shape."""
    import pygraphviz

    # Its own white ground keeps it legible on a dark theme.
    graph = pygraphviz.AGraph(directed=True, strict=False, rankdir=direction, bgcolor="white")
    graph.graph_attr.update(nodesep=0.15, ranksep=0.22, pad=0.1)
    graph.node_attr.update(shape="box", style="rounded,filled", color="#777777", height=0.3)
    graph.node_attr.update(fontname="Helvetica", fontsize=15, margin="0.12,0.04")
    graph.edge_attr.update(color="#555555", arrowsize=0.7)
    ids = {v: f"n{i}" for i, v in enumerate(names)}
    for v, name in names.items():
        is_input = v.owner is None and graphs.literal(v) is None
        text = name if is_input else f"{name} = {graphs.infix(v, names)}"
        fill = _SHARED if isinstance(v, SharedVariable) else _INPUT if is_input else _STEP
        fill = _CURRENT if v is current else _OUTPUT if v in results else fill
        shape = " × ".join(size for size in graphs.dimensions(v) if size != "1") or "scalar"
        shape = {"?": "vector", "? × ?": "matrix"}.get(shape, shape)
        small = f'<font point-size="11" color="#555555">{shape}</font>'
        label = escape(text, quote=False).replace("\\", "\\\\")
        graph.add_node(ids[v], label=f"<{label}<br/>{small}>", fillcolor=fill)
        graph.add_edges_from((ids[u], ids[v]) for u in graphs.operands(v) if u in ids)
    _load_fonts()
    drawing = graph.draw(format="svg", prog="dot").decode()
    return drawing[drawing.index("<svg") :]
