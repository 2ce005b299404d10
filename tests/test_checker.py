"""Right and wrong answers for `check_gradient` and the grader."""

import math
import runpy
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from scipy.stats import norm

import theano_logreg as tl

cost, gradient = tl.by_hand.cost, tl.by_hand.gradient


def s(z):
    return 1 / (1 + np.exp(-z))


def data(t, X, y):
    return X.T @ (s(X @ t) - y) / len(y)


def w(t):
    return np.r_[0, t[1:]]


def loops(theta, X, y, lambda_):
    total = [0.0] * len(theta)
    for row, label in zip(X, y, strict=True):
        h = 1 / (1 + math.exp(-sum(a * b for a, b in zip(row, theta, strict=True))))
        for j, x in enumerate(row):
            total[j] += (h - label) * x
    return [(g + (lambda_ * theta[j] if j else 0)) / len(y) for j, g in enumerate(total)]


def edition_2022(X, y, w, b, lambda_=1):
    error = s(X @ w + b) - y
    return error.mean(), (X.T @ error + lambda_ * w) / len(y)


def chain_rule(t, X, y):
    h = s(X @ t)
    return X.T @ ((-y / h + (1 - y) / (1 - h)) * h * (1 - h)) / len(y)


def modifies(theta, X, y, lambda_):
    g = data(theta, X, y)
    theta[0] = 0
    return g + lambda_ * theta / len(y)


RIGHT = [
    gradient,
    data,
    loops,
    chain_rule,
    edition_2022,
    lambda X, y, w, b, lambda_=None: edition_2022(X, y, w, b, 0),
    lambda X, y, theta: data(theta, X, y)[:, None],
    lambda t, X, y: data(*(a.astype("float32") for a in (t, X, y))),
    lambda t, X, y: X.T @ (np.tanh(X @ t / 2) + 1 - 2 * y) / (2 * len(y)),
    lambda t, X, y: X.T @ (s(np.clip(X @ t, -500, 500)) - y) / len(y),
    lambda t, X, y, k: (cost(t, X, y, k), gradient(t, X, y, k)),
]


@pytest.mark.parametrize("answer", RIGHT)
@pytest.mark.parametrize("seed", range(3))
def test_right_answers_pass(answer, seed):
    report = tl.check_gradient(answer, seed=seed)
    assert report.ok and report.mistakes == []


WRONG = {
    "data term has the wrong sign": lambda t, X, y, k: k * w(t) / len(y) - data(t, X, y),
    "data term is m times too large": lambda t, X, y, k: data(t, X, y) * len(y) + k * w(t) / len(y),
    "lacks sigmoid's slope": lambda t, X, y: X.T @ ((1 - y) / s(-X @ t) - y / s(X @ t)) / len(y),
    "h is used twice, and the share through": lambda t, X, y: X.T @ ((1 - y) * s(X @ t)) / len(y),
    "uses h in the place of y": lambda t, X, y: X.T @ ((s(X @ t) - y) * s(X @ t)) / len(y),
    "labels are squared": lambda t, X, y: data(t, X, y**2),
    "factor of 0.037": lambda t, X, y: 0.037 * data(t, X, y),
    "log10": lambda t, X, y: data(t, X, y) / np.log(10),
    "fixed number 118": lambda t, X, y: data(t, X, y) * len(y) / 118,
    "whole gradient": lambda t, X, y, k: 3 * gradient(t, X, y, k),
    "penalty term has the wrong sign": lambda t, X, y, k: gradient(t, X, y, -k),
    "penalty term is 2 times too large": lambda t, X, y, k: gradient(t, X, y, 2 * k),
    "includes the intercept": lambda t, X, y, k: data(t, X, y) + k * t / len(y),
    "intercept alone": lambda t, X, y, k: data(t, X, y) + k * (t - w(t)) / len(y),
    "skips θ[1]": lambda t, X, y, k: data(t, X, y) + k * np.r_[0, 0, t[2:]] / len(y),
    "skips the last": lambda t, X, y, k: data(t, X, y) + k * np.r_[0, t[1:-1], 0] / len(y),
    "L1": lambda t, X, y, k: data(t, X, y) + k * np.sign(w(t)) / len(y),
    "penalty is missing": lambda t, X, y, k: data(t, X, y),
    "squared error": lambda t, X, y: X.T @ ((s(X @ t) - y) * s(X @ t) * s(-X @ t)) / len(y),
    "sigmoid is missing": lambda t, X, y: X.T @ (X @ t - y) / len(y),
    "sigmoid is misplaced": lambda t, X, y: X.T @ (s(X) @ t - y) / len(y),
    "−1 and +1": lambda t, X, y: data(t, X, 2 * y - 1),
    "first row is dropped": lambda t, X, y: X[1:].T @ (s(X @ t) - y)[1:] / len(y),
    "overwritten": lambda t, X, y: X[-1] * (s(X[-1] @ t) - y[-1]) / len(y),
    "updated θ, after a step at rate 0.1": lambda t, X, y, k: t - 0.1 * gradient(t, X, y, k),
    "(m, 1) broadcasting": lambda t, X, y: X.T @ (s(X @ t).reshape(-1, 1) - y.ravel()) / len(y),
    "m × m table": lambda t, X, y: (
        X.T @ np.subtract.outer(s(X @ t.ravel()), y.ravel()).mean(1) / len(X)
    ),
    "modifies its argument theta": modifies,
    "raises NameError": lambda t, X, y: eval("sigmoid(t)"),
    "returns None": lambda t, X, y: None,
    "hard-coded": lambda t, X, y: data(t.reshape(3), X, y),
    "large ones": lambda t, X, y: X.T @ (s(np.clip(X @ t, -13, 13)) - y) / len(y),
    "many rows": lambda t, X, y: data(t, X[:1000], y[:1000]),
    "rounded to 5": lambda t, X, y: data(t, X, y).round(5),
}


