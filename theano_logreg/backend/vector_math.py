"""exp, log and log1p without branches or library calls, so that Numba can vectorise their loops.

They are within 2 units in the last place of NumPy's, over the whole float64 range. Only fused
multiply-adds are allowed: reordering the sums would undo the range reductions.
"""

import math
from typing import Any

import numba
from numba.extending import intrinsic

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
EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, 1, -1))
ATANH_SERIES = tuple(2 / k for k in range(21, 1, -2))


@intrinsic
def recast(_: Any, value: Any) -> Any:
    """The bits of a float64 as an int64, or the reverse."""
    result = numba.int64 if value == numba.float64 else numba.float64

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), generate


@inline
def exp(x: float) -> float:
    x = 710.0 if x > 710.0 else x
    x = -746.0 if x < -746.0 else x
    rounded = x * (1 / math.log(2)) + ROUNDER
    k = rounded - ROUNDER
    r = (x - k * LN2_HIGH) - k * LN2_LOW  # x = k ln 2 + r
    series = 0.0
    for coefficient in EXP_SERIES:
        series = series * r + coefficient
    # 2ᵏ comes in two halves, because at the ends of the range it is not a normal number.
    power = recast(rounded) - ROUNDER_BITS
    half = power >> 1
    first, second = recast((half + 1023) << 52), recast((power - half + 1023) << 52)
    return (1.0 + (r + r * r * series)) * first * second


@inline
def _log(x: float, correction: float) -> float:
    subnormal = x < 2.0**-1022
    bits = recast(x * 2.0**54 if subnormal else x)
    power = (bits - ROOT_HALF_BITS) >> 52
    f = recast(bits - (power << 52)) - 1.0  # x = 2ᵏ (1 + f), with 1 + f between √½ and √2
    k = recast(power + ROUNDER_BITS) - (ROUNDER + 54.0 if subnormal else ROUNDER)
    s = f / (2.0 + f)  # log(1 + f) = 2 atanh(s)
    series = 0.0
    for coefficient in ATANH_SERIES:
        series = (series + coefficient) * (s * s)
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
def maximum(a: float, b: float) -> float:
    return b if (b > a) | (b != b) else a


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


# By the name of the PyTensor operation that each stands in for.
VECTORISED = {
    "Exp": exp,
    "Log": log,
    "Log1p": log1p,
    "Maximum": maximum,
    "Switch": switch,
    "LogNormalCdf": log_normal_cdf,
}
