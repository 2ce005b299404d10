"""Spread blocks of rows over as many threads as BLAS is allowed, and hold BLAS to one meanwhile.

BLAS's idle workers spin, and would take the cores from ours. Limits set by `threadpoolctl`,
joblib or OMP_NUM_THREADS therefore apply to these threads too.
"""

import contextlib
import contextvars
import functools
import operator
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

SHARES = 4  # at least: a sum is split by its items alone, so that no thread count changes it
LONGEST_SHARE = 64  # items, so that Ctrl-C is noticed soon

_lock = threading.Lock()
_users: list[tuple[Any, int]] = []  # one entry for each fit under way; they share one limit
_pool: contextvars.ContextVar[Any] = contextvars.ContextVar("pool", default=(None, 0))


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def workers() -> Iterator[int]:
    """Within this, `spread_sum` uses threads. None outlives it, so a later fork is safe.

    It gives their number.
    """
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
                yield count
            finally:
                _pool.reset(token)
    finally:
        with _lock:
            _users.pop()
            if not _users:
                limit.restore_original_limits()


def spread_sum[Item, T](
    function: Callable[[Item], T], items: Sequence[Item], is_brief: bool = False
) -> T:
    """The sum of `function` over items. It may be of lists, which joins them in order.

    Work that `is_brief` stays in this thread.
    """

    def add(share: Sequence[Item]) -> T:
        return functools.reduce(operator.iadd, map(function, share))

    if is_brief or len(items) == 1:
        return add(items)
    size = min(-(-len(items) // SHARES), LONGEST_SHARE)
    shares = [items[i : i + size] for i in range(0, len(items), size)]
    return functools.reduce(operator.iadd, _spread(add, shares))


def _spread[Item, T](function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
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
