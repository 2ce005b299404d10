"""Put what `findings.py` measures into a teacher's words."""

from typing import NamedTuple

import numpy as np

from ...arguments import listed
from ...model import Model
from .answers import Aim
from .findings import SHAPES, Finding, Gradient, data_term, near, penalty_term, penalty_value, probe


class Explanation(NamedTuple):
    mistakes: list[str]
    unexplained: list[str]  # the terms that are wrong for a reason not found
    aim: Aim  # another objective, if the whole is a multiple of the course's and that is allowed


@np.errstate(all="ignore")
def explain(answer: Gradient, model: Model, with_lambda: bool, any_aim: bool) -> Explanation:
    """`answer` is a learner's gradient, or their cost."""
    probes = [probe(answer, m, n, with_lambda) for m, n in SHAPES]
    data = data_term(probes, model)
    is_cost = probes[0].data.shape[1] == 1
    penalty = (penalty_value if is_cost else penalty_term)(probes, model) if with_lambda else []
    sentences = []
    aim = Aim()
    known = [finding for finding in data if finding]
    middle = None if is_cost else data[2]
    pulled = [f for f in penalty if f and f.constant]
    if middle and all(near(f.plus_theta, 1) for f in known[1:]):
        rate = abs(middle.constant)
        sentences.append(
            f"You return the updated θ, after a step at rate {rate:.4g}, not the gradient: return "
            "the gradient alone." + (" That step goes uphill, too." if middle.constant > 0 else "")
        )
        data, penalty = (
            [f and f._replace(constant=f.constant / middle.constant, plus_theta=0) for f in term]
            for term in (data, penalty)
        )
    elif any(f.plus_theta for f in known):
        sentences.append("A multiple of θ is added even when λ = 0: the penalty has a fixed λ.")
        penalty = penalty if pulled else []

    # A sum that both terms share is another objective, and its sign is that of the data term.
    sizes = [f for f in data + penalty if f and f.constant]
    if any_aim and known and sizes and near(abs(sizes[0].constant), 1):
        summed = all(f.factor.startswith("is m times too large") for f in sizes)
        if summed or all(not f.factor and near(f.constant, sizes[0].constant) for f in sizes):
            aim = Aim(summed, round(sizes[0].constant))
            data, penalty = (
                [f and f._replace(factor="", constant=f.constant * aim.sign) for f in term]
                for term in (data, penalty)
            )
    # Any other sign or factor that they share is one mistake, not two.
    if (
        aim == Aim()
        and pulled
        and known
        and all(_size(f, "") == _size(sizes[0], "") for f in sizes)
    ):
        whole = f"The whole {'cost' if is_cost else 'gradient'} (data term and penalty)"
        sentences += _size(sizes[0], whole)
        data, penalty = (
            [f and f._replace(factor="", constant=float(f.constant != 0)) for f in term]
            for term in (data, penalty)
        )
    sentences += _by_entry([f and _data_sentences(f) for f in data])
    sentences += _penalty_sentences(penalty, model.intercept)
    terms = {"the data term": data, "the penalty": penalty}
    return Explanation(sentences, [name for name, term in terms.items() if None in term], aim)


def _size(finding: Finding, term: str) -> list[str]:
    sentences = []
    c = abs(finding.constant)
    if finding.constant < 0:
        sentences.append(f"{term} has the wrong sign.")
    if finding.factor.startswith("is m times too large") and c > 0 and 1 / c > 20:
        return [*sentences, f"{term} is divided by the fixed number {1 / c:.4g}: divide by m."]
    if finding.factor:
        sentences.append(f"{term} {finding.factor}.")
    if c and not near(c, 1):
        causes = {
            2.0: " Is a factor ½ missing?",
            0.5: " Did you divide by 2m, where m is enough?",
            1 / np.log(2): " That is 1/ln 2: use the natural logarithm, not log2.",
            1 / np.log(10): " That is 1/ln 10: use the natural logarithm, not log10.",
        }
        guess = " Is a learning rate folded in?" if c < 1 else ""
        cause = next((text for value, text in causes.items() if near(c, value)), guess)
        size = f"{c:.4g} times too large" if c > 1 else f"{1 / c:.4g} times too small"
        sentences.append(f"{term} is {size}: it has an extra factor of {c:.4g}.{cause}")
    return sentences


def _data_sentences(finding: Finding) -> list[str]:
    if not finding.constant:
        return ["The data term is missing: it is left at zero, overwritten, or divided with //."]
    return [*finding.slips, *_size(finding, "The data term")]


def _penalty_sentences(findings: list[Finding | None], intercept: bool) -> list[str]:
    absent = [f is not None and not f.constant and not f.slips for f in findings]
    if all(absent):
        return ["The penalty is missing: λ is unused, or is divided with //."] if findings else []
    said = [f and [*f.slips, *_size(f, "The penalty term")] for f in findings]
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


def _by_entry(said: list[list[str] | None]) -> list[str]:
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
