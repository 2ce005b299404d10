"""The tracer, and the checkers of backward passes, adjoints and engines."""

import math
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import theano_logreg as tl
from theano_logreg.autodiff import rules
from theano_logreg.autodiff.canvas import Box, Text

x1, x2 = pt.dscalars("x1", "x2")


def named(**nodes):
    for name, node in nodes.items():
        node.name = name
    return node


def test_baydins_tables():
    f = named(f=pt.log(x1) + x1 * x2 - pt.sin(x2))
    reverse = tl.step_through(f, {x1: 2, x2: 5})
    found = [reverse.values["f"], reverse.derivatives["x1"], reverse.derivatives["x2"]]
    assert_allclose(found, [11.652, 5.5, 1.716], atol=5e-4)
    forward = tl.step_through(f, {x1: 2, x2: 5}, mode="forward", direction={x1: 1})
    assert_allclose(list(forward.derivatives.values()), [1, 0.5, 0, 5, 5.5, 0, 5.5])
    assert all(s.value is not None and s.derivative is not None for s in forward.steps)


def test_the_sigmoid_neuron_of_cs231n_with_shared_weights():
    w, x = pytensor.shared(np.array([2.0, -3, -3]), "w"), pt.dvector("x")
    trace = tl.step_through(1 / (1 + pt.exp(-(w[:2] @ x + w[2]))), {x: [-1, -2]})
    assert_allclose(trace.derivatives["w"], [-0.20, -0.39, 0.20], atol=5e-3)
    assert_allclose(trace.derivatives["x"], [0.39, -0.59], atol=5e-3)


RNG = np.random.default_rng(0)
X, Y, V, W = pt.dmatrices("X", "Y", "V", "W")
b = pt.dvector("b")
H = pt.tanh(U := X @ V + b)
E = pt.exp(Z := H @ W)
P = E / (S := E.sum(axis=1, keepdims=True))
COST = named(U=U, H=H, Z=Z, E=E, S=S, P=P, cost=-pt.sum(Y * pt.log(P)) / X.shape[0])
INPUTS = {X: RNG.normal(size=(6, 3)), Y: np.eye(4)[RNG.integers(4, size=6)], b: np.zeros(4)}
INPUTS |= {V: RNG.normal(size=(3, 4)), W: RNG.normal(size=(4, 4))}
RIGHT = """
def backward(X, Y, V, b, W):
    U = X @ V + b
    H = np.tanh(U)
    E = np.exp(H @ W)
    P = E / E.sum(axis=1, keepdims=True)
    dZ = (P - Y) / len(X)
    dH = dZ @ W.T
    dU = dH * (1 - H**2)
    return X.T @ dU, dU.sum(axis=0), H.T @ dZ
"""


def check(old="", new="", inputs=INPUTS):
    assert old in RIGHT
    exec(RIGHT.replace(old, new), names := {"np": np})
    return tl.check_backward(names["backward"], COST, inputs, [V, b, W])


def test_a_network_is_traced_with_its_rules_in_words():
    trace = tl.step_through(COST, INPUTS, wrt=[V, b, W])
    true = pytensor.function(list(INPUTS), pytensor.grad(COST, [V, S]), mode="FAST_COMPILE")
    for name, gradient in zip("VS", true(*INPUTS.values()), strict=True):
        assert_allclose(trace.derivatives[name], gradient)
    for rule in (
        "adj(H) × (1 − H²)",
        "Hᵀ @ adj(Z)",
        "adj(U), summed over the rows",
        "E is used twice",
    ):
        assert rule in repr(trace)


