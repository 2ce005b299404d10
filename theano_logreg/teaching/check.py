"""`check_gradient`: decide whether a learner's gradient is right, and report why not."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any, NamedTuple

import numpy as np

from ..backend.descent import value_and_gradient
from ..backend.tracing import loss_formula, penalty_formula
from ..checks import Array
from ..model import Model
from .answers import Answer, Fault, Problem
from .by_hand import finite_differences
from .display import bullets, html, numbers
from .mistakes import explain


@dataclass(repr=False)
class Report:
    """`mistakes` is empty if all is well, and also if a fault could not be explained."""

    ok: bool = True
    mistakes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    example: Problem | None = None  # the smallest input found that shows the fault

    def _headline(self) -> str:
        if self.ok:
            return "✓ Right on every probe."
        return "✗ Not right yet." if self.mistakes else "✗ Wrong, and I cannot explain why."

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *(f"- {text}" for text in self.mistakes), *self.notes])

    def _repr_html_(self) -> str:
        notes = f"<p>{'<br>'.join(map(escape, self.notes))}</p>" * bool(self.notes)
        return html(f"<p><b>{self._headline()}</b></p>", bullets(self.mistakes), notes)


class Probe(NamedTuple):
    problem: Problem
    tries: str = ""  # what it shows if the ordinary probes pass and this one does not
    may_overflow: bool = False


def random_problem(rng: Any, m: int, n: int, lambda_: float, x: float = 1, t: float = 1) -> Problem:
    X = np.column_stack([np.ones(m), x * rng.uniform(-1.5, 1.5, (m, n - 1))])
    theta = t * rng.uniform(0.2, 0.9, n) * rng.choice([-1, 1], n) * min(1, 2 / n**0.5)
    theta[1:] /= x
    return Problem(theta, X, rng.permutation(np.arange(m) < 0.4 * m + 0.1) * 1.0, lambda_)


def _probes(rng: Any, with_lambda: bool) -> list[Probe]:
    def problem(m: int, n: int, lambda_: float, **scales: float) -> Problem:
        return random_problem(rng, m, n, lambda_ * with_lambda, **scales)

    sizes = [(7, 4, 0.0), (9, 3, 1.7), (5, 8, 0.6), (4, 4, 2.3), (2, 2, 3.5), (13, 6, 0.02)]
    few, many = problem(6, 3, 1.0), "It is right on small inputs, but wrong with many"
    probes = [Probe(problem(*size)) for size in sizes] + [
        Probe(problem(150, 3, 1.3), f"{many} rows: are some dropped, by a fixed count or a batch?"),
        Probe(
            problem(2100, 2, 1.3), f"{many} rows: are some dropped, by a fixed count or a batch?"
        ),
        Probe(problem(6, 70, 1.3), f"{many} columns: is their number fixed somewhere?"),
        Probe(few._replace(theta=0 * few.theta), "It is wrong at θ = 0, where a descent starts."),
        *(
            Probe(few._replace(y=0 * few.y + y), "It is wrong when all the labels are the same.")
            for y in (0, 1)
        ),
        Probe(
            Problem(few.theta, few.X.round()[[0, 0, 1, 2, 2]], few.y[[0, 0, 1, 2, 2]], few.lambda_),
            "It is wrong when rows repeat or hold zeros.",
        ),
        Probe(problem(6, 3, 0.0, x=1e-4), "It is wrong when it is tiny: is it rounded or cut off?"),
    ]
    clipped = "It is right on small values, but wrong on large {}: is something clipped?"
    probes += [Probe(problem(6, 3, 1.0, x=x), clipped.format("features")) for x in (80, 1e5)]
    probes += [Probe(problem(6, 3, big), clipped.format("values of λ")) for big in (100.0, 1e5)]
    for z in (5, 12, 20, 34, 80, 600, 3000):
        X = np.column_stack([np.ones(5), rng.uniform(0.8, 1, 5) * [1, 1, -1, -1, -1]])
        text = (
            f"It is right at small scores, but wrong at large ones, near ±{z}: is the score, the "
            "sigmoid or θ clipped, or a small number added to a denominator?"
        )
        for y in ([1, 0, 0, 1, 0], [1, 1, 0, 0, 0]):
            far = Problem(np.array([0.3, z]), X, np.array(y, float), 0.01 * with_lambda / z)
            probes.append(Probe(far, text, may_overflow=z > 12))
    return probes


class _Judge:
    """The right answers, from the model's own graph."""

    def __init__(self, model: Model) -> None:
        self.model, self.tolerance = model, 5e-6  # float32 needs that much
        self.loss, self.penalty = loss_formula(model.loss), penalty_formula(model.penalty)

    def expected(self, problem: Problem) -> tuple[float, Array]:
        return value_and_gradient(self.loss, self.penalty, *problem, self.model.intercept)

    @np.errstate(all="ignore")
    def error(self, gradient: Array, problem: Problem) -> float:
        right = self.expected(problem)[1]
        size = np.abs(right) + np.abs(problem.X).mean(axis=0)  # that of the numbers summed
        return float(np.max(np.abs(gradient - right) / np.where(size > 0, size, 1)))

    def passes(self, answer: Answer, probe: Probe) -> bool:
        """A naive sigmoid may overflow at large scores, and still be the right formula."""
        try:
            error = self.error(answer.gradient(probe.problem), probe.problem)
        except Fault as fault:
            return probe.may_overflow and isinstance(fault.__cause__, ArithmeticError | ValueError)
        return error <= self.tolerance or (probe.may_overflow and not np.isfinite(error))

    def cost_passes(self, answer: Answer, problem: Problem) -> bool:
        return bool(np.isclose(answer.cost(problem), self.expected(problem)[0], 2e-5, 1e-7))


