import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

import theano_logreg as tl
from theano_logreg import by_hand

T, Y = tl.add_intercept([0, 0, 0, 0, 1, 1, 1, 1]), np.array([0, 0, 0, 1, 0, 1, 1, 1])


def problem(m=37, n=6):
    rng = np.random.default_rng(m)
    return rng.normal(size=n), tl.add_intercept(rng.normal(size=(m, n - 1))), rng.random(m)


@pytest.mark.parametrize("lambda_", [0, 2.5])
@pytest.mark.parametrize("size", [1, 40, 800])
def test_agrees_with_numpy_at_any_score(lambda_, size):
    theta, A, y = problem()
    model, theta = tl.Model(lambda_=lambda_), theta * size
    J, g = model.cost_and_gradient(theta, A, y)
    assert_allclose(J, by_hand.cost(theta, A, y, lambda_), 1e-12)
    assert_allclose(g, by_hand.gradient(theta, A, y, lambda_), 1e-11)
    assert_allclose(model.hessian(theta, A, y), by_hand.hessian(theta, A, y, lambda_), 1e-9, 1e-15)
    assert model.theta.get_value().size == 0


def test_agrees_with_statsmodels_on_the_practice_data():
    X, y = tl.load_exams()
    A, theta = tl.add_intercept(X), np.array([-24, 0.2, 0.2])
    peer, (J, g) = sm.Logit(y, A), tl.Model().cost_and_gradient(theta, A, y)
    assert_allclose([J, *g], [-peer.loglike(theta) / 100, *(-peer.score(theta) / 100)])
    assert_allclose(tl.Model().hessian(theta, A, y), -peer.hessian(theta) / 100)


def test_scores_of_forty():
    J, g = tl.Model().cost_and_gradient([40, 40], np.eye(2), [1, 0])
    assert_allclose([J, *g], [20, 0, 0.5], atol=1e-15)


@pytest.mark.parametrize("y", [Y, Y.astype("uint8"), Y.astype(bool), Y[:, None], list(Y)])
def test_any_form_of_labels(y):
    theta = np.ones(2)
    J, g = tl.Model(lambda_=1).cost_and_gradient(theta, T, y)
    assert_allclose([J, *g], [0.907595, 0.305928, 0.190399], atol=1e-6)
    assert_array_equal(theta, 1)


def test_a_cell_run_twice(tier):
    model = tl.Model()
    for start in None, None, np.array([0, 0]):
        run = model.descend(T, Y, 1, 10, start)
        assert_allclose([run.costs[0], *run.theta], [0.693147, -0.282727, 0.840551], atol=1e-6)
        assert run.path.shape == (11, 2) and run.costs.shape == (11,)
        assert_array_equal(model.theta.get_value(), run.theta)


@pytest.mark.parametrize("shape", [(37, 6), (2100, 3)])
@pytest.mark.parametrize(
    "settings",
    [
        {"intercept": False},
        {"loss": tl.probit, "penalty": lambda w: pt.sum(pt.log(pt.cosh(w)))},
        {"penalty": lambda w: pt.sum((w[1:] - w[:-1]) ** 2)},
    ],
)
def test_descend_is_step_in_a_loop(tier, shape, settings):
    theta, A, y = problem(*shape)
    model = tl.Model(lambda_=3, **settings)
    run = model.descend(A, y, 0.2, 12, start=theta)
    model.theta.set_value(theta)
    assert_allclose([model.step(A, y, 0.2) for _ in range(12)], run.costs[:-1], 1e-12)
    assert_allclose(model.theta.get_value(), run.theta, 1e-10)


def test_rate_lambda_and_rows_are_inputs(monkeypatch):
    model = tl.Model()
    model.step(T, Y, 0.1)
    monkeypatch.setattr(pytensor, "function", None)  # so that building another would fail
    model.lambda_, before = 4, model.theta.get_value()
    model.step(T[2:], Y[2:], 0.7)
    assert_allclose(
        model.theta.get_value(), before - 0.7 * by_hand.gradient(before, T[2:], Y[2:], 4)
    )


def test_a_shared_variable_in_the_penalty_is_the_same_for_step_and_descend():
    strength = pytensor.shared(1.0)
    model = tl.Model(penalty=lambda w: strength * tl.l2(w), lambda_=1)
    strength.set_value(50.0)
    run = model.descend(T, Y, 1, 3)
    model.theta.set_value(np.zeros(2))
    assert_allclose([model.step(T, Y, 1) for _ in range(3)], run.costs[:3])
    assert_allclose(run.costs[3], by_hand.cost(run.theta, T, Y, 1))


