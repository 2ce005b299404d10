"""`repeat` against PyTensor's own function in a loop, on NumPy and compiled."""

import math
import warnings

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from pytensor.tensor.elemwise import Elemwise
from threadpoolctl import threadpool_limits

import theano_logreg as tl
from theano_logreg.backend import compiling, lanes, loop_kernel, stepping
from theano_logreg.backend.linker import optimised
from theano_logreg.backend.rewrites import op_class

RNG = np.random.default_rng(0)
A = tl.add_intercept(RNG.normal(size=(50, 3)))
LABELS, CLASSES = 1.0 * (A @ [0, 2, -1, 0] + RNG.normal(size=50) > 0), RNG.integers(3, size=50)
X, Y, y, rate = pt.dmatrix("X"), pt.dmatrix("Y"), pt.dvector("y"), pt.dscalar("rate")
DATA, ONE_HOT = {X: A, y: LABELS}, {X: A, Y: np.eye(3)[CLASSES]}


def shared(*shape):
    return pytensor.shared(np.random.default_rng(len(shape)).normal(size=shape) / 3)


def textbook(X, y, theta):
    h = pt.sigmoid(pt.dot(X, theta))
    return pt.mean(-y * pt.log(h) - (1 - y) * pt.log(1 - h))


def descent(cost, *parameters):
    return [(p, p - 0.2 * pytensor.grad(cost, p)) for p in parameters]


def notebook_1():
    cost = textbook(X, y, theta := shared(4))
    return cost, [(theta, theta - rate * pytensor.grad(cost, theta))], DATA | {rate: 0.1}


def momentum():
    cost, velocity = textbook(X, y, theta := shared(4)), shared(4)
    new = 0.9 * velocity - 0.1 * pytensor.grad(cost, theta)
    return cost, {theta: theta + new, velocity: new}, DATA


def adam():
    cost = textbook(X, y, theta := shared(4))
    mean, square, count = map(pytensor.shared, [np.zeros(4), np.zeros(4), 0])
    g, t = pytensor.grad(cost, theta), count + 1
    m, v = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
    move = 0.05 * m / (1 - 0.9**t) / (pt.sqrt(v / (1 - 0.999**t)) + 1e-8)
    return cost, [(theta, theta - move), (mean, m), (square, v), (count, t)], DATA


def minibatches():
    """The last batch of each pass is short."""
    theta, i = shared(4), pytensor.shared(0)
    rows = slice(16 * i, 16 * (i + 1))
    cost = textbook(X[rows], y[rows], theta)
    return cost, [*descent(cost, theta), (i, (i + 1) % 4)], DATA


def one_row_at_a_time():
    theta, i = shared(4), pytensor.shared(-50)
    cost = textbook(X[i], y[i], theta)
    return cost, [*descent(cost, theta), (i, i + 3)], DATA


def softmax():
    Z = X @ (W := shared(4, 3))
    log_p = Z - pt.log(pt.exp(Z).sum(axis=1, keepdims=True))
    cost = (-pt.sum(Y * log_p) + pt.sum(W[1:] ** 2) / 2) / X.shape[0]
    return cost, descent(cost, W), ONE_HOT


def hidden_layer(activation=pt.tanh, width=5):
    V, b, W = shared(4, width), shared(width), shared(width, 3)
    cost = -pt.mean(Y * pt.special.log_softmax(activation(X @ V + b) @ W, axis=1))
    return cost, descent(cost, V, b, W), ONE_HOT


def wide_relu_layer():
    return hidden_layer(lambda u: pt.maximum(u, 0), 70)


def square_layer():
    return hidden_layer(pt.sigmoid, 4)


def weights_and_bias():
    w, b = shared(3), shared()
    cost = pt.mean(tl.focal(X[:, 1:] @ w + b, y)) + w @ w / 50
    return cost, descent(cost, w, b), DATA


def batch_norm():
    """A sum over the rows goes back into each row."""
    U = X @ (V := shared(4, 3))
    cost = pt.mean((Y - (U - U.mean(axis=0)) / pt.sqrt(U.var(axis=0) + 1)) ** 2)
    return cost, descent(cost, V), ONE_HOT


