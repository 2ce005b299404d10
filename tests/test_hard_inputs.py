"""Small inputs that break other tools, and hard problems against a 60-digit solver."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import is_separated, true_probabilities
from scipy.special import expit
from sklearn.datasets import load_breast_cancer

import theano_logreg as tl
from theano_logreg import LogisticRegression

X = np.repeat([0.0, 1.0], 4)[:, None]
Y = np.array([0, 0, 0, 1, 0, 1, 1, 1])
P, LN3 = np.repeat([0.25, 0.75], 4), np.log(3)


def theta(fit):
    return np.append(fit.intercept_, fit.coef_)


@pytest.mark.parametrize(
    "y",
    [Y, Y.astype("uint8"), Y.astype(bool), Y + 1, 2 * Y - 1, Y + 0.5, np.array(["no", "yes"])[Y]],
)
def test_any_two_labels(y):
    fit = LogisticRegression().fit(X, y)
    summary = fit.summary()
    assert_allclose([*theta(fit), fit.cost_], [-LN3, 2 * LN3, 0.562335], atol=1e-6)
    assert_allclose(summary.table["std_err"], [1.154701, 1.632993], atol=1e-6)
    assert f"y = {y[3]}," in repr(summary)
    assert_array_equal(fit.predict([[0], [1]]), y[[0, 3]])


def test_labels_in_a_column():
    with pytest.warns(UserWarning, match="column-vector"):
        assert_allclose(theta(LogisticRegression().fit(X, Y[:, None])), [-LN3, 2 * LN3])


def test_the_penalty_spares_the_intercept():
    assert_allclose(theta(LogisticRegression(1000).fit(X, [1, 1, 1, 0] * 2)), [LN3, 0], atol=1e-9)
    assert_allclose(theta(LogisticRegression(1).fit(X, Y)), [-0.334360, 0.668720], atol=1e-6)


@pytest.mark.parametrize("shift, scale", [(2020, 1), (1e8, 1), (0, 1e-6)])
def test_offsets_and_scales(shift, scale):
    fit = LogisticRegression().fit(X * scale + shift, Y)
    assert_allclose(fit.predict_proba(X * scale + shift)[:, 1], P)
    assert_allclose(fit.coef_, 2 * LN3 / scale)


@pytest.mark.parametrize("extra", [1 - X, X, X + 1e8, 0 * X + 1, 0 * X + 0.1])
def test_a_redundant_column_is_named_and_left_out(extra):
    both = np.hstack([X, extra])
    with pytest.warns(tl.RedundancyWarning, match="x2"):
        fit = LogisticRegression().fit(both, Y)
    assert_allclose(fit.predict_proba(both)[:, 1], P)
    assert fit.redundant_ == ["x2"] and "left out" in repr(fit.summary())


def test_complete_separation():
    x, y = pd.DataFrame({"x": [1, 2, 3, 4]}), [0, 0, 1, 1]
    with pytest.warns(tl.SeparationWarning, match="Complete.*Intercept, x.*λ > 0"):
        fit = LogisticRegression().fit(x, y)
    table = fit.summary().table
    assert table["coef"].tolist() == [-np.inf, np.inf] and table["std_err"].isna().all()
    assert_allclose(fit.predict_proba(x)[:, 1], y, atol=1e-9)
    assert_allclose(theta(LogisticRegression(1).fit(x, y)), [-2.395715, 0.958286], atol=1e-6)


def test_quasi_separation():
    with pytest.warns(tl.SeparationWarning, match="Quasi-complete.* of x1 go"):
        fit = LogisticRegression().fit(X, [0, 0, 0, 1, 1, 1, 1, 1])
    expected = [[-LN3, 1.154701], [np.inf, np.nan]]
    assert_allclose(fit.summary().table[["coef", "std_err"]], expected, atol=1e-6)
    assert_allclose(fit.predict_proba([[0], [1]])[:, 1], [0.25, 1])


@pytest.mark.filterwarnings("ignore::theano_logreg.RedundancyWarning")
def test_separation_in_wide_data():
    rng = np.random.default_rng(0)
    for x, y in (
        load_breast_cancer(return_X_y=True),
        (rng.normal(size=(20, 200)), np.arange(20) % 2),
    ):
        with pytest.warns(tl.SeparationWarning, match="Complete"):
            assert LogisticRegression().fit(x, y).score(x, y) == 1


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_separated_rows_are_those_of_a_linear_programme():
    kinds = set()
    for seed in range(200):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(rng.integers(6, 60), rng.integers(1, 8))).round(rng.integers(3))
        x[:, ::2] = x[:, ::2] > rng.uniform(0, 2)
        y = rng.binomial(1, expit(2 * x @ rng.normal(size=x.shape[1])))
        y[:2] = 0, 1
        separated, units = is_separated(x, y), x * 10.0 ** rng.integers(-4, 5, x.shape[1])
        fit = LogisticRegression().fit(units, y)
        assert bool(fit.separated_) == separated.any()
        assert_allclose(fit.predict_proba(units)[separated, 1], y[separated], atol=1e-9)
        kinds.add((separated.any(), separated.all()))
    assert len(kinds) == 3


def hard_problem(kind, rng):
    x = rng.normal(size=(200, 3))
    y, w, u = rng.binomial(1, expit(x @ [1, -0.5, 0.3])), None, x[:, :1]
    match kind:
        case "scales":
            x *= [1e-8, 1, 1e8]
        case "offset":
            x = x * 0.01 + [1e9, 1e6, 0]
        case "years":
            x = np.round(2010 + 4 * u) ** [1, 2]
        case "unix times":
            x = np.round(1.7e9 + 1e5 * u) ** [1, 2]
        case "polynomial":
            x = (100 + 15 * u) ** np.arange(1, 7)
        case "near-collinear":
            x = np.hstack([x[:, 2:], x[:, 2:] + 1e-6 * u])
        case "rare events":
            x, y = rng.normal(size=(5000, 2)), 1 * (np.arange(5000) < 3)
        case "outlier":
            x[0, : rng.integers(1, 4)] = rng.choice([-1e6, 1e9, 1e13])
        case "heavy tails":
            x = rng.standard_t(0.7, (200, 3))
            y = rng.binomial(1, expit(x @ [1, -0.5, 0.3]))
        case "Newton diverges":
            x, y = np.array([[0], [0], [0.001], [100], [-1], [-1]]), np.array([0, 1, 0, 0, 0, 1])
            w = np.array([50, 1, 50, 1, 5, 10])
        case "nearly separated":
            x = np.sort(u, axis=0)
            x, y = np.vstack([x, x[99] + [[1e-9], [2e-9]]]), np.r_[np.arange(200) > 99, 1, 0]
        case "weights":
            w = 10 ** rng.uniform(-3, 3, 200) * (rng.random(200) > 0.2)
    return x, y, w


KINDS = (
    "scales,offset,years,unix times,polynomial,near-collinear,rare events,outlier,heavy tails,"
    "Newton diverges,nearly separated,weights"
)


@pytest.mark.parametrize("kind", KINDS.split(","))
@pytest.mark.parametrize("seed, lambda_", [(0, 0), (1, 0), (2, 0), (3, 1)])
def test_probabilities_are_the_true_optimums(kind, seed, lambda_):
    x, y, w = hard_problem(kind, np.random.default_rng(seed))
    fit = LogisticRegression(lambda_).fit(x, y, w)
    true = true_probabilities(x, y, theta(fit), w, lambda_)
    assert_allclose(fit.predict_proba(x)[:, 1], true, rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", [4, 5, 6, 9])
def test_a_near_tie_that_leaves_one_direction_flat_is_fitted_rightly_or_not_at_all(seed):
    x = np.random.default_rng(seed).normal(size=(30, 2))
    tie = x[np.argmin(abs(x[:, 0] - x[:, 1]))].mean() + np.array([[1e-7, -1e-7], [-1e-7, 1e-7]])
    x, y = np.vstack([x, tie]), np.r_[x[:, 0] > x[:, 1], 0, 1]
    try:
        fit = LogisticRegression().fit(x, y)
    except tl.ConvergenceError:
        fit = LogisticRegression(1e-6).fit(x, y)  # as its message advises
    true = true_probabilities(x, y, theta(fit), lambda_=fit.lambda_, digits=400)
    assert_allclose(fit.predict_proba(x)[:, 1], true, rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_invariances(seed):
    rng = np.random.default_rng(seed)
    x, y, _ = hard_problem("plain", rng)
    p = LogisticRegression().fit(x, y).predict_proba(x)
    moved = (x + rng.normal(size=3) * 1e4) * 10 ** rng.uniform(-8, 8, 3)
    order, w = rng.permutation(200), rng.integers(0, 4, 200)
    assert_allclose(LogisticRegression().fit(moved, y).predict_proba(moved), p, atol=1e-8)
    assert_allclose(LogisticRegression().fit(x[order], y[order]).predict_proba(x), p, atol=1e-9)
    assert_allclose(LogisticRegression().fit(x, 1 - y).predict_proba(x)[:, ::-1], p, atol=1e-9)
    weighted = LogisticRegression(seed % 2).fit(x, y, w).summary()
    repeated = LogisticRegression(seed % 2).fit(x.repeat(w, 0), y.repeat(w)).summary()
    assert_allclose(weighted.table, repeated.table, atol=1e-8)
    for figure in ["cost", "deviance", "null_deviance", "bic", "accuracy", "baseline", "auc"]:
        assert_allclose(getattr(weighted, figure), getattr(repeated, figure))


@pytest.mark.parametrize(
    "x, y, w, message",
    [
        (X, pd.Series(1, range(8), name="sold"), None, "'sold' has only one class"),
        (X, np.arange(8) / 3, None, "continuous"),
        (pd.DataFrame({"age": [1, 2, np.nan] + [1] * 5}), Y, None, "'age'.*NaN.*row 2"),
        (np.where(X, np.inf, 0), Y, None, "'x1'.*inf in row 4"),
        (X, np.where(Y, 1, np.nan), None, "target.*NaN.*row 0"),
        (X, Y, Y - 0.5, "sample_weight.*negative; row 0"),
        (X, Y, Y, "only one class where sample_weight"),
        (X[:0], Y[:0], None, "no rows"),
        (X, Y[1:], None, "y must have 8 values"),
    ],
)
def test_bad_input(x, y, w, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(x, y, w)


@pytest.mark.parametrize("origin, spread, degree", [(2007, 8, 6), (1.7e9, 200, 3)])
def test_powers_of_a_column_with_a_large_offset(origin, spread, degree):
    x, y, _ = hard_problem("plain", np.random.default_rng(0))
    x = np.round(x[:, :1] * spread)
    far, near = (LogisticRegression(degree=degree).fit(x + k, y) for k in (origin, 0))
    assert_allclose(far.predict_proba(x + origin), near.predict_proba(x), atol=1e-9)
    moved = np.polynomial.Polynomial(theta(near))(np.polynomial.Polynomial([-origin, 1]))
    assert_allclose(theta(far), moved.coef, 1e-6)


def test_uneven_weights_are_no_evidence_of_separation():
    rows = "10001 02003 01100 01002 03011 00010 11103"
    x, w = [list(map(int, row)) for row in rows.split()], [100, 0.2, 0.004, 4, 200, 40, 0.4]
    fit = LogisticRegression(fit_intercept=False).fit(x, [0, 1, 0, 0, 1, 0, 1], w)
    assert fit.separated_ == [] and round(fit.cost_, 6) == 0.000594


def test_levels_without_an_intercept_or_without_weight():
    table = pd.DataFrame({"g": list("bbbbccccaa")})
    fit = LogisticRegression(fit_intercept=False).fit(table[:8], Y)
    assert_allclose(fit.predict_proba(table[:8])[:, 1], P)
    weighted = LogisticRegression(1).fit(table, [*Y, 0, 1], [1] * 8 + [0, 0])
    assert_allclose(theta(weighted), [-0.334360, 0.668720], atol=1e-6)


def tangled_table(seed):
    """Rare levels, counts and heavy tails, and columns that are sums of earlier ones."""
    rng = np.random.default_rng(seed)
    m, columns = int(rng.integers(10, 400)), []
    for j in range(30):
        kinds = [
            rng.normal(size=m) * 10 ** rng.uniform(-2, 2) + 2000 * rng.integers(2),
            rng.random(m) < 10 ** rng.uniform(-2.3, -0.3),
            rng.poisson(0.2, m),
            rng.exponential(size=m) * (rng.random(m) < 0.05),
        ]
        if j > 1:
            kinds.append(0.1 * columns[rng.integers(j)] + columns[rng.integers(j)])
        columns.append(1.0 * kinds[rng.integers(len(kinds))])
    X = np.column_stack(columns)
    Z = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    return X, np.append([0, 1], rng.binomial(1, expit(Z[2:] @ rng.normal(size=30)))), Z


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_tangled_tables_keep_their_first_independent_columns_and_reach_the_least_cost():
    for seed in range(150):
        X, y, Z = tangled_table(seed)
        fit = LogisticRegression().fit(X, y)
        ranks = [np.linalg.matrix_rank(Z[:, : j + 1], tol=1e-7) for j in range(30)]
        assert fit.redundant_ == [f"x{j + 1}" for j in np.flatnonzero(np.diff([0, *ranks]) == 0)]
        held = LogisticRegression(1e-4).fit(Z, y)
        own = [f.predict_log_proba(A)[np.arange(len(y)), y] for f, A in [(fit, X), (held, Z)]]
        assert own[0].mean() > own[1].mean() - 1e-9, seed


@pytest.mark.parametrize("seed", range(20))
def test_all_but_equal_columns_are_not_blamed_for_a_separation_elsewhere(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(400, 4))
    y = rng.binomial(1, expit(X[:, 0]))
    X[:, 1], X[:, 3] = 3 * X[:, 0] + 0.03 * (np.arange(400) >= 390), 0.3 * X[:, 2]
    X[np.flatnonzero(y)[:3], 3] += 1
    with pytest.warns(tl.SeparationWarning):
        assert LogisticRegression().fit(X, y).separated_ == ["x3", "x4"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_terms_that_only_certain_rows_bear_on_seldom_stop_a_fit():
    """The cost is flat to rounding along them. Newton's method alone fails on 6% of these."""
    refused = 0
    for seed in range(400):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(600, 2))
        y = rng.binomial(1, expit(x @ [80, 80]))
        X = np.hstack([x, x[:, :1] + (rng.random((600, 3)) < 0.005)])
        try:
            fit = LogisticRegression().fit(X, y)
        except tl.ConvergenceError:
            refused += 1
            continue
        A = tl.add_intercept(X)
        costs = [tl.by_hand.cost(theta(f), A, y) for f in (fit, LogisticRegression(1e-9).fit(X, y))]
        assert costs[0] < costs[1] + 1e-12, seed
    assert refused < 12


