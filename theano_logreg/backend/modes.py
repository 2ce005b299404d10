"""Run a PyTensor function in Python at first, and compile it once that would pay."""

import contextlib
import functools
import threading
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.compile.mode import Mode, get_mode
from pytensor.graph.rewriting.basic import MergeOptimizer
from pytensor.graph.rewriting.db import RewriteDatabaseQuery

from ..costs import Tensor
from .rewrites import op_name, walker, with_one_exp


def _as_ufuncs(out: Tensor) -> Tensor | None:
    """Spare the Python linker the operations that cost it a Python call for each row."""
    name, node = op_name(out), out.owner
    if name in ("Add", "Mul") and len(node.inputs) > 2:
        return functools.reduce(
            node.op, sorted(node.inputs, key=lambda v: v.broadcastable.count(False))
        )
    return with_one_exp(out) if name == "Softplus" else None


# Fusion makes the Python linker ten times slower. One of the rewrites for C, which appears once
# Numba has been used, prints a long warning about BLAS. Exclude it by its tag: excluding a name
# that is not registered yet would stop PyTensor from registering it.
LEFT_OUT = ["fusion", "cxx_only"]
INTERPRETED = Mode(
    "py", RewriteDatabaseQuery(["canonicalize", "specialize", "merge"], exclude=LEFT_OUT)
).register((walker(_as_ufuncs), 48))
COMPILED = get_mode("NUMBA").register((walker(with_one_exp), 47), (MergeOptimizer(), 47.5))
AS_WRITTEN = Mode("py", RewriteDatabaseQuery([]))

COMPILE_AFTER = 2.0  # seconds spent in one function; compiling it takes about as long
# Compiling saves the overhead of a call. On more cells than this, NumPy's own loops are quicker.
SMALL = 2**17


@functools.cache
def can_compile() -> bool:
    """PyTensor's Numba back end does not load unless it can make its cache folder."""
    try:
        import pytensor.link.numba.cache  # noqa: F401
    except OSError:
        return False
    return True


class Tiered:
    """The function that `build(mode)` returns, built on first use and safe between threads."""

    def __init__(self, build: Callable[[Any], Any]) -> None:
        self._build = build
        self._in_python: Any = None
        self._compiled: Any = None
        self._seconds_left = COMPILE_AFTER
        self._lock = threading.Lock()  # a PyTensor function keeps its inputs in itself

    def __call__(self, *arguments: Any) -> Any:
        with self._lock, np.errstate(all="ignore"):
            if self._in_python is None:
                self._in_python = self._build(INTERPRETED)
            if any(getattr(argument, "size", 1) > SMALL for argument in arguments):
                return self._in_python(*arguments)
            if self._compiled is not None:
                return self._compiled(*arguments)
            if self._seconds_left < 0:
                self._seconds_left = np.inf
                # A damaged or read-only cache fails before any update is made: stay in Python.
                with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
                    compiled = self._build(COMPILED)
                    result = compiled(*arguments)
                    self._compiled = compiled
                    return result
            started = time.perf_counter()
            result = self._in_python(*arguments)
            self._seconds_left -= time.perf_counter() - started
            return result
