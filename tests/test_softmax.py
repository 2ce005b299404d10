"""More than two classes, counts and held-out figures, in Python and on the command line."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn import linear_model, metrics
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import theano_logreg as tl
from theano_logreg import LogisticRegression

IRIS, SPECIES = load_iris(return_X_y=True, as_frame=True)
NAMES = SPECIES.map(dict(enumerate(["setosa", "versicolor", "virginica"]))).rename("species")
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)
ignore_constants = pytest.mark.filterwarnings("ignore::theano_logreg.RedundancyWarning")


@pytest.fixture
def saved(tmp_path):
    def save(table, name="data.csv"):
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return save


def peer(X, y, w=None):
    return linear_model.LogisticRegression(solver="newton-cg", tol=1e-11, max_iter=500).fit(X, y, w)


@ignore_constants
@pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")
@pytest.mark.parametrize("load", [load_iris, load_wine, load_digits])
def test_a_penalised_fit_matches_scikit_learn(load, saved, cli):
    X, y = load(return_X_y=True, as_frame=True)
    ours, theirs = LogisticRegression(1).fit(X, y), peer(X, y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=2e-3)
    report = cli(saved(X.assign(kind=y)), "--target", "kind", "--lambda", 1, "--json")
    assert_allclose(report["cost"], 0.192575444 if load is load_iris else ours.cost_, 1e-8)
    assert_allclose(pickle.loads(pickle.dumps(ours)).predict_proba(X), ours.predict_proba(X))


@pytest.mark.parametrize(
    "load, columns", [(load_iris, [1]), (load_wine, [0, 1, 2]), (load_digits, [20, 28, 43])]
)
def test_an_unpenalised_fit_matches_statsmodels(load, columns):
    X, y = load(return_X_y=True)
    theirs = sm.MNLogit(y, tl.add_intercept(X[:, columns])).fit(disp=0, tol=1e-12)
    summary = LogisticRegression().fit(X[:, columns], y).summary()
    expected = [theirs.params.T.ravel(), theirs.bse.T.ravel()]
    assert_allclose(summary.table[["coef", "std_err"]].T, expected, 1e-6)
    assert_allclose([summary.deviance, summary.aic], [-2 * theirs.llf, theirs.aic])
    assert_allclose(summary.confusion, theirs.pred_table())


def test_no_scaling_is_needed_and_redundant_terms_are_named():
    X, y = load_wine(return_X_y=True)
    expected = LogisticRegression(degree=2).fit(X[:, :1], y).predict_proba(X[:, :1])
    years = np.c_[(X[:, :1] + 2000) ** [1, 2] * [1e-8, 1e8], 3 * X[:, 0]]
    with pytest.warns(tl.RedundancyWarning, match="x3"):
        assert_allclose(
            LogisticRegression().fit(years, y).predict_proba(years), expected, atol=1e-6
        )


def test_setosa_is_separated_and_the_other_two_get_their_own_fit():
    with pytest.warns(tl.SeparationWarning, match="separates setosa from the other classes alone"):
        chances = LogisticRegression().fit(IRIS, NAMES).predict_proba(IRIS)
    theirs = sm.Logit(SPECIES[50:] - 1, tl.add_intercept(IRIS[50:])).fit(disp=0)
    assert_allclose(chances[50:, 2], theirs.predict(), atol=1e-6)
    assert_allclose(chances[:, 0], SPECIES == 0, atol=1e-9)


@ignore_constants
@pytest.mark.parametrize("load", [load_wine, load_digits])
def test_complete_separation(load):
    X, y = load(return_X_y=True)
    with pytest.warns(tl.SeparationWarning, match="Complete"):
        assert LogisticRegression().fit(X, y).score(X, y) == 1


def test_a_level_that_lacks_a_class_in_large_data():
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(70_000, 2)), np.arange(70_000) < 40]
    y = (rng.random((70_000, 1)) > softmax(X @ rng.normal(size=(3, 3)), axis=1).cumsum(1)).sum(1)
    y[:40] = np.arange(40) % 2
    with pytest.warns(tl.SeparationWarning, match="of x3 go"):
        fit = LogisticRegression().fit(X, y)
    assert np.isinf(fit.summary().table["coef"]).tolist() == [False] * 7 + [True]
    assert_allclose(tl.add_intercept(X).T @ (fit.predict_proba(X) - np.eye(3)[y]), 0, atol=1e-5)


def test_tools_for_two_classes_say_so():
    with pytest.raises(ValueError, match="loss of your own"):
        LogisticRegression(loss=tl.probit).fit(IRIS, SPECIES)
    two = IRIS.iloc[:, :2]
    fit = LogisticRegression(1).fit(two, SPECIES)
    for call in lambda: tl.plot_influence(fit, two, SPECIES), lambda: tl.playground(two, SPECIES):
        with pytest.raises(ValueError, match="for two classes"):
            call()
    with pytest.raises(ValueError, match="continuous"):
        LogisticRegression().fit(IRIS, np.arange(150) % 60)


def test_regions_and_a_column_for_each_class(saved, cli, tmp_path):
    two, out = IRIS.iloc[:, 2:], tmp_path / "out.csv"
    fit = LogisticRegression(1).fit(two, NAMES)
    regions = tl.plot_boundary(fit, two, NAMES).collections
    inside = [[r.get_paths()[0].contains_point(p) for r in regions] for p in two.to_numpy()[::10]]
    assert np.argmax(inside, axis=1).tolist() == fit.predict_proba(two)[::10].argmax(1).tolist()
    path = saved(two.assign(species=NAMES))
    report = cli(path, "--lambda", 1, "--predict", path, "--output", out, "--json")
    assert_allclose(pd.read_csv(out).filter(like="probability_"), fit.predict_proba(two))
    assert report["predicted"]["accuracy"] == fit.score(two, NAMES)


def test_held_out_figures_are_those_of_scikit_learns_folds(saved, cli):
    X, y = tl.load_admissions()
    p = cross_val_predict(LogisticRegression(), X, y, cv=FOLDS, method="predict_proba")[:, 1]
    expected = [np.mean((p > 0.5) == y), metrics.log_loss(y, p), metrics.roc_auc_score(y, p)]
    path = saved(X.assign(y=y))
    assert_allclose(list(cli(path, "--json")["held_out"].values()), expected)
    assert all(words in cli(path) for words in ("Held-out rows", "Fitted rows", "actually 1"))


def test_a_class_too_rare_for_folds_gets_a_note(saved, cli):
    report = cli(saved(IRIS.assign(y=NAMES)[:103]), "--lambda", 1, "--json")
    assert report["held_out"] is None and "virginica has fewer rows" in report["notes"][-1]


def test_a_tuned_lambda_is_judged_on_rows_that_the_tuning_did_not_see(saved, cli):
    X, y = tl.load_microchips()
    report, p = cli(saved(X.assign(y=y)), "--degree", 4, "--lambda", "auto", "--json"), 0.0 * y
    for train, test in FOLDS.split(X, y):
        tuned = tl.tune_lambda(LogisticRegression(degree=4), X.iloc[train], y.iloc[train])
        p.iloc[test] = tuned.estimator.predict_proba(X.iloc[test])[:, 1]
    assert_allclose(report["held_out"]["log_loss"], metrics.log_loss(y, p), 1e-4)
    assert_allclose(report["lambda"], tl.tune_lambda(LogisticRegression(degree=4), X, y).lambda_)


def test_counts_match_statsmodels_on_the_rows_written_out(saved, cli):
    long = pd.DataFrame({"drug": [*"AABB"], "cured": ["yes", "no"] * 2, "count": [90, 10, 20, 80]})
    wide = pd.DataFrame({"drug": [*"AB"], "yes": [90, 20], "no": [10, 80], "n": 100})
    rows = long.loc[long.index.repeat(long["count"])]
    theirs = sm.Logit(rows["cured"].to_numpy() == "yes", tl.add_intercept(rows["drug"] == "B")).fit(
        disp=0
    )
    for table, options in [
        (long, "--target cured --weights count"),
        (wide, "--target yes --trials n --drop no"),
        (wide, "--target yes --trials yes,no --drop n"),
    ]:
        report = cli(saved(table), *options.split(), "--json")
        terms = pd.DataFrame(report["terms"])
        assert_allclose(terms[["coef", "std_err"]].T, [theirs.params, theirs.bse], 1e-6)
        assert round(terms["odds_ratio"][1], 3) == 0.028 and report["held_out"]["accuracy"] == 0.85


def test_positive_and_reference(saved, cli, tmp_path):
    X, y = tl.load_admissions()
    path = saved(X.assign(y=y))
    report = cli(
        path, "--target", "rank", "--positive", "1,2", "--json", "--plot", tmp_path / "p.svg"
    )
    theirs = sm.Logit(X["rank"] < 3, tl.add_intercept(X.assign(y=y).drop(columns="rank"))).fit(
        disp=0
    )
    assert_allclose([term["coef"] for term in report["terms"]], theirs.params, 1e-6)
    assert report["positive"] == "1 or 2" and "95% intervals" in (tmp_path / "p.svg").read_text(
        "utf-8"
    )
    flipped = cli(path, "--positive", 0, "--reference", "rank=4", "--json")
    assert flipped["positive"] == 0 and [t["name"] for t in flipped["terms"]][3:] == [
        "rank[1]",
        "rank[2]",
        "rank[3]",
    ]
