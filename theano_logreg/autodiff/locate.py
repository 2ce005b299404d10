"""Find the edge on which a backward pass went wrong, from its results alone.

The searches run from the plainest kind of slip to the vaguest, and the first that fits is told.
"""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..arguments import Array
from ..costs import Tensor
from . import graphs, rules, suspects
from .circuit import Circuit, Edge
from .equations import EXACT, SPARE, Equations, Trial
from .suspects import Pass

MOST_DIRECTIONS = 150  # for each result, in the last search
RANK_CUTOFF = 1e-10  # a direction that reaches a node more weakly than this does not reach it


class Slip(NamedTuple):
    sentence: str  # empty if it could not be named
    edges: list[Edge]  # that could hold it, the likeliest first
    rank: float = 0  # of the explanations that fit, the lowest is told


def upstream(circuit: Circuit, v: Tensor, held: Collection[Tensor]) -> list[Edge]:
    """The edges whose shares reach v, nearest first."""
    reached = {v}
    edges = []
    for edge in reversed(circuit.edges):
        if edge.source in reached:
            edges.append(edge)
            reached |= set() if edge.node in held else {edge.node}
    return edges


@np.errstate(all="ignore")
def locate(
    circuit: Circuit,
    trials: list[Trial],
    wrong: list[Tensor],
    right: list[Tensor],
    held: Collection[Tensor] = (),
) -> list[Slip]:
    """One slip that explains every wrong result if there is one, or else one for each."""
    reach = {v: upstream(circuit, v, held) for v in wrong + right}
    cleared = {edge for v in right if trials[0].at.adjoints[v].round(12).any() for edge in reach[v]}

    def explain(results: list[Tensor]) -> Slip:
        shared = [e for e in reach[results[0]] if all(e in reach[v] for v in results)]
        edges = [edge for edge in shared if edge not in cleared] or ([] if results[1:] else shared)
        if not edges:
            return Slip("", [])
        equations = Equations(circuit, trials, results, held)
        for search in _one_change, _own_slope, _something_added:
            if found := sorted(search(circuit, equations, edges), key=lambda slip: slip.rank):
                if not found[0].rank:  # a lost share may be a term lost from a short cut
                    found += _something_added(circuit, equations, edges)
                return Slip(
                    found[0].sentence, list(dict.fromkeys(e for s in found for e in s.edges))
                )
        return Slip("", edges)

    if (together := explain(wrong)).sentence:
        return [together]
    open_edges = [
        e for e in circuit.edges if e not in cleared and any(e in reach[v] for v in wrong)
    ]
    if several := next(_several_changes(circuit, trials[0], wrong, open_edges), None):
        return several
    slips = []
    left = wrong if wrong[1:] else []
    while left:  # a slip that explains one result may explain others too
        slip = explain(left[:1])
        rest = [v for v in left[1:] if slip.sentence and slip.edges[0] in reach[v]]
        wider = explain([left[0], *rest]) if rest else slip
        slips.append(wider if wider.sentence else slip)
        left = [v for v in left[1:] if not (wider.sentence and v in rest)]
    if any(slip.sentence for slip in slips) or not together.edges:
        return slips
    return [
        _narrowed(
            circuit, Equations(circuit, trials[-1:], wrong, held, MOST_DIRECTIONS), together.edges
        )
    ]


def _one_change(circuit: Circuit, equations: Equations, edges: list[Edge]) -> Iterator[Slip]:
    """One edge's share is scaled, or follows another rule."""
    for edge in edges:
        changes = equations.columns(edge.source, partial(suspects.changed_rules, circuit, edge))
        if (right := changes.pop("", None)) is None:
            continue
        theirs = equations.error + right
        factor = float(theirs @ right / (right @ right))
        is_scaled = equations.is_small(factor * right - theirs)
        if is_scaled and (len(right) > SPARE or np.isclose(factor, [0, -1, 2, 0.5]).any()):
            yield _scaled(circuit, edge, factor)
        for sentence, column in changes.items():
            # These fit a plain factor too, or are so many that one may fit by chance.
            doubtful = "in the place of" in sentence or "ignores" in sentence
            if equations.is_small(column - theirs):
                yield Slip(sentence, [edge], 3 if doubtful else 1)
            elif not is_scaled and (found := equations.fit([column], theirs)) is not None:
                yield Slip(f"{sentence} It also has {_factor(found[0])}.", [edge], 4 + doubtful)


def _factor(c: float) -> str:
    inverse = round(1 / c, 3)
    size = f"1/{inverse:g}" if abs(inverse) > 1 and not inverse % 1 else f"{c:.4g}"
    return "the wrong sign" if inverse == -1 else f"an extra factor of {size}"


def _scaled(circuit: Circuit, edge: Edge, factor: float) -> Slip:
    u = circuit.names[edge.source]
    v = circuit.names[edge.node]
    uses = len(circuit.uses(edge.source))
    if abs(factor) < EXACT and uses > 1:
        return Slip(f"{u} is used {rules.times(uses)}, and the share through {v} is lost.", [edge])
    if abs(factor) < EXACT:
        return Slip(f"Nothing comes back from {v} to {u}, so its adjoint is 0.", [edge], 2)
    share = f"The share of {v} in the adjoint of {u}" if uses > 1 else f"The adjoint of {u}"
    if graphs.op_name(edge.node) in ("Pow", "Sqr", "Sqrt") and round(factor, 4) in (0.5, 2):
        return Slip(
            f"{share} has {_factor(factor)}: the slope is {rules.slope(edge, circuit.names)}.",
            [edge],
            2,
        )
    return Slip(f"{share} has {_factor(factor)}.", [edge], 2.5)


