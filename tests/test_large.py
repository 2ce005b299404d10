"""The fast path: its answers at a million rows, its memory, its maths and its cache."""

import os
import signal
import subprocess
import sys
import tracemalloc

import numba
import numpy as np
import pandas as pd
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, log_ndtr
from test_hard_inputs import KINDS, hard_problem

import theano_logreg as tl
from theano_logreg import LogisticRegression, by_hand
from theano_logreg.backend import blocks, linker, rewrites, vector_math
from theano_logreg.backend.threads import spread_sum
from theano_logreg.fitting.fit import prepare

M = 1_000_000


def data(m=M, n=4):
    rng = np.random.default_rng(n)
    X = rng.normal(size=(m, n))
    return X, rng.binomial(1, expit(X @ rng.normal(size=n) / n**0.5))


def assert_optimal(fit, X, y, columns=slice(None)):
    """A Newton step by hand moves no probability by 1e-6, and lowers the cost by under 1e-9."""
    A, theta = tl.add_intercept(X[:, columns]), np.append(fit.intercept_, fit.coef_[0, columns])
    g = by_hand.gradient(theta, A, y, fit.lambda_)
    step = np.linalg.solve(by_hand.hessian(theta, A, y, fit.lambda_), g)
    assert_allclose(fit.predict_proba(X)[:, 1], expit(A @ (theta - step)), rtol=0, atol=1e-6)
    assert g @ step < 1e-9


