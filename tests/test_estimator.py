import json
import pickle
import pickletools
from concurrent.futures import ThreadPoolExecutor

import glum
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from conftest import ROOT
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import theano_logreg as tl
from theano_logreg import LogisticRegression

X, Y = tl.load_admissions()
TEXT = X.assign(rank=X["rank"].map(dict(enumerate("abcd", 1))))


@pytest.mark.filterwarnings("ignore::UserWarning")  # its toy data are separated
def test_scikit_learns_checks():
    results = check_estimator(LogisticRegression(), on_fail=None, on_skip=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.parametrize("intercept", [True, False])
def test_the_summary_matches_statsmodels(intercept):
    formula = "y ~ C(rank) + gre + gpa" if intercept else "y ~ 0 + gre + gpa"
    peer = smf.logit(formula, X.assign(y=Y)).fit(disp=0)
    x = TEXT[["rank", "gre", "gpa"]] if intercept else X[["gre", "gpa"]]
    summary = LogisticRegression(fit_intercept=intercept).fit(x, Y).summary()
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()]
    assert_allclose(summary.table, np.column_stack([*expected, np.exp(peer.params)]), 1e-6)
    got = [summary.deviance, summary.aic, summary.bic, summary.auc]
    assert_allclose(got, [-2 * peer.llf, peer.aic, peer.bic, roc_auc_score(Y, peer.predict())])
    if intercept:
        assert_allclose(summary.null_deviance, -2 * peer.llnull)
        assert list(summary.table.index[:2]) == ["Intercept", "rank[b]"]


def test_a_penalised_summary_has_no_p_values_and_says_why():
    summary = LogisticRegression(1).fit(X, Y).summary()
    assert summary.table[["std_err", "p"]].isna().all(axis=None)
    assert "would mislead" in repr(summary) and "would mislead" in summary._repr_html_()


def test_a_users_text_stays_text_in_html():
    fit = LogisticRegression().fit(X.rename(columns={"gre": "<b>gre"}), Y.rename("<script>"))
    html = fit.summary()._repr_html_()
    assert "&lt;b&gt;gre" in html and "<script>" not in html


@pytest.mark.parametrize("peer", ["scikit-learn", "statsmodels", "glum"])
def test_the_table_of_penalties_in_the_docs(peer):
    lambda_, m, x = 7.0, len(Y), tl.zscore(X)(X)
    if peer == "scikit-learn":
        estimator = linear_model.LogisticRegression(tol=1e-10)
        settings = {"alpha": lambda_} if "alpha" in estimator.get_params() else {"C": 1 / lambda_}
        theirs = estimator.set_params(**settings).fit(x, Y).coef_[0]
    elif peer == "glum":
        settings = {"family": "binomial", "alpha": lambda_ / m, "l1_ratio": 0, "gradient_tol": 1e-9}
        theirs = glum.GeneralizedLinearRegressor(**settings).fit(x, Y).coef_
    else:
        model = sm.GLM(Y.to_numpy(), tl.add_intercept(x), sm.families.Binomial())
        theirs = model.fit_regularized(alpha=lambda_ / m * np.r_[0, 1, 1, 1], L1_wt=0).params[1:]
    assert_allclose(LogisticRegression(lambda_).fit(x, Y).coef_[0], theirs, atol=1e-4)


def test_pipeline_grid_search_and_one_vs_rest():
    grid = {"logisticregression__lambda_": [0.1, 1e4]}
    ours = make_pipeline(StandardScaler(), LogisticRegression())
    search = GridSearchCV(ours, grid, scoring="neg_log_loss", n_jobs=2).fit(X, Y)
    assert search.best_params_ == {"logisticregression__lambda_": 0.1}
    raw = LogisticRegression().fit(X, Y).predict_proba(X)
    assert_allclose(
        ours.fit(X, Y).predict_proba(X), raw
    )  # whatever scaled the data scales new rows
    iris = load_iris(return_X_y=True)
    fits = LogisticRegression(1), linear_model.LogisticRegression(tol=1e-10, max_iter=1000)
    assert_allclose(
        *(OneVsRestClassifier(f).fit(*iris).predict_proba(iris[0]) for f in fits), atol=1e-5
    )


@pytest.mark.parametrize("copies", [1, 200])
def test_a_pickle_has_the_summary_but_not_the_rows(copies):
    fit = LogisticRegression().fit(pd.concat([TEXT] * copies), np.tile(Y, copies))
    stored = pickle.dumps(fit)
    assert len(stored) < 4000
    assert repr(pickle.loads(stored).summary()) == repr(fit.summary())
    assert_array_equal(pickle.loads(stored).predict_proba(TEXT), fit.predict_proba(TEXT))


def test_threads():
    x, y = np.tile(X, (100, 1)), np.tile(Y, 100)

    def coef(lambda_):
        return LogisticRegression(lambda_).fit(x, y).coef_

    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(coef, range(24))), list(map(coef, range(24))), 1e-6)


