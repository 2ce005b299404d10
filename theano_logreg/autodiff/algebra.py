"""PyTensor's scalar graphs in SymPy, and simplification that is sure to end."""

import contextlib
import inspect
import itertools
import math
import sys
from collections.abc import Callable, Iterator
from fractions import Fraction
from types import FrameType

import sympy
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from sympy import Expr

from ..backend.formula import Y, Z
from ..backend.rewrites import op_class
from ..costs import Tensor

LARGEST_DENOMINATOR = 1000  # of a fraction that someone would type
SIMPLE_RANGE = 1e-4, 1e4  # outside it, a number is a guard or a limit, and stays a float
ROUNDING = 1e-14  # what a root and a factor of π can add to a float's error

z, y = sympy.symbols("z y", real=True)
SYMBOLS = {Z: z, Y: y}
sigma, softplus, Phi, phi = (sympy.Function(name) for name in ("sigma", "softplus", "Phi", "phi"))
_NORMAL = {  # the normal distribution's own names for these
    sympy.erf(z / sympy.sqrt(2)): 2 * Phi(z) - 1,
    **{sympy.exp(-k * z**2 / 2): (sympy.sqrt(2 * sympy.pi) * phi(z)) ** k for k in (1, 2)},
}


def _indicator(relation: Callable[..., Expr]) -> Callable[..., Expr]:
    return lambda a, b: sympy.Piecewise((1, relation(a, b)), (0, True))


_OPERATIONS: dict[str, Callable[..., Expr]] = {
    "Add": sympy.Add,
    "Mul": sympy.Mul,
    "Sub": lambda a, b: a - b,
    "TrueDiv": lambda a, b: a / b,
    "Pow": lambda a, b: a**b,
    "Neg": lambda a: -a,
    "Sqr": lambda a: a**2,
    "Reciprocal": lambda a: 1 / a,
    "Second": lambda a, b: b,
    "Cast": lambda a: a,
    "Identity": lambda a: a,
    "Sigmoid": sigma,
    "Softplus": softplus,
    "Log1p": lambda a: sympy.log(1 + a),
    "Expm1": lambda a: sympy.exp(a) - 1,
    "Log1mexp": lambda a: sympy.log(1 - sympy.exp(a)),
    "Log2": lambda a: sympy.log(a, 2),
    "Log10": lambda a: sympy.log(a, 10),
    "Erfc": lambda a: 1 - sympy.erf(a),
    "Abs": sympy.Abs,
    "Maximum": sympy.Max,
    "Minimum": sympy.Min,
    "AND": sympy.Mul,
    "OR": sympy.Max,
    "Clip": lambda a, low, high: sympy.Min(sympy.Max(a, low), high),
    "Switch": lambda test, a, b: sympy.Piecewise((a, sympy.Ne(test, 0)), (b, True)),
    **{name.upper(): _indicator(getattr(sympy, name)) for name in ("Lt", "Gt", "Le", "Ge", "Eq")},
    "Erfcx": lambda a: sympy.exp(a**2) * (1 - sympy.erf(a)),
    "NEQ": _indicator(sympy.Ne),
}


def apply(name: str, arguments: list[Expr]) -> Expr:
    """An operation that SymPy does not know stays as a function of that name."""
    plain = name.lower().replace("arc", "a")
    return (_OPERATIONS.get(name) or getattr(sympy, plain, sympy.Function(plain)))(*arguments)


def exact(value: float) -> Expr:
    """The fraction, or the root of one with or without π, that a float was meant to be."""
    if math.isfinite(value) and SIMPLE_RANGE[0] < abs(value) < SIMPLE_RANGE[1]:
        forms = [(1, 0), (2, 0), (1, 1), (1, -1), (2, 1), (2, -1)]
        for power, pi in forms:
            rest = abs(value) ** power / math.pi**pi
            fraction = Fraction(rest).limit_denominator(LARGEST_DENOMINATOR)
            if abs(fraction - rest) < ROUNDING * rest:
                root = sympy.root(sympy.Rational(fraction) * sympy.pi**pi, power)
                return root if value > 0 else -root
    return sympy.Float(value, 15) if value else sympy.S.Zero


def to_sympy(graph: Tensor, symbols: dict[Tensor, Expr]) -> Expr:
    """`symbols` stand for the graph's inputs, or for any of its nodes."""
    found = dict(symbols)

    def of(v: Tensor) -> Expr:
        return exact(float(v.data)) if isinstance(v, Constant) else found[v]

    for node in toposort([graph], blockers=list(symbols)):
        if (out := node.outputs[0]) not in found:
            found[out] = apply(op_class(out), [of(v) for v in node.inputs])
    return of(graph)