@pytest.mark.parametrize(
    "f",
    [x1 - x2, x1 / x2, x1**x2, x1**3, x1**-2, x1 * x2 * 3, pt.maximum(x1, x2), pt.minimum(x1, x2)]
    + [
        getattr(pt, name)(x1)
        for name in [
            "neg",
            "reciprocal",
            "sqr",
            "sqrt",
            "exp",
            "log",
            "log1p",
            "sigmoid",
            "softplus",
            "tanh",
            "sin",
            "cos",
            "abs",
        ]
    ],
)
def test_each_slope_in_words_has_pytensors_value(f):
    trace = tl.step_through(named(f=f), {x1: 0.7, x2: 1.9})
    words = {"σ": expit, "sign": np.sign, **vars(math), **trace.values}
    for edge in trace.circuit.edges:
        text = rules.slope(edge, trace.circuit.names)
        for sign, code in {"×": "*", "−": "-", "²": "**2", "^": "**", "≥": ">=", "≤": "<="}.items():
            text = text.replace(sign, code)
        assert_allclose(float(eval(text, words)), edge.back(trace.circuit.values(), np.ones(())))


def test_a_model_is_traced_as_written():
    def textbook(z, y):
        return -y * pt.log(pt.sigmoid(z)) - (1 - y) * pt.log(1 - pt.sigmoid(z))

    text = repr(tl.step_through(tl.Model(textbook), [0.5, 1], np.eye(2), [0, 1]))
    assert "log(" in text and "softplus" not in text and "lambda" not in text


def test_nothing_moves_between_steps_and_each_fits_a_small_screen(tmp_path):
    trace = tl.step_through(COST, INPUTS, wrt=[V, b, W])
    pictures = [trace.picture(k + 1) for k in range(len(trace.steps))]
    places = [{s[:4] for s in p.shapes if isinstance(s, Box)} for p in pictures]
    assert all(p == places[0] for p in places) and len({(p.width, p.height) for p in pictures}) == 1
    assert pictures[0].width < 1100 and pictures[0].height < 600
    adjoints = [
        sum(s.text.startswith("adj ") for s in p.shapes if isinstance(s, Text)) for p in pictures
    ]
    assert adjoints[0] == 0 and adjoints[-1] == len(trace.derivatives)
    for name in "step.png", "step.svg":
        trace.save(tmp_path / name, step=3)
    assert (tmp_path / "step.png").read_bytes().startswith(b"\x89PNG")
    assert "Step 3 of" in (tmp_path / "step.svg").read_text("utf-8")


def test_a_users_name_stays_text_on_the_page():
    x = pt.dscalar("</script><b>")
    assert "<b>" not in tl.step_through(x * x, {x: 1})._repr_html_()


def chain(length):
    v = x1
    for _ in range(length // 2):
        v = pt.sin(v) + x1
    return v


@pytest.mark.parametrize(
    "expression, message",
    [
        (lambda: chain(70), "limit is 60"),
        (
            lambda: pytensor.scan(pt.sin, outputs_info=x1, n_steps=3, return_updates=False)[-1],
            "scan",
        ),
        (lambda: pt.stack([x1, x1]), "scalar"),
        (lambda: x1 * x2, "no value for x2"),
    ],
)
def test_what_cannot_be_traced_is_said(expression, message):
    with pytest.raises((ValueError, TypeError), match=message):
        tl.step_through(expression(), {x1: 1})


def test_large_graphs_and_threads(tmp_path):
    assert tl.draw_graph(chain(1000)).svg.count("<rect") == 1002
    with pytest.raises(ValueError, match="limit is 2,000"):
        tl.draw_graph(chain(2100))
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: tl.draw_graph(COST).svg, range(16)))) == 1
    tl.draw_graph(COST).save(tmp_path / "g.png")
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "old, new",
    [
        ("", ""),
        (
            "return X.T @ dU, dU.sum(axis=0), H.T @ dZ",
            "return dict(dW=H.T @ dZ, b=dU.sum(0), dV=X.T @ dU)",
        ),
        ("return X.T", "return 1.5, X.T"),
        ("sum(axis=0)", "sum(axis=0, keepdims=True).astype('float32')"),
        ("1 - H**2", "1 / np.cosh(U) ** 2"),
    ],
)
def test_right_backward_passes_pass(old, new):
    assert check(old, new).ok