@pytest.mark.parametrize("name, value", [("loss", tl.probit), ("penalty", abs), ("intercept", 0)])
def test_what_is_built_into_the_graph_cannot_be_set(name, value):
    with pytest.raises(AttributeError, match="new Model"):
        setattr(tl.Model(), name, value)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@pytest.mark.parametrize("loss", [tl.cross_entropy, tl.probit])
def test_a_copy_goes_its_own_way(duplicate, loss):
    model = tl.Model(loss, lambda_=2)
    first, before = model.descend(T, Y, 1, 3), model.theta.get_value()
    other = duplicate(model)
    assert_allclose(other.step(T, Y, 1), first.costs[-1])
    assert_array_equal(model.theta.get_value(), before)


def test_a_cost_that_is_not_finite_at_the_start_does_not_blame_the_rate():
    model = tl.Model(penalty=lambda w: pt.sum(pt.log(w)), lambda_=1)
    for call in model.step, model.descend:
        with pytest.raises(FloatingPointError, match="at the start"):
            call(T, Y)


def test_one_model_in_many_threads():
    (theta, A, y), model = problem(), tl.Model()
    thetas = [theta * k / 50 for k in range(200)]
    with ThreadPoolExecutor(4) as pool:
        costs = list(pool.map(lambda t: model.cost_and_gradient(t, A, y)[0], thetas))
    assert_allclose(costs, [by_hand.cost(t, A, y) for t in thetas])


def test_divergence_names_the_rate(tier):
    X, y = tl.load_exams()
    with pytest.warns(tl.DivergenceWarning, match="learning_rate=0.1"):
        assert tl.Model().descend(tl.add_intercept(X), y, 0.1, 200).diverged
    with pytest.raises(FloatingPointError, match="diverged at learning_rate=50"):
        tl.Model(lambda_=100).descend(T, Y, 50, 2000)


def test_a_long_descent_shows_progress_and_can_be_interrupted():
    program = """
import signal, theano_logreg as tl, numpy as np
signal.signal(signal.SIGINT, signal.default_int_handler)
model, A = tl.Model(), np.random.default_rng(0).normal(size=(20000, 2))
try:
    model.descend(A, A[:, 0] > 0, 0.01, 10**7)
except KeyboardInterrupt:
    print(model.theta.get_value()[0] > 1)
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        assert b"steps" in process.stderr.read(200)
        process.send_signal(2)
        assert process.communicate(timeout=60)[0].strip() == b"True"


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda m: m.step(T, Y + 1), r"labels in \[0, 1\].*row 3"),
        (lambda m: m.step(T, Y[1:]), "y must have 8 values"),
        (lambda m: m.step(T[:0], Y[:0]), "X has no rows"),
        (lambda m: m.step(np.where(T, T, np.nan), Y), "Column 1 of X has NaN.*row 0"),
        (lambda m: m.step(T[:, ::-1], Y), "not all ones"),
        (lambda m: m.step(T, Y, -1), "learning_rate"),
        (lambda m: m.descend(T, Y, steps=2.5), "steps"),
        (lambda m: m.descend(T, Y, steps=10**9), "limit"),
        (lambda m: m.descend(T, Y, start=[0]), "start must have 2"),
        (lambda m: m.hessian(["a", "b"], T, Y), "theta must hold real numbers"),
        (lambda m: setattr(m, "lambda_", -1), "lambda_"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(tl.Model(lambda_=1))


@pytest.mark.parametrize(
    "code, absent",
    [("tl.Model()", "sklearn matplotlib sympy numba"), ("tl.by_hand.cost", "pytensor")],
)
def test_imports_wait_until_needed(code, absent):
    program = f"import sys, theano_logreg as tl; {code}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not set(absent.split()) & set(loaded)


def test_models_built_in_threads_leave_pytensors_mode_alone():
    before = pytensor.config.mode
    with ThreadPoolExecutor(4) as pool:
        costs = list(pool.map(lambda _: tl.Model().step([[1, 0], [1, 1]], [0, 1]), range(12)))
    assert np.allclose(costs, np.log(2))
    assert pytensor.config.mode is before
