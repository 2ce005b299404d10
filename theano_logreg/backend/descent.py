"""Many steps of gradient descent in one call: in NumPy at first, then as one compiled loop."""

import collections
import time
from collections.abc import Callable, Iterator

import numpy as np

from ..checks import Array
from ..costs import assemble
from .formula import Formula
from .modes import can_compile
from .rows import aligned
from .tracing import PenaltyFormula

COMPILE_AFTER = 1.0  # estimated seconds of NumPy work, past and at hand
_seconds: dict[tuple[Formula, Formula | None], float] = collections.defaultdict(float)


def descend(
    loss: Formula,
    penalty: PenaltyFormula,
    X: Array,
    y: Array,
    rate: float,
    lambda_: float,
    first: int,
    path: Array,
    costs: Array,
) -> Iterator[int]:
    """Fill `path` and `costs` from the start in path[0], penalising theta[first:].

    Yields the number of steps taken so far, often enough for Ctrl-C to feel immediate.
    """
    steps, key = len(costs) - 1, (loss, penalty.term)
    seconds_a_step = 3e-5 + 1e-9 * X.size + 2e-8 * len(X)
    _seconds[key] += steps * seconds_a_step
    if _seconds[key] > COMPILE_AFTER and penalty.term is not None and can_compile():
        run, chunk = _in_numba(loss, penalty.term, X, y), 2e8 / (X.size + 20 * len(X) + 500)
    else:
        run, chunk = _in_numpy(loss, penalty, X, y), 0.05 / seconds_a_step

    started, bar, done = time.perf_counter(), None, 0
    try:
        while True:
            stop = min(steps, done + int(chunk) + 4)
            run(rate, lambda_, first, path[done : stop + 1], costs[done : stop + 1])
            yield (done := stop)
            if bar is not None:
                bar.update(done - bar.n)
            if done == steps:
                return
            if bar is None and time.perf_counter() - started > 1:
                from tqdm import tqdm

                bar = tqdm(total=steps, initial=done, unit=" steps", unit_scale=True, leave=False)
    finally:
        if bar is not None:
            bar.close()


@np.errstate(all="ignore")
def value_and_gradient(
    loss: Formula,
    penalty: PenaltyFormula,
    theta: Array,
    X: Array,
    y: Array,
    lambda_: float,
    first: int,
) -> tuple[float, Array]:
    """The cost and its gradient in NumPy, with no checks, penalising theta[first:]."""
    values, slopes = loss.value_and_slope(X @ theta, y)
    size, pull = 0.0, np.zeros(len(theta))
    if lambda_:
        size, pull[first:] = penalty(theta[first:])
    return assemble(values.sum(), size, lambda_, len(y)), assemble(
        slopes @ X, pull, lambda_, len(y)
    )


def compile_from_now(loss: Formula, penalty: PenaltyFormula) -> None:
    """For a caller that would rather wait once, at the start, than in the middle of a lesson."""
    _seconds[loss, penalty.term] = np.inf


def _in_numpy(loss: Formula, penalty: PenaltyFormula, X: Array, y: Array) -> Callable[..., None]:
    @np.errstate(all="ignore")
    def run(rate: float, lambda_: float, first: int, path: Array, costs: Array) -> None:
        theta = path[0]
        for step in range(len(costs)):
            costs[step], gradient = value_and_gradient(loss, penalty, theta, X, y, lambda_, first)
            path[step], theta = theta, theta - rate * gradient

    return run


def _in_numba(loss: Formula, term: Formula, X: Array, y: Array) -> Callable[..., None]:
    from .kernels import descent_kernel

    # Rows of weight 0 pad the data to whole vectors: a scalar remainder would take most of a step.
    (m, n), kernel = X.shape, descent_kernel(loss, term)
    table = aligned(n + 2, -(-m // 32) * 32)
    table[:n, :m], table[n, :m], table[n + 1, :m] = X.T, y, 1.0
    columns = table.ctypes.data + table.strides[0] * np.arange(n)
    scratch = *aligned(2, table.shape[1]), *aligned(4, -(-(n + 3) // 8) * 8)
    return lambda *settings: kernel(columns, table[n], table[n + 1], m, *scratch, *settings)
