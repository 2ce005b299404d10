"""When to compile, and how to keep the result so that a machine compiles each kernel once."""

import collections
import contextlib
import functools
import hashlib
import math
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from pytensor import config
from pytensor.link.utils import compile_function_src

if TYPE_CHECKING:
    from numba.core.dispatcher import Dispatcher
    from numba.core.types import Type

WAIT = 2.0  # seconds: about what Numba takes to load and to compile one kernel
CACHED_SHARE = 0.15  # of that wait, where the kernel is on disk already
_spent: dict[str, float] = collections.defaultdict(float)


def pays(job: str, spent: float = 0.0, ahead: float = 0.0) -> bool:
    """The one rule: compile a job once its time on NumPy, past and at hand, exceeds the wait.

    So a short job never waits, and the wait at most doubles the time of a long one. A kernel that
    is on disk has a shorter wait. `job` is the text that `compiled` will get, and `spent` is the
    time since the last call.
    """
    _spent[job] += spent
    total = _spent[job] + ahead
    if total > WAIT or (total > CACHED_SHARE * WAIT and _is_cached(job)):
        _spent[job] = math.inf
    return _spent[job] > WAIT


def _key(text: str) -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + text.encode()).hexdigest()


@functools.cache
def _is_cached(text: str) -> bool:
    """Whether Numba has left an index for it. To ask Numba would take most of the wait."""
    name = "*{}.py{}{}*.nbi".format(_key(text), *sys.version_info)
    return any(Path(config.base_compiledir, "numba").glob(name))


def compiled(function: Dispatcher, signature: tuple[Type, ...], text: str) -> Dispatcher | None:
    """A kernel that runs without the GIL. `text` must tell it from any other of the same name.

    If Numba refuses it, the result is None and a warning says why.
    """
    import numba

    key = _key(text)
    # Numba cannot find a closure in its cache again, so the entry point is a plain function.
    name = f"{function.__name__}_{key[:32]}"
    arguments = ", ".join(f"a{i}" for i in range(len(signature)))
    source = f"def {name}({arguments}): return inner({arguments})"
    names = globals() | {"inner": function}

    def cached() -> Dispatcher:
        from pytensor.link.numba.cache import compile_numba_function_src

        entry = compile_numba_function_src(source, name, names, cache_key=key)
        return numba.njit(nogil=True, no_cfunc_wrapper=True, cache=True)(entry)

    def emptied() -> Dispatcher:
        kernel = cached()
        kernel.recompile()  # clears this kernel's index on disk
        return kernel

    def ready(kernel: Dispatcher) -> Dispatcher:
        kernel.compile(signature)
        kernel.disable_compile()
        return kernel

    # A damaged entry can raise anything, and a read-only folder OSError. A fault that is not the
    # cache's comes up again in the last attempt, which uses none.
    for attempt in cached, emptied:
        with contextlib.suppress(Exception):
            return ready(attempt())
    try:
        return ready(numba.njit(nogil=True)(compile_function_src(source, name, names)))
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        notice = f"Numba could not compile a loop, so it stays on NumPy, which is slower: {reason}"
        warnings.warn(notice, RuntimeWarning, stacklevel=2)
        return None