@pytest.mark.parametrize("copies", [1, 200])
def test_any_dtype_or_layout_and_nothing_changed(copies, tier):
    x, y = np.tile(X.assign(gpa=(X["gpa"] * 100).round()), (copies, 1)), np.tile(Y, copies)
    expected, frame = LogisticRegression().fit(x, y).coef_, pd.DataFrame(x)
    x.flags.writeable = y.flags.writeable = False
    forms = [np.asfortranarray(x), np.ascontiguousarray(x), np.hstack([x, x]).copy("C")[:, :3]]
    forms += [x.repeat(2, 1)[:, ::2], x[::-1].copy()[::-1], frame, frame.astype("Int64")]
    forms += [np.asfortranarray(x[::-1])[::-1], x[:, ::-1].copy()[:, ::-1]]
    for form in forms + [x.astype(dtype) for dtype in ("float32", "uint16", ">f8", object)]:
        before = form.copy()
        assert_allclose(LogisticRegression().fit(form, y).coef_, expected, 1e-6)
        assert_array_equal(form, before)


def test_columns_are_matched_by_name_and_levels_must_be_known():
    fit = LogisticRegression().fit(TEXT, Y)
    assert_array_equal(fit.predict_proba(TEXT.iloc[:, ::-1]), fit.predict_proba(TEXT))
    with pytest.raises(ValueError, match="lacks the column.* gpa"):
        fit.predict(TEXT.drop(columns="gpa"))
    with pytest.raises(ValueError, match="'rank' has the level 'z' in row 0"):
        fit.predict(TEXT.assign(rank="z"))


def test_degree_leaves_dummies_alone():
    terms = LogisticRegression(degree=2).fit(TEXT, Y).terms_
    assert terms == ["gre", "gpa", "rank[b]", "rank[c]", "rank[d]", "gre^2", "gre*gpa", "gpa^2"]


def test_too_many_terms():
    with pytest.raises(ValueError, match="degree 50 on 30 column.*limit is 5,000"):
        LogisticRegression(degree=50).fit(np.ones((400, 30)), Y)


def test_a_failed_fit_leaves_no_earlier_one():
    fit = LogisticRegression().fit(X, Y)
    with pytest.raises(ValueError, match="lambda_"):
        fit.set_params(lambda_=-1).fit(X, Y)
    with pytest.raises(ValueError, match="not fitted"):
        fit.predict(X)


STORED = json.loads((ROOT / "tests/stored/expected.json").read_text())


@pytest.mark.parametrize("name", STORED)
def test_fits_stored_by_release_0_1_open_whole(name):
    old, expected = pickle.loads((ROOT / f"tests/stored/{name}.pkl").read_bytes()), STORED[name]
    x = getattr(tl, f"load_{expected['data']}")()[0]
    for fit in old, pickle.loads(pickle.dumps(old)):
        assert_allclose(fit.predict_proba(x[:5])[:, 1], expected["probabilities"], atol=1e-12)
        assert_allclose(fit.summary().deviance, expected["deviance"])
        assert_allclose(fit.summary().table["std_err"][:3], np.array(expected["std_err"], float))
        assert "Accuracy" in repr(fit.summary()) and fit.get_params()["standardise"] is False


def test_a_pickle_names_no_internal_class():
    stored = pickle.dumps(LogisticRegression(loss=tl.probit).fit(TEXT, Y))
    modules = {
        text
        for _, text, _ in pickletools.genops(stored)
        if "tensor" in str(text) or "theano" in str(text)
    }
    assert modules == {"theano_logreg.costs", "theano_logreg.fitting.estimator"}


@pytest.mark.parametrize(
    "table",
    [
        X.astype({"rank": str}),
        pl.DataFrame(X.to_dict("list")).with_columns(pl.col("rank").cast(str).cast(pl.Categorical)),
        pl.DataFrame(X.to_dict("list")).with_columns(
            pl.col("rank").cast(str).cast(pl.Enum([*"1234"]))
        ),
    ],
)
def test_declared_categories_are_never_a_slope(table):
    fit = LogisticRegression().fit(table, Y)
    assert fit.terms_[2:] == ["rank[2]", "rank[3]", "rank[4]"]
    assert_allclose(fit.predict_proba(table), LogisticRegression().fit(TEXT, Y).predict_proba(TEXT))


@pytest.mark.parametrize(
    "table, message",
    [
        (X.astype({"gre": str}), "numbers as text.*convert"),
        (X.assign(gre=X["gre"].map("{} pts".format)), "units"),
        (X.assign(gre=X["gre"].astype(object).mask(X.index == 7, "?")), r"row 7 has '\?'[^-]*$"),
        (X.assign(gre=np.nan), "every row. Drop the column"),
        (X.sort_values("gre"), r"y.loc\[X.index\].*y.to_numpy"),
        (X.assign(a=X.index.map("p{}".format), b=pd.Timestamp(0)), "'a'.*'b'"),
    ],
)
def test_tables_that_would_mislead_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(table, Y)


