"""Work out how a wrong gradient or cost was made, from its answers to probes.

λ = 0 isolates the data term, and the change with λ isolates the penalty. Each entry of each is
then regressed on one candidate's contribution from every row. An exact fit names the candidate,
and its coefficients show the sign, the factor and which rows count. Repeating that at other
shapes shows how the factor depends on m and n.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...arguments import Array, listed
from ...backend.capture import loss_formula, penalty_formula
from ...costs import cross_entropy, l2
from ...model import Model
from . import slips
from .answers import Problem

SHAPES = [(7, 5), (10, 5), (8, 6)]
ENTRIES = [0, 1, 2, 3, -1]  # of θ: all those of the first shape
# A learner may work in float32, or guard a division, so an answer has errors of about 1e-7.
EXACT = 3e-6  # of an answer, that a fit may leave unexplained
NEGLIGIBLE = 2e-5  # of an answer: a term that gives less is absent
ROUNDING = 1e-6  # of the data term: a change with λ that is smaller is no penalty
SAME_FACTOR = 2e-4  # how far two fitted coefficients may differ, and be the same
COLLINEAR = 1e-9  # columns with less of their own are one column

type Gradient = Callable[[Problem], Array | float]


class Probes(NamedTuple):
    """Problems of one shape, stacked, with scores too small to meet any clipping."""

    theta: Array
    X: Array
    y: Array
    lambda_: Array
    data: Array  # the learner's answers at λ = 0
    penalty: Array  # what λ adds to them


class Finding(NamedTuple):
    """One entry of one term: its slips, then its size relative to the right one."""

    slips: tuple[str, ...] = ()
    factor: str = ""
    constant: float = 1.0
    plus_theta: float = 0.0


def probe(gradient: Gradient, m: int, n: int, with_lambda: bool) -> Probes:
    rng = np.random.default_rng(m)
    count = m + 9
    theta = rng.uniform(0.15, 0.6, (count, n)) * rng.choice([-1, 1], (count, n))
    X = rng.uniform(-1.5, 1.5, (count, m, n))
    y = 1.0 * (rng.random((count, m)) < 0.5)
    X[..., 0] = 1
    lambda_ = rng.uniform(0.3, 2.7, count)

    def answers(strengths: Array) -> Array:
        problems = zip(theta, X, y, strengths.tolist(), strict=True)
        return np.array([np.ravel(gradient(Problem(*problem))) for problem in problems])

    data = answers(0 * lambda_)
    penalty = answers(lambda_) - data if with_lambda else 0 * data
    penalty[:, np.abs(penalty).max(axis=0) < ROUNDING * np.abs(data).max()] = 0
    return Probes(theta, X, y, lambda_[:, None], data, penalty)


def near(a: float, b: float) -> bool:
    return abs(a - b) <= SAME_FACTOR * max(abs(a), abs(b))


def _regress(columns: Array, target: Array) -> Array | None:
    """Coefficients that reproduce the target exactly, with negligible ones set to 0."""
    if not np.isfinite(columns).all() or not np.isfinite(target).all():
        return None
    coefficients = np.linalg.lstsq(columns, target, rcond=COLLINEAR)[0]
    size = np.linalg.norm(target)
    if np.linalg.norm(columns @ coefficients - target) > EXACT * size:
        return None
    contributions = np.abs(coefficients) * np.linalg.norm(columns, axis=0)
    return coefficients * (contributions > NEGLIGIBLE * size)


def _measure(ratios: list[float]) -> tuple[str, float] | None:
    """Split a term's relative size at each of SHAPES into a factor in m and n, and a constant."""
    for factor, f in slips.FACTORS.items():
        constants = [ratio / f(*shape) for ratio, shape in zip(ratios, SHAPES, strict=True)]
        if all(near(constant, constants[0]) for constant in constants):
            return factor, constants[0]
    return None


