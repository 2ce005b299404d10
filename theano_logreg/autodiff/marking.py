"""Mark adjoints, and report slips on the picture."""

import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import Array, floats, listed
from ..costs import Tensor
from . import graphs, rules
from .circuit import Circuit, Values
from .display import glimpse
from .draw import picture_of
from .equations import Trial
from .locate import Slip, locate
from .report import UNANSWERED, Report
from .suspects import Pass

TOLERANCE = 1e-6  # of an adjoint's largest entry
TYPED_TOLERANCE = 1e-3  # for a number worked out on paper, to about four digits
ROUNDING = 1e-5  # of the largest share anywhere, which stands in for an adjoint that cancels to 0


def names_for(name: str) -> list[str]:
    """What people call the adjoint of a variable."""
    return [
        name,
        f"d{name}",
        f"d_{name}",
        f"grad_{name}",
        f"{name}_bar",
        f"{name}_grad",
        f"g{name}",
    ]


def is_close(v: Tensor, error: Array, at: Pass, tolerance: float) -> bool:
    floor = ROUNDING * max(map(_largest, at.shares.values()), default=0)
    return bool((np.abs(error) <= tolerance * (_largest(at.adjoints[v]) + floor)).all())


def _largest(array: Array) -> float:
    return np.abs(array).max(initial=0, where=np.isfinite(array))


def _error(got: Array, right: Array) -> Array:
    """To have NaN or infinity just where the right answer does is no error."""
    return np.where(np.isclose(got, right, 0, 0, equal_nan=True), 0, got - right)


def misshapen(circuit: Circuit, v: Tensor, got: Array, at: Pass) -> Slip | None:
    name = circuit.names[v]
    flat = got.squeeze()
    uses = circuit.uses(v)
    if flat.shape == at.adjoints[v].squeeze().shape:
        return None
    why = "An adjoint has the shape of its node."
    for w, adjoint in reversed(at.adjoints.items()):
        if adjoint.squeeze().shape == flat.shape and np.allclose(adjoint.squeeze(), flat):
            why = f"It is the adjoint of {circuit.names[w]}: carry on back to {name}."
    if spread := [edge for edge in uses if rules.spread_over(edge)]:
        why = (
            f"{name} was broadcast over {rules.spread_over(spread[0])}, so its adjoint is their "
            "sum."
        )
    if got.T.shape == at.adjoints[v].shape:
        why = "It is transposed: swap the factors of the product, and transpose each."
    shapes = f"{got.shape}, not {circuit.shapes[v]}"
    return Slip(f"The adjoint of {name} has shape {shapes}. {why}", spread or uses)


def _known_as(circuit: Circuit, v: Tensor, onward: bool) -> Iterator[str]:
    """v's name. If that is one of ours, the nearest of the user's own follow."""
    yield circuit.names[v]
    if re.fullmatch(r"v\d+", circuit.names[v]) and v.name != circuit.names[v]:
        for w in [e.node for e in circuit.uses(v)] if onward else graphs.operands(v):
            yield from _known_as(circuit, w, onward) if w in circuit.moving else ()


def report_on(circuit: Circuit, slips: list[Slip]) -> Report:
    names = circuit.names
    report = Report(ok=False)
    lit = []
    for sentence, edges, _ in slips:
        lit += [(edge.source, edge.node) for edge in (edges[:1] if sentence else edges)]
        for edge in edges:
            report.nodes += [
                *_known_as(circuit, edge.source, False),
                *_known_as(circuit, edge.node, True),
            ]
        sources = list(dict.fromkeys(names[edge.source] for edge in edges))
        if not sentence:
            report.notes.append(
                "I cannot name the slip. It is in the forward pass, or the adjoint of "
                f"{listed(sources)}."
            )
        elif sentence not in report.mistakes:
            report.mistakes.append(sentence)
            if sources[1:]:
                report.notes.append(f"A slip at {listed(sources[1:])} could give the same results.")
    report.nodes = list(dict.fromkeys(report.nodes))
    report.picture = picture_of(names, [circuit.output], circuit.shapes, lit)
    return report


@np.errstate(all="ignore")
def check_adjoints(circuit: Circuit, answers: dict[str, ArrayLike | None]) -> Report:
    """Mark each adjoint against what follows from the learner's own earlier ones."""
    values = circuit.values()
    names = circuit.names
    true = Pass(values, *circuit.backward(values))
    own = {names[v]: v for v in circuit.moving}
    by_name = {alias: v for name, v in own.items() for alias in names_for(name)} | own
    if not answers or answers.keys() - by_name:
        unknown = listed(answers.keys() - by_name) or "none"
        raise ValueError(
            f"check takes adjoints by node name, from {listed(own, 60)}; got {unknown}."
        )
    given = {by_name[k]: x for k, x in answers.items() if x is not None and x is not Ellipsis}
    known: Values = {}
    slips, right, inherited = [], [], []
    for v in [v for v in reversed(names) if v in given]:
        got = floats(given[v], names[v])
        adjoints, shares = circuit.backward(values, known)
        at = Pass(values, adjoints | known, shares)
        if got.size == 1 and not np.ptp(true.adjoints[v]):  # it stands for entries that are equal
            got = np.full(values[v].shape, got.item())
        if slip := misshapen(circuit, v, got, at):
            slips.append(slip)
            continue
        got = got.reshape(values[v].shape)
        tolerance = TYPED_TOLERANCE if np.array_equal(got, got.round(6)) else TOLERANCE
        if is_close(v, _error(got, true.adjoints[v]), true, tolerance):
            right.append(names[v])
        elif is_close(v, _error(got, adjoints[v]), at, tolerance):
            inherited.append(names[v])
        else:
            slips.append(_own_slip(circuit, v, got, Trial(at, {v: got - adjoints[v]}), known))
        known[v] = got
    report = report_on(circuit, slips) if slips else Report(praise="Every adjoint is right.")
    if (waiting := [name for name in answers if by_name[name] not in given]) and not slips:
        report = Report(False, [f"Still to do: {listed(waiting)}." if given else UNANSWERED])
    for mark, group in ("Right", right), ("Wrong only by inheritance", inherited):
        report.notes += [f"{mark}: {listed(group, 60)}."] if group else []
    return report


def _own_slip(circuit: Circuit, v: Tensor, got: Array, trial: Trial, known: Values) -> Slip:
    name = circuit.names[v]
    uses = circuit.uses(v)
    if not uses:
        return Slip(f"adj({name}) is wrong. It is the seed, 1.", [])
    sentence, edges = "", uses
    if all(np.isfinite(part).all() for part in [got, *trial.at.shares.values()]):
        sentence, edges, _ = locate(circuit, [trial], [v], [], known)[0]
    if not sentence or sentence.startswith("The error first"):
        rule = rules.whole_rule(circuit, v)
        sentence = f"It should be {rule}, and you have {glimpse(got.reshape(circuit.shapes[v]))}."
    return Slip(f"adj({name}) is wrong. {sentence}", edges)