@pytest.mark.parametrize(
    "old, new, node, words",
    [
        (" * (1 - H**2)", "", "U", "The adjoint of U lacks tanh's slope, 1 − H²"),
        ("P - Y", "-Y", "S", "E is used twice, and the share through S is lost"),
        (
            "dU.sum",
            "dU.mean",
            "b",
            "b was broadcast over rows, so its adjoint is their sum, not their mean",
        ),
        ("dU.sum(axis=0)", "dU[0]", "b", "first one's alone"),
        ("dU.sum(axis=0)", "dU", "b", "has shape (6, 4), not (4,)"),
        ("1 - H**2", "1 + H**2", "U", "multiply by 1 + H²"),
        ("1 - H**2", "1 - H", "U", "multiply by 1 − H,"),
        ("(1 - H**2)", "(1 - H**2) ** 2", "U", "multiply by (1 − H²)²"),
        ("(1 - H**2)", "(dH > 0)", "U", "(adj(H) > 0)"),
        ("dH * (", "(", "U", "ignores the incoming adjoint"),
        ("W.T", "W", "H", "W the wrong way round"),
        ("H.T @ dZ", "U.T @ dZ", "W", "uses U in the place of H"),
        ("X.T @ dU", "dU.T @ X", "V", "transposed"),
        (" / len(X)", "", "Z", "1 / m"),
    ],
)
def test_a_slip_is_placed_and_named(old, new, node, words):
    report = check(old, new)
    assert not report.ok and node in report.nodes and "<img" in report._repr_html_()
    assert len(report.mistakes) == 1 and words in report.mistakes[0]


def test_two_slips_and_a_slip_that_the_given_point_hides():
    report = check("dU.sum(axis=0), H.T", "dU.mean(axis=0), U.T")
    assert len(report.mistakes) == 2 and {"b", "W"} <= set(report.nodes)
    assert not check(" * (1 - H**2)", "", INPUTS | {V: np.zeros((3, 4))}).ok


def test_a_gradient_that_is_nan_away_from_the_given_point_is_wrong():
    x = pt.dvector("x")
    report = tl.check_backward(lambda x: (x / x**0.5) / x**0.5, abs(x).sum(), {x: [1, 2, 3]}, [x])
    assert not report and "NaN" in report.mistakes[0]


def test_a_tangent_of_zero_carries_no_nan():
    a, b = pt.dscalars("a", "b")
    trace = tl.step_through(named(f=a**b), {a: -2, b: 2}, mode="forward", direction={a: 1})
    assert trace.derivatives["f"] == -4


def test_a_typo_in_an_engines_power_is_no_absence():
    exec(ENGINE, names := {})
    names["Value"].__pow__ = lambda self, k: self.dta**k
    assert "dta" in tl.check_engine(names["Value"]).mistakes[0]


def test_either_convention_at_a_kink_is_right():
    u = pt.dvector("u")
    for mask in np.greater, np.greater_equal:
        assert tl.check_backward(
            lambda u, f=mask: f(u, 0), pt.maximum(u, 0).sum(), {u: [0, 1]}, [u]
        )


def test_adjoints_are_marked_without_blaming_those_that_inherit():
    trace = tl.step_through(COST, INPUTS, wrt=[V, b, W])
    dZ, dH, dU = (trace.derivatives[name] for name in "ZHU")
    assert trace.check(Z=dZ, dH=dH, U=dU).ok
    report = trace.check(Z=dZ, H=dH, U=dH, b=dH.sum(0), V=INPUTS[X].T @ dH)
    assert len(report.mistakes) == 1 and re.match(r"adj\(U\).*tanh's slope", report.mistakes[0])
    assert report.nodes[0] == "U" and "only by inheritance: b, V" in repr(report)
    assert repr(trace.check(Z=None)) == "Not answered yet."
    with pytest.raises(ValueError, match="got Q"):
        trace.check(Q=dZ)


