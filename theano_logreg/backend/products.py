"""A matrix times a vector, inside a compiled loop. On small ones a call to BLAS takes longer.

The matrix is `count` lines of `n` adjacent entries. Four lines at a time share a pass. `sizes`
holds the bytes from one line to the next, `count` and `n`; the other arguments are addresses.
A fit has its own products in `kernels.py`, which centre X and fetch the next block as they go.
"""

import numba
from numba.core.types import CPointer

from .pointers import at
from .vector_math import inline

# Like `inline`, but sums may be taken in any order, so that they vectorise.
any_order = numba.njit(
    fastmath={"contract", "reassoc", "nsz"},
    error_model="numpy",
    forceinline=True,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
)


@inline
def four_rows(first: int, stride: int, i: int, count: int) -> tuple[CPointer, ...]:
    """Four lines from the ith. Past the end, the last is repeated."""
    here, last = first + i * stride, first + (count - 1) * stride
    return (
        at(here),
        at(min(here + stride, last)),
        at(min(here + 2 * stride, last)),
        at(min(here + 3 * stride, last)),
    )


@any_order
def dot_lines(sizes: CPointer, first: int, vector: int, result: int) -> None:
    """Each line's dot product with the vector."""
    stride, count, n = sizes[0], sizes[1], sizes[2]
    x = at(vector)
    out = at(result)
    last = count - 1
    for i in range(0, count, 4):
        a, b, c, d = four_rows(first, stride, i, count)
        p = q = r = s = 0.0
        for j in range(n):
            p += a[j] * x[j]
            q += b[j] * x[j]
            r += c[j] * x[j]
            s += d[j] * x[j]
        out[i], out[min(i + 1, last)], out[min(i + 2, last)], out[min(i + 3, last)] = p, q, r, s


@any_order
def add_lines(sizes: CPointer, first: int, vector: int, result: int) -> None:
    """The sum of the lines, each times its entry of the vector."""
    stride, count, n = sizes[0], sizes[1], sizes[2]
    x, out = at(vector), at(result)
    singly = (count - 1) % 4 + 1  # the first one to four lines, which leave a multiple of four
    for j in range(n):
        out[j] = x[0] * at(first)[j]
    for i in range(1, singly):
        line = at(first + i * stride)
        weight = x[i]
        for j in range(n):
            out[j] += weight * line[j]
    for i in range(singly, count, 4):
        a, b, c, d = four_rows(first, stride, i, count)
        p, q, r, s = x[i], x[i + 1], x[i + 2], x[i + 3]
        for j in range(n):
            out[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
