"""Work out how a wrong gradient was made, from its answers to probes.

λ = 0 isolates the data term, and the change with λ isolates the penalty. Each entry of each is
then regressed on one candidate's contribution from every row. An exact fit names the candidate,
and its coefficients show the sign, the factor and which rows count. Repeating that at other
shapes shows how the factor depends on m and n.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..backend.tracing import loss_formula, penalty_formula
from ..checks import Array, listed
from ..costs import cross_entropy, l2
from ..model import Model
from . import slips
from .answers import Problem

SHAPES = [(7, 5), (10, 5), (8, 6)]
Gradient = Callable[[Problem], Array]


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


def explain(gradient: Gradient, model: Model, with_lambda: bool) -> tuple[list[str], list[str]]:
    """Sentences that name mistakes, and the terms that are wrong for a reason not found."""
    with np.errstate(all="ignore"):
        probes = [_probe(gradient, m, n, with_lambda) for m, n in SHAPES]
        data = _data_term(probes, model)
        penalty = _penalty_term(probes, model) if with_lambda else []
    sentences = []
    known = [finding for finding in data if finding]
    middle, pulled = data[2], [f for f in penalty if f and f.constant]
    if middle and all(_near(f.plus_theta, 1) for f in known[1:]):
        rate = abs(middle.constant)
        sentences.append(
            f"You return the updated θ, after a step at rate {rate:.4g}, not the gradient: return "
            "the gradient alone." + " That step goes uphill, too." * (middle.constant > 0)
        )
        data, penalty = (
            [f and f._replace(constant=f.constant / middle.constant, plus_theta=0) for f in term]
            for term in (data, penalty)
        )
    elif any(f.plus_theta for f in known):
        sentences.append("A multiple of θ is added even when λ = 0: the penalty has a fixed λ.")
        penalty = penalty if pulled else []

    # A sign or factor that both terms share is one mistake, not two.
    sizes = [f for f in data + penalty if f and f.constant]
    if pulled and known and all(_size(f, "") == _size(sizes[0], "") for f in sizes):
        sentences += _size(sizes[0], "The whole gradient (data term and penalty)")
        data, penalty = (
            [f and f._replace(factor="", constant=float(f.constant != 0)) for f in term]
            for term in (data, penalty)
        )
    sentences += _by_entry([f and _data_sentences(f) for f in data])
    sentences += _penalty_sentences(penalty, model.intercept)
    terms = {"the data term": data, "the penalty": penalty}
    return sentences, [name for name, term in terms.items() if None in term]


def _probe(gradient: Gradient, m: int, n: int, with_lambda: bool) -> Probes:
    rng, count = np.random.default_rng(m), m + 9
    theta = rng.uniform(0.15, 0.6, (count, n)) * rng.choice([-1, 1], (count, n))
    X, y = rng.uniform(-1.5, 1.5, (count, m, n)), 1.0 * (rng.random((count, m)) < 0.5)
    X[..., 0], lambda_ = 1, rng.uniform(0.3, 2.7, count)

    def answers(strengths: Array) -> Array:
        problems = zip(theta, X, y, strengths.tolist(), strict=True)
        return np.array([gradient(Problem(*problem)) for problem in problems])

    data = answers(0 * lambda_)
    penalty = answers(lambda_) - data if with_lambda else 0 * data
    return Probes(theta, X, y, lambda_[:, None], data, penalty)


def _near(a: float, b: float) -> bool:
    return abs(a - b) <= 2e-4 * max(abs(a), abs(b))


def _regress(columns: Array, target: Array) -> Array | None:
    """Coefficients that reproduce the target exactly, with negligible ones set to 0."""
    if not np.isfinite(columns).all() or not np.isfinite(target).all():
        return None
    coefficients = np.linalg.lstsq(columns, target, rcond=1e-9)[0]
    size = np.linalg.norm(target)
    if np.linalg.norm(columns @ coefficients - target) > 3e-6 * size:
        return None
    return coefficients * (np.abs(coefficients) * np.linalg.norm(columns, axis=0) > 2e-5 * size)


def _measure(ratios: list[float]) -> tuple[str, float] | None:
    """Split a term's relative size at each of SHAPES into a factor in m and n, and a constant."""
    for factor, f in slips.FACTORS.items():
        constants = [ratio / f(*shape) for ratio, shape in zip(ratios, SHAPES, strict=True)]
        if all(_near(constant, constants[0]) for constant in constants):
            return factor, constants[0]
    return None


def _combinations(parts: list[slips.Slips], most: int) -> Iterator[list[tuple[str, ...]]]:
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
            return min(found, key=lambda f: len(f.slips) + len(_size(f, "")))
    return None