def test_adjoints_worked_out_on_paper():
    trace = tl.step_through(named(q=x1 + x2, f=named(q=x1 + x2) * x1), {x1: -2, x2: 5})
    assert trace.check(q=-2, x2=-2, x1=1).ok
    assert "x1 is used twice" in trace.check(q=-2, x1=3).mistakes[0]


ENGINE = """
class Value:
    def __init__(self, data, operands=(), rule=lambda out: None):
        self.data, self.grad, self.operands, self.rule = data, 0, set(operands), rule
    def __add__(a, b):
        b = b if isinstance(b, Value) else Value(b)
        def rule(out):
            a.grad += out.grad
            b.grad += out.grad
        return Value(a.data + b.data, (a, b), rule)
    def __mul__(a, b):
        b = b if isinstance(b, Value) else Value(b)
        def rule(out):
            a.grad += b.data * out.grad
            b.grad += a.data * out.grad
        return Value(a.data * b.data, (a, b), rule)
    def tanh(a):
        def rule(out):
            a.grad += (1 - out.data**2) * out.grad
        return Value(math.tanh(a.data), (a,), rule)
    def __sub__(a, b): return a + b * -1
    def __rsub__(a, b): return a * -1 + b
    def backward(self):
        order = []
        def visit(v):
            if v not in order:
                [visit(u) for u in v.operands]; order.append(v)
        visit(self)
        self.grad = 1
        for v in reversed(order):
            v.rule(v)
"""


@pytest.mark.parametrize(
    "old, new, words",
    [
        ("", "", None),
        ("1 - out.data**2", "1 - a.data**2", "local rule of a.tanh() is wrong"),
        ("a.grad += b.data", "a.grad += a.data", "local rule of a * b is wrong"),
        ("**2) * out.grad", "**2)", "a.tanh() ignores the incoming adjoint"),
        ("b.grad += a.data * out.grad", "b.grad += a.data", "a * b ignores the incoming adjoint"),
        ("b.grad += out.grad", "b.grad = out.grad", "a + b overwrites b.grad"),
        ("a.grad += (1", "a.grad = (1", "a.tanh() overwrites a.grad"),
        ("reversed(order)", "order", "order is wrong"),
        (
            "[visit(u) for u in v.operands]; order.append(v)",
            "order.insert(0, v); [visit(u) for u in v.operands]",
            "order is wrong",
        ),
        ("if v not in order", "if True", "visited twice"),
        ("(self):\n        order = []", "(self, order=[]):", "remembers the first graph"),
        ("if v not in order", "if v.data not in [u.data for u in order]", "equal data"),
        ("self.grad = 1", "pass", "no seed"),
        ("(a,), rule", "(), rule", "does not record a"),
        ("a * -1 + b", "a - b", "value of 3 - a is wrong"),
    ],
)
def test_an_engines_slips_are_named(old, new, words):
    exec(ENGINE.replace(old, new), names := {"math": math})
    report = tl.check_engine(names["Value"])
    assert [words in mistake for mistake in report.mistakes] == ([True] if words else [])
    assert report.ok == ("second backward adds" in repr(report)) == (not words)


@pytest.mark.parametrize("given", [0, 1])
def test_an_input_whose_value_hides_that_it_was_left_out(given):
    w, lam = pt.dvector("w"), pt.dscalar("lam")
    task = pt.sin(w).sum() + lam * pt.sum(w**2) / 2, {w: [0.5, 2], lam: given}, [w]
    assert tl.check_backward(lambda w, lam: np.cos(w) + lam * w, *task)
    assert tl.check_backward(lambda w: np.cos(w) + given * w, *task)
    report = tl.check_backward(lambda w, lam: np.cos(w) + given * w, *task)
    assert not report and "depends on lam, but yours does not" in report.mistakes[0]