def check_gradient(
    gradient: Callable[..., Any],
    cost: Callable[..., Any] | None = None,
    *,
    model: Model | None = None,
    seed: int | None = 0,
) -> Report:
    """Try a NumPy gradient on problems of our own, and name its mistakes.

    `gradient` takes (theta, X, y) or (theta, X, y, lambda_), and returns the gradient or
    (J, gradient); or it takes (X, y, w, b) and returns (dj_db, dj_dw). `cost` takes the same.
    They are held to the course's cost, or to the loss and penalty of `model`.
    """
    return check(Answer(gradient), None if cost is None else Answer(cost), model, seed)


def check(
    gradient: Answer | None,
    cost: Answer | None,
    model: Model | None,
    seed: int | None,
    with_lambda: bool | None = None,
) -> Report:
    """`with_lambda` says whether the answers must be regularised; by default, they tell."""
    rng, judge, report = np.random.default_rng(seed), _Judge(model or Model()), Report()
    some = random_problem(rng, 7, 4, 1.0)
    with contextlib.suppress(Fault):  # the probes will meet it again
        if gradient and with_lambda is None:
            with_lambda = gradient.takes_lambda
            if gradient.lambda_is_optional:  # the 2022 edition has an unused lambda_=None
                with_lambda = (
                    gradient.gradient(some) != gradient.gradient(some._replace(lambda_=0))
                ).any()
        if gradient and not cost and gradient.cost_and_gradient(some)[0] is not None:
            cost = gradient
    probes = _probes(rng, bool(with_lambda))
    if gradient:
        _check_gradient(gradient, probes, judge, report)
    if cost:
        regularised = bool(with_lambda) and (cost.takes_lambda or not gradient)
        problems = [p.problem._replace(lambda_=p.problem.lambda_ * regularised) for p in probes[:7]]
        try:
            _check_cost(
                cost, gradient, problems, judge, report, "the model's" if model else "the course's"
            )
        except Fault as fault:
            report.ok = False
            report.mistakes.append(f"In your cost: {fault}")
    for name in sorted({name for answer in (gradient, cost) if answer for name in answer.changed}):
        report.ok = False
        report.mistakes.append(
            f"Your function modifies its argument {name} in place, which changes the caller's "
            "array: work on a copy."
        )
    return report


def _check_gradient(answer: Answer, probes: list[Probe], judge: _Judge, report: Report) -> None:
    first = probes[1].problem
    with contextlib.suppress(Fault):
        if judge.error(answer.gradient(first), first) < 1e-12:
            judge.tolerance = 1e-7  # float64 throughout; a guard such as h + 1e-8 may still pass
    failed = [probe for probe in probes if not judge.passes(answer, probe)]
    if not failed:
        return
    report.ok = False
    try:
        mistakes = _plain_faults(answer, failed[0].problem, judge)
        if not mistakes:
            with_lambda = any(probe.problem.lambda_ for probe in probes)
            mistakes, unexplained = explain(answer.gradient, judge.model, with_lambda)
            if unexplained and (whole := _whole_faults(answer, probes[:6], judge)):
                mistakes = whole
            elif unexplained:
                also = "also " * bool(mistakes)
                report.notes.append(
                    f"Something that I cannot name is {also}wrong in {' and '.join(unexplained)}."
                )
            elif not mistakes and failed[0].tries:
                mistakes = [failed[0].tries]
        report.mistakes += mistakes
    except Fault as fault:
        report.mistakes.append(str(fault))
        column = first._replace(theta=first.theta[:, None], y=first.y[:, None])
        for problem in (column._replace(theta=first.theta), column):
            with contextlib.suppress(Fault):
                if judge.error(answer.gradient(problem), first) < judge.tolerance:
                    report.notes.append("It is right if given columns, but y and theta are flat.")
                    break

    small = (p for p in _small_problems(failed[0].problem) if not judge.passes(answer, Probe(p)))
    report.example = example = next(small, failed[0].problem)
    report.notes.append(f"Smallest input that shows it: {example}")
    with contextlib.suppress(Fault):
        yours, right = answer.gradient(example), judge.expected(example)[1]
        digits = 4 if numbers(yours) != numbers(right) else 9
        report.notes.append(
            f"Yours gives {numbers(yours, digits)}; it should be {numbers(right, digits)}."
        )


