"""The derivation of a cost's gradient as maths, read off the loss's own graph."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy
from pytensor.graph import ancestors
from pytensor.graph.traversal import toposort
from sympy.printing.latex import LatexPrinter
from sympy.printing.str import StrPrinter

from ..backend.formula import Z
from ..backend.tracing import penalty_formula, trace_loss
from ..costs import Loss, Tensor, cross_entropy
from ..model import Model
from .algebra import SYMBOLS, in_exponentials, slope_of, tidy, to_sympy, z


class Line(NamedTuple):
    latex: str
    text: str


@dataclass(repr=False, eq=False)
class Derivation:
    """`slope` and `curvature` are SymPy expressions in z and y. `latex` is the whole argument."""

    slope: Any
    curvature: Any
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


def _ordered(expression: Any) -> Any:
    """σ(z) − y rather than −y + σ(z), which is how SymPy would sort it."""
    return sorted(expression.as_ordered_terms(), key=lambda t: t.could_extract_minus_sign())


class _Latex(LatexPrinter):
    def _as_ordered_terms(self, expression: Any, order: Any = None) -> Any:
        return _ordered(expression)


class _Text(StrPrinter):
    def _as_ordered_terms(self, expression: Any, order: Any = None) -> Any:
        return _ordered(expression)


def _tex(expression: Any) -> str:
    return _Latex().doprint(expression)


def _text(expression: Any) -> str:
    text = _Text().doprint(expression)
    for name, sign in {
        "sigma": "σ",
        "Phi": "Φ",
        "phi": "φ",
        "ell": "ℓ",
        "u_": "u",
        "-": "−",
    }.items():
        text = text.replace(name, sign)
    return text


def derive(model: Model | Loss = cross_entropy) -> Derivation:
    """From a model or a loss: the chain rule's factors, their product, the gradient and Hessian."""
    model = model if isinstance(model, Model) else Model(model)
    graph = trace_loss(model.loss)
    factors, product = _chain(graph)
    raw = to_sympy(slope_of(graph), SYMBOLS)
    slope = tidy(raw)
    curvature = tidy(to_sympy(slope_of(slope_of(graph)), SYMBOLS))
    by_row = r"\frac{\partial \ell}{\partial z}"
    return Derivation(
        in_exponentials(slope),
        in_exponentials(curvature),
        {
            "One row's loss, step by step, with each step's local derivatives": factors,
            "The chain rule: multiply along each path from the loss to z, and add the paths": [
                Line(f"{by_row} &= {product.latex}", f"∂ℓ/∂z = {product.text}"),
                *(
                    Line(f"&= {_tex(e)}", f"      = {_text(e)}")
                    for e in dict.fromkeys([raw, slope])
                ),
            ],
            "The same again for the second derivative": [
                Line(
                    rf"\frac{{\partial^2 \ell}}{{\partial z^2}} &= {_tex(curvature)}",
                    f"∂²ℓ/∂z² = {_text(curvature)}",
                )
            ],
            "All rows at once, where z = Xθ": _whole_cost(model, slope, curvature),
        },
    )


def _chain(graph: Tensor) -> tuple[list[Line], Line]:
    """A line for each node that depends on z, and the sum over paths of their factors."""
    steps = [node for node in toposort([graph]) if Z in set(ancestors(node.outputs))]
    symbols = SYMBOLS | {n.outputs[0]: sympy.Symbol(f"u_{i}") for i, n in enumerate(steps, 1)}
    symbols[graph] = sympy.Symbol("ell")
    lines, paths = [], {Z: [Line("", "")]}
    for node in steps:
        out, moving = node.outputs[0], [v for v in dict.fromkeys(node.inputs) if v in paths]
        # On inputs of its own, `grad` gives this step's derivatives and no other's.
        loose = {v: v.type() for v in moving}
        local = node.op(*(loose.get(v, v) for v in node.inputs))
        inner = SYMBOLS | {new: symbols[v] for v, new in loose.items()}
        name, value = symbols[out], to_sympy(local, inner)
        latex, text, paths[out] = (
            f"{_tex(name)} &= {_tex(value)}",
            f"{_text(name)} = {_text(value)}",
            [],
        )
        for v in moving if out.dtype == "float64" else []:
            partial = to_sympy(slope_of(local, loose[v]), inner)
            top, bottom = name, symbols[v]
            factor = Line(
                rf"\frac{{\partial {_tex(top)}}}{{\partial {_tex(bottom)}}}",
                f"∂{_text(top)}/∂{_text(bottom)}",
            )
            latex += f" & {factor.latex} &= {_tex(partial)}"
            text += f",  {factor.text} = {_text(partial)}"
            paths[out] += [
                Line(factor.latex + p.latex, f"{factor.text} {p.text}".strip()) for p in paths[v]
            ]
        paths[out] = paths[out][:7]
        lines.append(Line(latex, text))
    shown = paths[graph][:6] + [Line(r"\cdots", "…")] * (len(paths[graph]) > 6)
    return lines, Line(
        r" \\ &\quad + ".join(p.latex for p in shown), " + ".join(p.text for p in shown)
    )


def _whole_cost(model: Model, slope: Any, curvature: Any) -> list[Line]:
    scores, w = sympy.Symbol("Xθ"), sympy.Symbol("w")
    r, h = (e.xreplace({z: scores}) if sympy.count_ops(e) < 8 else e for e in (slope, curvature))
    pull, bend = Line(r"\nabla P(w)", "∇P(w)"), Line(r"\nabla^2 P(w)", "∇²P(w)")
    if term := penalty_formula(model.penalty).term:
        derivatives = slope_of(term.written), slope_of(slope_of(term.written))
        first, second = (tidy(to_sympy(graph, {Z: w}), 50_000) for graph in derivatives)
        pull = Line("w", "w") if first == w else _bracket(first)
        bend = Line("I", "I") if second == 1 else _diagonal(second)
    data, weights = _bracket(r), _diagonal(h)
    mean, plus = r"\frac{1}{m} X^\top", r"+ \frac{\lambda}{m}"
    which = Line(
        r"w &= (\theta_1, \theta_2, \dots) \quad \text{(the intercept gets no penalty)}",
        "w = (θ₁, θ₂, …): the intercept gets no penalty",
    )
    lines = [
        Line(
            rf"\nabla J &= {mean} {data.latex} {plus} {pull.latex}",
            f"∇J = Xᵀ{data.text}/m + λ/m · {pull.text}",
        ),
        Line(
            rf"\nabla^2 J &= {mean} {weights.latex} X {plus} {bend.latex}",
            f"∇²J = Xᵀ {weights.text} X/m + λ/m · {bend.text}",
        ),
        which if model.intercept else Line(r"w &= \theta", "w = θ"),
    ]
    return [line._replace(latex=line.latex.replace("Xθ", r"X\theta")) for line in lines]


def _bracket(expression: Any) -> Line:
    return Line(rf"\left({_tex(expression)}\right)", f"({_text(expression)})")


def _diagonal(expression: Any) -> Line:
    latex, text = _bracket(expression)
    return Line(r"\operatorname{diag}" + latex, "diag" + text)