@pytest.mark.parametrize("label", [0, 1])
def test_a_label_may_choose_a_branch(label):
    z, y = pt.dscalars("z", "y")
    task = tl.cross_entropy(z, y), {z: 0.3, y: label}, [z]
    assert tl.check_backward(lambda z, y: -expit(-z) if y == 1 else expit(z), *task)
    assert tl.check_backward(lambda z, y: -expit(-z) if y else expit(z), *task)


@pytest.mark.parametrize("start", [[1, 1], [1, 2], [20, 30]])
def test_a_relu_that_is_on_at_the_given_point_still_needs_its_mask(start):
    A, w = pt.dmatrix("A"), pt.dvector("w")
    task = pt.maximum(A @ w, 0).sum(), {A: [[1, 2], [3, 4]], w: start}, [w]
    assert tl.check_backward(lambda A, w: A.T @ (A @ w > 0), *task)
    assert not tl.check_backward(lambda A, w: A.sum(axis=0), *task)


def test_adjoints_that_are_not_finite():
    w = pt.dvector("w")
    trace = tl.step_through(pt.sqrt(named(Z=2 * w)).sum(), {w: [2, 8]})
    report = trace.check(Z=[np.nan, 0.125], w=[np.nan, 0.25])
    assert len(report.mistakes) == 1 and "only by inheritance: w" in repr(report)
    trace = tl.step_through(pt.sqrt(named(Z=2 * w)).sum(), {w: [0, 8]})
    assert trace.check(Z=[np.inf, 0.125])
    assert not trace.check(Z=[np.inf, 0.5]) and not trace.check(Z=[0, 0.125])


def test_a_product_whose_rule_has_no_derivative():
    w = pt.dmatrix("w")
    cost = named(f=w.prod(axis=1).sum())
    point = {w: [[1, 2, 3], [4, 5, 6]]}
    trace = tl.step_through(cost, point, mode="forward", direction={w: [[1, 0, 0], [0, 0, 1]]})
    assert trace.derivatives["f"] == 2 * 3 + 4 * 5
    assert tl.check_backward(lambda w: w.prod(axis=1, keepdims=True) / w, cost, point, [w])
    assert not tl.check_backward(lambda w: 1 / w, cost, point, [w])


def test_why_nan_passes_over_a_node_that_does_no_harm():
    z = pt.dvector("z")
    h = 1 / (1 + pt.exp(-z))
    point = {z: [-1000, 1]}
    assert tl.why_nan(h.sum() + pt.sqrt(z[0]), point).culprit == "sqrt(z[0])"
    assert tl.why_nan(pt.log(h).sum(), point).culprit == "exp(−z)"
    assert tl.why_nan(h.sum(), point).culprit == "exp(−z)"


def test_gradients_that_are_swapped_or_lose_a_repeated_index():
    a, b = pt.dvectors("a", "b")
    point = {a: [1, 2, 3], b: [4, 5, 7]}
    swapped = tl.check_backward(lambda a, b: (a, b), a @ b, point, [a, b])
    assert swapped.mistakes == ["The gradients of a and b are swapped."]

    def assigned(a):
        gradient = np.zeros(3)
        gradient[[0, 0, 2]] = 2 * a[[0, 0, 2]] * [1, 2, 3]
        return gradient

    lost = tl.check_backward(assigned, a[[0, 0, 2]] ** 2 @ np.arange(1.0, 4), point, [a])
    assert "np.add.at" in lost.mistakes[0]


def test_a_right_answer_is_not_tried_outside_its_domain():
    a, b = pt.dscalars("a", "b")
    task = pt.sqrt(a * b), {a: 4, b: 9}, [a, b]
    assert tl.check_backward(lambda a, b: (np.sqrt(b / a) / 2, np.sqrt(a / b) / 2), *task)
    z = pt.dvector("z")
    task = z[a.astype("int64")], {z: [1, 2], a: 1}, [z]
    assert tl.check_backward(lambda z, a: np.eye(2)[min(int(a), 1)], *task)