def _combinations(parts: list[slips.Choices], most: int) -> Iterator[list[tuple[str, ...]]]:
    """Every choice of slips, in batches: none, then one, then two, and so on."""
    for count in range(most + 1):
        yield [
            choice
            for wrong in itertools.combinations(range(len(parts)), count)
            for choice in itertools.product(
                *([s for s in part if s] if i in wrong else [""] for i, part in enumerate(parts))
            )
        ]


def _simplest(
    fit: Callable[[tuple[str, ...]], Finding | None], batches: Iterator[list[tuple[str, ...]]]
) -> Finding | None:
    for batch in batches:
        if found := [finding for finding in map(fit, batch) if finding]:
            return min(
                found,
                key=lambda f: (
                    len(f.slips)
                    + bool(f.factor)
                    + int(f.constant < 0)
                    + (not near(abs(f.constant), 1))
                ),
            )
    return None


def data_term(probes: list[Probes], model: Model) -> list[Finding | None]:
    """A finding for each of ENTRIES. A cost is read as a gradient of one entry."""
    loss = loss_formula(model.loss)
    is_cost = probes[0].data.shape[1] == 1
    errors = dict(slips.LOSSES if is_cost else slips.ERRORS)
    errors[""] = (
        errors.pop(slips.LOG_LOSS if is_cost else slips.CROSS_ENTROPY)
        if model.loss is cross_entropy
        else lambda z, h, y: loss.value_and_slope(z, y)[0 if is_cost else 1]
    )
    parts = [
        slips.SCORES,
        slips.HYPOTHESES,
        errors,
        {"": slips.COLUMNS[""]} if is_cost else slips.COLUMNS,
    ]

    @functools.cache
    def error(k: int, score: str, hypothesis: str, form: str) -> Array:
        X = probes[k].X
        t = probes[k].theta[:, None]
        z = slips.SCORES[score](X, t)
        return errors[form](z, slips.HYPOTHESES[hypothesis](z, X, t), probes[k].y[..., None])

    def fit(j: int, choice: tuple[str, ...]) -> Finding | None:
        fits = []
        for k, p in enumerate(probes):
            by_row = error(k, *choice[:3]) * slips.COLUMNS[choice[3]](p.X, p.theta[:, None])
            by_row = by_row[..., j] / p.X.shape[1]
            extra = [p.theta[:, j], np.ones(len(p.X))]
            found = _regress(np.column_stack([by_row, *extra]), p.data[:, j])
            if found is None:
                return None
            # Equal weights come first: if all rows contribute alike, free ones are not unique.
            even = _regress(np.column_stack([by_row.sum(axis=1), *extra]), p.data[:, j])
            fits.append(found if even is None else np.append([even[0]] * by_row.shape[1], even[1:]))
        *weights, plus_theta, plus = fits[0]
        rows, scaled = _rows(np.array(weights))
        size = _measure([max(f[:-2], key=abs) for f in fits]) if scaled else ("", 1.0)
        if size and "broadcasting" in choice[2] and "m times too large" in size[0]:
            size = "", size[1]  # summing the m × m table is part of that same mistake
        start = "A constant is added: an accumulator should start at zero." if plus else ""
        said = tuple(filter(None, (*choice, rows, start)))
        return Finding(said, *size, plus_theta) if size else None

    middle = _simplest(functools.partial(fit, 0 if is_cost else 2), _combinations(parts, 2))
    if is_cost or middle is None:  # the intercept's entry alone fits too many stories
        return [middle] * probes[0].data.shape[1]
    likely = tuple(next((s for s in middle.slips if s in part), "") for part in parts)
    return [
        fit(j, likely) or _simplest(functools.partial(fit, j), _combinations(parts, 1))
        for j in ENTRIES
    ]


