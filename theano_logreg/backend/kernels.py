"""A Numba loop around a `Formula`: one sweep over the rows of a fit.

A sweep takes a block of rows that fits the cache through scores, loss and gradient, so it reads
X once. X arrives as addresses, so that a C array, a Fortran array and the scattered columns of
a DataFrame, of any usual type, all share one compiled kernel and none is copied.

Each row's slope comes from `grad`. Lifting the slopes through X, as Xᵀ · slopes, is written by
hand for speed: once here, and once for NumPy in `solver/objective.py`.
"""

import functools
from collections.abc import Callable

import numba
import numpy as np
from numba.core.types import CPointer
from pytensor.link.utils import fgraph_to_python

from ..arguments import READABLE, Array, Function
from .compiling import compiled
from .formula import Formula, Y, Z
from .linker import copied
from .pointers import aligned, at, pointer, prefetch
from .products import any_order, four_rows
from .vector_math import inline, scalar_function, switch

LONGEST_BLOCK = 1024  # rows that the kernel takes through the cache at a time
BLOCK_CELLS = {"by row": 2**11, "by column": 2**16}  # to stay in the first and second caches


@inline
def less(x: float, centre: float) -> float:
    """x − centre, shielded from the reordering that `any_order` allows."""
    return x - centre


# The four products take four lines of X at a time. Past the end they repeat the last line, so
# the vectors that run across the lines have three spare entries, which are zero going in.


@inline
def four_columns(columns: Array, j: int) -> tuple[CPointer, ...]:
    last = len(columns) - 1
    return (
        at(columns[j]),
        at(columns[min(j + 1, last)]),
        at(columns[min(j + 2, last)]),
        at(columns[min(j + 3, last)]),
    )


@inline
def convert(first: int, step: int, dtype: type, count: int, out: int) -> None:
    for i in range(count):
        at(out)[i] = pointer(first, dtype)[i * step]


