"""`check_gradient`: decide whether a learner's gradient is right, and report why not."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from ...arguments import Function, listed
from ...autodiff.display import numbers
from ...autodiff.report import Fault, Report
from ...backend.capture import penalty_formula
from ...by_hand import finite_differences
from ...model import Model
from . import symptoms
from .answers import Aim, Answer, Problem
from .mistakes import explain
from .probes import DOUBLE, ROUNDING, Judge, Probe, make_probes, random_problem, small_problems
from .readings import aims_of, describe, read
from .roles import hints, outside_values

ORDINARY = 7  # the first probes, on which a cost is judged too
SLOPE_TOLERANCE = 1e-4, 1e-6  # relative and absolute, against finite differences


def check_gradient(
    gradient: Function,
    cost: Function | None = None,
    *,
    model: Model | None = None,
    seed: int | None = 0,
) -> Report:
    """Try a NumPy gradient on problems of our own, and name its mistakes.

    The order and the layout of its arguments are worked out by trying them.

    Args:
        gradient: a function of theta (or w and b), X, y and perhaps λ. It may return the cost too.
        cost: another, of the same arguments.
        model: a `Model` whose loss and penalty they are held to, in the place of the course's.
        seed: for the problems, or None for new ones.

    >>> def gradient(theta, X, y):
    ...     return X.T @ (X @ theta - y) / len(y)
    >>> tl.check_gradient(gradient).mistakes
    ['The sigmoid is missing: h is σ(Xθ), not the score Xθ as in linear regression.']
    """
    if model and (penalty := penalty_formula(model.penalty)).term is None:
        try:
            penalty(np.ones(1)), penalty(np.ones(2)), penalty(np.ones(69))
        except (ValueError, IndexError, AssertionError) as error:
            raise ValueError(
                "The probes have from 2 to 70 parameters, but the model's penalty takes only some "
                "sizes. To check a gradient on data of one size, use compare_gradients."
            ) from error
    if not callable(gradient):
        raise TypeError(
            f"gradient must be a function of (theta, X, y); got {type(gradient).__name__}."
        )
    return check_answers(gradient, cost, model, seed)


def check_answers(
    gradient: Function | None = None,
    cost: Function | None = None,
    model: Model | None = None,
    seed: int | np.random.Generator | None = None,
    with_lambda: bool | None = None,
    large_scores: bool = True,
) -> Report:
    """Homework says `with_lambda` or not, and is held to the course's own layout and objective."""
    judge = Judge(model)
    strict = with_lambda is not None
    try:
        readings: list[Any] = read(gradient, judge, strict=strict) if gradient else [None]
        apart = (
            read(cost, judge, cost_only=True, strict=strict, like=readings[0])[0] if cost else None
        )
    except Fault as fault:
        return Report(False, [str(fault)])
    reports = []
    for answer in readings:
        own = apart or (replace(answer) if answer.picks.cost is not None else None)
        probes = make_probes(
            np.random.default_rng(seed),
            _uses_lambda(answer) if with_lambda is None else with_lambda,
        )
        probes = [p for p in probes if judge.is_fair(p) and (large_scores or not p.may_overflow)]
        if strict or any(s.kind == "attribute" and r == "theta" for s, r in answer.roles.items()):
            probes = [p for p in probes if p.problem.theta.dtype == float]  # no caller makes theta
        reports.append(_check_reading(answer, own, probes, judge, strict))
        if reports[-1].ok or len(reports[-1].mistakes) == 1:
            return reports[-1]
    # A reading that the learner did not mean adds charges of its own.
    return min(reports, key=lambda report: len(report.mistakes) or np.inf)


def _uses_lambda(answer: Answer) -> bool:
    """The 2022 edition has a lambda_=None that it does not use, and an alpha may be a rate."""
    if not answer.takes_lambda:
        return False
    parameters = inspect.signature(answer.function).parameters
    for name, _ in answer.roles:
        if hints(name) == ["lambda_"] and getattr(parameters.get(name), "default", 0) is not None:
            return True
    some = random_problem(np.random.default_rng(0), 7, 4, 1.0)
    with contextlib.suppress(Fault):  # the probes will meet it again
        return bool((answer.gradient(some) != answer.gradient(some._replace(lambda_=0))).any())
    return True


def _check_reading(
    gradient: Answer | None, cost: Answer | None, probes: list[Probe], judge: Judge, strict: bool
) -> Report:
    answers = [answer for answer in (gradient, cost) if answer]
    report = Report()
    # Cost and gradient must share one objective. If either has the course's, that is the one.
    aims = (
        []
        if strict
        else [aim for k, a in [(0, cost), (1, gradient)] if a for aim in aims_of(judge, a, k)]
    )
    for answer in answers:
        answer.aim = Aim() if Aim() in aims or not aims else aims[0]
    if gradient:
        _check_gradient(gradient, probes, judge, report, any_aim=not strict and not aims)
    if cost:
        cost.aim = answers[0].aim
        regularised = cost.takes_lambda or not gradient
        problems = [
            p.problem._replace(lambda_=p.problem.lambda_ * regularised) for p in probes[:ORDINARY]
        ]
        try:
            _check_cost(cost, gradient, problems, judge, report)
        except Fault as fault:
            report.ok = False
            report.mistakes.append(f"In your cost: {fault}")
    for name in sorted({name for answer in answers for name in answer.changed}):
        report.ok = False
        report.mistakes.append(
            f"Your function modifies its argument {name} in place, which changes the caller's "
            "array: work on a copy."
        )
    if objective := _objective(answers[0]):
        report.praise = "Right on every probe, for another objective than the course's."
    report.notes[:0] = [*objective, *describe(answers[0])]
    return report


