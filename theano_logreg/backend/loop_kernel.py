"""Compile the source that `loop.py` writes, and give it memory to work in."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import get_cython_function_address
from pytensor.graph import Variable
from pytensor.link.utils import compile_function_src

from ..arguments import Array, Function
from .compiling import compiled
from .lanes import LANE_BYTES, lane_count, meeting_place, pooled, share
from .loop import Loop
from .pointers import aligned, call, pointer
from .products import add_lines, dot_lines
from .threads import spread_sum, workers
from .vector_math import inline, maximum, scalar_function
from .views import strides_of

_DGEMM = get_cython_function_address("scipy.linalg.cython_blas", "dgemm")
_kernels: dict[str, Callable[..., int] | None] = {}


@numba.njit(fastmath={"reassoc", "nsz"}, forceinline=True, no_cpython_wrapper=True)
def add(total: float, value: float) -> float:
    """The only arithmetic that may be reordered, so that a sum vectorises."""
    return total + value


@inline
def position(index: int, size: int) -> int:
    """Where Python's index points, or a negative number if it is out of range."""
    return index + size if index < 0 else index if index < size else -1


@inline
def slice_start(start: int, stop: int, size: int, length: int) -> int:
    """Where Python's slice starts, or −1 if it does not have this length."""
    first = max(start + size, 0) if start < 0 else min(start, size)
    last = max(stop + size, 0) if stop < 0 else min(stop, size)
    return first if last - first == length else -1


def _kernel(loop: Loop) -> Callable[..., int] | None:
    if loop.source in _kernels:
        return _kernels[loop.source]
    try:
        names = {name: scalar_function(node) for name, node in loop.functions.items()}
    except NotImplementedError:
        return None
    helpers = add, add_lines, call, dot_lines, maximum, pointer, pooled, position, slice_start
    names |= {f.__name__: f for f in helpers}
    steps = compile_function_src(loop.source, "steps", globals() | names)
    whole = numba.intp
    wholes = numba.intp[::1]
    real = numba.float64
    signature = wholes, wholes, whole, wholes, real[::1], real[:, ::1], whole, whole
    return _kernels.setdefault(loop.source, compiled(inline(steps), signature, loop.source))


def _lane(loop: Loop, values: dict[Variable, Any]) -> Callable[..., list[tuple[list[Any], int]]]:
    """The kernel, with memory of its own that holds the values."""
    kernel: Any = _kernel(loop)
    memory = aligned(loop.offsets[-1] // 8)
    numbers = np.array(loop.numbers, np.intp)
    arrays = {}
    for i, (shape, dtype, initial) in enumerate(loop.buffers):
        if initial is not None:
            strides = [stride * np.dtype(dtype).itemsize for stride in strides_of(shape)]
            arrays[i] = np.ndarray(shape, dtype, memory, loop.offsets[i], strides)
            arrays[i][...] = initial if isinstance(initial, list) else values[initial]

    def run(team: Array, state: list[Any], *steps: Any) -> list[tuple[list[Any], int]]:
        for view, value in zip(loop.state, state, strict=True):
            arrays[view.buffer][...] = value
        done = kernel(numbers, memory.ctypes.data + loop.offsets, _DGEMM, team, *steps)
        return [([arrays[view.buffer].copy() for view in loop.state], done)]

    return run


def compiled_steps(loop: Loop, values: dict[Variable, Any]) -> Function | None:
    """A function like `Stepper.on_numpy`, or None if Numba cannot take the loop.

    It stops short of any step in which a slice has an unusual length.
    """
    if _kernel(loop) is None:
        return None

    @functools.cache
    def lanes(count: int) -> list[Function]:
        return [_lane(*share(loop, values, k, count)) for k in range(count)]

    def in_lanes(count: int, *job: Any) -> tuple[list[Any], int]:
        ready = lanes(count)
        _board, teams = meeting_place(loop, count)
        return spread_sum(lambda k: ready[k](teams[k], *job), range(count))[0]

    def run(state: list[Any], costs: Array, path: Array, start: int, stop: int) -> Any:
        if loop.offsets[-1] < 2 * LANE_BYTES:
            return in_lanes(1, state, costs, path, start, stop)
        with workers() as threads:
            state, done = in_lanes(lane_count(loop, threads), state, costs, path, start, stop)
            if done < stop and (done == start or math.isfinite(costs[done - 1])):
                return in_lanes(1, state, costs, path, done, stop)  # the machine is busy
        return state, done

    return run
