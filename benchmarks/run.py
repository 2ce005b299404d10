"""Print the tables of docs/performance.md. Needs the bench extra, and a quiet machine.

python benchmarks/run.py [fit] [summary] [descend] [first] [memory] [rest]
"""

import functools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import peers
from problems import best, header, problem, row, show
from rest import rest
from threadpoolctl import threadpool_limits

import theano_logreg as tl

EXAMS = Path(__file__).parent.parent / "data" / "practice_exams.csv"
THREADS = sorted({1, os.cpu_count()})


def versus(job, ours, peer, theirs, must):
    ratio = theirs / ours
    row(
        job, show(ours), peer, show(theirs), f"{ratio:.1f}×", f"{must}×{' MISSED' * (ratio < must)}"
    )


def fastest_peer(X, y, lambda_, cost, optimum):
    """The quickest peer, tolerance and thread count that gets within 1e-6 of the optimal cost."""
    found = []
    for name, fit in peers.FITS.items():
        # On large data these take many times as long as the leaders, and would take hours here.
        if name in ("sag", "saga", "liblinear") and X.size > 1_000_000:
            continue
        for tol in (1e-2, 1e-3, 1e-4, 1e-6):
            job, started = functools.partial(fit, X, y, lambda_, tol), time.perf_counter()
            close = cost(job()) < optimum + 1e-6
            hopeless = found and time.perf_counter() - started > 4 * min(found)[0] + 0.05
            for threads in THREADS if close and not hopeless else []:
                with threadpool_limits(threads):
                    found.append((best(job, 0.3), name))
            if close or hopeless:
                break
    return min(found)


def fit():
    header("`fit`", "ours", "fastest peer", "its time", "ratio", "must")
    tl.LogisticRegression().fit(*problem(200_000, 20))  # compile before any clock starts
    shapes = [(400, 5, 1), (10_000, 20, 1.5), (100_000, 5, 3), (100_000, 50, 3), (100_000, 100, 3)]
    for m, n, must in [*shapes, (300_000, 100, 3), (1_000_000, 20, 3), (20_000, 500, 1)]:
        for messy, lambda_ in (False, 0), (False, 1), (True, 0):
            X, y = problem(m, n, messy)
            A, estimator = tl.add_intercept(X), tl.LogisticRegression(lambda_)
            ours = best(functools.partial(estimator.fit, X, y))
            theta = np.append(estimator.intercept_, estimator.coef_)
            cost = functools.partial(tl.by_hand.cost, X=A, y=y, lambda_=lambda_)
            gradient = tl.by_hand.gradient(theta, A, y, lambda_)
            optimum = cost(
                theta - np.linalg.solve(tl.by_hand.hessian(theta, A, y, lambda_), gradient)
            )
            assert cost(theta) < optimum + 1e-9
            theirs, peer = fastest_peer(X, y, lambda_, cost, optimum)
            job = f"{m:,} × {n}, {'messy' if messy else 'clean'}, λ = {lambda_}"
            versus(job, ours, peer, theirs, must)


def summary():
    header("`fit` and `summary`", "ours", "peer", "its time", "ratio", "must")
    X, y = problem(100_000, 50, messy=True)
    times = []
    for threads in THREADS:
        with threadpool_limits(threads):
            times.append(best(lambda: peers.statsmodels_with_errors(X, y)))
    ours = best(lambda: tl.LogisticRegression().fit(X, y).summary())
    versus("100,000 × 50, messy", ours, "statsmodels", min(times), 5)


def descend():
    header("`descend`, 5,000 steps", "ours", "peer", "its time", "ratio", "must")
    shapes = [(100, 3, 2), (118, 28, 1.2), (20, 2, 1.5), (400, 4, 1.5), (300, 100, 1.5)]
    for m, n, must in [*shapes, (1000, 10, 1.5), (5000, 5, 1.5), (5000, 50, 1.5)]:
        X, y = problem(m, n - 1)
        A, y, model = tl.add_intercept(X), y.astype(float), tl.Model(lambda_=1)
        ours = functools.partial(model.descend, A, y, 0.1, 5000)

        def theirs(A=A, y=y):
            return np.asarray(peers.jax_descent(A, y, 0.1, 1.0, 5000)[1])

        for _ in range(8):  # enough work that the loop is compiled
            assert np.allclose(ours().costs[:-1], theirs())
        versus(f"{m:,} × {n}", best(ours), "JAX", best(theirs), must)


def cold(*arguments, warm_cache=False):
    """The best of three new processes, each with an empty cache unless told otherwise."""
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            flags = {} if warm_cache else {"PYTENSOR_FLAGS": f"base_compiledir={cache}"}
            started = time.perf_counter()
            command = [sys.executable, *arguments]
            subprocess.run(command, env=os.environ | flags, check=True, capture_output=True)
            times.append(time.perf_counter() - started)
    return min(times)


def first():
    header("a new process", "ours", "pandas and scikit-learn", "our time over theirs", "must")
    script = (
        "import pandas as pd; from sklearn.linear_model import LogisticRegression as L; "
        f"t = pd.read_csv({str(EXAMS)!r}); X, y = t.iloc[:, :2], t.iloc[:, 2]; "
        "print(L().fit(X, y).score(X, y))"
    )
    start = "import numpy as np, theano_logreg as tl; "
    descent = "X, y = tl.load_exams(); tl.Model().descend(tl.add_intercept(tl.zscore(X)(X)), y)"
    theirs = cold("-c", script)
    jobs = {"`theano-logreg fit`": ("-m", "theano_logreg", "fit", EXAMS)}
    for job, arguments in (jobs | {"`descend`": ("-c", start + descent)}).items():
        ours = cold(*arguments)
        missed = " MISSED" * (ours > 1.75 * theirs)
        row(
            job + ", empty cache",
            show(ours),
            show(theirs),
            f"{ours / theirs:.2f}",
            f"≤ 1.75{missed}",
        )
    large = (
        start
        + "X = np.random.rand(200_000, 20); tl.LogisticRegression().fit(X, np.arange(len(X)) % 2)"
    )
    row("first large `fit`, empty cache", show(cold("-c", large)), "", "", "")
    row("first large `fit`, cache on disk", show(cold("-c", large, warm_cache=True)), "", "", "")


def memory():
    header("`fit`, 20 columns", "time", "ns a row", "extra peak memory over X's size", "must")
    for m in 1_000_000, 10_000_000:
        X, y = problem(m, 20)
        layouts = {
            "C order": np.ascontiguousarray,
            "Fortran order": np.asfortranarray,
            "DataFrame": lambda X: pd.DataFrame({j: X[:, j].copy() for j in range(20)}, copy=False),
        }
        for name, convert in layouts.items():
            job = functools.partial(tl.LogisticRegression().fit, convert(X), y)
            seconds = best(job)
            tracemalloc.start()  # it sees NumPy's arrays, and the kernels allocate nothing
            job()
            share = tracemalloc.get_traced_memory()[1] / X.nbytes
            tracemalloc.stop()
            row(
                f"{m:,} rows, {name}",
                show(seconds),
                f"{1e9 * seconds / m:.0f}",
                f"{share:.3f}",
                "≤ 0.5",
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peers' convergence warnings
    tables = {table.__name__: table for table in (fit, summary, descend, first, memory, rest)}
    for chosen in sys.argv[1:] or tables:
        tables[chosen]()
