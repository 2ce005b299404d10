"""Numba loops around a `Formula`: one sweep over the rows, and a whole descent.

A sweep takes a block of rows that fits the cache through scores, loss and gradient, so it reads
X once. X arrives as addresses, so that a C array, a Fortran array and the scattered columns of
a DataFrame all share one compiled kernel and none is copied.
"""

import functools
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.link.numba.dispatch import numba_funcify

from ..checks import Array
from ..costs import assemble
from .cache import compiled
from .formula import Formula, define, ufunc
from .vector_math import VECTORISED, inline, switch

loop = numba.njit(
    fastmath={"contract", "reassoc", "nsz"},
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


@intrinsic
def at(_: Any, address: Any) -> Any:
    """The float64s that start at an address."""
    result = numba.types.CPointer(numba.float64)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(address), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start loading a cache line into L2. Any address will do: it is only a hint."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        line, flag = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [line, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], line), flag(0), flag(2), flag(1)])

    return numba.void(address), generate


@inline
def less(x: float, centre: float) -> float:
    """x − centre, shielded from the reordering that `loop` allows."""
    return x - centre


# The four products take four lines of X at a time. Past the end they repeat the last line, so
# the vectors that run across the lines have three spare entries, which are zero going in.


@inline
def four_rows(first: int, stride: int, i: int, count: int) -> Any:
    here, last = first + i * stride, first + (count - 1) * stride
    return (
        at(here),
        at(min(here + stride, last)),
        at(min(here + 2 * stride, last)),
        at(min(here + 3 * stride, last)),
    )


@inline
def four_columns(columns: Array, j: int, row: int) -> Any:
    last = len(columns) - 1
    return (
        at(columns[j] + 8 * row),
        at(columns[min(j + 1, last)] + 8 * row),
        at(columns[min(j + 2, last)] + 8 * row),
        at(columns[min(j + 3, last)] + 8 * row),
    )


@inline
def fetch_two_rows(first: int, stride: int, n: int) -> None:
    """Each half of the work on a block fetches half of the next, so memory is never idle."""
    for offset in range(0, 8 * n, 64):
        prefetch(first + offset)
        prefetch(first + stride + offset)


@loop
def scores_by_row(
    first: int, stride: int, count: int, n: int, centre: Array, theta: Array, z: Array
) -> None:
    for i in range(0, count, 4):
        a, b, c, d = four_rows(first, stride, i, count)
        fetch_two_rows(first + (count + i) * stride, stride, n)
        p = q = r = s = 0.0
        for j in range(n):
            p += less(a[j], centre[j]) * theta[j]
            q += less(b[j], centre[j]) * theta[j]
            r += less(c[j], centre[j]) * theta[j]
            s += less(d[j], centre[j]) * theta[j]
        z[i], z[i + 1], z[i + 2], z[i + 3] = p, q, r, s


@loop
def gradient_by_row(
    first: int, stride: int, count: int, n: int, centre: Array, slope: Array, out: Array
) -> None:
    for i in range(0, count, 4):
        a, b, c, d = four_rows(first, stride, i, count)
        p, q, r, s = slope[i], slope[i + 1], slope[i + 2], slope[i + 3]
        fetch_two_rows(first + (count + i + 2) * stride, stride, n)
        for j in range(n):
            o = centre[j]
            out[j] += p * less(a[j], o) + q * less(b[j], o) + r * less(c[j], o) + s * less(d[j], o)


@loop
def scores_by_column(
    columns: Array, j: int, row: int, count: int, centre: Array, theta: Array, z: Array
) -> None:
    """Add the share of four columns, from the j-th."""
    a, b, c, d = four_columns(columns, j, row)
    p, q, r, s = theta[j], theta[j + 1], theta[j + 2], theta[j + 3]
    e, f, g, h = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
    for i in range(count):
        z[i] += p * less(a[i], e) + q * less(b[i], f) + r * less(c[i], g) + s * less(d[i], h)


@loop
def gradient_by_column(
    columns: Array, j: int, row: int, count: int, centre: Array, slope: Array, out: Array
) -> None:
    a, b, c, d = four_columns(columns, j, row)
    e, f, g, h = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
    p = q = r = s = 0.0
    for i in range(count):
        p += less(a[i], e) * slope[i]
        q += less(b[i], f) * slope[i]
        r += less(c[i], g) * slope[i]
        s += less(d[i], h) * slope[i]
    out[j] += p
    out[j + 1] += q
    out[j + 2] += r
    out[j + 3] += s


def _scalar_function(formula: Formula) -> Callable[..., Any]:
    """A formula's source for Numba: vector maths, else NumPy's, else PyTensor's own dispatch."""

    def choose(name: str, node: Any) -> Any:
        function = ufunc(node)
        if name in VECTORISED:
            return VECTORISED[name]
        if isinstance(function, np.ufunc) and hasattr(np, function.__name__):
            return function
        return numba_funcify(node.op.scalar_op, node=node.op.make_scalar_node(*node.inputs))

    functions = {name: choose(name, node) for name, node in formula.nodes.items()}
    return inline(define(formula.source, functions))


def _losses(formula: Formula) -> Callable[..., Any]:
    row = _scalar_function(formula)

    @loop
    def losses(z: Array, bias: float, y: Array, w: Array, count: int) -> tuple[float, float]:
        """Overwrite scores with weighted slopes. Return the sums of the losses and slopes."""
        total = slopes = 0.0
        for i in range(count):
            value, slope = row(z[i] + bias, float(y[i]))
            value, slope = switch(w[i] > 0, value, 0.0), switch(w[i] > 0, slope, 0.0)
            total += w[i] * value
            slopes += w[i] * slope
            z[i] = w[i] * slope
        return total, slopes

    return losses


_READ = numba.types.Array(numba.float64, 1, "C", readonly=True)
_WRITE = numba.float64[::1]
_ADDRESSES = numba.intp[::1]
_INT = numba.intp


@functools.cache
def sweep_kernel(formula: Formula) -> Callable[..., Any]:
    losses = _losses(formula)

    @loop
    def sweep(
        columns: Array,
        stride: int,  # bytes from row to row where rows are contiguous; 0 where columns are
        centre: Array,
        bias: float,
        theta: Array,
        y: Array,
        w: Array,  # empty for no weights
        start: int,
        stop: int,
        z: Array,  # room for a block's scores, and three more
        ones: Array,  # as many as a block has rows
        gradient: Array,
    ) -> tuple[float, float]:
        n, total, slopes = len(columns), 0.0, 0.0
        for row in range(start, stop, len(ones)):
            count, first = min(len(ones), stop - row), columns[0] + row * stride
            if stride:
                scores_by_row(first, stride, count, n, centre, theta, z)
            else:
                z[:count] = 0.0
                for j in range(0, n, 4):
                    scores_by_column(columns, j, row, count, centre, theta, z)
            value, slope = losses(z, bias, y[row:], w[row:] if len(w) else ones, count)
            total, slopes = total + value, slopes + slope
            z[count] = z[count + 1] = z[count + 2] = 0.0
            if stride:
                gradient_by_row(first, stride, count, n, centre, z, gradient)
            else:
                for j in range(0, n, 4):
                    gradient_by_column(columns, j, row, count, centre, z, gradient)
        return total, slopes

    labels = numba.types.Array(numba.uint8, 1, "C", readonly=True)
    data = (_ADDRESSES, _INT, _READ, numba.float64, _READ, labels, _READ)
    return compiled(sweep, (*data, _INT, _INT, _WRITE, _READ, _WRITE), formula.source)


@functools.cache
def descent_kernel(formula: Formula, term: Formula) -> Callable[..., Any]:
    losses, one_weight, cost = _losses(formula), _scalar_function(term), loop(assemble)

    @loop
    def descend(
        columns: Array,
        y: Array,
        w: Array,
        m: int,
        z: Array,  # this and the next five are scratch space, all zeros at first
        slopes: Array,
        centre: Array,
        theta: Array,
        gradient: Array,
        pull: Array,
        rate: float,
        lambda_: float,
        first: int,
        path: Array,
        costs: Array,
    ) -> None:
        n, count = len(columns), len(y)
        for j in range(n):
            theta[j] = path[0, j]
        for i in range(count):
            z[i] = 0.0
        for j in range(0, n, 4):
            scores_by_column(columns, j, 0, count, centre, theta, z)
        for step in range(len(costs)):
            for i in range(count):
                slopes[i], z[i] = z[i], 0.0
            total, size = losses(slopes, 0.0, y, w, count)[0], 0.0
            if lambda_:
                for k in range(np.uintp(first), np.uintp(n)):
                    value, pull[k] = one_weight(theta[k], 0.0)
                    size += value
            costs[step] = cost(total, size, lambda_, m)
            # While four columns are in the cache, they go into the next step's scores too.
            for j in range(0, n, 4):
                gradient_by_column(columns, j, 0, count, centre, slopes, gradient)
                for k in range(np.uintp(j), np.uintp(min(j + 4, n))):
                    path[step, k] = theta[k]
                    theta[k] -= rate * cost(gradient[k], pull[k], lambda_, m)
                    gradient[k] = 0.0
                scores_by_column(columns, j, 0, count, centre, theta, z)

    data = (_ADDRESSES, _READ, _READ, _INT, *[_WRITE] * 6)
    settings = (numba.float64, numba.float64, _INT, numba.float64[:, ::1], _WRITE)
    return compiled(descend, (*data, *settings), formula.source + term.source)