def _data_term(probes: list[Probes], model: Model) -> list[Finding | None]:
    loss = loss_formula(model.loss)
    errors = dict(slips.ERRORS)
    errors[""] = (
        errors.pop(slips.CROSS_ENTROPY)
        if model.loss is cross_entropy
        else lambda z, h, y: loss.value_and_slope(z, y)[1]
    )
    parts = [slips.SCORES, slips.HYPOTHESES, errors, slips.COLUMNS]

    @functools.cache
    def error(k: int, score: str, hypothesis: str, form: str) -> Array:
        X, t = probes[k].X, probes[k].theta[:, None]
        z = slips.SCORES[score](X, t)
        return errors[form](z, slips.HYPOTHESES[hypothesis](z, X, t), probes[k].y[..., None])

    def fit(j: int, choice: tuple[str, ...]) -> Finding | None:
        fits = []
        for k, p in enumerate(probes):
            by_row = error(k, *choice[:3]) * slips.COLUMNS[choice[3]](p.X, p.theta[:, None])
            by_row, extra = by_row[..., j] / p.X.shape[1], [p.theta[:, j], np.ones(len(p.X))]
            # Equal weights are tried first: if all rows contribute alike, free ones are not unique.
            found = _regress(np.column_stack([by_row, *extra]), p.data[:, j])
            if found is None:
                return None
            even = _regress(np.column_stack([by_row.sum(axis=1), *extra]), p.data[:, j])
            fits.append(found if even is None else np.append([even[0]] * by_row.shape[1], even[1:]))
        *weights, plus_theta, plus = fits[0]
        rows, scaled = _rows(np.array(weights))
        size = _measure([max(f[:-2], key=abs) for f in fits]) if scaled else ("", 1.0)
        start = "A constant is added: an accumulator should start at zero." * bool(plus)
        said = tuple(filter(None, (*choice, rows, start)))
        return Finding(said, *size, plus_theta) if size else None

    middle = _simplest(functools.partial(fit, 2), _combinations(parts, 2))
    likely = (
        tuple(next((s for s in middle.slips if s in part), "") for part in parts)
        if middle
        else None
    )
    findings = []
    for j in range(SHAPES[0][1]):
        same = fit(j, likely) if likely else None
        findings.append(same or _simplest(functools.partial(fit, j), _combinations(parts, 1)))
    return findings


def _rows(weights: Array) -> tuple[str, bool]:
    """What the weights of the rows show, and whether their size still means anything."""
    (m, n), used = SHAPES[0], np.flatnonzero(weights).tolist()
    if not all(_near(weights[i], weights[used[0]]) for i in used):
        if _near(weights[-1], m * weights[-2]):
            return "The division by m is inside the loop over rows: divide once, after it.", False
        if _near(weights[0], m * weights[-1]):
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
    return patterns[tuple(used)], len(used) != 1 or not _near(weights[used[0]], m)


def _penalty_term(probes: list[Probes], model: Model) -> list[Finding | None]:
    first, penalty, forms = (
        int(model.intercept),
        penalty_formula(model.penalty),
        {**slips.PENALTIES},
    )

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
        said = tuple(filter(None, (*choice, multiplies * bool(fits[0][-1]))))
        size = _measure([found[0] for found in fits])
        # The size of a wrong form says little, but its sign and its m are mistakes of their own.
        return size and Finding(said, size[0], np.sign(size[1]) if choice[0] else size[1])

    parts = [forms, slips.STRENGTHS]
    return [
        _simplest(functools.partial(fit, j), _combinations(parts, 2)) for j in range(SHAPES[0][1])
    ]


def _size(finding: Finding, term: str) -> list[str]:
    sentences, c = [], abs(finding.constant)
    if finding.constant < 0:
        sentences.append(f"{term} has the wrong sign.")
    if finding.factor.startswith("is m times too large") and c > 0 and 1 / c > 20:
        return [*sentences, f"{term} is divided by the fixed number {1 / c:.4g}: divide by m."]
    if finding.factor:
        sentences.append(f"{term} {finding.factor}.")
    if c and not _near(c, 1):
        causes = {
            2.0: " Is a factor ½ missing?",
            0.5: " The 2 from differentiating a square cancels the ½.",
            1 / np.log(2): " That is 1/ln 2: use the natural logarithm, not log2.",
            1 / np.log(10): " That is 1/ln 10: use the natural logarithm, not log10.",
        }
        guess = " Is a learning rate folded in?" * bool(c < 1)
        cause = next((text for value, text in causes.items() if _near(c, value)), guess)
        size = f"{c:.4g} times too large" if c > 1 else f"{1 / c:.4g} times too small"
        sentences.append(f"{term} is {size}: it has an extra factor of {c:.4g}.{cause}")
    return sentences


def _data_sentences(finding: Finding) -> list[str]:
    if not finding.constant:
        return ["The data term is missing: it is left at zero, or overwritten."]
    return [*finding.slips, *_size(finding, "The data term")]


def _penalty_sentences(findings: list[Finding | None], intercept: bool) -> list[str]:
    absent = [f is not None and not f.constant and not f.slips for f in findings]
    if all(absent):
        return ["The penalty is missing: λ has no effect on your gradient."] * bool(findings)
    said: list[Any] = [f and [*f.slips, *_size(f, "The penalty term")] for f in findings]
    sentences = []
    if intercept and all(absent[1:]):
        text = "The penalty's slice takes the intercept alone, as theta[:1] does: use theta[1:]."
        return [text, *(said[0] or [])]
    if intercept and findings[0] and findings[0].constant:
        sentences.append("The penalty includes the intercept θ₀: leave it out, with theta[1:].")
    if skipped := [f"θ[{j}]" for j in range(intercept, len(absent)) if absent[j]]:
        which = "the last entry of θ" if skipped == [f"θ[{len(absent) - 1}]"] else listed(skipped)
        sentences.append(f"The penalty's slice skips {which}: it should cover every weight.")
    return sentences + _by_entry(
        [None if absent[j] or j < intercept else s for j, s in enumerate(said)]
    )


def _by_entry(said: list[Any]) -> list[str]:
    """Each sentence once, saying which entries it is about unless that is all of them."""
    entries = {j: sentences for j, sentences in enumerate(said) if sentences is not None}
    result = []
    for sentence in dict.fromkeys(s for sentences in entries.values() for s in sentences):
        about = [j for j, sentences in entries.items() if sentence in sentences]
        where = {
            tuple(range(1, len(said))): "every entry but the intercept's",
            (0,): "the intercept θ₀ (b)",
            (len(said) - 1,): "the last entry",
        }.get(tuple(about), listed(f"θ[{j}]" for j in about))
        result.append(sentence if len(about) == len(entries) else f"For {where}: {sentence}")
    return result
