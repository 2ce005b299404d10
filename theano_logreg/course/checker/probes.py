"""The problems that a learner's answer is tried on, and the judge of its results."""

import copy
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arguments import Array
from ...autodiff.report import Fault
from ...backend.capture import loss_formula
from ...costs import cross_entropy
from ...model import Model
from .answers import Answer, Problem

# Errors allowed, as a share of the numbers summed. A guard such as h + 1e-8 stays within both.
SINGLE, DOUBLE = 5e-6, 1e-7
ROUNDING = 1e-12  # an error below this, or a change between two calls, is only float64's
COST_TOLERANCE = 1e-4, 5e-5  # relative and absolute: room for a guard such as log(h + 1e-5)


class Probe(NamedTuple):
    problem: Problem
    tries: str = ""  # what it shows if the ordinary probes pass and this one does not
    may_overflow: bool = False


def random_problem(
    rng: np.random.Generator, m: int, n: int, lambda_: float, x: float = 1
) -> Problem:
    X = np.column_stack([np.ones(m), x * rng.uniform(-1.5, 1.5, (m, n - 1))])
    theta = rng.uniform(0.2, 0.9, n) * rng.choice([-1, 1], n) * min(1, 2 / n**0.5)
    theta[1:] /= x
    return Problem(theta, X, rng.permutation(np.arange(m) < 0.4 * m + 0.1) * 1.0, lambda_)


def make_probes(rng: np.random.Generator, with_lambda: bool) -> list[Probe]:
    def problem(m: int, n: int, lambda_: float, **scales: float) -> Problem:
        return random_problem(rng, m, n, lambda_ * with_lambda, **scales)

    sizes = [(7, 4, 0.0), (9, 3, 1.7), (5, 8, 0.6), (13, 6, 0.02)]
    square = "It is wrong when X has as many rows as columns: does it guess which way round X is?"
    few = problem(6, 3, 1.0)
    many = "It is right on small inputs, but wrong with many"
    probes = [Probe(problem(*size)) for size in sizes] + [
        Probe(problem(4, 4, 2.3), square),
        Probe(problem(2, 2, 3.5), square),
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
        Probe(
            few._replace(theta=np.array([1, -1, 2])),
            "It is wrong when theta holds integers, as np.array([0, 0, 0]) does: an array made "
            "with zeros_like(theta) or theta.copy() is then of integers too, and cuts off "
            "fractions.",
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


class Judge:
    """The right answers, from the model's own graph."""

    def __init__(self, model: Model | None) -> None:
        self.whose = "the model's" if model else "the course's"
        # A copy, whose λ is ours to set.
        model = Model() if model is None else copy.deepcopy(model)
        self.model, self.tolerance = model, SINGLE
        self.overflows = 0  # the smallest score at which the answer did
        self.loss = loss_formula(model.loss)

    def expected(self, problem: Problem) -> tuple[float, Array]:
        self.model.lambda_ = problem.lambda_
        return self.model.cost_and_gradient(*problem[:3])

    @np.errstate(all="ignore")
    def error(self, gradient: Array, problem: Problem) -> float:
        right = self.expected(problem)[1]
        size = np.abs(right) + np.abs(problem.X).mean(axis=0)  # that of the numbers summed
        return float(np.max(np.abs(gradient - right) / np.where(size > 0, size, 1)))

    @np.errstate(all="ignore")
    def is_fair(self, probe: Probe) -> bool:
        """Under another link, a right but naive answer loses its digits as 1 − p nears 0."""
        theta, X, _, _ = probe.problem
        if self.model.loss is cross_entropy or np.abs(X @ theta).max() < 4 or not probe.tries:
            return True
        return all(self.loss.value_and_slope(X @ theta, y)[0].max() < 14 for y in (0.0, 1.0))

    def passes(self, answer: Answer, probe: Probe) -> bool:
        """A naive sigmoid may overflow at large scores, and still be the right formula."""
        try:
            error = self.error(answer.gradient(probe.problem), probe.problem)
        except Fault as fault:
            if not isinstance(fault.__cause__, ArithmeticError | ValueError):
                return probe.problem.theta.dtype != float  # to refuse integers misleads nobody
            error = np.nan
        if probe.may_overflow and not np.isfinite(error):
            self.overflows = self.overflows or round(probe.problem.theta[1])
            return True
        return error <= self.tolerance

    def cost_passes(self, answer: Answer, problem: Problem) -> bool:
        return bool(np.isclose(answer.cost(problem), self.expected(problem)[0], *COST_TOLERANCE))


def small_problems(failing: Problem) -> Iterator[Problem]:
    """Round numbers first; then the failing probe's first rows."""
    X = np.array([[1.0, 2, -1], [1, -1, 3], [1, 3, 1]])
    theta = np.array([0.5, -1, 0.25])
    strengths = (0.0, 2.0) if failing.lambda_ else (0.0,)
    for m, n, lambda_, y in itertools.product((1, 2, 3), (2, 3), strengths, ([1, 0, 1], [0, 1, 1])):
        yield Problem(theta[:n], X[:m, :n], np.array(y[:m], float), lambda_)
    for m in range(1, min(len(failing.y), 150)):
        yield failing._replace(X=failing.X[:m], y=failing.y[:m])