@inline
def find_block(sources: Array, row: int, count: int, room: int, columns: Array) -> None:
    """Point at each column's rows. Unless they are adjacent floats, convert them into `room`."""
    for j in range(len(columns)):
        stride, dtype = sources[j, 1], sources[j, 2]
        first = sources[j, 0] + row * stride
        columns[j] = room + 8 * j * count
        if dtype == 0 and stride == 8:
            columns[j] = first
        elif dtype == 0:
            convert(first, stride // 8, np.float64, count, columns[j])
        elif dtype == 1:
            convert(first, stride // 4, np.float32, count, columns[j])
        elif dtype == 2:
            convert(first, stride // 8, np.int64, count, columns[j])
        elif dtype == 3:
            convert(first, stride // 4, np.int32, count, columns[j])
        else:
            convert(first, stride, np.uint8, count, columns[j])


@inline
def fetch_two_rows(first: int, stride: int, n: int) -> None:
    """Each half of the work on a block fetches half of the next, so memory is never idle."""
    for offset in range(0, 8 * n, 64):
        prefetch(first + offset)
        prefetch(first + stride + offset)


@any_order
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


@any_order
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


@any_order
def scores_by_column(
    columns: Array, j: int, count: int, centre: Array, theta: Array, z: Array
) -> None:
    """Add the share of four columns, from the j-th."""
    a, b, c, d = four_columns(columns, j)
    p, q, r, s = theta[j], theta[j + 1], theta[j + 2], theta[j + 3]
    e, f, g, h = centre[j], centre[j + 1], centre[j + 2], centre[j + 3]
    for i in range(count):
        z[i] += p * less(a[i], e) + q * less(b[i], f) + r * less(c[i], g) + s * less(d[i], h)


@any_order
def gradient_by_column(
    columns: Array, j: int, count: int, centre: Array, slope: Array, out: Array
) -> None:
    a, b, c, d = four_columns(columns, j)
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


def _losses(row: Function) -> Function:
    @any_order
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
def _kernel(formula: Formula) -> Function | None:
    """None for a loss that Numba cannot take."""
    graph = copied([Z, Y], formula.outputs[:2])
    try:
        row = fgraph_to_python(
            graph,
            lambda op, node, **_: scalar_function(node),
            type_conversion_fn=lambda value, **_: np.asarray(value)[()],
        )
    except NotImplementedError:
        return None
    losses = _losses(inline(row))

    @any_order
    def sweep(
        sources: Array,  # each column's address, its stride, and its type's place in READABLE
        stride: int,  # bytes from row to row where rows are adjacent floats; otherwise 0
        centre: Array,
        bias: float,
        theta: Array,
        y: Array,
        w: Array,  # empty for no weights
        start: int,
        stop: int,
        columns: Array,  # room for an address for each column
        room: int,  # the address of room for a block
        z: Array,  # room for a block's scores, and three more
        ones: Array,  # as many as a block has rows
        gradient: Array,
        extra: Array,  # empty, or a part of each row's score, which is replaced by its slope
    ) -> tuple[float, float]:
        n = len(columns)
        total = 0.0
        slopes = 0.0
        for row in range(start, stop, len(ones)):
            count = min(len(ones), stop - row)
            first = sources[0, 0] + row * stride if n else 0
            if stride:
                scores_by_row(first, stride, count, n, centre, theta, z)
            else:
                find_block(sources, row, count, room, columns)
                z[:count] = 0.0
                for j in range(0, n, 4):
                    scores_by_column(columns, j, count, centre, theta, z)
            for i in range(count if len(extra) else 0):
                z[i] += extra[np.uintp(row - start + i)]
            value, slope = losses(z, bias, y[row:], w[row:] if len(w) else ones, count)
            total, slopes = total + value, slopes + slope
            for i in range(count if len(extra) else 0):
                extra[np.uintp(row - start + i)] = z[i]
            z[count] = z[count + 1] = z[count + 2] = 0.0
            if stride:
                gradient_by_row(first, stride, count, n, centre, z, gradient)
            else:
                for j in range(0, n, 4):
                    gradient_by_column(columns, j, count, centre, z, gradient)
        return total, slopes

    labels = numba.types.Array(numba.uint8, 1, "C", readonly=True)
    data = (_INT[:, ::1], _INT, _READ, numba.float64, _READ, labels, _READ)
    return compiled(
        sweep,
        (*data, _INT, _INT, _ADDRESSES, _INT, _WRITE, _READ, _WRITE, _WRITE),
        formula.text,
    )


def compiled_sweep(
    formula: Formula, X: list[Array], centre: Array, y: Array, w: Array | None
) -> Callable[[Array, range, Array], Array] | None:
    """A function of θ, some rows and `extra`: their total loss and its gradient, in one array."""
    if (kernel := _kernel(formula)) is None:
        return None
    n = len(centre)
    each = [(x.ctypes.data, x.strides[0], READABLE.index(x.dtype)) for x in X]
    sources = np.array(each, np.intp).reshape(n, 3)
    addresses, strides, dtypes = sources.T
    is_adjacent = n > 1 and not dtypes.any() and (np.diff(addresses) == 8).all()
    stride = max(strides[0], 0) if is_adjacent and not np.ptp(strides) else 0
    block = np.clip(
        BLOCK_CELLS["by row" if stride else "by column"] // (n + 1) // 32 * 32, 16, LONGEST_BLOCK
    )
    centres = np.append(centre, np.zeros(3))
    ones = np.ones(block)

    def sweep(theta: Array, rows: range, extra: Array) -> Array:
        weights = np.append(theta[1:], np.zeros(3))
        gradient = aligned(n + 3)
        data = (sources, stride, centres, theta[0], weights, y, ones[:0] if w is None else w)
        columns, room = np.empty(n, np.intp), np.empty(n * block)
        work = columns, room.ctypes.data, aligned(block + 3), ones, gradient, extra
        sums = kernel(*data, rows.start, rows.stop, *work)
        return np.concatenate([sums, gradient[:n]])

    return sweep
