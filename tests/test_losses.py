"""A user's own loss or penalty, and gradients through the fit."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply
from pytensor.tensor.elemwise import Elemwise
from scipy import optimize
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score

import theano_logreg as tl
from theano_logreg import LogisticRegression, by_hand

X, Y = tl.load_admissions()
LINKS = sm.families.links


def naive(cdf):
    return lambda z, y: -y * pt.log(cdf(z)) - (1 - y) * pt.log(1 - cdf(z))


@pytest.mark.filterwarnings("ignore::RuntimeWarning:statsmodels")
@pytest.mark.parametrize(
    "loss, link",
    [
        (tl.probit, LINKS.Probit),
        (naive(lambda z: pt.erfc(-z / pt.sqrt(2)) / 2), LINKS.Probit),
        (naive(lambda z: 1 - pt.exp(-pt.exp(z))), LINKS.CLogLog),
        (naive(lambda z: pt.exp(-pt.exp(-z))), LINKS.LogLog),
        (naive(lambda z: 0.5 + pt.arctan(z) / np.pi), LINKS.Cauchy),
        (naive(lambda z: 1 / (1 + pt.exp(-z))), LINKS.Logit),
        (lambda z, y: pt.logaddexp(0, z) - y * z, LINKS.Logit),
        (lambda z, y: pt.maximum(z, 0) - y * z + pt.log1p(pt.exp(-abs(z))), LINKS.Logit),
        (naive(lambda z: 0.5 + pt.sign(z) * pt.tanh(abs(z) / 2) / 2), LINKS.Logit),
    ],
)
def test_links_match_statsmodels(loss, link):
    model = sm.GLM(Y.to_numpy(), tl.add_intercept(X), sm.families.Binomial(link()))
    peer = model.fit(tol=1e-13)
    errors = np.sqrt(np.diag(np.linalg.inv(-model.hessian(peer.params, observed=True))))
    fit = LogisticRegression(loss=loss).fit(X, Y)
    assert_allclose(fit.summary().table[["coef", "std_err"]].T, [peer.params, errors], 1e-5)
    assert_allclose(fit.predict_proba(X)[:, 1], peer.predict(), atol=1e-6)
    assert (fit.predict(X) == (peer.predict() > 0.5)).all()


@pytest.mark.parametrize("loss", [tl.probit, naive(lambda z: 1 - pt.exp(-pt.exp(z)))])
def test_a_naive_loss_survives_rows_whose_probability_rounds_to_one(loss):
    x, y = X.to_numpy(), Y.to_numpy()
    far = LogisticRegression(loss=loss).fit(
        np.vstack([x, [600, 5000, 1], [600, -5000, 1]]), [*y, 1, 0]
    )
    assert_allclose(far.coef_, LogisticRegression(loss=loss).fit(x, y).coef_, 1e-6)
    J, g = tl.Model(loss).cost_and_gradient([50, -50], np.eye(2), [1, 0])
    assert_allclose([J, *g], 0, atol=1e-15)


@pytest.mark.parametrize(
    "loss, in_numpy",
    [
        (tl.squared_error, lambda z, y: (expit(z) - y) ** 2),
        (tl.focal, lambda z, y: (expit(z) - y) ** 2 * (np.logaddexp(0, z) - y * z)),
        (lambda z, y: (z - y) ** 2, lambda z, y: (z - y) ** 2),
    ],
)
def test_other_losses_get_the_sigmoid_and_sandwich_errors(loss, in_numpy):
    x, y = tl.zscore(X)(X), Y.to_numpy()
    A, fit = tl.add_intercept(x), LogisticRegression(loss=loss).fit(x, y)
    best = optimize.minimize(
        lambda t: in_numpy(A @ t, y).mean(), np.zeros(4), jac="3-point", tol=1e-9
    ).x
    below, at, above = (in_numpy(A @ best + k * 1e-4, y) for k in (-1, 0, 1))
    bread = np.linalg.inv(A.T * (above - 2 * at + below) / 1e-8 @ A)
    errors = np.diag(bread @ (A.T * ((above - below) / 2e-4) ** 2 @ A) @ bread) ** 0.5
    assert_allclose(fit.summary().table[["coef", "std_err"]].T, [best, errors], atol=1e-5)
    assert_allclose(fit.predict_proba(x)[:, 1], expit(A @ best), atol=1e-5)
    assert "sandwich" in repr(fit.summary())


@pytest.mark.parametrize(
    "penalty, in_numpy",
    [
        (lambda w: pt.sum(pt.sqrt(w**2 + 0.01)), lambda w: np.sqrt(w**2 + 0.01).sum()),
        (lambda w: pt.sum(pt.log1p(20 * w**2)), lambda w: np.log1p(20 * w**2).sum()),
        (lambda w: pt.sum((w[1:] - w[:-1]) ** 2), lambda w: (np.diff(w) ** 2).sum()),
        (lambda w: pt.sum(abs(w) ** 1.3), lambda w: (abs(w) ** 1.3).sum()),
        (lambda w: pt.sum(abs(w) ** 1.1), lambda w: (abs(w) ** 1.1).sum()),
        (lambda w: w @ w + pt.sum(w), lambda w: w @ w + w.sum()),
    ],
)
def test_penalties(penalty, in_numpy):
    x = tl.zscore(X)(X)
    fit = LogisticRegression(3, penalty=penalty).fit(x, Y)

    def cost(theta):
        return by_hand.cost(theta, tl.add_intercept(x), Y) + 3 * in_numpy(theta[1:]) / len(Y)

    best = optimize.minimize(cost, np.zeros(4), jac="3-point", tol=1e-9)
    assert_allclose([fit.cost_, *fit.coef_[0]], [best.fun, *best.x[1:]], atol=1e-5)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"loss": lambda z, y: tl.cross_entropy(z - z.mean(), y)}, "mixes rows"),
        ({"loss": lambda z, y: tl.cross_entropy(z[::-1], y)}, "mixes rows"),
        ({"loss": lambda z, y: tl.cross_entropy(z, y).sum()}, "one value per row"),
        ({"loss": lambda z, y: y**2}, "does not depend"),
        ({"loss": "log"}, "must be a function"),
        ({"loss": lambda z, y: pt.maximum(0, 1 - (2 * y - 1) * z)}, "kink at z = -1"),
        ({"loss": lambda z, y: abs(z - y)}, "kink"),
        ({"loss": lambda z, y: pt.switch(z * (2 * y - 1) > 0, 0.0, 1.0)}, "jump at z = 0"),
        ({"loss": lambda z, y: tl.cross_entropy(pt.round(z), y)}, "jump"),
        ({"loss": lambda z, y: np.where(y == 1, 5, 1) * tl.cross_entropy(z, y)}, "pt.eq"),
        ({"loss": lambda z, y: pt.softplus(-z) if y == 1 else pt.softplus(z)}, "pt.eq"),
        ({"loss": lambda z, y: (1 + (pt.sign(z) != 2 * y - 1)) * tl.cross_entropy(z, y)}, "pt.eq"),
        (
            {"loss": lambda z, y: disconnected_grad(z**2) * tl.cross_entropy(z, y)},
            "changes a gradient",
        ),
        ({"penalty": lambda w: abs(w).sum()}, "kink at w = 0"),
        ({"penalty": lambda w: pt.sqrt(pt.sum(w**2))}, "kink"),
        ({"penalty": lambda w: w**2}, "one number"),
    ],
)
def test_what_newton_cannot_handle_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(1, **settings).fit(X, Y)


def test_no_blas_warning_once_numba_is_loaded():
    program = (
        "import pytensor.link.numba.dispatch, pytensor.tensor as pt, theano_logreg as tl\n"
        "model = tl.Model(lambda z, y: (1 - 0.9 * y) * tl.cross_entropy(z, y))\n"
        "model.step([[1]], [1]), tl.draw_graph(model.grad, optimise=True)"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stderr == b""


@pytest.mark.parametrize(
    "call",
    ["tl.why_nan(pt.exp(z), {z: [800]})", "tl.draw_graph(1 - 2 * z, optimise=True)"],
)
def test_a_tool_used_first_leaves_pytensor_working(call):
    program = f"import pytensor.tensor as pt, theano_logreg as tl; z = pt.dvector(); {call}"
    command = [sys.executable, "-c", program + "; import pytensor.sparse"]
    assert subprocess.run(command, capture_output=True).stderr == b""


def test_naive_links_in_their_far_tails():
    model = tl.Model(naive(lambda z: 1 - pt.exp(-pt.exp(z))))
    J, g = model.cost_and_gradient([800], [[1]], [1])
    assert_allclose([J, *g, *model.hessian([800], [[1]], [1])[0]], 0)
    laplace = tl.Model(naive(lambda z: pt.where(z < 0, pt.exp(z) / 2, 1 - pt.exp(-z) / 2)))
    J, g = laplace.cost_and_gradient([40], [[1]], [0])
    assert_allclose([J, *g], [40 + np.log(2), 1])


def test_no_finite_optimum_is_an_error():
    """Squared error gives up on the one row at the wrong end, and then sharpens for ever."""
    x = np.r_[-10:0, 1:11, 30.0][:, None]
    with pytest.raises(tl.ConvergenceError, match="did not converge"):
        LogisticRegression(loss=tl.squared_error).fit(x, (x[:, 0] > 0) & (x[:, 0] < 20))


def test_separation_under_another_link():
    with pytest.warns(tl.SeparationWarning):
        fit = LogisticRegression(loss=tl.probit).fit([[0]] * 4 + [[1]], [0, 0, 0, 1, 1])
    assert_allclose(fit.summary().table["coef"], [-0.6744897502, np.inf])


def test_a_loss_is_read_afresh_at_each_fit():
    def loss(z, y):
        return tl.cross_entropy(stretch * z, y)

    slopes = []
    for stretch in 1, 2:
        slopes.append(stretch * LogisticRegression(loss=loss).fit(X, Y).coef_)
    assert_allclose(*slopes)


@pytest.mark.parametrize("loss", [tl.cross_entropy, tl.probit])
def test_the_gradient_by_lambda_matches_refitting(loss):
    x, y = tl.load_microchips()
    train, valid = (x[:80], y[:80]), (x[80:], y[80:])
    fits = [LogisticRegression(k, 6, loss).fit(*train) for k in (0.4999, 0.5, 0.5001)]
    below, at, above = (log_loss(valid[1], fit.predict_proba(valid[0])) for fit in fits)
    assert_allclose(
        tl.validation_gradient(fits[1], *train, *valid), [at, (above - below) / 2e-4], 1e-5
    )
    with pytest.raises(ValueError, match="those that the fit was made on"):
        tl.validation_gradient(fits[1], *valid, *valid)


@pytest.mark.parametrize("original", [False, True])
def test_tuning_matches_a_grid_with_a_fifth_of_the_fits(original, request):
    x, y = tl.load_microchips(request.getfixturevalue("shared") / "course" if original else None)
    cv = StratifiedKFold(5, shuffle=True, random_state=0)

    def loss(lambda_):
        fit = LogisticRegression(lambda_, 6)
        return -cross_val_score(fit, x, y, cv=cv, scoring="neg_log_loss").mean()

    tuning = tl.tune_lambda(LogisticRegression(degree=6), x, y)
    assert tuning.fits <= 50 and tuning.loss <= min(map(loss, np.logspace(-4, 2, 50))) + 1e-9
    assert_allclose(tuning.loss, loss(tuning.lambda_))


def test_influence_matches_leaving_rows_out():
    fit = LogisticRegression(2).fit(X, Y)
    effect = tl.influence(fit, X, Y)
    for row in [0, 17, effect.distance.argmax()]:
        refit = LogisticRegression(2).fit(X.drop(row), Y.drop(row))
        moved = np.append(refit.intercept_ - fit.intercept_, refit.coef_ - fit.coef_)
        assert_allclose(effect.change.iloc[row], moved, 0.05)


def test_a_class_weight_written_with_pt_eq():
    fit = LogisticRegression(
        loss=lambda z, y: pt.switch(pt.eq(y, 1), 5, 1) * tl.cross_entropy(z, y)
    )
    x, y = tl.load_exams()
    assert_allclose([*fit.fit(x, y).intercept_, *fit.coef_[0]], [-23.015, 0.213, 0.193], atol=6e-4)
    assert (pt.dvector() == 1) is False  # PyTensor is left as it was
    for tool in tl.derive, tl.check_derivative:
        with pytest.raises(ValueError, match="pt.eq"):
            tool(lambda z, y: z * (y == 1))


def test_no_fit_converges_while_its_gradient_is_large():
    x, y = tl.load_exams()
    x = tl.zscore(x)(x)
    fit = LogisticRegression(1, penalty=lambda w: pt.sum(abs(w) ** 1.3)).fit(x, y)
    assert_allclose([*fit.coef_[0], fit.cost_], [2.623, 2.478, 0.270], atol=6e-4)
    best = optimize.minimize(lambda t: np.mean(abs(tl.add_intercept(x) @ t - y) ** 1.5), np.ones(3))
    assert_allclose(
        LogisticRegression(loss=lambda z, y: abs(z - y) ** 1.5).fit(x, y).cost_, best.fun
    )


STRETCH = [1.0]


def stretched_probit(z, y):
    return tl.probit(STRETCH[0] * z, y)


def test_a_fit_keeps_the_loss_that_it_was_made_with():
    STRETCH[0] = 1.0
    fit = LogisticRegression(loss=stretched_probit).fit(X, Y)
    before, stored = fit.predict_proba(X), pickle.dumps(fit)
    STRETCH[0] = 3.0
    for later in fit, pickle.loads(stored):
        assert_allclose(later.predict_proba(X), before)
        assert later.summary().rows == len(tl.influence(later, X, Y).distance)


def guarded(guard):
    def loss(z, y):
        p = pt.erfc(-z / np.sqrt(2)) / 2
        return -y * pt.log(p + guard) - (1 - y) * pt.log(1 - p + guard)

    return loss


@pytest.mark.parametrize(
    "loss", [guarded(1e-6), guarded(1e-4), lambda z, y: tl.probit(z, y) / np.log(2)]
)
def test_a_guarded_or_rescaled_likelihood_keeps_its_link(loss):
    chances = [LogisticRegression(loss=f).fit(X, Y).predict_proba(X) for f in (loss, tl.probit)]
    assert_allclose(*chances, atol=1e-3)


def test_the_squared_hinge_on_separable_rows_costs_nothing():
    estimator = LogisticRegression(loss=lambda z, y: pt.maximum(0, 1 - (2 * y - 1) * z) ** 2)
    for seed in range(40):
        x = np.random.default_rng(seed).normal(size=(60, 1 + seed % 4))
        assert estimator.fit(x, x.sum(axis=1) > 0).cost_ < 1e-12
        assert estimator.score(x, x.sum(axis=1) > 0) == 1


class Softplus(ps.UnaryScalarOp):
    def make_node(self, x):
        return Apply(self, [ps.as_scalar(x)], [ps.float64()])

    def impl(self, x):
        return np.logaddexp(0, x)

    def pullback(self, inputs, outputs, cotangents):
        return [cotangents[0] * ps.sigmoid(inputs[0])]


def test_a_learners_own_elementwise_op():
    fit = LogisticRegression(loss=lambda z, y: Elemwise(Softplus())(z) - y * z).fit(X, Y)
    assert_allclose(fit.coef_, LogisticRegression().fit(X, Y).coef_)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("units", [1, 1e-6])
def test_tuning_is_never_worse_than_the_intercept_alone(seed, units):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"age": rng.uniform(20, 60, 120), "pay": rng.uniform(2e4, 1.5e5, 120)})
    y, cv = rng.random(120) < x["age"] / 80, StratifiedKFold(5, shuffle=True, random_state=0)
    null = np.mean([log_loss(y[b], np.full(len(b), y[a].mean())) for a, b in cv.split(x, y)])
    assert tl.tune_lambda(LogisticRegression(degree=6), x * units, y).loss < null + 1e-7


def test_any_form_of_folds():
    x, y = tl.load_microchips()
    splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(x, y))
    masks = [[np.isin(np.arange(len(y)), part) for part in split] for split in splits]
    losses = [
        tl.tune_lambda(LogisticRegression(degree=2), x, y, cv).loss
        for cv in (5, np.int64(5), splits, masks)
    ]
    assert_allclose(losses, losses[0])


def test_influence_where_a_level_has_only_zero_weights():
    x, w = X.astype({"rank": str}), 1.0 * (X["rank"] != 3)
    effect = tl.influence(LogisticRegression().fit(x, Y, w), x, Y, w)
    rest = x[w > 0], Y[w > 0]
    assert_allclose(
        effect.change[w > 0], tl.influence(LogisticRegression().fit(*rest), *rest).change
    )
    assert not effect.distance[w == 0].any()


@pytest.mark.parametrize("seed", [3, 35, *range(100, 120)])
def test_a_slight_penalty_of_your_own_settles_the_weights_that_move_no_score(seed):
    rng, lambda_ = np.random.default_rng(seed), 1e-4
    level, x = np.minimum(rng.zipf(2.5, 3000), 20), rng.normal(size=3000)
    y = rng.random(3000) < expit(3 * x)
    X = np.column_stack([x, *(c[:, None] == np.unique(c)[1:] for c in (level, level // 3))])
    fit = tl.LogisticRegression(lambda_, penalty=lambda w: pt.sum(pt.sqrt(w**2 + 0.01))).fit(X, y)
    A, theta = tl.add_intercept(X), np.append(fit.intercept_, fit.coef_)
    root, held = np.sqrt(theta**2 + 0.01), lambda_ / 3000 * (np.arange(len(theta)) > 0)
    gradient = tl.by_hand.gradient(theta, A, y) + held * theta / root
    hessian = tl.by_hand.hessian(theta, A, y) + np.diag(held * 0.01 / root**3)
    assert np.abs(np.linalg.solve(hessian, gradient)).max() < 1e-5