@pytest.mark.parametrize("case", ["by class", "by time", "rare dummy", "rare class", "heavy tails"])
def test_a_million_awkward_rows(case, tier):
    X, y = data()
    if case == "by class":
        X, y = X[np.argsort(y)], np.sort(y)
    elif case == "by time":
        X[:, 0] = np.arange(M) / M
        y[-50_000:] |= X[-50_000:, 1] > 0
    elif case == "rare dummy":
        X[:, 0] = 0
        X[777:782, 0], y[777:782] = 1, [0, 1, 1, 1, 1]
    elif case == "rare class":
        y = 1 * (np.arange(M) % 100_000 == 7)
    else:
        X[:, 0] = np.random.default_rng(0).standard_cauchy(M)
    assert_optimal(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("lambda_", [0, 1])
@pytest.mark.parametrize("numeric", [0, 2])
def test_categories_stay_codes_and_fit_as_their_dummies_do(lambda_, numeric, tier):
    (X, y), rng = data(300_000, 2), np.random.default_rng(0)
    table = pd.DataFrame(X[:, :numeric], columns=["u", "v"][:numeric])
    for name, count in {"a": 40, "b": 3, "c": 30}.items():
        shares = 1 / np.arange(1, count + 1) ** 2
        table.insert(0, name, pd.Categorical(rng.choice(count, len(y), p=shares / shares.sum())))
    dummies = pd.concat(
        [pd.get_dummies(table[[c]], drop_first=True, dtype=float) for c in table], axis=1
    )
    LogisticRegression(1).fit(table[:50_000], y[:50_000])
    tracemalloc.start()
    fit = LogisticRegression(lambda_).fit(table, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.2 * dummies.size * 8
    plain = LogisticRegression(lambda_).fit(dummies.to_numpy(), y)
    assert_optimal(plain, dummies.to_numpy(), y)
    assert_allclose(fit.predict_proba(table), plain.predict_proba(dummies.to_numpy()), atol=1e-6)
    if not lambda_:
        A, theta = tl.add_intercept(dummies), np.append(fit.intercept_, fit.coef_)
        covariance = np.linalg.inv(len(y) * by_hand.hessian(theta, A, y))
        assert_allclose(fit.summary().table["std_err"], np.sqrt(covariance.diagonal()), 1e-8)


@pytest.mark.parametrize("lambda_", [0, 1])
def test_large_data_with_no_term_to_fit(lambda_):
    with pytest.warns(tl.RedundancyWarning):
        fit = LogisticRegression(lambda_, fit_intercept=False).fit(
            np.zeros((M, 1)), np.arange(M) % 2
        )
    assert_allclose(fit.cost_, np.log(2))


def test_a_duplicate_among_a_million_rows():
    X, y = data()
    X[:, 3] = X[:, 0] - 2 * X[:, 1]
    with pytest.warns(tl.RedundancyWarning, match="x4"):
        assert_optimal(LogisticRegression().fit(X, y), X, y, slice(3))
    X[[5, 6], 3], y[[5, 6]] = X[[5, 6], 3] + 1, [0, 1]  # two rows make it a column of its own
    assert_optimal(LogisticRegression().fit(X, y), X, y)


@pytest.mark.parametrize("count", [1, 30_000])
def test_quasi_separation_among_a_million_rows(count):
    X, y = data()
    X[:, 3] = np.arange(M) < count
    y[:count] = 1
    with pytest.warns(tl.SeparationWarning, match="Quasi.* of x4 go"):
        fit = LogisticRegression().fit(X, y)
    assert_optimal(fit, X[count:], y[count:], slice(3))
    assert fit.summary().table["coef"].iloc[-1] == np.inf


@pytest.mark.parametrize("level", ["a", "z"])
def test_a_rare_level_of_one_class_in_large_data(level):
    (X, y), rng = data(200_000, 2), np.random.default_rng(0)
    group = rng.choice(["b", "c", "d"], len(y))
    group[np.flatnonzero(y)[::5000]] = level
    table, rest = pd.DataFrame(X, columns=["u", "v"]).assign(group=group), group != level
    with pytest.warns(tl.SeparationWarning, match="reference" if level == "a" else r"group\[z\]"):
        fit = LogisticRegression().fit(table, y)
    A = tl.add_intercept(pd.get_dummies(table[rest], drop_first=True, dtype=float))
    peer, p = sm.Logit(y[rest], A).fit(disp=0), fit.predict_proba(table)[:, 1]
    assert_allclose(p[rest], peer.predict(), atol=1e-7)
    assert_allclose(fit.summary().table["std_err"][["u", "v"]], peer.bse[1:3], 1e-6)
    assert p[~rest].min() > 1 - 1e-9


@pytest.mark.parametrize("contrary", [0, 1])
def test_one_row_decides_whether_a_difference_of_columns_separates(contrary):
    X, y = data(200_000, 4)
    X[:, 3], moved = X[:, 2], np.flatnonzero(y)[::20]
    X[moved, 3] += 1
    y[moved[1234]] = 1 - contrary  # a row that a sample is unlikely to have
    if contrary:
        return assert_optimal(LogisticRegression().fit(X, y), X, y)
    with pytest.warns(tl.SeparationWarning, match="Quasi.* of x3, x4 go"):
        fit = LogisticRegression().fit(X, y)
    A, rest = tl.add_intercept(np.delete(X[:, :3], moved, axis=0)), np.delete(y, moved)
    p = fit.predict_proba(X)[:, 1]
    assert_allclose(np.delete(p, moved), sm.Logit(rest, A).fit(disp=0).predict(), atol=1e-7)
    assert p[moved].min() > 1 - 1e-9


def test_complete_separation_holds_for_rows_outside_the_sample():
    X, _ = data(200_000, 6)
    y = X @ np.arange(1, 7) > 0.5
    with pytest.warns(tl.SeparationWarning, match="Complete"):
        assert_allclose(LogisticRegression().fit(X, y).predict_proba(X)[:, 1], y, atol=1e-9)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("kind", KINDS.split(","))
def test_hard_problems_repeated_to_a_large_size(kind, seed):
    X, y, w = hard_problem(kind, np.random.default_rng(seed))
    small, k = LogisticRegression().fit(X, y, w), 200_000 // len(y)
    large = LogisticRegression().fit(
        np.tile(X, (k, 1)), np.tile(y, k), None if w is None else np.tile(w, k)
    )
    assert_allclose(large.predict_proba(X), small.predict_proba(X), rtol=0, atol=1e-6)
    errors = [fit.summary().table["std_err"] for fit in (small, large)]
    # A near tie of 1e-9 leaves the cost flat to rounding, so only the errors' size is known.
    assert_allclose(errors[0], errors[1] * k**0.5, 0.5 if kind == "nearly separated" else 1e-3)


@pytest.mark.parametrize("lambda_", [0, 1])
@pytest.mark.parametrize("shape", [(8000, 300), (60_000, 60)])
@pytest.mark.parametrize("correlation", [0, 2])
def test_wide_data(lambda_, shape, correlation):
    X, y = data(*shape)
    X += correlation * X[:, :1]
    assert_optimal(LogisticRegression(lambda_).fit(X, y), X, y)


def test_a_users_loss_takes_the_same_path(tier):
    X, y = data(500, 4)
    small = LogisticRegression(loss=tl.probit).fit(X, y)
    large = LogisticRegression(loss=tl.probit).fit(np.tile(X, (2000, 1)), np.tile(y, 2000))
    assert_allclose(large.predict_proba(X), small.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_one_bad_cell_is_found(bad):
    X, y = data()
    X[654_321, 2] = bad
    with pytest.raises(ValueError, match="'x3'.*row 654321"):
        LogisticRegression().fit(X, y)


@pytest.mark.parametrize("dtype", ["float32", "int64", "int32", "uint8", "bool", "int16", ">f8"])
@pytest.mark.parametrize("layout", ["C", "F", "columns", "backwards"])
def test_other_types_are_read_where_they_are(dtype, layout, tier):
    X, y = data(200_000, 30)
    X = (X > 0 if dtype == "bool" else np.abs(X) * np.linspace(2, 40, 30)).astype(dtype)
    if dtype == "int64":
        X[:, :2] *= [-1, 1000]  # beyond a byte
    if layout == "backwards":
        X, y = X[::-1, ::-1], y[::-1]
    given = X.copy(layout) if layout in "CF" else X
    if layout == "columns" and dtype != ">f8":
        given = pd.DataFrame(dict(enumerate(X.T.copy())), copy=False)
    LogisticRegression(1).fit(given, y)
    tracemalloc.start()
    fit = LogisticRegression(1).fit(given, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.5 * 8 * X.size or dtype in ("int16", ">f8")
    assert_optimal(fit, X.astype(float), y)


@pytest.mark.parametrize("layout", ["C", "F", "columns"])
def test_x_is_not_copied(layout, tier):
    X, y = data(400_000, 20)
    LogisticRegression().fit(X, y)
    given = (
        pd.DataFrame(dict(enumerate(X.T.copy())), copy=False)
        if layout == "columns"
        else X.copy(layout)
    )
    tracemalloc.start()
    fit = LogisticRegression().fit(given, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.25 * X.nbytes
    assert_optimal(fit, X, y)


@pytest.mark.parametrize("as_frame", [False, True])
def test_a_summary_does_not_need_the_rows_to_stay_as_they_were(as_frame):
    X, y = data(70_000, 5)
    expected, given = (
        LogisticRegression().fit(X.copy(), y).summary(),
        pd.DataFrame(X) if as_frame else X,
    )
    fit = LogisticRegression().fit(given, y)
    (given.iloc if as_frame else given)[:, 1] = 2.0
    y[:] = 0
    assert_allclose(fit.summary().table, expected.table, 1e-5)
    assert_allclose(fit.summary().auc, expected.auc)


@pytest.mark.parametrize("loss", [tl.cross_entropy, tl.probit])
def test_the_lift_through_x_is_the_models_own_gradient(loss, tier):
    (X, y), theta = data(70_000, 5), np.linspace(-1, 1, 6)
    _, _, _, rows, cost = prepare(X, y, lambda_=3.0, loss=loss)
    J, g = tl.Model(loss, lambda_=3).cost_and_gradient(theta, tl.add_intercept(X - rows.centre), y)
    assert_allclose(np.append(*cost.over(rows, np.arange(6))(theta)), [J, *g], 1e-10)


@pytest.mark.parametrize("shape", [(150_001, 4), (9000, 70), (600, 1000)])
def test_a_model_on_many_rows_is_the_one_by_hand(shape):
    (X, y), model = data(*shape), tl.Model(lambda_=30)
    A, theta = tl.add_intercept(X), np.linspace(-1, 1, shape[1] + 1) / shape[1] ** 0.5
    J, g = by_hand.cost(theta, A, y, 30), by_hand.gradient(theta, A, y, 30)
    assert_allclose(np.append(*model.cost_and_gradient(theta, A, y)), [J, *g], atol=1e-12)
    assert_allclose(model.hessian(theta, A, y), by_hand.hessian(theta, A, y, 30), atol=1e-12)
    model.theta.set_value(theta)
    assert_allclose(
        [model.step(A, y), *model.theta.get_value()], [J, *(theta - g / 10)], atol=1e-12
    )


@pytest.mark.parametrize(
    ("formula", "is_split"),
    [
        (lambda X, y: (X.T * y) @ X, True),
        (lambda X, y: (X.T * y) @ (X + 1), True),
        (lambda X, y: ((X**2).sum(axis=1) * y).sum() / X.sum(axis=0), True),
        (lambda X, y: ((X - X.mean(axis=0)) ** 2).T @ y, False),
        (lambda X, y: (X[1:] * X[:-1]).sum() + y.sum(), False),
        (lambda X, y: X.max(axis=0) * y.sum(), False),
        (lambda X, y: X.sum(axis=1) * y.sum(), False),
    ],
)
def test_only_graphs_that_keep_rows_apart_run_in_blocks(formula, is_split, monkeypatch):
    rng, inputs, sums = np.random.default_rng(0), [pt.dmatrix(), pt.dvector()], []
    X, y = rng.normal(size=(200_000, 3)), rng.normal(size=200_000)
    monkeypatch.setattr(blocks, "spread_sum", lambda *job: sums.append(job) or spread_sum(*job))
    assert_allclose(linker.function(inputs, [formula(*inputs)])(X, y)[0], formula(X, y), 1e-9)
    assert bool(sums) == is_split


def test_the_short_log1p_is_accurate_from_0_to_1():
    x = np.append(np.linspace(0, 1, 2001), np.logspace(-320, 0, 2001))
    assert_allclose(rewrites.small_log1p(x), np.log1p(x), 7e-16)
    assert_allclose(numba.vectorize(lambda v: vector_math.small_log1p(v))(x), np.log1p(x), 7e-16)


@pytest.mark.parametrize("name", ["exp", "log", "log1p", "tanh", "log_normal_cdf"])
def test_vector_maths_over_the_whole_range(name):
    f, rng = getattr(vector_math, name), np.random.default_rng(0)
    edges = [
        0,
        5e-324,
        1e-310,
        2.0**-1022,
        1,
        1 - 2.0**-53,
        709.78,
        709.79,
        745.13,
        745.14,
        1.79e308,
    ]
    edges = np.array([*edges, np.inf, np.nan])
    bits = rng.integers(0, 2**64, 500_000, dtype=np.uint64).view(float)
    x = np.concatenate(
        [bits, rng.uniform(-750, 750, 300_000), rng.normal(size=300_000), edges, -edges]
    )

    @numba.njit
    def apply(x, out):
        for i in range(len(x)):
            out[i] = f(x[i])
        return out

    with np.errstate(all="ignore"):
        if name == "log_normal_cdf":
            x = x[np.abs(x) < 1e150]
            return assert_allclose(apply(x, x.copy()), log_ndtr(x), 1e-12, 1e-300)
        got, true = apply(x, x.copy()), getattr(np, name)(x)
    finite = np.isfinite(true)
    np.testing.assert_array_equal(got[~finite], true[~finite])
    np.testing.assert_array_max_ulp(got[finite], true[finite], 3)


FIT = """
import numpy as np, theano_logreg as tl, theano_logreg.backend.compiling as compiling
compiling.WAIT = -1
X = np.tile([0.0, 0, 0, 0, 1, 1, 1, 1], 125_000)[:, None]
y = np.tile([0, 0, 0, 1, 0, 1, 1, 1], 125_000)
def fit():
    print(f"{tl.LogisticRegression().fit(X, y).coef_[0, 0]:.4f}", flush=True)
fit()
"""


def start(cache, program=FIT, prefix=()):
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={cache}"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*prefix, sys.executable, "-c", program], env=env, text=True, **pipes)


def test_a_cache_that_is_cold_for_two_then_damaged_then_read_only(tmp_path):
    for process in [start(tmp_path), start(tmp_path)]:
        assert process.communicate() == ("2.1972\n", "")
    for suffix in ("nbc", "nbi"):
        files = list(tmp_path.rglob(f"*sweep*.{suffix}"))
        assert files
        for path in files:
            path.write_bytes(path.read_bytes()[:50])
        assert start(tmp_path).communicate() == ("2.1972\n", "")
        assert all(path.stat().st_size > 50 for path in files)
    for path in list(tmp_path.rglob("*sweep*")):
        path.unlink()
    for path in [tmp_path, *tmp_path.rglob("*")]:
        path.chmod(0o555)
    # Root ignores permissions, unless it gives that power up.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert start(tmp_path, prefix=prefix).communicate() == ("2.1972\n", "")
    assert not list(tmp_path.rglob("*sweep*"))
    assert start(tmp_path / "absent", prefix=prefix).communicate() == ("2.1972\n", "")


def test_a_kernel_on_disk_is_loaded_long_before_one_would_be_compiled(tmp_path):
    program = FIT.replace("WAIT = -1", "WAIT, compiling.CACHED_SHARE = 1e9, 0")
    program += "import sys; print('numba' in sys.modules)"
    assert start(tmp_path, program).communicate() == ("2.1972\nFalse\n", "")
    assert start(tmp_path).communicate() == ("2.1972\n", "")
    assert start(tmp_path, program).communicate() == ("2.1972\nTrue\n", "")


def test_ctrl_c_leaves_things_working(tmp_path):
    program = f"""{FIT}
import signal, threadpoolctl, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
before = threadpoolctl.threadpool_info()
try:
    fit()
    while True:
        tl.LogisticRegression().fit(X, y)
except KeyboardInterrupt:
    fit()
    print(threadpoolctl.threadpool_info() == before, threading.active_count())
"""
    with start(tmp_path, program) as process:
        assert [process.stdout.readline() for _ in range(2)] == ["2.1972\n"] * 2
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.3)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("2.1972\nTrue 1\n", "")
