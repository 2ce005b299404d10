"""The derivation of a loss's derivatives as maths, read off its own graph."""

from dataclasses import dataclass
from typing import NamedTuple

import sympy
from pytensor.graph import ancestors
from pytensor.graph.traversal import toposort
from sympy import Expr
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from ..backend.formula import Y, Z, slope_of
from ..costs import Tensor
from .algebra import SYMBOLS, tidy, to_sympy
from .circuit import cut_loose

MOST_PATHS = 6  # that are written out
_SIGNS = {"sigma": "σ", "Phi": "Φ", "phi": "φ", "ell": "ℓ", "u_": "u", "-": "−"}


class Line(NamedTuple):
    latex: str
    text: str


@dataclass(repr=False, eq=False)
class Derivation:
    """`slope` and `curvature` are SymPy expressions in z and y. `latex` is the whole argument."""

    slope: Expr
    curvature: Expr
    sections: dict[str, list[Line]]

    @property
    def latex(self) -> str:
        return "\n\n".join(
            f"**{title}**\n\n$$\\begin{{aligned}}\n"
            + " \\\\\n".join(line.latex for line in lines)
            + "\n\\end{aligned}$$"
            for title, lines in self.sections.items()
        )

    def __repr__(self) -> str:
        return "\n".join(
            "\n  ".join([title, *(line.text for line in lines)])
            for title, lines in self.sections.items()
        )

    def _repr_markdown_(self) -> str:
        return self.latex


def _ordered(expression: Expr) -> list[Expr]:
    """σ(z) − y rather than −y + σ(z), which is how SymPy would sort it."""
    return sorted(expression.as_ordered_terms(), key=lambda t: t.could_extract_minus_sign())


class _Latex(LatexPrinter):
    def _as_ordered_terms(self, expression: Expr, order: object = None) -> list[Expr]:
        return _ordered(expression)


class _Text(StrPrinter):
    def _as_ordered_terms(self, expression: Expr, order: object = None) -> list[Expr]:
        return _ordered(expression)


def written(expression: Expr) -> Line:
    text = _Text().doprint(expression)
    for name, sign in _SIGNS.items():
        text = text.replace(name, sign)
    return Line(_Latex().doprint(expression), text)


def derivation_of(loss: Tensor) -> Derivation:
    """For a graph of the scalars `Z` and `Y`."""
    factors, product = _chain(loss)
    raw = to_sympy(slope_of(loss), SYMBOLS)
    slope, curvature = tidy(raw), tidy(to_sympy(slope_of(slope_of(loss)), SYMBOLS))
    first = [
        Line(rf"\frac{{\partial \ell}}{{\partial z}} &= {product.latex}", f"∂ℓ/∂z = {product.text}")
    ]
    first += [
        Line(f"&= {e.latex}", f"      = {e.text}")
        for e in map(written, dict.fromkeys([raw, slope]))
    ]
    latex, text = written(curvature)
    second = [Line(rf"\frac{{\partial^2 \ell}}{{\partial z^2}} &= {latex}", f"∂²ℓ/∂z² = {text}")]
    sections = {
        "One row's loss, step by step, with each step's local derivatives": factors,
        "The chain rule: multiply along each path from the loss to z, and add the paths": first,
        "The same again for the second derivative": second,
    }
    return Derivation(slope, curvature, sections)


def _chain(loss: Tensor) -> tuple[list[Line], Line]:
    """A line for each node that depends on z, and the sum over paths of their factors."""
    steps = [node.outputs[0] for node in toposort([loss]) if Z in set(ancestors(node.outputs))]
    symbols = SYMBOLS | {v: sympy.Symbol(f"u_{i}") for i, v in enumerate(steps, 1)}
    symbols[loss] = sympy.Symbol("ell")
    lines, paths = [], {Z: [Line("", "")]}
    for v in steps:
        local, loose = cut_loose(v, paths, fold=False)
        inner = {new: symbols[v.owner.inputs[i]] for i, new in loose.items()} | {Y: SYMBOLS[Y]}
        name, value, paths[v] = written(symbols[v]), written(to_sympy(local, inner)), []
        latex, text = f"{name.latex} &= {value.latex}", f"{name.text} = {value.text}"
        for i, new in loose.items() if v.dtype == "float64" else []:
            partial, below = written(to_sympy(slope_of(local, new), inner)), written(inner[new])
            factor = Line(
                rf"\frac{{\partial {name.latex}}}{{\partial {below.latex}}}",
                f"∂{name.text}/∂{below.text}",
            )
            latex += f" & {factor.latex} &= {partial.latex}"
            text += f",  {factor.text} = {partial.text}"
            onward = paths[v.owner.inputs[i]][: MOST_PATHS + 1]
            paths[v] += [
                Line(factor.latex + p.latex, f"{factor.text} {p.text}".strip()) for p in onward
            ]
        lines.append(Line(latex, text))
    shown = paths[loss][:MOST_PATHS] + ([Line(r"\cdots", "…")] if paths[loss][MOST_PATHS:] else [])
    return lines, Line(
        r" \\ &\quad + ".join(p.latex for p in shown), " + ".join(p.text for p in shown)
    )