def _plain_faults(answer: Answer, problem: Problem, judge: _Judge) -> list[str]:
    """Faults that would make nonsense of any probing."""
    once, twice = answer.gradient(problem), answer.gradient(problem)
    if not np.isfinite(once).all():
        return ["The gradient has NaN or infinity in it: look for a division by 0, or a log."]
    if not np.allclose(once, twice, rtol=1e-9, atol=1e-12):
        return [
            "The same input gives different answers: the function keeps state between calls (a "
            "global or default accumulator), or uses random numbers or unset memory."
        ]
    return []


def _whole_faults(answer: Answer, probes: list[Probe], judge: _Judge) -> list[str]:
    """Faults made on the finished gradient, which no sum over rows can reproduce."""
    pairs = [(answer.gradient(p.problem), judge.expected(p.problem)[1]) for p in probes]
    yours, right = map(np.concatenate, zip(*pairs, strict=True))
    for digits in range(7):
        if (
            np.allclose(yours, yours.round(digits), 0, 1e-12)
            and abs(yours - right).max() < 0.1**digits
        ):
            how = f"rounded to {digits} decimals" if digits else "stored in an integer array"
            return [f"The gradient is {how}, which loses its value: keep it in floats, unrounded."]
    finishes = {
        "You return only the sign of the gradient.": np.sign(right),
        "You return the absolute value of the gradient: its sign is the direction.": abs(right),
        "The gradient's negative entries are clipped to zero.": np.maximum(right, 0),
        f"The gradient is clipped at ±{abs(yours).max():.3g}.": right.clip(
            -abs(yours).max(), abs(yours).max()
        ),
    }
    found = [text for text, values in finishes.items() if np.allclose(yours, values)]
    if not found and all(
        np.allclose(a * np.linalg.norm(b), b * np.linalg.norm(a)) for a, b in pairs[:1]
    ):
        found = [
            "The direction is right, but the length is off by a factor that depends on the data: "
            "divide by m, not by a norm or a count of labels."
        ]
    return found[:1]


def _small_problems(failing: Problem) -> Iterator[Problem]:
    """Round numbers first; then the failing probe's first rows."""
    X = np.array([[1.0, 2, -1], [1, -1, 3], [1, 3, 1]])
    theta, strengths = np.array([0.5, -1, 0.25]), (0.0, 2.0) if failing.lambda_ else (0.0,)
    for m, n, lambda_, y in itertools.product((1, 2, 3), (2, 3), strengths, ([1, 0, 1], [0, 1, 1])):
        yield Problem(theta[:n], X[:m, :n], np.array(y[:m], float), lambda_)
    for m in range(1, min(len(failing.y), 150)):
        yield failing._replace(X=failing.X[:m], y=failing.y[:m])


def _check_cost(
    cost: Answer,
    gradient: Answer | None,
    problems: list[Problem],
    judge: _Judge,
    report: Report,
    whose: str,
) -> None:
    wrong = [problem for problem in problems if not judge.cost_passes(cost, problem)]
    if report.ok and not wrong:
        return

    def slope(problem: Problem) -> Array:
        return finite_differences(lambda t: cost.cost(problem._replace(theta=t)), problem.theta)

    matches = False
    with contextlib.suppress(Fault):
        if gradient and wrong:
            matches = all(np.allclose(gradient.gradient(p), slope(p), 1e-4, 1e-6) for p in problems)
    if matches:
        report.mistakes.insert(0, f"Your gradient matches your cost, but this is not {whose} cost.")
    elif gradient:
        right = "The cost is right." if not wrong else "The gradient is right." * report.ok
        report.mistakes.insert(0, f"The gradient does not match your cost. {right}".strip())
    if not wrong:
        return
    if not matches or report.ok:
        mistakes, unexplained = explain(slope, judge.model, any(p.lambda_ for p in problems))
        if not np.isfinite(cost.cost(wrong[0])):
            mistakes = ["It is NaN or infinite: a log needs a probability, between 0 and 1."]
        elif not mistakes and not unexplained:
            mistakes = ["It is off by a term that does not depend on θ."]
        report.mistakes += [f"In your cost, judging by its slope: {text}" for text in mistakes]
    report.ok = False
    example = next(
        (p for p in _small_problems(wrong[-1]) if not judge.cost_passes(cost, p)), wrong[0]
    )
    report.example = report.example or example
    report.notes.append(
        f"At {example}, your cost is {cost.cost(example):.6g}; it should be "
        f"{judge.expected(example)[0]:.6g}."
    )