def _objective(answer: Answer) -> list[str]:
    """One sentence, if it is not the course's."""
    summed, sign = answer.aim
    signed = answer.layout.signed
    if not (summed or signed or sign < 0):
        return []
    terms = "losses" if sign > 0 else "log-likelihoods, for ascent"
    what = f"the {'sum' if summed else 'mean'} of the {terms}"
    steps = {"divide by m": summed, "change the sign": sign < 0, "take labels of 0 and 1": signed}
    labels = ", with labels of −1 and +1" if signed else ""
    todo = listed((step for step, needed in steps.items() if needed), separator=" and ")
    return [f"Its objective is {what}{labels}: for the course's cost, {todo}."]


def _check_gradient(
    answer: Answer, probes: list[Probe], judge: Judge, report: Report, any_aim: bool
) -> None:
    first = probes[1].problem
    with contextlib.suppress(Fault):
        if judge.error(answer.gradient(first), first) < ROUNDING:  # so it is in float64 throughout
            judge.tolerance = DOUBLE
    passed = [judge.passes(answer, probe) for probe in probes]
    if all(passed):
        report.mistakes += symptoms.side_effects(answer, first, judge)
        report.ok = not report.mistakes
        if judge.overflows:
            report.notes.append(
                f"The formula is right, but it overflows to NaN at scores near ±{judge.overflows}."
            )
        return
    report.ok = False
    failed = probes[passed.index(False)]
    unbound = [
        s
        for s, v in outside_values(answer.function).items()
        if isinstance(v, np.ndarray) and s.kind == "global" and s not in answer.roles
    ]
    try:
        report.mistakes += symptoms.plain_faults(answer, failed.problem) or _name(
            answer, probes, failed, judge, report, any_aim
        )
    except Fault as fault:
        report.mistakes.append(str(fault))
        works = [p.problem.X.shape for p in itertools.compress(probes, passed) if not p.tries]
        if works and len({n for _, n in works}) == 1:
            report.mistakes = [f"It works only for {works[0][1]} parameters: a size is hard-coded."]
            report.notes.append(str(fault))
        elif works and all(m > n for m, n in works):
            report.mistakes.append("It works only if X has more rows than columns.")
    if unbound and not any(passed):
        report.mistakes.append(
            f"It reads the global {listed(s.name for s in unbound)}: use the arguments."
        )

    small = (p for p in small_problems(failed.problem) if not judge.passes(answer, Probe(p)))
    report.example = example = next(small, failed.problem)
    report.notes.append(f"Smallest input that shows it: {answer.show(example)}")
    with contextlib.suppress(Fault):
        scale = answer.aim.scale(len(example.y))
        yours, right = scale * answer.gradient(example), scale * judge.expected(example)[1]
        digits = 4 if numbers(yours) != numbers(right) else 9
        report.notes.append(
            f"Yours gives {numbers(yours, digits)}; it should be {numbers(right, digits)}."
        )


def _name(
    answer: Answer, probes: list[Probe], failed: Probe, judge: Judge, report: Report, any_aim: bool
) -> list[str]:
    if not failed.tries and (whole := symptoms.whole_faults(answer, probes[:4], judge)):
        return whole
    with_lambda = any(probe.problem.lambda_ for probe in probes)
    mistakes, unexplained, aim = explain(answer.gradient, judge.model, with_lambda, any_aim)
    if failed.tries:
        return mistakes or [failed.tries]
    answer.aim = aim if any_aim else answer.aim
    is_open = "the data term" in unexplained
    if is_open and (found := symptoms.in_the_chain_rule(answer, judge, report, any_aim)):
        mistakes = found + mistakes
        unexplained = unexplained[1:]
    if unexplained:
        where = f"{'also ' if mistakes else ''}wrong in {' and '.join(unexplained)}"
        report.notes.append(f"Something that I cannot name is {where}.")
    return mistakes


def _check_cost(
    cost: Answer, gradient: Answer | None, problems: list[Problem], judge: Judge, report: Report
) -> None:
    wrong = [problem for problem in problems if not judge.cost_passes(cost, problem)]

    def agree(answer: Answer, problem: Problem) -> bool:
        slope = finite_differences(lambda t: cost.cost(problem._replace(theta=t)), problem.theta)
        return np.allclose(answer.gradient(problem), slope, *SLOPE_TOLERANCE)

    matches, mismatch = False, ""
    if gradient and not report.ok and wrong:
        with contextlib.suppress(Fault):
            matches = all(agree(gradient, problem) for problem in problems)
        verdict = f"Your gradient matches your cost, but this is not {judge.whose} cost."
        mismatch = verdict if matches else "The gradient does not match your cost."
    elif gradient and (wrong or not report.ok):
        report.notes.insert(
            0, f"The {'gradient' if wrong else 'cost'} is right, so the two do not match."
        )
    if not wrong:
        return
    with_lambda = any(problem.lambda_ for problem in problems)
    found = [] if matches else symptoms.in_the_cost(cost, judge, with_lambda)
    if not found or {*found} - {*report.mistakes}:  # or else one slip has spoilt both
        report.mistakes[:0] = [mismatch] if mismatch else []
        report.mistakes += [f"In your cost: {text}" for text in found]
    small = (p for p in small_problems(wrong[-1]) if not judge.cost_passes(cost, p))
    example = next(small, wrong[0])
    report.ok = False
    report.example = report.example or example
    scale = cost.aim.scale(len(example.y))
    report.notes.append(
        f"At {cost.show(example)}, your cost is {scale * cost.cost(example):.6g}; it should be "
        f"{scale * judge.expected(example)[0]:.6g}."
    )
