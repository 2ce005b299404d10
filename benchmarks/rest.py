"""Everything else that a user calls, on a small and a large input."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from problems import best, header, problem, row, show
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from statsmodels.api import Probit

import theano_logreg as tl

TOOLS = {
    "compare_gradients": "model, theta, A, y",
    "plot_gradient_costs": "",
    "check_gradient": "lambda theta, X, y: np.sin(X.T @ y)",
    "draw_graph": "model.grad, optimise=True",
    "step_through": "model, theta, A, y",
    "check_backward": "lambda t: t, pt.tanh(t := pt.dvector('t')).sum(), {t: theta}, [t]",
    "derive": "tl.probit",
    "check_derivative": "'h - y'",
    "why_nan": "model.cost, {model.X: A * np.inf, model.y: y, model.theta: theta}",
    "grade": "cost=tl.by_hand.cost",
}
FIRST_USE = """
import time, numpy as np, theano_logreg as tl
theta, A, y, started = np.ones(3), np.eye(3), np.ones(3), time.perf_counter()
import pytensor.tensor as pt
model = tl.Model()
repr(tl.{}({}))
print(time.perf_counter() - started)
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True).stdout


def drawn(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    plt.close(ax.figure)


def jobs(m, folder):
    """For each: ours, and what a user would do otherwise."""
    X, y = problem(m, 10, seed=7)
    A, theta, labels, path = (
        tl.add_intercept(X),
        np.full(11, 0.1),
        y.astype(float),
        folder / "t.csv",
    )
    pd.DataFrame(X.round(4)).add_prefix("c").assign(y=y).to_csv(path, index=False)
    model, fit, peer = tl.Model(), tl.LogisticRegression().fit(X, y), LogisticRegression().fit(X, y)
    pair = tl.LogisticRegression().fit(X[:, :2], y)
    script = (
        "import pandas as pd; from sklearn.linear_model import LogisticRegression as L; "
        f"t = pd.read_csv({str(path)!r}); y = t.pop('y'); L().fit(t, y).score(t, y)"
    )

    def by_hand():
        return tl.by_hand.cost(theta, A, labels), tl.by_hand.gradient(theta, A, labels)

    def hessian():
        h = expit(A @ theta)
        return (A.T * (h * (1 - h))) @ A / m

    def powers():
        return np.column_stack(
            [X[:, 0] ** (i - j) * X[:, 1] ** j for i in range(7) for j in range(i + 1)]
        )

    return {
        "`step` (NumPy by hand)": (lambda: model.step(A, labels), by_hand),
        "`cost_and_gradient` (the same)": (
            lambda: model.cost_and_gradient(theta, A, labels),
            by_hand,
        ),
        "`hessian` (the same)": (
            lambda: model.hessian(theta, A, labels),
            lambda: tl.by_hand.hessian(theta, A, labels),
        ),
        "`hessian` (tuned: `expit`, and X scaled once)": (
            lambda: model.hessian(theta, A, labels),
            hessian,
        ),
        "`map_feature` (NumPy powers)": (lambda: tl.map_feature(X[:, 0], X[:, 1]), powers),
        "`predict_proba` (scikit-learn)": (
            lambda: fit.predict_proba(X),
            lambda: peer.predict_proba(X),
        ),
        "`read_table` (`pandas.read_csv`)": (
            lambda: tl.read_table(path),
            lambda: pd.read_csv(path),
        ),
        "the command line (pandas and scikit-learn)": (
            lambda: python("-m", "theano_logreg", "fit", path),
            lambda: python("-c", script),
        ),
        "`fit` with `probit` (statsmodels)": (
            lambda: tl.LogisticRegression(loss=tl.probit).fit(X, y),
            lambda: Probit(y, A).fit(disp=False),
        ),
        "`fit` with `focal`": (lambda: tl.LogisticRegression(loss=tl.focal).fit(X, y), None),
        "`plot_boundary`, saved as PNG": (lambda: drawn(tl.plot_boundary(pair, X[:, :2], y)), None),
    }


def rest():
    plt.switch_backend("Agg")
    cells = {}
    for m in 250, 1_000_000:
        with tempfile.TemporaryDirectory() as folder:
            for name, (ours, other) in jobs(m, Path(folder)).items():
                aside = f" ({show(best(other, 0.3))})" if other else ""
                cells.setdefault(name, []).append(show(best(ours, 0.3)) + aside)
    header("call (and the usual alternative)", "250 × 10", "1,000,000 × 10")
    for name, times in cells.items():
        row(name, *times)

    header("first use in a new process, with its imports", "time")
    timed = (
        "import time; t = time.perf_counter(); import theano_logreg; print(time.perf_counter() - t)"
    )
    row("`import theano_logreg`", show(float(python("-c", timed))))
    for tool, arguments in TOOLS.items():
        row(f"`{tool}`", show(float(python("-c", FIRST_USE.format(tool, arguments)))))
