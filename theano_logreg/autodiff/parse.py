"""Read a formula in z and y from text or from SymPy. Nothing in it is ever run as code."""

import ast
import functools
import math
import operator
import re
from collections.abc import Callable

import pytensor.tensor as pt
import sympy

from ..backend.formula import Y, Z
from ..backend.rewrites import constant
from ..costs import Tensor

LONGEST = 2000  # characters
_VALUES = {"z": Z, "y": Y, "h": pt.sigmoid(Z), "pi": constant(math.pi), "e": constant(math.e)}
_VALUES["E"] = _VALUES["e"]
_UNARY = "exp expm1 log log1p log2 log10 sqrt abs sign sigmoid softplus erf erfc erfcx square"
_UNARY += " sin cos tan sinh cosh tanh arcsin arccos arctan arcsinh arctanh"
_OTHERS = "maximum minimum power switch where clip logaddexp eq neq lt le gt ge"
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    name: getattr(pt, name) for name in f"{_UNARY} {_OTHERS}".split()
}
_ALIASES = {"sigma": "sigmoid", "expit": "sigmoid", "ln": "log", "max": "maximum", "min": "minimum"}
_ALIASES |= {"pow": "power", "equality": "eq", "unequality": "neq", "sgn": "sign"}
_ALIASES |= {
    "strictlessthan": "lt",
    "lessthan": "le",
    "strictgreaterthan": "gt",
    "greaterthan": "ge",
}
_ALIASES |= {name.replace("arc", "a"): name for name in _FUNCTIONS if "arc" in name}
_FUNCTIONS |= {alias: _FUNCTIONS[name] for alias, name in _ALIASES.items()}
_FUNCTIONS["Phi"] = lambda x: pt.erfc(-x / math.sqrt(2)) / 2
_FUNCTIONS["phi"] = lambda x: pt.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)
_FUNCTIONS["heaviside"] = lambda x, at_zero=0.5: pt.switch(pt.eq(x, 0), at_zero, 1.0 * (x > 0))
_OPERATORS: dict[type, Callable[..., Tensor]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.USub: pt.neg,
    ast.UAdd: pt.identity,
    ast.Lt: pt.lt,
    ast.LtE: pt.le,
    ast.Gt: pt.gt,
    ast.GtE: pt.ge,
    ast.Eq: pt.eq,
    ast.NotEq: pt.neq,
    sympy.Add: operator.add,
    sympy.Mul: operator.mul,
    sympy.Max: pt.maximum,
    sympy.Min: pt.minimum,
    sympy.And: operator.mul,
    sympy.Or: pt.maximum,
}
_SIGNS = {
    "^": "**",
    "−": "-",
    "×": "*",
    "·": "*",
    "σ": "sigma",
    "²": "**2",
    "π": "pi",
    "Φ": "Phi",
    "φ": "phi",
}
_SIDE_BY_SIDE = re.compile(r"(?<![\w.])([\d.]+|[zyh])\s*(?![eE][-+]?\d)[(a-zA-Z]|\)\s*[(\w]")


def _power(base: Tensor, exponent: Tensor) -> Tensor:
    return pt.exp(exponent) if base is _VALUES["e"] else base**exponent


def _apply(name: str, operands: list[Tensor]) -> Tensor:
    if (function := _FUNCTIONS.get(name) or _FUNCTIONS.get(name.lower())) is None:
        raise ValueError(f"{name} is not a function that I know, as exp, log and sigmoid are.")
    if len(operands) != 1 and name in _UNARY.split():  # PyTensor would take a second as an output
        raise ValueError(f"{name} takes one argument.")
    return function(*operands).astype("float64")


def from_text(text: str) -> Tensor:
    if len(text) > LONGEST:
        raise ValueError(f"It has {len(text):,} characters, and the limit is {LONGEST:,}.")
    text = re.sub(r"\b(np|pt|math|numpy)\.", "", text.translate(str.maketrans(_SIGNS))).strip()
    for gap in _SIDE_BY_SIDE.finditer(text):
        if not re.match(r"\w\w", text[gap.start() :]) or gap[0][0].isdigit():
            raise ValueError(f"A * is missing in {gap[0]!r}: write products out, as in 2*(h - y).")
    return _from_node(ast.parse(text, mode="eval").body)


def _from_node(node: ast.expr) -> Tensor:
    match node:
        case ast.Constant(int() | float() as value):
            return constant(float(value))
        case ast.Name(name) if name in _VALUES:
            return _VALUES[name]
        case ast.Name(name):
            raise ValueError(
                f"It has the name {name}, but the names are z, y and h, which is σ(z)."
            )
        case ast.BinOp(left, ast.Pow(), right):
            return _power(_from_node(left), _from_node(right))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
            type(op) in _OPERATORS
        ):
            return _OPERATORS[type(op)](_from_node(left), _from_node(right)).astype("float64")
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_from_node(operand))
        case ast.Call(ast.Name(name), operands, []):
            return _apply(name, [_from_node(operand) for operand in operands])
    raise ValueError(f"It has {ast.unparse(node)[:40]!r}, which is not arithmetic.")


def from_sympy(expression: sympy.Basic) -> Tensor:
    if expression.is_Symbol:
        return _from_node(ast.Name(expression.name))
    if expression.is_Atom:
        return constant(float(bool(expression) if expression.is_Boolean else expression))
    if isinstance(expression, sympy.Piecewise):
        result = constant(math.nan)
        for value, condition in reversed(expression.args):
            chosen = from_sympy(value)
            result = (
                chosen
                if condition == sympy.true
                else pt.switch(from_sympy(condition), chosen, result)
            )
        return result
    operands = [from_sympy(part) for part in expression.args]
    if expression.func in _OPERATORS:
        return functools.reduce(_OPERATORS[expression.func], operands)
    return _apply(expression.func.__name__, operands)