def worst_row():
    cost = pt.max((X @ (theta := shared(4)) - y) ** 2) / 1000
    return cost, descent(cost, theta), DATA


def an_offset_for_each_row():
    cost = pt.mean((X @ (theta := shared(4)) + (offsets := shared(50)) - y) ** 2)
    return cost, descent(cost, theta, offsets), DATA


def pairs_of_rows():
    z = X @ (theta := shared(4))
    cost = pt.mean(pt.softplus(z[:, None] - z) * (y[:, None] < y))
    return cost, descent(cost, theta), DATA


def swap():
    a, b = shared(3), pytensor.shared(np.ones(3))
    return pt.sum(a * b) + 9, [(a, b), (b, pt.set_subtensor(a[0], 0.5))], {}


def random_batches():
    theta, rng = shared(4), pt.random.shared_rng(seed=1)
    later, rows = rng.integers(0, 50, size=8)
    cost = textbook(X[rows], y[rows], theta)
    return cost, [*descent(cost, theta), (rng, later)], DATA


def newton():
    cost = textbook(X, y, theta := shared(4))
    H = pytensor.gradient.jacobian(g := pytensor.grad(cost, theta), theta, vectorize=True)
    return cost, [(theta, theta - pt.linalg.solve(H, g))], DATA


def single_precision():
    w = pytensor.shared(np.ones(2, "float32"))
    return pt.sum(w**2), [(w, w * np.float32(0.9))], {}


class Exp(ps.UnaryScalarOp):
    """A learner's own Op, with a familiar name and another meaning."""

    def make_node(self, x):
        return pytensor.graph.Apply(self, [x], [ps.float64()])

    def impl(self, x):
        return x / 2


def own_op():
    w = shared(3)
    return pt.sum(w**2), [(w, Elemwise(Exp())(w))], {}


COMPILABLE = [notebook_1, momentum, adam, minibatches, one_row_at_a_time, softmax, hidden_layer]
COMPILABLE += [wide_relu_layer, square_layer, weights_and_bias, swap]


@pytest.fixture
def steps_on_numpy(monkeypatch):
    counts, original = [], stepping.Stepper.on_numpy

    def counted(self, fixed, state, costs, path, start, stop):
        counts.append(stop - start)
        return original(self, fixed, state, costs, path, start, stop)

    monkeypatch.setattr(stepping.Stepper, "on_numpy", counted)
    return counts


@pytest.mark.parametrize("graph", [*COMPILABLE, random_batches, newton, single_precision, own_op])
def test_repeat_is_the_function_in_a_loop(graph, tier, steps_on_numpy):
    cost, updates, inputs = graph()
    train = pytensor.function(list(inputs), cost, updates=updates, mode="FAST_COMPILE")
    first, costs, path = next(iter(dict(updates))), [], []
    for _ in range(21):
        path.append(first.get_value())
        expected = [v.get_value() for v in dict(updates)]
        costs.append(float(train(*inputs.values())))

    cost, updates, inputs = graph()
    run = tl.repeat(cost, updates, inputs, steps=20)
    assert_allclose(run.costs, costs, 1e-6 if graph is single_precision else 1e-10)
    for variable, value in zip(dict(updates), expected, strict=True):
        if isinstance(value, np.ndarray):
            assert variable.get_value().dtype == value.dtype
            assert_allclose(variable.get_value(), value, 1e-9, 1e-14)
    assert run.path is None if first.ndim > 1 else np.allclose(run.path, path)
    compiled = tier == "Numba" and graph in COMPILABLE
    assert sum(steps_on_numpy) == (20 if not compiled else 5 if graph is minibatches else 0)


