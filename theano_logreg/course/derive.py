"""The maths of a model's gradient, and a check of a learner's own derivative."""

from __future__ import annotations

import sympy

from ..autodiff.algebra import in_exponentials, tidy, to_sympy, z
from ..autodiff.derivation import Derivation, Line, derivation_of, line
from ..autodiff.prove import Derivative, Proof, prove
from ..backend.capture import loss_formula, penalty_formula
from ..backend.formula import Z, slope_of
from ..costs import Loss, Tensor, cross_entropy
from ..model import Model

SHORT = 8  # operations: a formula with fewer is written with Xθ in it, and a longer with z


def check_derivative(answer: Derivative, model: Model | Loss = cross_entropy) -> Proof:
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
    slope, curvature = (
        f.xreplace({z: sympy.Symbol(r"X\theta")}) if sympy.count_ops(f) < SHORT else f
        for f in (row.slope, row.curvature)
    )
    pull, bend = _penalty(model)
    return [
        line("∇J &= 1/m · Xᵀ({}) + λ/m · {}", slope, pull),
        line("∇²J &= 1/m · Xᵀ diag({}) X + λ/m · {}", curvature, bend),
    ]


def _penalty(model: Model) -> tuple[Line, Line]:
    """Its gradient and Hessian, over all of θ: the intercept's entries are 0."""
    first = int(model.intercept)
    term = penalty_formula(model.penalty).term
    if term is None:
        of = "P(θ₁, θ₂, …)" if first else "P(θ)"
        return line(f"∇{of}"), line(f"∇²{of}")

    def entries(graph: Tensor) -> Line:
        formula = tidy(to_sympy(graph, {Z: (w := sympy.Symbol("w"))}), 50_000)
        each = (formula.subs(w, sympy.Symbol(f"theta_{j}")) for j in (first, first + 1))
        return line("(0, {}, {}, …)" if first else "({}, {}, …)", *each)

    slope = slope_of(term.written)
    return entries(slope), line("diag{}", entries(slope_of(slope)))