def _sparse_fit(equations: Equations, columns: dict[str, Array]) -> tuple[str, float] | None:
    """The learner's own version of the first column, as a sum of up to two; and how odd that is."""
    theirs = equations.error + columns.pop("", np.nan)
    names = list(columns)
    pairs = ((names[i], names[j]) for i, j in equations.pairs(list(columns.values()), theirs))
    for terms in itertools.chain(zip(names, strict=True), pairs):
        found = equations.fit([columns[term] for term in terms], theirs)
        if found is not None and found.any():
            return _sum(found, terms), len(terms) + float(np.abs(np.abs(found) - 1).sum())
    return None


def _sum(coefficients: Array, terms: Iterable[str]) -> str:
    text = ""
    for c, term in sorted(zip(coefficients, terms, strict=True), key=lambda pair: pair[0] < 0):
        factors = [part for part in (f"{abs(c):.4g}", term) if part != "1"]
        text += f" {'−' if c < 0 else '+'} {' × '.join(factors) or 1}"
    return text.removeprefix(" + ").strip()


def _own_slope(circuit: Circuit, equations: Equations, edges: list[Edge]) -> Iterator[Slip]:
    """Solve for the learner's own local slope."""
    for edge in edges:
        slopes = equations.columns(edge.source, partial(suspects.other_slopes, circuit, edge))
        if found := _sparse_fit(equations, slopes):
            v = circuit.names[edge.node]
            u = circuit.names[edge.source]
            op = graphs.op_name(edge.node).lower()
            right = rules.slope(edge, circuit.names)
            should = (
                f"{op}'s slope is {right}"
                if right
                else f"the rule is {rules.rule(edge, circuit.names)}"
            )
            sentence = f"From {v} to {u} you multiply by {found[0]}, but {should}."
            yield Slip(sentence, [edge], 1 + found[1] + (right in ("1", "−1")))


def _something_added(circuit: Circuit, equations: Equations, edges: list[Edge]) -> Iterator[Slip]:
    """An adjoint is some other simple combination of the values at hand."""
    for u in dict.fromkeys(edge.source for edge in edges):
        into = [edge for edge in edges if edge.source is u]
        if found := _sparse_fit(
            equations, equations.columns(u, partial(suspects.ingredients, circuit, u))
        ):
            rule = rules.whole_rule(circuit, u)
            yield Slip(
                f"adj({circuit.names[u]}) should be {rule}. Yours is {found[0]}.",
                into,
                1 + found[1],
            )


def _several_changes(
    circuit: Circuit, trial: Trial, wrong: list[Tensor], edges: list[Edge]
) -> Iterator[list[Slip]]:
    """Two shares are lost, or the same slip is made at each use of an operation."""
    at, errors = trial

    def explains(changes: dict[Edge, Callable[[Array], Array]]) -> bool:
        adjoints = circuit.backward(at.values, changes=changes)[0]
        rests = [(adjoints[v] - at.adjoints[v] - errors[v], errors[v]) for v in wrong]
        return all(np.linalg.norm(rest) <= EXACT * np.linalg.norm(error) for rest, error in rests)

    def slips_by_kind(edge: Edge, incoming: Array) -> Iterator[tuple[str, str, Array]]:
        """A slip's kind is its sentence without the names."""
        now = Pass(
            at.values, at.adjoints | {edge.node: incoming}, {edge: edge.back(at.values, incoming)}
        )
        for sentence, share in suspects.changed_rules(circuit, edge, now, stand_ins=False):
            words = [
                w for w in re.findall(r"\b[a-z]{3,}\b", sentence) if w not in circuit.names.values()
            ]
            yield " ".join(words), sentence, share

    def share_of(kind: str, edge: Edge, incoming: Array) -> Array:
        return next(share for other, _, share in slips_by_kind(edge, incoming) if other == kind)

    for pair in itertools.combinations([e for e in edges if circuit.uses(e.source)[1:]], 2):
        if explains(dict.fromkeys(pair, lambda _: np.zeros(()))):
            yield [_scaled(circuit, edge, 0) for edge in pair]
    groups: dict[tuple[str, int, str], list[Slip]] = {}
    for edge in edges:
        for kind, sentence, _ in slips_by_kind(edge, at.adjoints[edge.node]):
            groups.setdefault((graphs.op_name(edge.node), edge.position, kind), []).append(
                Slip(sentence, [edge])
            )
    for (*_, kind), slips in groups.items():
        if (
            kind
            and slips[1:]
            and explains({s.edges[0]: partial(share_of, kind, s.edges[0]) for s in slips})
        ):
            yield slips


def _narrowed(circuit: Circuit, equations: Equations, edges: list[Edge]) -> Slip:
    """No suspect fits. But errors that some other adjoint at a node would explain, when most errors
    could not be explained so, show that the rules below that node are right.
    """
    possible, telling = [], []
    for edge in edges:
        (stack,) = equations.stacks(edge.source)
        solution, _, rank, _ = np.linalg.lstsq(stack, equations.error, rcond=RANK_CUTOFF)
        if equations.is_small(stack @ solution - equations.error):
            possible.append(edge)
            telling += [edge] if rank < len(stack) else []
    if len(possible) > 1 and not telling or not possible:
        return Slip("", possible or edges)
    # An elementwise rule can be undone, so the node before it explains the error just as well.
    nodes = list(dict.fromkeys(edge.source for edge in reversed(telling or possible)))[:2]
    places = (
        f"in adj({circuit.names[u]}), which should be {rules.whole_rule(circuit, u)}" for u in nodes
    )
    sentence = f"The error first shows {'; or else '.join(places)}."
    return Slip(sentence, [edge for edge in edges if edge.source in nodes])