def test_a_declared_level_with_no_rows_gets_0():
    table = X.assign(
        rank=pd.Categorical(np.where(X.index == 3, "rare", TEXT["rank"]), ["rare", *"abcd"])
    )
    search = GridSearchCV(LogisticRegression(), {"lambda_": [1e4, 1]}, scoring="neg_log_loss")
    assert search.fit(table, Y).best_params_ == {"lambda_": 1}
    fit = LogisticRegression().fit(table.drop(3), Y.drop(3))
    assert fit.coef_[0, fit.terms_.index("rank[rare]")] == 0


def test_sparse_input_from_a_pipeline():
    ours = make_pipeline(OneHotEncoder(), LogisticRegression(1)).fit(X[["rank"]], Y)
    assert_allclose(ours[-1].coef_, LogisticRegression(1).fit(pd.get_dummies(X["rank"]), Y).coef_)


def test_a_constant_text_column_is_listed_as_left_out():
    with pytest.warns(tl.RedundancyWarning, match="country"):
        assert LogisticRegression().fit(X.assign(country="NZ"), Y).redundant_ == ["country"]


def test_separation_names_its_plain_causes():
    with pytest.warns(tl.SeparationWarning, match="column leak separates the classes alone"):
        LogisticRegression().fit(X.assign(leak=(Y - 0.5) * X["gpa"]), Y)
    with pytest.warns(tl.SeparationWarning, match="reference level of rank, '_'.*Categorical"):
        LogisticRegression().fit(TEXT.assign(rank=TEXT["rank"].mask(X.index == 0, "_")), Y)


def test_standardising_makes_lambda_the_same_in_any_units():
    x = X[["gre", "gpa"]]
    peer = make_pipeline(
        PolynomialFeatures(3, include_bias=False), StandardScaler(), LogisticRegression(2)
    )
    for units in [1, 1], [1e4, 1e-3]:
        fit = LogisticRegression(2, degree=3, standardise=True).fit(x * units, Y)
        assert_allclose(fit.predict_proba(x * units), peer.fit(x, Y).predict_proba(x), atol=1e-8)
        terms = tl.map_feature(*(x * units).to_numpy().T, 3)
        assert_allclose(
            terms @ np.append(fit.intercept_, fit.coef_), peer.decision_function(x), atol=1e-7
        )


def test_an_odds_ratio_that_matters_is_not_printed_as_1():
    summary = LogisticRegression().fit(X * [1000, 1, 1], Y).summary()
    assert f"{summary.table['odds_ratio']['gre']:.7f}" in repr(summary)


@pytest.mark.parametrize("names", [["a", "a^2"], ["", "b"], [1, "1"], ["a*b", "Intercept"]])
def test_coefficients_do_not_depend_on_names_that_look_like_terms(names):
    rng = np.random.default_rng(0)
    X = rng.normal([20, 30], 1, (500, 2))  # so far from 0 that powers are taken about the middle
    y = rng.random(500) < 1 / (1 + np.exp(20 - X[:, 0] + (X[:, 1] - 30) ** 2 / 2))
    right = sm.Logit(y, PolynomialFeatures(2).fit_transform(X)).fit(disp=False)
    fit = LogisticRegression(degree=2).fit(pd.DataFrame(X, columns=names), y)
    assert_allclose(np.append(fit.intercept_, fit.coef_), right.params, rtol=1e-5)
    assert_allclose(fit.summary().table["std_err"], right.bse, rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_predictions_follow_coefficients_that_the_user_changes(classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal([20, 30], 1, (300, 2)), rng.integers(classes, size=300)
    fit = LogisticRegression(degree=2).fit(X, y)
    fit.intercept_ -= 2
    fit.coef_[:, 0] = 0
    terms = PolynomialFeatures(2, include_bias=False).fit_transform(X)
    by_hand = (terms @ fit.coef_.T + fit.intercept_).squeeze()
    for each in fit, pickle.loads(pickle.dumps(fit)):
        assert_allclose(each.decision_function(X), by_hand, atol=1e-9)
    fit.coef_ = fit.coef_[:, :2]
    with pytest.raises(ValueError, match="must keep its shape"):
        fit.predict(X)


def test_columns_that_are_no_features_are_named():
    y = np.arange(24) % 2
    with pytest.raises(ValueError, match="'month' holds dates"):
        LogisticRegression().fit(
            pd.DataFrame({"month": pd.period_range("2020", periods=24, freq="M")}), y
        )
    with pytest.raises(TypeError, match="'band' should hold numbers or text"):
        LogisticRegression().fit(pd.DataFrame({"band": pd.interval_range(0, 24)}), y)
