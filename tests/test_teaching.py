import io
import re
from xml.etree import ElementTree

import numpy as np
import pytensor.tensor as pt
import pytest
import sympy
from numpy.testing import assert_allclose
from PIL import Image

import theano_logreg as tl
from theano_logreg import by_hand
from theano_logreg.autodiff import algebra

X, Y = tl.load_exams()
A, THETA = tl.add_intercept(tl.zscore(X)(X)), np.array([0.5, -1, 2])


def cloglog(z, y):
    p = 1 - pt.exp(-pt.exp(z))
    return -y * pt.log(p) - (1 - y) * pt.log(1 - p)


@pytest.fixture(params=[tl.cross_entropy, tl.probit, tl.focal, cloglog])
def model(request):
    penalty = (lambda w: pt.sqrt(w @ w + 1)) if request.param is tl.focal else tl.l2
    return tl.Model(request.param, penalty, lambda_=2)


def test_three_gradients(model):
    comparison = tl.compare_gradients(model, THETA, A, Y)
    assert comparison.ok and ("by hand" in comparison.table) == (model.loss is tl.cross_entropy)
    wrong = tl.compare_gradients(model, THETA, A, Y, hand=lambda t, X, y: t)
    assert not wrong.ok and "by hand differ" in wrong.verdict


def test_three_gradients_on_raw_columns():
    assert tl.compare_gradients(tl.Model(), [-24, 0.2, 0.2], tl.add_intercept(X), Y).ok


def test_the_two_plots(model):
    one_sided, central = (line.get_ydata() for line in tl.plot_step_sizes(model, THETA, A, Y).lines)
    assert min(central) < min(one_sided) < 1e-6 < min(central[0], central[-1])
    lines = tl.plot_gradient_costs(model, sizes=(2, 8)).lines
    assert [line.get_label().split()[0] for line in lines] == ["finite", "forward", "reverse"]


def texts(picture):
    return [e.text for e in ElementTree.fromstring(picture.svg).iter() if e.tag.endswith("text")]


def test_pictures_fold_the_plumbing_away(capfd):
    model = tl.Model()
    cost, raw = tl.draw_graph(model.cost), tl.draw_graph(model.grad)
    optimised = tl.draw_graph(model.grad, optimise=True)
    assert {"z = X @ theta", "m × n", "n − 1", "theta"} <= set(texts(cost))
    assert len(texts(optimised)) < len(texts(raw)) <= 2 * 27
    for picture in cost, raw, optimised, tl.draw_graph(pt.mean(pt.dvector("x"))):
        assert not any(word in repr(picture) for word in ("second", "shape", "cast", "expand"))
    assert capfd.readouterr().err == ""


def test_x_is_not_m_by_n_where_its_columns_are_the_samples():
    X, W = pt.dmatrices("X", "W")
    shown = texts(tl.draw_graph((W @ X).sum() / X.shape[1]))
    assert "v3 = v2 / columns" in shown and "m × n" not in shown


def test_different_expressions_read_differently():
    a, b = pt.dvector("a"), pt.dvector("b")
    texts = {
        "a × b": a * b,
        "a[:, None] × b": a[:, None] * b,
        "outer(a, b)": pt.outer(a, b),
        "a × a#2": a * pt.dvector("a"),
    }
    for text, expression in texts.items():
        assert repr(tl.draw_graph(expression)) == f"v1 = {text}"


def test_any_expression_and_any_name_can_be_drawn():
    M = pt.dmatrix('<a href="x">&\\N')
    picture = tl.draw_graph([pt.linalg.det(M.T @ M), pt.concatenate([M[0], M[:, ::2].max(axis=0)])])
    assert M.name in texts(picture) and "max(" in repr(picture)


def test_both_modes_end_at_the_gradient(model):
    cost, gradient = model.cost_and_gradient(THETA, A[:3], Y[:3])
    backward = tl.step_through(model, THETA, A, Y)
    assert_allclose([backward.values["cost"], *backward.derivatives["theta"]], [cost, *gradient])
    forward = tl.step_through(model, THETA, A, Y, mode="forward", direction=[1, -2, 3])
    assert_allclose(forward.derivatives["cost"], gradient @ [1, -2, 3])
    assert "theta is used" in repr(backward)


