import io

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import theano_logreg as tl

X, Y = tl.load_exams()


def boundary(ax):
    return ax.collections[-1].get_paths()[0].vertices


@pytest.mark.parametrize("loss", [tl.cross_entropy, tl.probit])
def test_an_estimators_boundary_is_where_the_probability_is_a_half(loss):
    fit = tl.LogisticRegression(degree=2, lambda_=1, loss=loss).fit(X, Y)
    ax = tl.plot_boundary(fit, X, Y, shade=True)
    assert_allclose(fit.predict_proba(boundary(ax)), 0.5, atol=1e-3)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("exam_1", "exam_2")
    assert len({line.get_marker() for line in ax.lines}) == len(ax.get_legend().texts) == 3


@pytest.mark.parametrize("make, degree", [(tl.zscore, 1), (tl.minmax, 1), (tl.zscore, 3)])
def test_a_runs_boundary_is_in_the_original_units(make, degree):
    def features(rows):
        return tl.map_feature(*make(X)(rows).T, degree)

    run = tl.Model().descend(features(X), Y, 0.3, 300)
    assert_allclose(features(boundary(tl.plot_boundary(run, X, Y))) @ run.theta, 0, atol=1e-2)
    with pytest.raises(ValueError, match="features="):
        tl.plot_boundary(run, X[::-1], Y[::-1])
    ax = tl.plot_boundary(run, X[:50], Y[:50], features=features)
    assert_allclose(features(boundary(ax)) @ run.theta, 0, atol=1e-2)


def test_cost_path_lambdas_and_influence():
    run = tl.Model().descend(tl.add_intercept(tl.zscore(X)(X)), Y, 1, 50)
    ax = tl.plot_cost(run)
    assert tl.plot_cost(run, ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), run.costs)
    assert_allclose(tl.plot_path(run).lines[0].get_xydata(), run.path[:, 1:])
    titles = [ax.get_title() for ax in tl.plot_lambdas(*tl.load_microchips())]
    assert [title.split(":")[0] for title in titles] == ["λ = 0", "λ = 1", "λ = 10", "λ = 100"]
    fit = tl.LogisticRegression().fit(X, Y)
    largest = tl.plot_influence(fit, X, Y).collections[-1].get_offsets()[-1]
    assert_allclose(largest, X.iloc[tl.influence(fit, X, Y).distance.argmax()])


def test_one_column_gets_a_curve():
    fit = tl.LogisticRegression().fit(X[["exam_1"]], Y)
    x, p = tl.plot_boundary(fit, X[["exam_1"]], Y).lines[-1].get_data()
    assert_allclose(p, fit.predict_proba(x[:, None])[:, 1])


def test_dollars_are_not_maths():
    x, y = X.set_axis([r"$\bad{$", "_cost $ in $"], axis=1), Y.rename(r"_$\bad$")
    ax = tl.plot_boundary(tl.LogisticRegression().fit(x, y), x, y, shade=True)
    ax.figure.savefig(io.BytesIO())
    assert r"_$\bad$ = 1" in ax.get_legend().texts[1].get_text()


def test_bad_input():
    with pytest.raises(ValueError, match="one or two columns"):
        tl.plot_data(np.ones((100, 4)), Y)
    with pytest.raises(TypeError, match="run must be"):
        tl.plot_path([1, 2])
    with pytest.raises(ValueError, match="lacks the column"):
        tl.plot_boundary(tl.LogisticRegression().fit(X, Y), *tl.load_microchips())


@pytest.mark.parametrize("hidden", [False, True])
def test_the_plots_take_a_run_of_a_learners_own_graph(hidden):
    scale, (rows, labels) = tl.zscore(X), (pt.dmatrix(), pt.dvector())
    theta, V = pytensor.shared(np.zeros(3)), pytensor.shared(np.eye(3) + 0.3)
    h = 1 / (1 + pt.exp(-(pt.tanh(rows @ V) if hidden else rows) @ theta))
    cost = -pt.mean(labels * pt.log(h) + (1 - labels) * pt.log(1 - h))
    updates = [(p, p - pytensor.grad(cost, p)) for p in [theta, V][: 1 + hidden]]
    run = tl.repeat(cost, updates, {rows: tl.add_intercept(scale(X)), labels: Y}, 200)
    A = tl.add_intercept(scale(boundary(tl.plot_boundary(run, X, Y))))
    assert_allclose((np.tanh(A @ V.get_value()) if hidden else A) @ run.theta, 0, atol=1e-2)
    assert_allclose(tl.plot_path(run).lines[0].get_xydata(), run.path[:, 1:])
    assert [len(line.get_xdata()) for line in tl.plot_cost([run, run]).lines] == [201, 201]
    assert_allclose(tl.plot_cost(list(run.costs)).lines[0].get_ydata(), run.costs)
    assert tl.animate(run, X, Y, frames=2).frames == 2


def test_a_path_starts_on_the_contour_of_its_first_cost():
    run = tl.Model().descend(tl.add_intercept(tl.zscore(X)(X)), Y, 1, 500)
    contours = tl.plot_path(run).collections[0]
    gaps = [np.hypot(*path.vertices.T).min(initial=np.inf) for path in contours.get_paths()]
    assert np.argmin(gaps) == np.argmin(abs(contours.levels - np.log(2)))


def test_lambdas_overfit_and_underfit_in_any_units():
    x, y = tl.load_microchips()
    axes = tl.plot_lambdas(x * [10, 3e4] + [40, 8e4], y, [0, 100])
    loose, tight = (int(ax.get_title().split()[3].rstrip("%")) for ax in axes)
    assert loose > tight + 15


def test_a_boundary_over_a_category_is_refused():
    X, y = tl.load_admissions()
    X = X[["gpa", "rank"]].astype({"rank": "category"})
    with pytest.raises(ValueError, match="rank holds categories"):
        tl.plot_boundary(tl.LogisticRegression().fit(X, y), X, y)
