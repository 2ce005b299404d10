"""The estimator beside the fastest peer, from the same DataFrame."""

import functools
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc

import numpy as np
import pandas as pd
import peers
from problems import best, header, problem, row, show, versus
from scipy.special import log_softmax
from sklearn import datasets
from tables import real_tables, resampled
from threadpoolctl import threadpool_limits

import theano_logreg as tl

THREADS = sorted({1, os.cpu_count()})
CLOSE = 1e-6  # to the optimal cost, for a peer to count
HOPELESS = 4  # times the leader's time: such a peer is not tried at a tighter tolerance
FIRST_FITS = """
import time, pandas as pd
{imports}
X, y = pd.read_pickle({path!r})
started = time.perf_counter()
for _ in range(2):
    {fit}
print(time.perf_counter() - started)
"""


def ranking(fits, X, y, is_close):
    """Each peer's time, at its loosest tolerance that gets close and its better thread count."""
    found = {}
    for name, fit in fits.items():
        for tol in 10.0 ** -np.arange(2, 9):
            job, started = functools.partial(fit, X, y, tol), time.perf_counter()
            theta = job()
            if found and time.perf_counter() - started > HOPELESS * min(found.values()) + 0.02:
                break
            if is_close(theta):
                for threads in THREADS:
                    with threadpool_limits(threads):
                        found[name] = min(found.get(name, np.inf), best(job))
                break
    return dict(sorted(found.items(), key=lambda item: item[1]))


def compare(name, X, y, fits=peers.FITS):
    A, estimator = tl.add_intercept(peers.dummies(X)), tl.LogisticRegression(1)
    ours = best(lambda: estimator.fit(X, y))
    coefficients = pd.Series(estimator.coef_[0], estimator.terms_)
    coefficients.index = coefficients.index.str.replace(r"\[(.*)\]$", r"_\1", regex=True)
    theta = np.append(estimator.intercept_, coefficients[peers.dummies(X).columns])
    step = np.linalg.solve(tl.by_hand.hessian(theta, A, y, 1), tl.by_hand.gradient(theta, A, y, 1))
    optimum = tl.by_hand.cost(theta - step, A, y, 1)
    assert tl.by_hand.cost(theta, A, y, 1) < optimum + 1e-9
    times = ranking(fits, X, y, lambda theta: tl.by_hand.cost(theta, A, y, 1) < optimum + CLOSE)
    ours = min(ours, best(lambda: estimator.fit(X, y)))  # two turns, as each peer has had
    versus(f"{name}, {len(X):,} × {len(theta) - 1}", ours, *next(iter(times.items())))
    return times


def real():
    """Run it first: then the fits are on NumPy until they have earned a compiled kernel."""
    header("real tables, λ = 1", "ours", "fastest peer", "its time", "ratio")
    for name, (X, y) in real_tables().items():
        compare(name, X, y)


def middle():
    """Sizes that the real tables leave out."""
    header("resampled tables, λ = 1", "ours", "fastest peer", "its time", "ratio")
    tables = real_tables()
    sizes = {"anes96": [5000], "fair": [2000, 50_000], "bank": [50_000], "spambase": [50_000]}
    for name in sorted(sizes.keys() & tables.keys()):
        for rows in sizes[name]:
            compare(name, *resampled(*tables[name], rows))


def large():
    header("large tables, λ = 1", "ours", "fastest peer", "its time", "ratio")
    X, y = problem(1_000_000, 20)
    for _ in range(30):  # enough work that the kernel is compiled
        tl.LogisticRegression(1).fit(X, y)
    leaders = {name: peers.FITS[name] for name in ("glum", "newton-cholesky", "lbfgs")}
    for name, table in real_tables().items():
        if len(table[1]) > 4000:
            compare(f"{name} resampled", *resampled(*table, 400_000), leaders)
    for shape in (100_000, 5), (100_000, 50), (1_000_000, 20):
        X, y = problem(*shape, messy=True)
        compare("generated messy", pd.DataFrame(X).add_prefix("c"), y, leaders)


def separated():
    header("separated terms", "λ = 0", "λ = 1", "times as long")
    tables = real_tables()
    tables["iris"] = datasets.load_iris(return_X_y=True, as_frame=True)
    for name in sorted({"Caravan", "adult-train"} & tables.keys()):
        for rows in 20_000, 400_000:
            tables[f"{name} resampled to {rows:,}"] = resampled(*tables[name], rows)
    for name, (X, y) in tables.items():
        if tl.LogisticRegression().fit(X, y).separated_:
            free, held = (
                best(functools.partial(tl.LogisticRegression(L).fit, X, y)) for L in (0, 1)
            )
            row(name, show(free), show(held), f"{free / held:.1f}")


def softmax():
    header("softmax, λ = 1", "ours", "fastest solver", "its time", "ratio")
    for name in "iris", "wine", "digits":
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
        fit = functools.partial(tl.LogisticRegression(1).fit, X, y)

        def is_close(W, X=X, y=y, optimum=fit().cost_):  # noqa: B008
            log_p = log_softmax(tl.add_intercept(X) @ W.T, axis=1)[np.arange(len(y)), y]
            return (np.sum(W[:, 1:] ** 2) / 2 - log_p.sum()) / len(y) < optimum + CLOSE

        versus(name, best(fit), *next(iter(ranking(peers.SOFTMAX, X, y, is_close).items())))


def with_empty_cache(command):
    with tempfile.TemporaryDirectory() as folder:
        flags = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        return float(subprocess.check_output(command, env=flags))


def first():
    """The peer is newton-cholesky at its default tolerance. Imports are not timed."""
    header("a process's first two fits, empty cache", "ours", "peer", "its time", "ratio")
    ours = {"imports": "from theano_logreg import LogisticRegression as L", "fit": "L(1).fit(X, y)"}
    theirs = {
        "imports": "from sklearn.linear_model import LogisticRegression as L",
        "fit": "L(solver='newton-cholesky').fit(pd.get_dummies(X, drop_first=True), y)",
    }
    tables = real_tables()
    names = [name for name in ("fair", "randhie", "adult-train") if name in tables]
    for name, rows in [(name, rows) for name in names for rows in (200_000, 1_000_000)]:
        times = []
        with tempfile.TemporaryDirectory() as folder:
            pd.to_pickle(resampled(*tables[name], rows), path := f"{folder}/table.pickle")
            for side in ours, theirs:
                command = [sys.executable, "-Wignore", "-c", FIRST_FITS.format(path=path, **side)]
                turns = range(5 if rows < 500_000 else 1)
                times.append(np.median([with_empty_cache(command) for _ in turns]))
        versus(f"{name} resampled to {rows:,}", times[0], "scikit-learn", times[1])


def memory():
    header("`fit`, 20 columns", "ns a row", "extra peak memory over X's size")
    for m in 1_000_000, 4_000_000:
        X, y = problem(m, 20, messy=True)
        for name, table in {"array": X, "DataFrame": pd.DataFrame(X)}.items():
            job = functools.partial(tl.LogisticRegression().fit, table, y)
            seconds = best(job)
            tracemalloc.start()  # it sees NumPy's arrays, and the kernels allocate nothing
            job()
            share = tracemalloc.get_traced_memory()[1] / X.nbytes
            tracemalloc.stop()
            row(f"{m:,} rows, {name}", f"{1e9 * seconds / m:.0f}", f"{share:.2f}")
