"""The derivation of a loss's derivatives as maths, read off its own graph."""

import re
from collections.abc import Sequence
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
_SIGNS |= {"theta_0": "θ₀", "theta_1": "θ₁", "theta_2": "θ₂", "X\\theta": "Xθ"}
_COMMANDS = {
    "∂": r"\partial ",
    "∇": r"\nabla ",
    "ℓ": r"\ell ",
    "λ": r"\lambda",
    "θ": r"\theta ",
    "ᵀ": r"^\top ",
    "²": "^2 ",
    "₁": "_1",
    "₂": "_2",
    "·": r"\cdot",
    "…": r"\dots ",
    "(": r"\left(",
    ")": r"\right)",
    "diag": r"\operatorname{{diag}}",
    "\n        &": r"\\ &\quad",
}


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


def line(template: str, *parts: Line | Expr) -> Line:
    """The same maths in LaTeX and as text. In the template, & marks where LaTeX lines up."""
    each = [part if isinstance(part, Line) else written(part) for part in parts]
    latex = re.sub(r"([∂λ1][^\s/]*)/([∂m][^\s/]*)", r"\\frac{{\1}}{{\2}}", template)
    for sign, command in _COMMANDS.items():
        latex = latex.replace(sign, command)
    return Line(
        latex.format(*(part.latex for part in each)),
        template.replace("&", "").format(*(part.text for part in each)),
    )


def joined(separator: str, parts: Sequence[Line | Expr]) -> Line:
    return line(separator.join(["{}"] * len(parts)), *parts)


def derivation_of(loss: Tensor) -> Derivation:
    """For a graph of the scalars `Z` and `Y`."""
    factors, product = _chain(loss)
    raw = to_sympy(slope_of(loss), SYMBOLS)
    slope, curvature = tidy(raw), tidy(to_sympy(slope_of(slope_of(loss)), SYMBOLS))
    first = [line("∂ℓ/∂z &= {}", product)]
    first += [line("      &= {}", form) for form in dict.fromkeys([raw, slope])]
    sections = {
        "One row's loss, step by step, with each step's local derivatives": factors,
        "The chain rule: multiply along each path from the loss to z, and add the paths": first,
        "The same again for the second derivative": [line("∂²ℓ/∂z² &= {}", curvature)],
    }
    return Derivation(slope, curvature, sections)


def _chain(loss: Tensor) -> tuple[list[Line], Line]:
    """A line for each node that depends on z, and the sum over paths of their factors."""
    steps = [node.outputs[0] for node in toposort([loss]) if Z in set(ancestors(node.outputs))]
    symbols = SYMBOLS | {v: sympy.Symbol(f"u_{i}") for i, v in enumerate(steps, 1)}
    symbols[loss] = sympy.Symbol("ell")
    lines = []
    paths = {Z: [list[Line]()]}
    for v in steps:
        local, loose = cut_loose(v, paths, fold=False)
        inner = {new: symbols[v.owner.inputs[i]] for i, new in loose.items()} | {Y: SYMBOLS[Y]}
        parts = [line("{} &= {}", symbols[v], to_sympy(local, inner))]
        paths[v] = []
        for i, new in loose.items() if v.dtype == "float64" else []:
            factor = line("∂{}/∂{}", symbols[v], inner[new])
            parts.append(line("{} &= {}", factor, to_sympy(slope_of(local, new), inner)))
            paths[v] += [[factor, *path] for path in paths[v.owner.inputs[i]][: MOST_PATHS + 1]]
        lines.append(joined(", & ", parts))
    shown = [joined(" ", path) for path in paths[loss][:MOST_PATHS]]
    return lines, joined(
        "\n        &+ ", [*shown, line("…")] if paths[loss][MOST_PATHS:] else shown
    )
