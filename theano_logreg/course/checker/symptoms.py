"""Faults that no entry of `slips.py` could reproduce, each found by a test of its own."""

import contextlib
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytensor.tensor as pt

from ...arguments import Array
from ...autodiff.backward import check_backward
from ...autodiff.report import Fault, Report
from ...costs import Tensor, cross_entropy
from .answers import AIMS, Aim, Answer, Problem
from .mistakes import explain
from .probes import ROUNDING, Judge, Probe, random_problem

REORDERED = 1e-9  # how far two calls may differ if threads add the rows in another order


def plain_faults(answer: Answer, problem: Problem) -> list[str]:
    """Faults that would make nonsense of any probing."""
    once, twice = answer.gradient(problem), answer.gradient(problem)
    if not np.isfinite(once).all():
        where = "" if problem.theta.any() else " at θ = 0, where a descent starts"
        return [
            f"The gradient has NaN or infinity in it{where}: look for a division by 0, a log, or "
            "the square root in a norm."
        ]
    if not np.allclose(once, twice, rtol=REORDERED, atol=ROUNDING):
        return [
            "The same input gives different answers: the function keeps state between calls (a "
            "global or default accumulator), or uses random numbers or unset memory."
        ]
    return []


def side_effects(answer: Answer, problem: Problem, judge: Judge) -> list[str]:
    """Faults of a function whose every answer is right when it is given, on labels of 0 and 1."""
    first, second = ([part for _, part in answer.call(problem)] for _ in range(2))
    if any(np.ndim(a) and np.shares_memory(a, b) for a, b in zip(first, second, strict=False)):
        return ["It reuses one array for its result, so the next call changes an earlier answer."]
    soft = problem._replace(y=0.2 + 0.5 * problem.y)
    with contextlib.suppress(Fault):
        if judge.error(answer.gradient(soft), soft._replace(y=soft.y**2)) < judge.tolerance:
            return [
                "The labels are squared, which only labels of 0 and 1 hide: the error is h − y."
            ]
    return []


def whole_faults(answer: Answer, probes: list[Probe], judge: Judge) -> list[str]:
    """Faults made on the finished gradient, which no sum over rows can reproduce."""
    pairs = [(answer.gradient(p.problem), judge.expected(p.problem)[1]) for p in probes]
    yours, right = map(np.concatenate, zip(*pairs, strict=True))
    if not yours.any():
        return ["The gradient is all zeros: is it an integer array, or is there a // for a /?"]
    for digits in range(7):
        if (
            np.allclose(yours, yours.round(digits), 0, ROUNDING)
            and abs(yours - right).max() < (0.1**digits if digits else 2)
            and (yours != np.sign(right)).any()
        ):
            how = f"rounded to {digits} decimals" if digits else "stored in an integer array"
            return [f"The gradient is {how}, which loses its value: keep it in floats, unrounded."]
    largest = abs(yours).max()
    finishes = {
        "You return only the sign of the gradient.": np.sign(right),
        "You return the absolute value of the gradient: its sign is the direction.": abs(right),
        "The gradient's negative entries are clipped to zero.": np.maximum(right, 0),
        f"The gradient is clipped at ±{largest:.3g}.": right.clip(-largest, largest),
    }
    return [text for text, values in finishes.items() if np.allclose(yours, values)][:1]


def in_the_chain_rule(answer: Answer, judge: Judge, report: Report, any_aim: bool) -> list[str]:
    """Take the data term for a backward pass through the cost, and find the slip on its graph."""
    problem = random_problem(np.random.default_rng(0), 11, 4, 0.0)
    yours = answer.gradient(problem)
    right = judge.expected(problem)[1]
    if yours.any() and np.allclose(yours * right[0], right * yours[0]):
        return [
            "The direction is right, but the length is off by a factor that depends on the data: "
            "divide by m, not by a norm or a count of labels."
        ]
    theta = pt.dvector("theta")
    X = pt.dmatrix("X")
    y = pt.dvector("y")
    z = _named(pt.dot(X, theta), "z")
    losses = _textbook(z, y) if judge.model.loss is cross_entropy else judge.model.loss(z, y)
    cost = pt.mean(_named(losses, "loss"))
    inputs = {theta: problem.theta, X: problem.X, y: problem.y}

    def theirs(aim: Aim, theta: Array) -> Array:
        return replace(answer, aim=aim).gradient(problem._replace(theta=theta))

    for aim in AIMS if any_aim else [answer.aim]:
        found = check_backward(partial(theirs, aim), cost, inputs, [theta])
        if found.mistakes and not re.search("It also has|first shows", found.mistakes[0]):
            answer.aim = aim
            report.nodes = found.nodes
            report.picture = found.picture
            return found.mistakes
    return []


def _textbook(z: Tensor, y: Tensor) -> Tensor:
    """The cross-entropy as a learner differentiates it."""
    h = _named(pt.sigmoid(z), "h")
    yes = y * _named(pt.log(h), "log h")
    no = (1 - y) * _named(pt.log(_named(1 - h, "1−h")), "log(1−h)")
    return -(_named(yes, "y·log h") + _named(no, "(1−y)·log(1−h)"))


def _named(v: Tensor, name: str) -> Tensor:
    v.name = name
    return v


def in_the_cost(cost: Answer, judge: Judge, with_lambda: bool) -> list[str]:
    """From its values. If no known slip fits, labels that are all alike say which half is wrong."""
    problem = random_problem(np.random.default_rng(0), 7, 4, 0.0)
    if not np.isfinite(cost.cost(problem)):
        return [
            "It is NaN or infinite: a log needs a probability, such as the sigmoid of the score."
        ]
    mistakes, unexplained, _ = explain(cost.cost, judge.model, with_lambda, any_aim=False)
    if "the data term" in unexplained:
        wrong = [
            y for y in (0, 1) if not judge.cost_passes(cost, problem._replace(y=0 * problem.y + y))
        ]
        if len(wrong) == 1:
            mistakes.append(
                f"The half for label {1 - wrong[0]} is right, but that for label {wrong[0]} is not."
            )
        elif not wrong:
            mistakes.append("It is right if all labels are alike: labels and rows are out of step.")
        else:
            mistakes.append("Both halves, for label 0 and for label 1, are wrong.")
    if "the penalty" in unexplained:
        mistakes.append("The penalty is wrong, in a way that I cannot name.")
    return mistakes
