import pickle
from concurrent.futures import ThreadPoolExecutor

import glum
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
def test_any_dtype_or_layout_and_nothing_changed(copies):
    x, y = np.tile(X.assign(gpa=(X["gpa"] * 100).round()), (copies, 1)), np.tile(Y, copies)
    expected, frame = LogisticRegression().fit(x, y).coef_, pd.DataFrame(x)
    x.flags.writeable = y.flags.writeable = False
    forms = [np.asfortranarray(x), np.ascontiguousarray(x), np.hstack([x, x]).copy("C")[:, :3]]
    forms += [x.repeat(2, 1)[:, ::2], x[::-1].copy()[::-1], frame, frame.astype("Int64")]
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