@pytest.mark.parametrize("words", WRONG)
def test_each_mistake_gets_one_sentence(words):
    report = tl.check_gradient(WRONG[words])
    assert not report.ok and len(report.mistakes) == 1 and words in report.mistakes[0]


def test_several_at_once_with_the_smallest_input():
    report = tl.check_gradient(lambda t, X, y, k: X.T @ (y - X @ t) + k * t / len(y))
    expected = ["sigmoid is missing", "wrong sign", "m times too large", "includes the intercept"]
    assert all(words in text for words, text in zip(expected, report.mistakes, strict=True))
    assert report.example.X.shape == (1, 2)


def test_what_it_cannot_explain_it_does_not():
    report = tl.check_gradient(lambda t, X, y: np.sin(3 * data(t, X, y)))
    assert not report.ok and report.mistakes == [] and "cannot explain" in repr(report)


def test_a_mismatch_is_told_from_the_wrong_cost():
    mismatch = tl.check_gradient(
        lambda t, X, y: 2 * data(t, X, y), lambda t, X, y: np.mean((s(X @ t) - y) ** 2)
    )
    assert "does not match your cost" in mismatch.mistakes[0] and "squared error" in repr(mismatch)
    matched = tl.check_gradient(
        WRONG["intercept alone"], lambda t, X, y, k: cost(t, X, y) + k * t[0] ** 2 / (2 * len(y))
    )
    assert "matches your cost, but this is not the course's" in matched.mistakes[0]
    assert not tl.check_gradient(gradient, lambda t, X, y, k: cost(t, X, y, k) + 1).ok


def test_another_model():
    model = tl.Model(tl.squared_error, penalty=lambda v: pt.sum(v**4))

    def right(t, X, y, k):
        return 2 * WRONG["squared error"](t, X, y) + 4 * k * w(t) ** 3 / len(y)

    assert tl.check_gradient(right, model=model).ok
    first, second = tl.check_gradient(gradient, model=model).mistakes
    assert "cross-entropy" in first and "L2 penalty" in second


def test_a_naive_answer_for_another_link():
    def probit(t, X, y):
        p = norm.cdf(X @ t)
        return X.T @ (norm.pdf(X @ t) * (p - y) / (p * (1 - p))) / len(y)

    assert tl.check_gradient(probit, model=tl.Model(tl.probit)).ok


def update(rate_of, with_updates=True, unused="ignore", keep=1, labels=pt.dvector):
    def compile_update(theta, mode):
        X, y, rate = pt.dmatrix(), labels(), pt.dscalar()
        J = tl.cross_entropy(X @ theta, y).mean()
        updates = [(theta, keep * theta - rate_of(rate) * pytensor.grad(J, theta))] * with_updates
        return pytensor.function(
            [X, y, rate], J, updates=updates, mode=mode, on_unused_input=unused
        )

    return compile_update