def _rows(weights: Array) -> tuple[str, bool]:
    """What the weights of the rows show, and whether their size still means anything."""
    m, n = SHAPES[0]
    used = np.flatnonzero(weights).tolist()
    if not all(near(weights[i], weights[used[0]]) for i in used):
        if near(weights[-1], m * weights[-2]):
            return "The division by m is inside the loop over rows: divide once, after it.", False
        if near(weights[0], m * weights[-1]):
            return (
                "Early rows are counted again and again: the sum is added inside its loop.",
                False,
            )
        shares = ", ".join(f"{w:.3g}" for w in weights)
        return f"The rows do not count equally: their weights are {shares}, not all 1.", False
    patterns = {
        (): "",
        tuple(range(m)): "",
        (m - 1,): "Only the last row counts: an accumulator is overwritten in the loop. Use +=.",
        (0,): "Only the first row counts: is the `return` inside the loop?",
        tuple(range(1, m)): "The first row is dropped: rows are numbered from 0.",
        tuple(range(m - 1)): "The last row is dropped: range(m) already stops at m − 1.",
        tuple(range(n)): "Only the first n rows count: the loop runs to n, and drops the rest.",
    }
    dropped = listed(sorted(set(range(m)) - set(used)))
    if tuple(used) not in patterns:
        return f"Some rows are dropped: of {m}, those numbered {dropped}.", False
    return patterns[tuple(used)], len(used) != 1 or not near(weights[used[0]], m)


def penalty_term(probes: list[Probes], model: Model) -> list[Finding | None]:
    first = int(model.intercept)
    penalty = penalty_formula(model.penalty)
    forms = {**slips.PENALTIES}

    def right(t: Array) -> Array:
        return np.array([np.append(row[:first], penalty(row[first:])[1]) for row in t])

    forms[""] = forms.pop(slips.L2) if model.penalty is l2 else right
    multiplies = "λ multiplies the data term: it belongs on the penalty alone."

    def fit(j: int, choice: tuple[str, ...]) -> Finding | None:
        fits = []
        for p in probes:
            strength = slips.STRENGTHS[choice[1]](p.lambda_[:, 0]) / p.X.shape[1]
            # The right form comes along, for a mixture such as the elastic net.
            shapes = [forms[form](p.theta)[:, j] for form in dict.fromkeys([choice[0], ""])]
            columns = strength[:, None] * np.column_stack([*shapes, p.data[:, j]])
            if (found := _regress(columns, p.penalty[:, j])) is None:
                return None
            fits.append(found)
        said = tuple(filter(None, (*choice, multiplies if fits[0][-1] else "")))
        size = _measure([found[0] for found in fits])
        # The size of a wrong form says little, but its sign and its m are mistakes of their own.
        return size and Finding(said, size[0], np.sign(size[1]) if choice[0] else size[1])

    parts = [forms, slips.STRENGTHS]
    return [_simplest(functools.partial(fit, j), _combinations(parts, 2)) for j in ENTRIES]


def penalty_value(probes: list[Probes], model: Model) -> list[Finding | None]:
    """The same for a cost: how much each weight's part in the penalty counts."""
    first = int(model.intercept)
    penalty = penalty_formula(model.penalty)
    forms = {**slips.SIZES}

    def right(t: Array) -> Array:
        counted = np.arange(t.shape[1]) >= first
        return np.outer([penalty(row[first:])[0] for row in t], counted / counted.sum())

    forms = {"": forms.pop(slips.HALF_SQUARES) if model.penalty is l2 else right} | forms
    for choice in itertools.product(slips.STRENGTHS, forms):
        strength = slips.STRENGTHS[choice[0]]
        form = forms[choice[1]]
        said = tuple(filter(None, choice))
        fits = [
            _regress(strength(p.lambda_) * form(p.theta) / p.X.shape[1], p.penalty[:, 0])
            for p in probes
        ]
        if all(found is not None for found in fits):
            sizes = [_measure([found[j] for found in fits]) for j in ENTRIES]  # type: ignore[index]
            return [
                s and Finding(said if s[1] else (), s[0], np.sign(s[1]) if choice[1] else s[1])
                for s in sizes
            ]
    return [None] * len(ENTRIES)
