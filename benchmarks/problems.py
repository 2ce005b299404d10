"""Seeded data for the benchmarks, and a stopwatch."""

import time

import numpy as np
from scipy.special import expit


def problem(m, n, messy=False, seed=1):
    """Messy columns are correlated, skewed or 0/1, on scales from 0.1 to 100."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((m, n))
    if messy:
        X += 0.8 * rng.standard_normal((m, 1))
        X[:, ::3] = np.exp(X[:, ::3] / 1.5)
        X[:, 1::4] = X[:, 1::4] > 1
        X *= rng.permutation(np.logspace(-1, 2, n))
    weights = 1.5 * rng.standard_normal(n) / n**0.5 / X[:10_000].std(axis=0)
    z = X @ weights
    return X, rng.binomial(1, expit(z - z.mean() - 0.5))


def best(function, seconds=0.2):
    """The best time among the calls that fit in `seconds`, and at least two, after a first."""
    time.sleep(0.15)  # BLAS's threads spin for a while after the previous contestant's work
    function()
    times = []
    while len(times) < 2 or (sum(times) < seconds and len(times) < 2000):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def show(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def header(*names):
    print("\n| " + " | ".join(names) + " |\n" + "|---" * len(names) + "|", flush=True)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def versus(job, ours, peer, theirs):
    row(job, show(ours), peer, show(theirs), f"{theirs / ours:.1f}×")