@pytest.mark.parametrize(
    "loss",
    [
        tl.cross_entropy,
        lambda z, y: -y * pt.log(1 / (1 + pt.exp(-z))) - (1 - y) * pt.log(1 - 1 / (1 + pt.exp(-z))),
    ],
)
def test_the_derivation_ends_at_the_courses_formula(loss):
    latex = tl.derive(loss).latex
    assert (
        r"X^\top \left(\sigma{\left(X\theta \right)} - y\right) + \frac{\lambda}{m} \cdot \left(0"
        in latex
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_the_printed_formulas_have_the_models_numbers(intercept):
    model = tl.Model(penalty=lambda w: pt.sum(w**4), lambda_=2, intercept=intercept)
    lines = repr(tl.derive(model)).splitlines()[-2:]
    names = {"t0": THETA[0], "t1": THETA[1], "t2": THETA[2]}
    pull, bend = (
        eval(
            re.sub(
                "θ(.)", lambda m: f"t{'₀₁₂'.index(m[1])}", line[line.rindex("(") :].replace("…", "")
            ),
            names,
        )
        for line in lines
    )
    data = by_hand.gradient(THETA, A, Y), by_hand.hessian(THETA, A, Y)
    assert_allclose(
        (model.cost_and_gradient(THETA, A, Y)[1] - data[0])[: len(pull)],
        np.divide(pull, 50),
        atol=1e-14,
    )
    assert_allclose(
        np.diag(model.hessian(THETA, A, Y) - data[1])[: len(bend)], np.divide(bend, 50), atol=1e-14
    )


def test_derived_formulas_have_the_models_values(model):
    derivation = tl.derive(model)
    model = tl.Model(model.loss)
    for y in 0, 1:
        formulas = [
            e.subs({algebra.z: 0.7, algebra.y: y}) for e in (derivation.slope, derivation.curvature)
        ]
        true = (
            model.cost_and_gradient([0.7], [[1]], [y])[1][0],
            model.hessian([0.7], [[1]], [y])[0, 0],
        )
        assert_allclose([float(f) for f in formulas], true)


@pytest.mark.parametrize(
    "answer, loss, verdict",
    [
        ("h - y", tl.cross_entropy, "proved"),
        ("(1 - 2*y) * sigmoid((1 - 2*y) * z)", tl.cross_entropy, "proved"),
        (lambda z, y: (pt.tanh(z / 2) + 1) / 2 - y, tl.cross_entropy, "proved"),
        (1 / (1 + sympy.exp(-algebra.z)) - algebra.y, tl.cross_entropy, "proved"),
        ("2 * (h - y) * h * (1 - h)", tl.squared_error, "proved"),
        (
            "(2*y - 1) * -sqrt(2/pi) * exp(-z^2/2) / erfc((1 - 2*y) * z / sqrt(2))",
            tl.probit,
            "proved",
        ),
        ("1 / (1 + e^-z) - y", tl.cross_entropy, "proved"),
        (1 / (1 + sympy.E ** -sympy.Symbol("z")) - sympy.Symbol("y"), tl.cross_entropy, "proved"),
        (
            sympy.Piecewise(
                (algebra.sigma(algebra.z) - 1, algebra.y > 0), (algebra.sigma(algebra.z), True)
            ),
            tl.cross_entropy,
            "proved",
        ),
        (sympy.Max(algebra.z, 0), tl.cross_entropy, "refuted"),
        ("h - y", tl.probit, "refuted"),
        ("h - y + 1e-6", tl.cross_entropy, "refuted"),
        ("h - y + sin(z)^2 + cos(z)^2 - 1", tl.cross_entropy, "undecided"),
    ],
)
def test_proofs(answer, loss, verdict):
    proof = tl.check_derivative(answer, loss)
    assert proof.verdict == verdict and (proof.counterexample is None) == (verdict != "refuted")


def test_algebra_that_would_never_end_is_cut_short():
    answer = "h - y + 1e-300 * (sin(z)^2 + cos(z)^2 + tanh(z) + erf(z) + h)^60 / 1e100"
    assert tl.check_derivative(answer).verdict == "undecided"
    assert tl.check_derivative("exp(exp(exp(exp(exp(z)))))").verdict == "refuted"
    with pytest.raises(ValueError, match="OverflowError"):
        tl.check_derivative("9**9**9")


def test_an_answer_is_never_run_as_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for text in "open('x', 'w')", "z.eval()", "np.np.save('x', 1)", "[h - y][0]", "(lambda: h)()":
        with pytest.raises(ValueError, match="answer must be a formula"):
            tl.check_derivative(text)
    assert not list(tmp_path.iterdir())
    for text in "2(h - y)", "(h - y)(1 - h)", "2h", "y exp(z)":
        with pytest.raises(ValueError, match=r"\* is missing"):
            tl.check_derivative(text)


@pytest.mark.parametrize("seed", range(3))
def test_any_text_gives_a_verdict_or_a_clear_error(seed):
    rng = np.random.default_rng(seed)
    atoms = [
        "z",
        "y",
        "h",
        "0",
        "2",
        "e",
        "1e308",
        "exp(z)",
        "log(y)",
        "(z<0)",
        "max(z,y)",
        "sqrt(-h)",
    ]
    signs = [*"+-*/^" * 4, *"(),.'=\n\0@", "**-"]
    verdicts = set()
    for _ in range(100):
        text = "".join(
            rng.choice(signs if k % 2 else atoms) for k in range(2 * rng.integers(4) + 1)
        )
        try:
            verdicts.add(tl.check_derivative(text).verdict)
        except ValueError as error:
            assert str(error).startswith("answer must be a formula"), text
    assert "refuted" in verdicts


def test_why_nan():
    z, y = pt.dvector("z"), pt.dvector("y")
    cost = -pt.mean(y * pt.log(pt.sigmoid(z)) + (1 - y) * pt.log(1 - pt.sigmoid(z)))
    found = tl.why_nan(cost, {z: [40, 40], y: [1, 0]})
    assert found.culprit == "log(1 − σ(z))" and np.isnan(found.value)
    assert found.rewritten_value == 20 and [r.after for r in found.rewrites] == ["−softplus(z)"]
    assert tl.why_nan(cost, {z: [1, 2], y: [1, 0]}).culprit is None  # and the graph is unharmed
    assert tl.why_nan(pt.log(1 + pt.exp(z)), {z: [800]}).culprit == "exp(z)"
    assert "do not cure" in repr(tl.why_nan(pt.sqrt(z), {z: [-1]}))
    with pytest.raises(ValueError, match="no value for y"):
        tl.why_nan(cost, {z: [1]})


def test_the_playground_overfits_underfits_and_diverges():
    x, y = tl.load_microchips()
    playground, scores = tl.playground(x * [1e6, 1e-3], y.map({0: "no", 1: "yes"})), {}
    for lambda_ in 0, 0.1, 100:
        before, playground.sliders["lambda_"].value = playground.png, lambda_
        scores[lambda_] = [int(share) for share in re.findall(r"(\d+)%", playground.status)]
        assert playground.png != before
    assert scores[0][0] > scores[0.1][0] > scores[100][0] and scores[0][1] < scores[0.1][1]
    optimum = tl.LogisticRegression(100, 6).fit(2 * tl.minmax(x)(x) - 1, y).cost_
    assert_allclose(playground.run.costs[-1], optimum, 1e-5)
    playground.sliders["learning_rate"].value = 10
    assert "diverged at rate 10" in playground.status and playground.run.costs[-1] > 1e6


def test_the_animation_needs_no_script():
    animation = tl.animate(tl.Model().descend(A, Y, 1, 500), X, Y, frames=5)
    assert Image.open(io.BytesIO(animation.gif)).n_frames == 5
    assert animation._repr_html_().startswith("<img")


def test_why_nan_takes_a_random_draw():
    noise = pt.random.shared_rng(seed=1).normal()[1]
    z = pt.dscalar("z")
    assert tl.why_nan(pt.exp(z) + noise, {z: 800}).culprit == "exp(z)"


def test_an_answer_that_overflows_everywhere_is_not_said_to_agree():
    proof = tl.check_derivative("exp(exp(z + 100))")
    assert proof.verdict == "undecided" and "agree" not in proof.reason


def test_a_negative_base_is_bracketed():
    x = pt.dscalar("x")
    assert tl.why_nan((-2.0) ** x, {x: 0.5}).culprit == "(−2) ^ x"
