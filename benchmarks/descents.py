"""`descend` and `repeat` beside JAX's `jit` and `scan`, both after they have compiled."""

import time

import numpy as np
import peers
import pytensor
import pytensor.tensor as pt
from problems import best, header, problem, versus
from sklearn.datasets import load_digits

import theano_logreg as tl

WARM_UP = 4  # seconds: enough work that a loop is compiled, if it can be
TURNS = 6  # for each side: a shared core runs at half speed for seconds at a time


def race(name, ours, *arguments):
    def theirs():
        return np.asarray(peers.jax_descent(*arguments))

    started = time.perf_counter()
    while time.perf_counter() - started < WARM_UP:
        costs = ours().costs[:-1]
    assert np.allclose(costs, theirs())
    times = np.min([(best(ours), best(theirs)) for _ in range(TURNS)], axis=0)
    versus(name, times[0], "JAX", times[1])


def trainer(cost, parameters, inputs, steps, momentum=0):
    updates = []
    for p in parameters:
        move = -0.1 * pytensor.grad(cost, p)
        if momentum:
            velocity = pytensor.shared(0 * p.get_value())
            move += momentum * velocity
            updates.append((velocity, move))
        updates.insert(0, (p, p + move))
    start = {variable: variable.get_value() for variable, _ in updates}

    def train():
        for variable, value in start.items():
            variable.set_value(value)
        return tl.repeat(cost, updates, inputs, steps)

    return train


def descend():
    header("descents", "ours", "peer", "its time", "ratio")
    model = tl.Model(lambda_=1)
    for m, n in (20, 2), (100, 3), (1000, 10), (3000, 12), (118, 28):
        X, y = problem(m, n - 1)
        data = tl.add_intercept(X), y.astype(float)
        arguments = peers.logistic, [np.zeros(n)], data, 5000
        race(f"`descend`, {m:,} × {n}, 5,000 steps", lambda d=data: model.descend(*d), *arguments)
        if n in (3, 28):
            model.theta.set_value(np.zeros(n))
            inputs = dict(zip([model.X, model.y], data, strict=True))
            ours = trainer(model.cost, [model.theta], inputs, 5000, 0.9)
            race("the same with momentum, by `repeat`", ours, *arguments, 0.9)

    pixels, digits = load_digits(return_X_y=True)
    data, rng = (tl.add_intercept(pixels / 16), np.eye(10)[digits]), np.random.default_rng(0)
    for name, shapes in {"softmax": [(65, 10)], "32 hidden units": [(65, 32), (32, 10)]}.items():
        start = [rng.normal(0, 0.1, shape) for shape in shapes]
        parameters, (X, Y) = list(map(pytensor.shared, start)), pt.dmatrices("X", "Y")
        Z = (pt.tanh(X @ parameters[0]) if len(start) > 1 else X) @ parameters[-1]
        cost = -pt.sum(Y * pt.special.log_softmax(Z, axis=1)) / X.shape[0]
        ours = trainer(cost, parameters, {X: data[0], Y: data[1]}, 500)
        race(f"`repeat`, digits, {name}, 500 steps", ours, peers.network, start, data, 500)