@pytest.mark.parametrize(
    "part, answer, words",
    [
        ("sigmoid", lambda z: s(-z), "wrong sign"),
        ("sigmoid", lambda z: 0.5, "should be"),
        ("cost", lambda t, X, y: 0.693147, "should be"),
        ("cost", lambda t, X, y: cost(t, X, y) * len(y), "divide by m"),
        ("gradient", lambda t, X, y: [-0.1, -12.009217, -11.262842], "wrong shape"),
        ("predict", lambda t, X: X @ t >= 0.5, "threshold is for the probability"),
        ("regularised_cost", lambda t, X, y: cost(t, X, y), "penalty is missing"),
        ("regularised_gradient", WRONG["includes the intercept"], "includes the intercept"),
        ("symbolic_cost", lambda t, X, y, k: 0.69, "PyTensor expression"),
        ("symbolic_cost", lambda t, X, y, k: tl.cross_entropy(X @ t, y).mean(), "is missing"),
        ("compile_update", update(lambda rate: 0.01), "frozen"),
        ("compile_update", update(lambda rate: -rate), "wrong sign"),
        ("compile_update", update(lambda rate: rate, False), "updates="),
        ("backward_rule", lambda t, X, bar: X.T @ bar, "lacks sigmoid's slope"),
        ("hessian_vector_product", lambda J, t, v: pytensor.grad(J, t) * v, "once more"),
        ("gradient", None, "Not answered"),
        ("gradient", lambda t, X, y: data(t, X, y) * len(y), "divide by m"),
        ("gradient", lambda t, X, y: -data(t, X, y), "wrong sign"),
        ("gradient", lambda t, X, y: tl.Model().cost_and_gradient(t, X, y)[1], "calls PyTensor"),
        ("regularised_gradient", lambda t, X, y, k: data(t, X, y) + k * t[1:], "put a 0 in front"),
        ("sigmoid", lambda z: sys.exit(), "calls exit"),
        ("predict", lambda t, X: t @ X, 'at `("predict", lambda t, X: t @ X'),
        ("symbolic_cost", lambda t, X, y, k: np.mean(X @ t), "pt.mean"),
        ("symbolic_cost", lambda t, X, y, k: pt.mean(pt.log(X @ t)), "needs a probability"),
        ("symbolic_cost", lambda t, X, y, k: pt.switch(y == 1, X @ t, 0).sum(), "pt.eq"),
        ("compile_update", update(lambda rate: rate, False, "raise"), "updates="),
        ("compile_update", update(lambda rate: rate, keep=0), "replaces theta by the step"),
        ("compile_update", lambda t, mode: pytensor.function([], t, mode=mode), "scalar rate"),
        ("backward_rule", lambda t, X, bar: bar * s(X @ t) * s(-X @ t), "It is the adjoint of z"),
        ("hessian_vector_product", lambda J, t, v: pytensor.gradient.hessian(J, t) @ v, "forbids"),
        ("hessian_vector_product", lambda J, t, v: pt.grad(np.dot(pt.grad(J, t), v), t), "pt.dot"),
    ],
)
def test_wrong_answers_earn_feedback_and_no_points(part, answer, words):
    result = tl.grade(**{part: answer})
    assert result.score == 0 and words in result.parts[part].feedback


def test_an_update_may_take_integer_labels():
    assert tl.grade(compile_update=update(lambda rate: rate, labels=pt.lvector)).score == 25


def in_columns(w, b, X, Y):
    A = s(w.T @ X + b)
    J = -(Y @ np.log(A).T + (1 - Y) @ np.log(1 - A).T) / X.shape[1]
    return {"dw": X @ (A - Y).T / X.shape[1], "db": np.mean(A - Y)}, J


ROWS, FEATURES = 100, np.ones((100, 3))


class Holder:
    weights = None

    def gradient(self, X, y):
        return data(self.weights, X, y)


class Unfitted:
    """Its weights do not exist yet, and only another method reads them."""

    def predict(self, X):
        return s(X @ self.coef_ + self.intercept_)

    def __call__(self, X, y):
        error = self.predict(X) - y
        self.dw, self.db = X.T @ error / len(y), error.mean()


def spares_only_its_own_intercept(t, X, y, lam):
    if len(t) == X.shape[1]:
        return data(t, X, y) + lam * t / len(y)
    return data(t, np.c_[X, np.ones(len(y))], y) + lam * np.r_[t[:-1], 0] / len(y)


