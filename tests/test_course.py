"""The published values of the three recipes, on the original files."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import theano_logreg as tl


def close(got, expected, places):
    assert_allclose(got, expected, rtol=0, atol=0.51 * 10**-places)


@pytest.fixture
def exams(shared):
    return tl.load_exams(shared / "course")


@pytest.fixture
def chips(shared):
    X, y = tl.load_microchips(shared / "course")
    return X, tl.map_feature(X["test_1"], X["test_2"]), y


@pytest.mark.parametrize(
    "theta, cost, gradient",
    [
        ([0, 0, 0], 0.6931471806, [-0.1, -12.009217, -11.262842]),
        ([-24, 0.2, 0.2], 0.2183301938, [0.042903, 2.566234, 2.646797]),
    ],
)
def test_exam_costs(exams, theta, cost, gradient):
    J, g = tl.Model().cost_and_gradient(theta, tl.add_intercept(exams[0]), exams[1])
    close(J, cost, 10)
    close(g, gradient, 6)


def test_exam_optimum(exams):
    fit = tl.LogisticRegression().fit(*exams)
    close(fit.cost_, 0.2034977016, 10)
    close([*fit.intercept_, *fit.coef_[0]], [-25.161334, 0.206232, 0.201472], 6)
    close(fit.predict_proba([[45, 85]])[0, 1], 0.7762906908, 10)
    assert fit.score(*exams) == 0.89


def test_exam_descents(exams):
    X, y = exams
    scale, model = tl.zscore(X), tl.Model()
    A = tl.add_intercept(scale(X))
    model.step(A, y, 0.01)
    close(model.theta.get_value(), [0.001, 0.00279819, 0.00249728], 8)
    run = model.descend(A, y, 0.01, 5001)
    close(run.theta, [1.00126771, 2.49576049, 2.28158342], 8)
    close(run.costs[-2], 0.224718, 6)
    score = tl.add_intercept(scale([45, 85])) @ run.theta
    close([score, expit(score)], [[0.658934], [0.659021]], 6)
    run = model.descend(A, y, 0.1, 5000)
    close(run.theta, [1.68464816, 3.94035341, 3.67370643], 8)
    close(run.costs[-1], 0.203531, 6)


@pytest.mark.parametrize(
    "theta, lambda_, cost, gradient",
    [
        (0, 1, 0.6931471806, [0.008475, 0.018788, 0.000078, 0.050345, 0.011501]),
        (1, 10, 3.1645093316, [0.346045, 0.161352, 0.194796, 0.226863, 0.092186]),
    ],
)
def test_microchip_costs(chips, theta, lambda_, cost, gradient):
    J, g = tl.Model(lambda_=lambda_).cost_and_gradient(np.full(28, theta), *chips[1:])
    close(J, cost, 10)
    close(g[:5], gradient, 6)


def test_microchip_descent_and_the_slip_in_its_penalty(chips):
    _, A, y = chips
    run = tl.Model(lambda_=1).descend(A, y, 0.1, 5001)
    assert ((A @ run.theta > 0) == y).sum() == 98
    slip = tl.Model(penalty=lambda theta: tl.l2(theta[:1]), lambda_=1, intercept=False)
    close(((A @ slip.descend(A, y, 0.1, 5001).theta > 0) == y).mean(), 0.847458, 6)


@pytest.mark.parametrize(
    "lambda_, cost, right",
    [
        (0, 0.2192904014, 105),
        (1, 0.5290027297, 98),
        (10, 0.6482157014, 88),
        (100, 0.6864838339, 72),
    ],
)
def test_microchip_optima(chips, lambda_, cost, right):
    X, _, y = chips
    fit = tl.LogisticRegression(lambda_, degree=6).fit(X, y)
    close(fit.cost_, cost, 10)
    assert (fit.predict(X) == y).sum() == right and fit.separated_ == []
    if lambda_ == 0:
        close(abs(fit.coef_).max(), 4290.6, 1)
    if lambda_ == 1:
        start = [1.272740, 0.625272, 1.181089, -2.019961, -0.917424]
        close([*fit.intercept_, *fit.coef_[0, :4]], start, 6)


def test_admissions(shared):
    X, y = tl.load_admissions(shared / "course")
    A = tl.minmax(X)(X)
    theta = tl.Model(intercept=False).descend(A, y, 2 * 3, 1000).theta
    close(theta, [0.049129, 0.452457, -2.193430], 6)
    close(tl.Model(tl.squared_error).cost_and_gradient(theta, A, y)[0], 0.201331, 6)
    assert ((A @ theta > 0) == y).mean() == 0.695
    summary = tl.LogisticRegression().fit(X.astype({"rank": "category"}), y).summary()
    ucla = [-3.989979, 0.002264, 0.804038, -0.675443, -1.340204, -1.551464]
    close(summary.table["coef"], ucla, 6)
    close([summary.deviance, summary.baseline], [458.52, 0.6825], 2)


def test_command_line(shared, cli, tmp_path):
    text = cli(shared / "course/ex2data1.txt", "--plot", tmp_path / "boundary.png")
    assert all(figure in text for figure in ("0.203498", "-25.161", "0.206", "0.201", "89%"))
    assert (tmp_path / "boundary.png").read_bytes().startswith(b"\x89PNG")
    text = cli(shared / "course/ex2data2.txt", "--degree", 6, "--lambda", 1)
    assert "0.529003" in text and "83.1%" in text