@pytest.mark.parametrize("m, n", [(19, 2), (19, 3), (19, 4), (19, 5), (24, 9), (3, 13)])
def test_compiled_products_read_nothing_beside_their_operands(m, n, monkeypatch, steps_on_numpy):
    """Whole matrices, whose lines end in zeros, and slices, whose lines end in other entries."""
    monkeypatch.setattr(compiling, "WAIT", -1)
    M, w = np.random.default_rng(m * n).normal(size=(m, n)) / m, shared(n)

    def moved(M, w):
        z = M @ w
        return w - z @ M + z[:-1] @ M[:-1] - (M[:, 1:] @ w[1:]) @ M

    path = [w.get_value()]
    for _ in range(3):
        path.append(moved(M, path[-1]))
    assert_allclose(tl.repeat(w @ w, [(w, moved(X, w))], {X: M}, steps=3).path, path, 1e-12)
    assert not steps_on_numpy


DIVISIBLE = [momentum, softmax, hidden_layer, batch_norm]


@pytest.mark.parametrize("patience", [2**40, -(2**40)], ids=["waiting", "giving up"])
@pytest.mark.parametrize(
    "graph", [*DIVISIBLE, minibatches, worst_row, an_offset_for_each_row, pairs_of_rows]
)
def test_threads_that_divide_the_rows_change_no_answer(graph, patience, monkeypatch):
    monkeypatch.setattr(compiling, "WAIT", math.inf)
    expected, counts = tl.repeat(*graph(), steps=20), []
    monkeypatch.setattr(compiling, "WAIT", -1)
    for module in lanes, loop_kernel:
        monkeypatch.setattr(module, "LANE_BYTES", 1)
    monkeypatch.setattr(lanes, "PATIENCE", patience)
    monkeypatch.setattr(
        loop_kernel, "meeting_place", lambda *a: counts.append(a[1]) or lanes.meeting_place(*a)
    )
    with threadpool_limits(3):
        run = tl.repeat(*graph(), steps=20)
    assert max(counts) == (3 if graph in DIVISIBLE else 1)
    assert_allclose(run.costs, expected.costs, 1e-10)
    for ours, theirs in zip(run.updated, expected.updated, strict=True):
        assert_allclose(ours.get_value(), theirs.get_value(), 1e-9, 1e-14)


def test_step_and_descend_follow_one_update_rule(tier):
    model = tl.Model(lambda_=1)
    model.step(A, LABELS)
    downhill = model.descend(A, LABELS, 0.1, 1).theta
    model.updates[0] = model.theta, model.theta + model.rate * model.grad
    with pytest.warns(tl.DivergenceWarning):
        assert_allclose(model.descend(A, LABELS, 0.1, 1).theta, -downhill)
    model.theta.set_value(np.zeros(4))
    model.step(A, LABELS, 0.1)
    assert_allclose(model.theta.get_value(), -downhill)


def test_a_run_changes_tier_when_that_pays(monkeypatch, steps_on_numpy):
    monkeypatch.setattr(compiling, "WAIT", 1e-9)
    monkeypatch.setattr(compiling, "_spent", type(compiling._spent)(float))
    run = tl.repeat(*momentum(), steps=100)
    assert steps_on_numpy == [stepping.FIRST_BURST]
    monkeypatch.setattr(compiling, "WAIT", math.inf)
    assert_allclose(run.path, tl.repeat(*momentum(), steps=100).path, 1e-9)


def test_a_compile_that_fails_is_reported_and_changes_no_answer(monkeypatch):
    expected = tl.repeat(*notebook_1(), steps=5).costs
    monkeypatch.setattr(compiling, "WAIT", -1)
    monkeypatch.setattr(loop_kernel, "_kernels", {})
    monkeypatch.setattr(loop_kernel, "scalar_function", lambda node: print)
    monkeypatch.setattr(pytensor.config, "numba__cache", False)
    with pytest.warns(RuntimeWarning, match="Numba could not compile"):
        assert_allclose(tl.repeat(*notebook_1(), steps=5).costs, expected)


@pytest.mark.filterwarnings("ignore:.*faster on contiguous")  # from PyTensor's own function
def test_the_textbook_cost_is_stabilised_as_in_pytensor(tier):
    theta = pytensor.shared(np.array([800.0]))
    cost, inputs = textbook(X, y, theta), {X: [[1.0], [1.0]], y: [1.0, 0.0]}
    assert_allclose(tl.repeat(cost, descent(cost, theta), inputs, 0).costs, [400])
    assert_allclose(tl.repeat(cost, descent(cost, theta), inputs, 1).theta, [799.9])
    pytensor.function([X, y], cost, updates=descent(cost, theta))(*inputs.values())
    assert_allclose(theta.get_value(), [799.8])