@pytest.mark.parametrize(
    "answer, note",
    [
        (in_columns, "a column of X for each sample"),
        (lambda a, b, c: data(c, b, a), "a as the labels, b as the features, c as the weights"),
        (lambda X, y, t: data(t, tl.add_intercept(X), y), "no ones in X"),
        (lambda t, X, y: X.T * (s(X * t) - y) / len(y), "np.matrix"),
        (lambda t, X, y: X.T @ (s(X @ t)[:, None] - y) / len(y), "m × m table"),
        (lambda X, y, w, b: edition_2022(X, y, w, b, 0)[::-1], "(dw, db)"),
        (lambda t, X, y: data(t, X, y) * len(y) / ROWS, "the global ROWS as the number of rows"),
        (Holder().gradient, "self.weights as the weights"),
        (lambda t, X, y, k: len(y) * gradient(t, X, y, k), "the sum of the losses"),
        (lambda t, X, y: X.T @ (y - s(X @ t)), "for ascent"),
        (lambda t, X, y: -X.T @ (y * s(-y * (X @ t))) / len(y), "labels of −1 and +1"),
        (Unfitted(), "self.coef_ as the weights"),
        (spares_only_its_own_intercept, "the intercept last"),
        (lambda t, X, y: loops(t + [], X + [], y + [], 0), "written for lists"),
        (lambda t, X, y: data(t, X.values, y.values), "written for pandas"),
        (lambda p, X, y: edition_2022(X, y, *p, 0), "a tuple of w and b"),
        (lambda p, X, y: edition_2022(X, y, p["W1"], p["b1"], 0), "a dict of w and b"),
        (lambda t, batch: data(t, *batch), "batch as (X, y)"),
        (lambda t, data: np.mean([x * (s(x @ t) - y) for x, y in data], 0), "a list of pairs"),
        (lambda t, rows: data(t, rows[:, :-1], rows[:, -1]), "end in their labels"),
        (lambda x_i, y_i, t: (s(np.dot(x_i, t)) - y_i) * x_i, "one example at a time"),
        (lambda t, X, y, i: (s(X[i] @ t) - y[i]) * X[i], "i as the number of one row"),
        (lambda t, X, y, j: data(t, X, y)[j], "j as the number of one parameter"),
        (lambda X, y, t: X.T @ (y - t) / len(t), "y as the probabilities, t as the labels"),
        (lambda t, X, y, config: gradient(t, X, y, config["decay"]), "a dict that holds λ"),
        (lambda t, X, y, epoch: (data(t, X, y), print), "Right on every probe"),
        (lambda *args: data(args[2], *args[:2]), "*args[2] as the weights"),
    ],
)
def test_code_that_is_right_in_its_own_convention(answer, note):
    report = tl.check_gradient(answer)
    assert report.ok and note in repr(report)
    assert ROWS == 100 and Holder.weights is None


def test_a_penalty_that_is_missing_is_found_whatever_the_other_defaults():
    report = tl.check_gradient(lambda t, X, y, lambda_=0.0, weights_of_rows=None: data(t, X, y))
    assert len(report.mistakes) == 1 and "penalty is missing" in report.mistakes[0]


def test_a_sum_that_is_forgotten_is_not_taken_for_one_example():
    assert not tl.check_gradient(lambda t, X, y: (s(X @ t) - y) * X)


def test_what_a_function_prints_is_not_repeated_for_every_probe(capsys):
    assert tl.check_gradient(lambda t, X, y: print("step") or data(t, X, y))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "wrong_cost, words",
    [
        (lambda t, X, y, k: cost(t, X, y, k) * len(y), "m times too large"),
        (lambda t, X, y, k: cost(t, X, y, 2 * k), "factor ½"),
        (
            lambda t, X, y, k: cost(t, X, y, k) + k * t[0] ** 2 / (2 * len(y)),
            "includes the intercept",
        ),
        (lambda t, X, y, k: cost(t, X, y) + k * abs(t[1:]).sum() / len(y), "|θ|"),
        (lambda t, X, y, k: cost(t, X, y, k) + np.mean((1 - y) * np.cos(X @ t)), "label 0 is not"),
        (
            lambda t, X, y, k: cost(t, X, y, k) + np.mean(y * np.log(s(X @ t))),
            "label 1, −y·log h, is missing",
        ),
    ],
)
def test_a_wrong_cost_is_diagnosed_from_its_values(wrong_cost, words):
    report = tl.check_gradient(gradient, wrong_cost)
    assert not report.ok and len(report.mistakes) == 1 and words in report.mistakes[0]


