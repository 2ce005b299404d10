"""The maths of a model's gradient, and a check of a learner's own derivative."""

from __future__ import annotations

import sympy
from sympy import Expr

from ..autodiff.algebra import in_exponentials, tidy, to_sympy, z
from ..autodiff.derivation import Derivation, Line, derivation_of, written
from ..autodiff.prove import Answer, Proof, prove
from ..backend.capture import loss_formula, penalty_formula
from ..backend.formula import Z, slope_of
from ..costs import Loss, cross_entropy
from ..model import Model

SHORT = 8  # operations: a formula with fewer is written with Xθ in it, and a longer with z


def check_derivative(answer: Answer, model: Model | Loss = cross_entropy) -> Proof:
    """Prove or refute that an answer is the derivative ∂loss/∂z, at y = 0 and at y = 1.

    Args:
        answer: text in z, y and h = σ(z), which is read and never run; a SymPy expression; or a
            function of (z, y) written with pytensor.tensor.
        model: a `Model` or a loss.

    >>> tl.check_derivative("1 / (1 + e^-z) - y").verdict
    'proved'
    """
    loss = model.loss if isinstance(model, Model) else model
    return prove(answer, slope_of(loss_formula(loss).written))


def derive(model: Model | Loss = cross_entropy) -> Derivation:
    """The chain rule's factors, their product, the gradient and the Hessian, as maths.

    Args:
        model: a `Model` or a loss.

    >>> tl.derive(tl.cross_entropy).slope
    -y + 1/(1 + exp(-z))
    """
    model = model if isinstance(model, Model) else Model(model)
    row = derivation_of(loss_formula(model.loss).written)
    sections = row.sections | {"All rows at once, where z = Xθ": _whole_cost(model, row)}
    return Derivation(in_exponentials(row.slope), in_exponentials(row.curvature), sections)


def _whole_cost(model: Model, row: Derivation) -> list[Line]:
    def in_scores(formula: Expr) -> Line:
        short = sympy.count_ops(formula) < SHORT
        latex, text = written(formula.xreplace({z: sympy.Symbol("Xθ")}) if short else formula)
        return Line(rf"\left({latex}\right)".replace("Xθ", r"X\theta"), f"({text})")

    (r, h), (pull, bend) = map(in_scores, (row.slope, row.curvature)), _penalty(model)
    mean, plus = r"\frac{1}{m} X^\top", r"+ \frac{\lambda}{m}"
    return [
        Line(
            rf"\nabla J &= {mean} {r.latex} {plus} {pull.latex}",
            f"∇J = Xᵀ{r.text}/m + λ/m · {pull.text}",
        ),
        Line(
            rf"\nabla^2 J &= {mean} \operatorname{{diag}}{h.latex} X {plus} {bend.latex}",
            f"∇²J = Xᵀ diag{h.text} X/m + λ/m · {bend.text}",
        ),
    ]


def _penalty(model: Model) -> tuple[Line, Line]:
    """Its gradient and Hessian, over all of θ: the intercept's entries are 0."""
    first, term = int(model.intercept), penalty_formula(model.penalty).term
    if term is None:
        of = (
            Line(r"P(\theta_1, \theta_2, \dots)", "P(θ₁, θ₂, …)")
            if first
            else Line(r"P(\theta)", "P(θ)")
        )
        return Line(rf"\nabla_\theta {of.latex}", f"∇{of.text}"), Line(
            rf"\nabla_\theta^2 {of.latex}", f"∇²{of.text}"
        )

    def entries(graph: object) -> Line:
        w = sympy.Symbol("w")
        formula = tidy(to_sympy(graph, {Z: w}), 50_000)
        each = [written(formula.subs(w, sympy.Symbol(f"theta_{j}"))) for j in (first, first + 1)]
        latex, text = (
            ", ".join(parts) for parts in zip(*[Line("0", "0")][:first], *each, strict=True)
        )
        for j, digit in enumerate("₀₁₂"):
            text = text.replace(f"theta_{j}", f"θ{digit}")
        return Line(rf"\left({latex}, \dots\right)", f"({text}, …)")

    bend = entries(slope_of(slope_of(term.written)))
    return entries(slope_of(term.written)), Line(
        r"\operatorname{diag}" + bend.latex, "diag" + bend.text
    )