def test_the_cost_and_its_gradient_share_one_forward_pass():
    W = pytensor.shared(np.zeros((3, 4)))
    cost = pt.sum(pt.special.log_softmax(X @ W, axis=1)[:, 0])
    graph = optimised([W, X], [cost, pytensor.grad(cost, W)])
    names = [op_class(node.outputs[0]) for node in graph.toposort()]
    assert (names.count("Dot"), names.count("Exp")) == (2, 1)


def test_batches_that_are_used_up_exactly(tier):
    cost, updates, inputs = one_row_at_a_time()
    assert np.isnan(tl.repeat(cost, updates, inputs, 34).costs).tolist() == [False] * 34 + [True]
    with pytest.raises(IndexError):
        tl.repeat(*one_row_at_a_time(), 35)


def test_a_cost_that_is_not_finite(tier):
    w = pytensor.shared(np.array([-1.0]))
    with pytest.raises(FloatingPointError, match="nan at the start"):
        tl.repeat(pt.sqrt(w).sum(), [(w, w)], {}, 5)
    with pytest.raises(FloatingPointError, match="became inf") as caught:
        tl.repeat(pt.sum(w**2), [(w, w * 1e10)], {}, 50)
    assert len(caught.value.run.costs) == 16
    assert_allclose(w.get_value(), [-1e150])


@pytest.mark.parametrize("last", [0, 7, 8, 9, 500])
def test_an_error_leaves_the_last_good_step(last, tier):
    count = pytensor.shared(np.int64(0))
    w = pytensor.shared(np.zeros(2))
    updates = [(w, w + 1), (count, count + 1)]
    with pytest.raises(FloatingPointError):
        tl.repeat(pt.sqrt(last - w).sum(), updates, {}, 1000)
    assert w.get_value().tolist() == [last, last] and count.get_value() == last
    with pytest.raises(IndexError):
        tl.repeat(y[count] + w.sum(), updates, {y: np.ones(last + 21)}, 1000)
    assert count.get_value() == last + 21


def test_a_models_run_follows_theta_wherever_the_rule_lists_it():
    model = tl.Model()
    velocity = pytensor.shared(np.zeros(4))
    faster = 0.9 * velocity - model.rate * model.grad
    model.updates = [(velocity, faster), (model.theta, model.theta + faster)]
    theta = v = np.zeros(4)
    for _ in range(50):
        v = 0.9 * v - 0.1 * tl.by_hand.gradient(theta, A, LABELS)
        theta = theta + v
    assert_allclose(model.descend(A, LABELS, steps=50).theta, theta)


def test_only_a_true_divergence_is_warned_of():
    with warnings.catch_warnings(action="error"):
        assert (np.diff(tl.repeat(*minibatches(), steps=60).costs)[-6:] > 0).any()
    with pytest.warns(tl.DivergenceWarning):
        tl.repeat(pt.sum((w := shared(2)) ** 2), [(w, 2 * w), (shared(), 0.0)], {}, 9)


@pytest.mark.parametrize(
    "change, error, message",
    [
        ({"inputs": {X: A}}, ValueError, "no value for y"),
        ({"inputs": {X: A[0], y: LABELS}}, ValueError, "value of X"),
        ({"inputs": {X: A, y: [1]}}, ValueError, "do not match"),
        ({"inputs": [A, LABELS]}, TypeError, "must be a dict"),
        ({"updates": [(y, y)]}, TypeError, "shared variable"),
        ({"cost": y}, TypeError, "scalar"),
        ({"steps": 10**9}, ValueError, "limit"),
    ],
)
def test_bad_input(change, error, message):
    arguments = dict(zip(["cost", "updates", "inputs"], momentum(), strict=True))
    with pytest.raises(error, match=message):
        tl.repeat(**arguments | change)
