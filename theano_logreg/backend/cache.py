"""Keep compiled kernels on disk, beside PyTensor's own, so that a machine compiles each once."""

import contextlib
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from pytensor.link.numba.cache import compile_numba_function_src


def compiled(function: Any, signature: tuple[Any, ...], formulas: str) -> Callable[..., Any]:
    """Compile a kernel that runs without the GIL. `formulas` is the generated source it calls."""
    package = Path(__file__).parent.parent
    sources = [package / "costs.py", *sorted(package.glob("backend/*.py"))]
    text = b"".join(path.read_bytes() for path in sources) + formulas.encode()
    key = hashlib.sha256(text).hexdigest()

    def entry(cache: bool) -> Any:
        # Numba cannot find a closure in its cache again, so the entry point is a plain function.
        name, arguments = function.__name__, ", ".join(f"a{i}" for i in range(len(signature)))
        source = f"def {name}_{key[:32]}({arguments}): return inner({arguments})"
        wrapper = compile_numba_function_src(
            source, f"{name}_{key[:32]}", globals() | {"inner": function}, cache_key=key
        )
        return numba.njit(nogil=True, cache=cache, no_cfunc_wrapper=True)(wrapper)

    def ready(kernel: Any) -> Any:
        kernel.compile(signature)
        kernel.disable_compile()
        return kernel

    try:
        return ready(entry(cache=True))
    except Exception:  # a damaged entry can raise anything, and a read-only folder OSError
        with contextlib.suppress(Exception):
            kernel = entry(cache=True)
            kernel.recompile()  # empties this kernel's index
            return ready(kernel)
        return ready(entry(cache=False))