def knotted_table(seed):
    """Columns on scales 1e10 apart, summed, and then nudged in about three rows."""
    rng = np.random.default_rng(seed)
    m, n = int(10 ** rng.uniform(0.9, 3.3)), rng.integers(1, [5, 12, 40][seed % 3])
    columns = []
    for j in range(n):
        kind = rng.integers(9)
        plain = [
            rng.normal(size=m),
            rng.random(m) < 10 ** rng.uniform(-2.3, -0.3),
            rng.integers(0, 4, m),
            rng.standard_cauchy(m),
            rng.normal(size=m) * 10 ** rng.uniform(-5, 5) + 2000 * rng.integers(2),
            rng.exponential(size=m) * (rng.random(m) < 0.05),
            rng.poisson(0.2, m),
        ]
        if kind < len(plain) or j < 2:
            columns.append(1.0 * (plain[kind] if kind < len(plain) else rng.normal(size=m)))
            continue
        first = columns[rng.integers(j)] * rng.choice([1, 0.1, 3])
        second = columns[rng.integers(j)] * rng.integers(-1, 2)
        nudge = (kind == 8) * (rng.random(m) < 3 / m) * 10.0 ** -rng.choice([0, 0, 0, 3, 6])
        columns.append(first + second + nudge)
    X = np.column_stack(columns)
    Z = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    p = expit(Z @ rng.normal(size=n) * rng.choice([0.2, 1, 3]) + rng.normal() * 2)
    return X, rng.binomial(1, p) + (seed % 7 == 0) * rng.binomial(1, p), Z


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", [248, 308, 977, 2093, 2168])
def test_a_limit_that_rounding_has_spoilt_is_never_returned(seed):
    """Going out along a separating direction can magnify its rounding until it ruins the fit."""
    X, y, Z = knotted_table(seed)
    try:
        cost = LogisticRegression().fit(X, y).cost_
    except tl.ConvergenceError:
        assert seed != 248  # its dependences are exact, so it has a plain answer
    else:
        assert cost < LogisticRegression(1e-4).fit(Z, y).cost_ + 1e-4
