"""`check_gradient`: decide whether a learner's gradient is right, and report why not."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from typing import Any

import numpy as np

from ..backend.tracing import penalty_formula
from ..checks import Array
from ..model import Model
from .answers import Answer, Fault, Problem
from .by_hand import finite_differences
from .display import bullets, html, numbers
from .mistakes import explain
from .probes import Judge, Probe, make_probes, random_problem, small_problems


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
    if model and (penalty := penalty_formula(model.penalty)).term is None:
        try:
            penalty(np.ones(1)), penalty(np.ones(2)), penalty(np.ones(69))
        except (ValueError, IndexError, AssertionError) as error:
            raise ValueError(
                "The probes have from 2 to 70 parameters, but the model's penalty takes only some "
                "sizes. To check a gradient on data of one size, use compare_gradients."
            ) from error
    return check(Answer(gradient), None if cost is None else Answer(cost), model, seed)


def check(
    gradient: Answer | None,
    cost: Answer | None,
    model: Model | None,
    seed: int | None,
    with_lambda: bool | None = None,
    large_scores: bool = True,
) -> Report:
    """`with_lambda` says whether the answers must be regularised; by default, they tell."""
    rng, judge, report = np.random.default_rng(seed), Judge(model or Model()), Report()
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
    probes = [probe for probe in make_probes(rng, bool(with_lambda)) if judge.is_fair(probe)]
    probes = [probe for probe in probes if large_scores or not probe.may_overflow]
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


def _check_gradient(answer: Answer, probes: list[Probe], judge: Judge, report: Report) -> None:
    first = probes[1].problem
    with contextlib.suppress(Fault):
        if judge.error(answer.gradient(first), first) < 1e-12:
            judge.tolerance = 1e-7  # float64 throughout; a guard such as h + 1e-8 may still pass
    passed = [judge.passes(answer, probe) for probe in probes]
    if all(passed):
        if judge.overflows:
            report.notes.append(
                f"The formula is right, but it overflows at scores near ±{judge.overflows}."
            )
        return
    report.ok, failed = False, probes[passed.index(False)]
    try:
        report.mistakes += _plain_faults(answer, failed.problem) or _name(
            answer, probes, failed, judge, report
        )
    except Fault as fault:
        report.mistakes.append(str(fault))
        works = [
            p.problem.X.shape for p in itertools.compress(probes, passed) if not p.may_overflow
        ]
        if works and len({n for _, n in works}) == 1:
            report.mistakes = [f"It works only for {works[0][1]} parameters: a size is hard-coded."]
            report.notes.append(str(fault))
        elif works and all(m > n for m, n in works):
            report.mistakes.append("It works only if X has more rows than columns.")
        column = first._replace(theta=first.theta[:, None], y=first.y[:, None])
        for problem in (column._replace(theta=first.theta), column):
            with contextlib.suppress(Fault):
                if judge.error(answer.gradient(problem), first) < judge.tolerance:
                    report.notes.append("It is right if given columns, but y and theta are flat.")
                    break

    small = (p for p in small_problems(failed.problem) if not judge.passes(answer, Probe(p)))
    report.example = example = next(small, failed.problem)
    report.notes.append(f"Smallest input that shows it: {answer.show(example)}")
    with contextlib.suppress(Fault):
        yours, right = answer.gradient(example), judge.expected(example)[1]
        digits = 4 if numbers(yours) != numbers(right) else 9
        report.notes.append(
            f"Yours gives {numbers(yours, digits)}; it should be {numbers(right, digits)}."
        )


def _name(
    answer: Answer, probes: list[Probe], failed: Probe, judge: Judge, report: Report
) -> list[str]:
    if not failed.tries and (whole := _whole_faults(answer, probes[:6], judge)):
        return whole
    with_lambda = any(probe.problem.lambda_ for probe in probes)
    mistakes, unexplained = explain(answer.gradient, judge.model, with_lambda)
    if failed.tries:
        return mistakes or [failed.tries]
    yours, right = answer.gradient(probes[0].problem), judge.expected(probes[0].problem)[1]
    if (
        "the data term" in unexplained
        and yours.any()
        and np.allclose(yours * right[0], right * yours[0])
    ):
        return [
            "The direction is right, but the length is off by a factor that depends on the data: "
            "divide by m, not by a norm or a count of labels."
        ]
    if unexplained:
        where = f"{'also ' * bool(mistakes)}wrong in {' and '.join(unexplained)}"
        report.notes.append(f"Something that I cannot name is {where}.")
    return mistakes


def _plain_faults(answer: Answer, problem: Problem) -> list[str]:
    """Faults that would make nonsense of any probing."""
    once, twice = answer.gradient(problem), answer.gradient(problem)
    if not np.isfinite(once).all():
        where = "" if problem.theta.any() else " at θ = 0, where a descent starts"
        return [
            f"The gradient has NaN or infinity in it{where}: look for a division by 0, a log, or "
            "the square root in a norm."
        ]
    if not np.allclose(once, twice, rtol=1e-9, atol=1e-12):
        return [
            "The same input gives different answers: the function keeps state between calls (a "
            "global or default accumulator), or uses random numbers or unset memory."
        ]
    return []


def _whole_faults(answer: Answer, probes: list[Probe], judge: Judge) -> list[str]:
    """Faults made on the finished gradient, which no sum over rows can reproduce."""
    pairs = [(answer.gradient(p.problem), judge.expected(p.problem)[1]) for p in probes]
    yours, right = map(np.concatenate, zip(*pairs, strict=True))
    if not yours.any():
        return ["The gradient is all zeros: is it an integer array, or is there a // for a /?"]
    for digits in range(7):
        if (
            np.allclose(yours, yours.round(digits), 0, 1e-12)
            and abs(yours - right).max() < (0.1**digits if digits else 2)
            and (yours != np.sign(right)).any()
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
    return [text for text, values in finishes.items() if np.allclose(yours, values)][:1]


def _check_cost(
    cost: Answer,
    gradient: Answer | None,
    problems: list[Problem],
    judge: Judge,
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
        (p for p in small_problems(wrong[-1]) if not judge.cost_passes(cost, p)), wrong[0]
    )
    report.example = report.example or example
    report.notes.append(
        f"At {cost.show(example)}, your cost is {cost.cost(example):.6g}; it should be "
        f"{judge.expected(example)[0]:.6g}."
    )
