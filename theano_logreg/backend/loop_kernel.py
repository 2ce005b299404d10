"""Compile the source that `loop.py` writes, and give it memory to work in."""

import contextlib
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.extending import get_cython_function_address
from pytensor.graph import Variable
from pytensor.link.utils import compile_function_src

from ..arguments import Array
from .compiling import compiled
from .loop import Loop, strides_of
from .pointers import aligned, call, pointer
from .threads import workers
from .vector_math import inline, maximum, scalar_function

IN_CACHE = 2**23  # bytes; below this, BLAS's threads lose more by passing data than they gain
_BLAS = [get_cython_function_address("scipy.linalg.cython_blas", f) for f in ("dgemv", "dgemm")]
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
def start_of(start: int, stop: int, size: int, length: int) -> int:
    """Where Python's slice starts, or −1 if it does not have this length."""
    first = max(start + size, 0) if start < 0 else min(start, size)
    last = max(stop + size, 0) if stop < 0 else min(stop, size)
    return first if last - first == length else -1


def _kernel(loop: Loop) -> Callable[..., int] | None:
    try:
        names = {name: scalar_function(node) for name, node in loop.functions.items()}
    except NotImplementedError:
        return None
    names |= {f.__name__: f for f in (add, maximum, position, start_of, call, pointer)}
    steps = compile_function_src(loop.source, "steps", globals() | names)
    whole, real = numba.intp, numba.float64
    signature = whole[::1], whole[::1], whole, whole, real[::1], real[:, ::1], whole, whole
    return compiled(inline(steps), signature, loop.source)


def compiled_steps(loop: Loop, values: dict[Variable, Any]) -> Callable[..., Any] | None:
    """A function like `Stepper.on_numpy`, or None if Numba cannot take the loop.

    It stops short of any step in which a slice has an unusual length.
    """
    if loop.source not in _kernels:
        _kernels[loop.source] = _kernel(loop)
    if (kernel := _kernels[loop.source]) is None:
        return None
    memory, numbers = aligned(loop.offsets[-1] // 8), np.array(loop.numbers, np.intp)
    arrays = {}
    for i, (shape, dtype, initial) in enumerate(loop.buffers):
        if initial is not None:
            strides = [stride * np.dtype(dtype).itemsize for stride in strides_of(shape)]
            arrays[i] = np.ndarray(shape, dtype, memory, loop.offsets[i], strides)
            arrays[i][...] = initial if isinstance(initial, list) else values[initial]
    one_thread = "call(dgemm" in loop.source and memory.nbytes < IN_CACHE

    def run(state: list[Any], costs: Array, path: Array, start: int, stop: int) -> Any:
        for view, value in zip(loop.state, state, strict=True):
            arrays[view.buffer][...] = value
        addresses = memory.ctypes.data + loop.offsets
        with workers() if one_thread else contextlib.nullcontext():
            done = kernel(numbers, addresses, *_BLAS, costs, path, start, stop)
        return [arrays[view.buffer].copy() for view in loop.state], done

    return run
