"""exp, log, log1p and tanh without branches or library calls, so that Numba can vectorise them.

They are within 3 units in the last place of NumPy's, over the whole float64 range. Only fused
multiply-adds are allowed: reordering the sums would undo the range reductions.
"""

import math
import operator

import numba
import numpy as np
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.types import Type
from numba.core.typing import Signature
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial
from pytensor.graph import Apply

from ..arguments import Function
from .linker import ufunc
from .rewrites import op_class

type Intrinsic = tuple[Signature, Function]  # its types, and what writes its instructions
type Operands = tuple[ir.Value, ...]

inline = numba.njit(
    fastmath={"contract"},
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)

LN2_HIGH = 0.693145751953125  # few bits, so that its product with an exponent is exact
LN2_LOW = 1.4286068203094173e-06
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
ROUNDER_BITS = 0x4338000000000000
ROOT_HALF_BITS = 0x3FE6A09E667F3BCD


def _shortened(series: list[float], domain: list[float], terms: int) -> tuple[float, ...]:
    """Fewer terms that do as well on the domain, by Chebyshev's economisation. Highest first."""
    short = Polynomial(series).convert(domain, Chebyshev).truncate(terms)
    return tuple(map(float, short.convert(kind=Polynomial).coef[::-1]))


_EXP_TAIL = [1 / math.factorial(k) for k in range(2, 20)]  # (eʳ − 1 − r) / r²
_ATANH_TAIL = [2 / k for k in range(3, 43, 2)]  # (2 atanh(s) − 2s) / s³, in powers of s²
# Each domain is the range of r or s² below. The counts are the fewest that lose no digits, and
# even, as `_polynomial` needs.
EXP_SERIES = _shortened(_EXP_TAIL, [-math.log(2) / 2, math.log(2) / 2], terms=10)
ATANH_SERIES = _shortened(_ATANH_TAIL, [0, (3 - math.sqrt(8)) ** 2], terms=8)
LONG_ATANH_SERIES = _shortened(_ATANH_TAIL, [0, 1 / 9], terms=10)


@intrinsic
def recast(_: object, value: Type) -> Intrinsic:
    """The bits of a float64 as an int64, or the reverse."""
    result = numba.int64 if value == numba.float64 else numba.float64

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Operands
    ) -> ir.Value:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), generate


@inline
def _polynomial(x: float, coefficients: tuple[float, ...]) -> float:
    """Horner's rule on the odd and the even powers at once, which halves the wait for results."""
    odd, even = coefficients[0], coefficients[1]
    for k in range(2, len(coefficients), 2):
        odd, even = odd * (x * x) + coefficients[k], even * (x * x) + coefficients[k + 1]
    return odd * x + even


@inline
def _exp(x: float) -> tuple[float, float, float]:
    """q, a and b, such that eˣ = (1 + q) · a · b."""
    x = 710.0 if x > 710.0 else x
    x = -746.0 if x < -746.0 else x
    rounded = x * (1 / math.log(2)) + ROUNDER
    k = rounded - ROUNDER
    r = (x - k * LN2_HIGH) - k * LN2_LOW  # x = k ln 2 + r
    series = _polynomial(r, EXP_SERIES)
    # 2ᵏ comes in two halves, because at the ends of the range it is not a normal number.
    power = recast(rounded) - ROUNDER_BITS
    half = power >> 1
    first, second = recast((half + 1023) << 52), recast((power - half + 1023) << 52)
    return r + r * r * series, first, second


@inline
def exp(x: float) -> float:
    q, first, second = _exp(x)
    return (1.0 + q) * first * second


@inline
def tanh(x: float) -> float:
    q, first, second = _exp(-2.0 * abs(x))
    less_one = q * (first * second) + (first * second - 1.0)  # keeps its digits near x = 0
    return math.copysign(less_one / (less_one + 2.0), x)


@inline
def _log(x: float, correction: float) -> float:
    subnormal = x < 2.0**-1022
    bits = recast(x * 2.0**54 if subnormal else x)
    power = (bits - ROOT_HALF_BITS) >> 52
    f = recast(bits - (power << 52)) - 1.0  # x = 2ᵏ (1 + f), with 1 + f between √½ and √2
    k = recast(power + ROUNDER_BITS) - (ROUNDER + 54.0 if subnormal else ROUNDER)
    s = f / (2.0 + f)  # log(1 + f) = 2 atanh(s)
    series = _polynomial(s * s, ATANH_SERIES) * (s * s)
    result = k * LN2_HIGH + (f + (k * LN2_LOW + correction - s * (f - series)))
    result = result if x < math.inf else x
    result = -math.inf if x == 0.0 else result
    return math.nan if x < 0.0 else result


@inline
def log(x: float) -> float:
    return _log(x, 0.0)


@inline
def log1p(x: float) -> float:
    u = 1.0 + x
    return _log(u, (x - (u - 1.0)) / u)  # what rounding took from 1 + x


@inline
def small_log1p(x: float) -> float:
    s = x / (2.0 + x)
    return x - s * (x - _polynomial(s * s, LONG_ATANH_SERIES) * (s * s))


@inline
def maximum(a: float, b: float) -> float:
    larger = b if b > a else a  # one instruction, which keeps a NaN in a
    return b if b != b else larger


@inline
def switch(condition: bool, a: float, b: float) -> float:
    return a if condition else b


@inline
def log_normal_cdf(x: float) -> float:
    """Not vectorised, but unlike a call into SciPy it can be cached."""
    if x > -15.0:
        tail = math.erfc(abs(x) / math.sqrt(2)) / 2
        return math.log(tail) if x < 0 else math.log1p(-tail)
    series = 1.0
    for k in range(19, 0, -2):  # the asymptotic series 1 − 1/x² + 3/x⁴ − 15/x⁶ + …
        series = 1 - k * series / (x * x)
    return math.log(series / (-x * math.sqrt(2 * math.pi))) - x * x / 2


@inline
def second(like: float, value: float) -> float:
    return value


@inline
def clip(x: float, low: float, high: float) -> float:
    return low if x < low else high if x > high else x


# By the name of the PyTensor operation that each stands in for.
_STAND_INS: dict[str, Function] = {
    "Exp": exp,
    "Log": log,
    "Log1p": log1p,
    "SmallLog1p": small_log1p,
    "Tanh": tanh,
    "Maximum": maximum,
    "Switch": switch,
    "Second": second,
    "Clip": clip,
    "Identity": operator.pos,
    "LogNormalCdf": log_normal_cdf,
    "Erf": math.erf,
    "Erfc": math.erfc,
}


def scalar_function(node: Apply) -> Function:
    """What Numba should call for one entry of an elementwise node, or NotImplementedError."""
    name = op_class(node.outputs[0])
    op = node.op.scalar_op
    if type(op).__module__.startswith(("pytensor.", __package__)) and len(node.outputs) == 1:
        if name == "Cast":
            return np.dtype(node.outputs[0].dtype).type
        if name in _STAND_INS and node.outputs[0].dtype == "float64" or name == "Switch":
            return _STAND_INS[name]
        function = ufunc(node)
        from_numpy = getattr(np, getattr(function, "__name__", ""), None) is function
        if from_numpy and getattr(function, "nin", 0) == len(node.inputs):
            return function
    raise NotImplementedError(name)
