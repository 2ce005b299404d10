"""Spread blocks of rows over as many threads as BLAS is allowed, and hold BLAS to one meanwhile.

BLAS's idle workers spin, and would take the cores from ours. Limits set by `threadpoolctl`,
joblib or OMP_NUM_THREADS therefore apply to these threads too.
"""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

_lock = threading.Lock()
_users: list[tuple[Any, int]] = []  # one entry for each fit under way; they share one limit
_pool: contextvars.ContextVar[Any] = contextvars.ContextVar("pool", default=(None, 0))


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def workers() -> Iterator[None]:
    """Within this, `spread` uses threads. None outlives it, so a later fork is safe."""
    with _lock:
        if _users:
            _users.append(_users[0])
        else:
            count = min((blas.num_threads for blas in _blas().lib_controllers), default=4)
            _users.append((_blas().limit(limits=1), count))
        limit, count = _users[0]
    try:
        with ThreadPoolExecutor(count) as pool:
            token = _pool.set((pool, count - 1))
            try:
                yield
            finally:
                _pool.reset(token)
    finally:
        with _lock:
            _users.pop()
            if not _users:
                limit.restore_original_limits()


def spread(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """`map`, in order. The calling thread works too, so it notices Ctrl-C between items."""
    pool, helpers = _pool.get()
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items)))[::-1]

    def work() -> None:
        while True:
            try:
                i = waiting.pop()
            except IndexError:
                return
            with np.errstate(all="ignore"):  # each thread has its own setting
                results[i] = function(items[i])

    futures = [pool.submit(work) for _ in range(min(helpers, len(items) - 1))]
    try:
        work()
    finally:
        waiting.clear()
    for future in futures:
        if not future.cancel():
            future.result()
    return results