class _TooMuchWork(BaseException):
    """Not an Exception, which SymPy would sometimes swallow."""


@contextlib.contextmanager
def at_most(calls: int) -> Iterator[None]:
    """Leave the block quietly after so many calls into SymPy, which makes about 500,000 a second.

    Unlike a clock, a count gives the same answer on a slow or busy machine.
    """
    made = itertools.count()
    previous = sys.getprofile()

    def watch(frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event != "call" or "sympy" not in code.co_filename:
            return
        # Python ignores an exception in a generator that is being closed, and drops this hook.
        if next(made) > calls and not code.co_flags & inspect.CO_GENERATOR:
            raise _TooMuchWork

    sys.setprofile(watch)
    try:
        yield
    except _TooMuchWork, sympy.PolynomialError, RecursionError:
        pass
    finally:
        sys.setprofile(previous)


def _expandable(expression: Expr) -> Expr:
    """The expression, unless it has a power that SymPy would expand in one endless call."""
    for power in expression.atoms(sympy.Pow):
        _terms(power)
    return expression


def _terms(expression: Expr) -> int:
    """At most how many terms an expression has, once it is multiplied out."""
    if expression.is_Add or expression.is_Mul:
        return (sum if expression.is_Add else math.prod)(map(_terms, expression.args))
    if not (expression.is_Pow and expression.exp.is_Rational):
        return 1
    base = _terms(expression.base)
    power = int(abs(expression.exp))
    if base > 1 and (power > 200 or math.comb(base + power - 1, power) > 100_000):
        raise _TooMuchWork
    return math.comb(base + power - 1, power)


def in_exponentials(expression: Expr) -> Expr:
    """The same, in functions that SymPy can evaluate."""
    expression = expression.replace(Phi, lambda a: (1 + sympy.erf(a / sympy.sqrt(2))) / 2)
    expression = expression.replace(
        phi, lambda a: sympy.exp(-(a**2) / 2) / sympy.sqrt(2 * sympy.pi)
    )
    expression = expression.replace(sigma, lambda a: 1 / (1 + sympy.exp(-a)))
    expression = expression.replace(softplus, lambda a: sympy.log(1 + sympy.exp(a)))
    return expression.replace(sympy.tanh, lambda a: 2 / (1 + sympy.exp(-2 * a)) - 1)


def tidy(expression: Expr, calls: int = 200_000) -> Expr:
    """The shortest of a few equal forms. SymPy's `simplify` can run for minutes."""
    expression = expression.xreplace(_NORMAL) if expression.has(sympy.erf) else expression
    h = sigma(z)
    forms = [expression]
    with at_most(calls):
        with_h = expression.xreplace({sigma(-z): 1 - h, softplus(-z): softplus(z) - z})
        odds = {sympy.exp(k * z): (h / (1 - h)) ** k for k in (-2, -1, 1, 2)}
        for form in dict.fromkeys([with_h, with_h.xreplace(odds)]):
            # With each function hidden behind a symbol, this is only the algebra of polynomials.
            hidden = {f: sympy.Dummy() for f in sympy.ordered(form.atoms(sympy.Function))}
            factored = sympy.factor(_expandable(form.xreplace(hidden)))
            forms.append(factored.xreplace({symbol: f for f, symbol in hidden.items()}))
    return _as_in_books(min(reversed(forms), key=lambda form: len(str(form))))


def _as_in_books(product: Expr) -> Expr:
    """(σ − y)·σ·(1 − σ), where SymPy prefers (y − σ)·σ·(σ − 1)."""
    factors = []
    sign = 1
    for factor in sympy.Mul.make_args(product):
        base, power = factor.as_base_exp()
        if power.is_Integer and any(base in (p - 1, y - p) for p in (sigma(z), Phi(z))):
            factor = (-base) ** power
            sign = sign * (-1) ** power
        factors.append(factor)
    return sympy.Mul(sign, *factors)


def is_zero(expression: Expr) -> bool:
    """True only with a proof: the expression cancels as a ratio of polynomials in its atoms."""
    with at_most(200_000):
        plain = in_exponentials(
            expression.rewrite(sympy.cosh, sympy.exp).rewrite(sympy.sinh, sympy.exp)
        )
        flip = {sympy.log(1 + sympy.exp(-z)): sympy.log(1 + sympy.exp(z)) - z}
        numerator = sympy.numer(sympy.together(plain.xreplace(flip)))
        return bool(sympy.expand(_expandable(numerator)) == 0)
    return False