def test_a_slip_in_another_convention_is_the_only_charge():
    (mistake,) = tl.check_gradient(lambda y, X, w: X.T @ (y - X @ w)).mistakes
    assert "sigmoid is missing" in mistake


def test_a_function_that_cannot_be_called_has_its_globals_named():
    (mistake,) = tl.check_gradient(lambda t, X, y: FEATURES.T @ (s(X @ t) - y)).mistakes
    assert "could not call" in mistake and "global FEATURES" in mistake


def test_an_error_quotes_the_line_of_a_file_that_was_run_and_then_edited(tmp_path):
    path = tmp_path / "homework.py"
    for line in "return X.T @ misspelt", "return X.T @ misspelt_again":
        path.write_text(f"def gradient(theta, X, y):\n    {line}\n")
        assert line in str(tl.check_gradient(runpy.run_path(str(path))["gradient"]))


def test_the_shared_learner_cases(shared):
    cases = runpy.run_path(str(shared.parent / "learner_cases.py"))
    reports = {name: (tl.check_gradient(f), truth) for name, f, truth in cases["CASES"]}
    assert [name for name, (r, truth) in reports.items() if truth == "right" and not r.ok] == []
    wrong = [r for r, truth in reports.values() if truth != "right"]
    assert sum(bool(r.mistakes) for r in wrong) >= 0.85 * len(wrong)


def test_a_symbolic_cost_may_spell_out_its_sigmoid():
    def answer(theta, X, y, lambda_):
        h = 1 / (1 + pt.exp(-(X @ theta)))
        losses = -y * pt.log(h) - (1 - y) * pt.log(1 - h)
        return (losses.sum() + lambda_ * pt.sum(theta[1:] ** 2) / 2) / X.shape[0]

    assert tl.grade(symbolic_cost=answer).score == 25


def test_the_courses_parts_make_a_hundred():
    result = tl.grade(
        sigmoid=s,
        cost=cost,
        gradient=data,
        predict=lambda t, X: X @ t >= 0,
        regularised_cost=cost,
        regularised_gradient=loops,
    )
    assert [mark.points for mark in result.parts.values()] == [5, 30, 30, 5, 15, 15]
    assert result.score == 100 and type(result.score) is int


def test_a_penalty_of_one_size_gets_an_error_not_a_verdict():
    model = tl.Model(penalty=lambda w: pt.sum(np.array([1.0, 2, 3]) * w**2))
    with pytest.raises(ValueError, match="only some sizes"):
        tl.check_gradient(gradient, model=model)


@pytest.mark.parametrize("name", ["mylambda", "weight_decay", "strength", "alpha"])
@pytest.mark.parametrize("sign", ["+", "-"])
def test_an_optional_penalty_is_tried_whatever_its_name(name, sign):
    data = "X.T @ (1 / (1 + np.exp(-X @ theta)) - y)"
    penalty = f"{name} * np.append(0, theta[1:])"
    report = tl.check_gradient(
        eval(f"lambda theta, X, y, {name}=0.0: ({data} {sign} {penalty}) / len(y)")
    )
    assert report.ok == (sign == "+")
    assert report.ok or "penalty" in report.mistakes[0]


def test_other_optional_numbers_are_not_taken_for_a_penalty():
    def gradient(theta, X, y, verbose=0, eps=1e-15):
        return X.T @ (np.clip(1 / (1 + np.exp(-X @ theta)), eps, 1 - eps) - y) / len(y)

    assert tl.check_gradient(gradient)


def test_the_data_may_follow_lambda_in_star_args():
    def gradient(theta, reg, *args):
        X, y = args
        return (X.T @ (1 / (1 + np.exp(-X @ theta)) - y) + reg * np.append(0, theta[1:])) / len(y)

    assert tl.check_gradient(gradient)


def test_a_flag_that_asks_for_the_gradient_is_set():
    def cost(theta, X, y, return_grad=False):
        J = tl.by_hand.cost(theta, X, y)
        return (J, tl.by_hand.gradient(theta, X, y)) if return_grad else J

    assert tl.check_gradient(cost)
    assert tl.check_gradient(tl.by_hand.gradient, cost)


def test_the_probabilities_may_stand_in_for_theta():
    assert tl.check_gradient(lambda X, h, y: X.T @ (h - y) / y.shape[0])
    assert not tl.check_gradient(lambda X, y, y_hat: X.T @ (y_hat - y**2) / len(y))
