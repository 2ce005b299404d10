"""Find the edge on which a backward pass went wrong, from its results alone.

The results are linear in what crosses any one edge. Look at the error along some direction: if
one edge is to blame, that number is the change in its share times the tangent that the direction
gives its source. So each suspect slip is a column of a regression, and an exact fit names it.
"""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ..arguments import Array, listed
from ..costs import Tensor
from . import graphs, rules
from .circuit import Circuit, Edge, Values
from .suspects import Pass, changed_rules, other_slopes

EXACT = 1e-5  # of the error that a fit may leave; a guard such as p + 1e-8 leaves less
EQUATIONS = 24  # for each result: enough that no fit of a few terms is exact by chance
SPARE = 2  # the fewest equations that a fit must have beyond its unknowns
SMOOTH = 2e-3  # of the error that a fit by a smooth curve may leave
CURVE_TERMS = 10


class Trial(NamedTuple):
    at: Pass
    errors: Values  # the learner's adjoints less the right ones


class Slip(NamedTuple):
    sentence: str
    edges: list[Edge]  # that could hold it, the likeliest first
    named: bool = True


class Equations:
    """The errors of some results, seen along random directions."""

    def __init__(
        self, circuit: Circuit, trials: list[Trial], results: list[Tensor], held: Collection[Tensor]
    ) -> None:
        rng, self.trials, seen = np.random.default_rng(0), trials, []
        self.tangents: list[list[Values]] = [[] for _ in trials]
        for (at, errors), tangents in zip(trials, self.tangents, strict=True):
            for v in results:
                size = np.linalg.norm(errors[v]) + np.linalg.norm(at.adjoints[v]) or 1.0
                for _ in range(min(errors[v].size, -(-EQUATIONS // len(trials)))):
                    direction = rng.normal(size=errors[v].shape) / size
                    tangents.append(circuit.tangents(at.values, {v: direction}, held))
                    seen.append(np.vdot(direction, errors[v]))
        self.error = np.array(seen)
        self._stacks: dict[Tensor, list[Array]] = {}

    def columns(
        self, source: Tensor, shares: Callable[[Pass], Iterable[tuple[str, Array]]]
    ) -> dict[str, Array]:
        """What each of some shares, added to the adjoint of `source`, would add to the errors."""
        if source not in self._stacks:
            zeros = np.zeros(self.trials[0].at.values[source].shape)
            self._stacks[source] = [
                np.array([t.get(source, zeros).ravel() for t in ts]) for ts in self.tangents
            ]
        parts = [
            {
                name: stack @ np.broadcast_to(share, at.values[source].shape).ravel()
                for name, share in shares(at)
            }
            for (at, _), stack in zip(self.trials, self._stacks[source], strict=True)
        ]
        whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return {name: column for name, column in whole.items() if np.isfinite(column).all()}

    def fit(self, columns: list[Array], target: Array, tolerance: float = EXACT) -> Array | None:
        """Coefficients that reproduce the target, if there are equations enough to mean something."""
        if len(target) < len(columns) + SPARE:
            return None
        A = np.transpose(columns)
        sizes = np.linalg.norm(A, axis=0) + 1e-300
        found = np.linalg.lstsq(A / sizes, target)[0] / sizes
        return found if self.is_small(A @ found - target, tolerance) else None

    def is_small(self, rest: Array, tolerance: float = EXACT) -> bool:
        return bool(np.linalg.norm(rest) <= tolerance * np.linalg.norm(self.error))


def upstream(circuit: Circuit, v: Tensor, held: Collection[Tensor] = ()) -> list[Edge]:
    """The edges whose shares reach v, nearest first."""
    reached, edges = {v}, []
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
        edges = [e for e in reach[results[0]] if all(e in reach[v] for v in results)]
        edges = [edge for edge in edges if edge not in cleared] or (
            edges if len(results) == 1 else []
        )
        if edges:
            equations = Equations(circuit, trials, results, held)
            for search in _one_change, _lost_shares, _own_slope, _something_added, _any_slope:
                if found := sorted(search(circuit, equations, edges), key=lambda f: f[0]):
                    if found[0][0] == 0:  # a short cut, such as P − Y, may have lost a term
                        found += _something_added(circuit, equations, edges)
                    return Slip(found[0][1], list(dict.fromkeys(e for *_, es in found for e in es)))
        return Slip("", edges, named=False)

    if (together := explain(wrong)).named or len(wrong) == 1:
        return [together]
    slips, left = [], list(wrong)
    while left:  # a slip that explains one result may explain others too
        slip = explain(left[:1])
        rest = [v for v in left[1:] if slip.named and slip.edges[0] in reach[v]]
        wider = explain([left[0], *rest]) if rest else slip
        slips.append(wider if wider.named else slip)
        left = [v for v in left[1:] if not (wider.named and v in rest)]
    return slips if any(slip.named for slip in slips) or not together.edges else [together]


Finding = tuple[float, str, list[Edge]]  # the lowest rank is the likeliest


def _one_change(circuit: Circuit, equations: Equations, edges: list[Edge]) -> Iterator[Finding]:
    """One edge's share is scaled, or follows another rule."""
    for edge in edges:
        changes = equations.columns(
            edge.source,
            lambda at, e=edge: [("", at.shares[e]), *changed_rules(circuit, e, at)],  # type: ignore[misc]
        )
        if (right := changes.pop("", None)) is None:
            continue
        theirs = equations.error + right
        factor = float(theirs @ right / (right @ right))
        simple = any(np.isclose(factor, k) for k in (0, -1, 2, 0.5))
        if equations.is_small(factor * right - theirs) and (simple or len(right) > SPARE):
            yield *_scaled(circuit, edge, factor), [edge]
        for k, (sentence, column) in enumerate(changes.items()):
            swaps = "in the place of" in sentence  # there are many, so one may fit by chance
            if equations.is_small(column - theirs):
                yield 1 + 2 * swaps + k / 1000, sentence, [edge]
            elif not equations.is_small(theirs) and equations.fit([right], theirs) is None:
                if (found := equations.fit([column], theirs)) is not None:
                    yield 5 + swaps, f"{sentence} It also has {_factor(found[0])}.", [edge]


def _factor(c: float) -> str:
    if np.isclose(c, -1):
        return "the wrong sign"
    inverse = round(1 / c, 3)
    return f"an extra factor of {f'1/{inverse:g}' if abs(inverse) > 1 and not inverse % 1 else f'{c:.4g}'}"


def _times(count: int) -> str:
    return "twice" if count == 2 else f"{count} times"


def _scaled(circuit: Circuit, edge: Edge, factor: float) -> tuple[float, str]:
    u, v, uses = (
        circuit.names[edge.source],
        circuit.names[edge.node],
        len(circuit.uses(edge.source)),
    )
    if abs(factor) < EXACT and uses > 1:
        return 0, f"{u} is used {_times(uses)}, and the share through {v} is lost: shares add up."
    if abs(factor) < EXACT:
        return 2, f"Nothing comes back from {v} to {u}, so its adjoint is 0."
    share = f"The share of {v} in the adjoint of {u}" if uses > 1 else f"The adjoint of {u}"
    is_power = graphs.op_name(edge.node) in ("Pow", "Sqr", "Sqrt")
    return 2 if is_power else 2.5, f"{share} has {_factor(factor)}."


def _lost_shares(circuit: Circuit, equations: Equations, edges: list[Edge]) -> Iterator[Finding]:
    """Two branches are lost at once, as when a mean and a variance are both taken for constants."""
    at, errors = equations.trials[0]
    results = {next(iter(tangents)) for tangents in equations.tangents[0]}
    for cut in itertools.combinations([e for e in edges if circuit.uses(e.source)[1:]], 2):
        adjoints = circuit.backward(at.values, cut=cut)[0]
        rests = [(adjoints[v] - at.adjoints[v] - errors[v], errors[v]) for v in results]
        if all(np.linalg.norm(rest) <= EXACT * np.linalg.norm(error) for rest, error in rests):
            yield 0, " ".join(_scaled(circuit, edge, 0)[1] for edge in cut), list(cut)


def _own_slope(circuit: Circuit, equations: Equations, edges: list[Edge]) -> Iterator[Finding]:
    """Solve for the learner's own local slope, as a sum of up to two simple ones."""
    for edge in edges:
        slopes = equations.columns(
            edge.source,
            lambda at, e=edge: [("", at.shares[e]), *other_slopes(circuit, e, at).items()],  # type: ignore[misc]
        )
        theirs = equations.error + slopes.pop("", np.nan)
        for terms in itertools.chain.from_iterable(
            itertools.combinations(slopes, k) for k in (1, 2)
        ):
            found = equations.fit([slopes[term] for term in terms], theirs)
            if found is not None and found.any():
                op, right = graphs.op_name(edge.node).lower(), rules.slope(edge, circuit.names)
                should = (
                    f"{op}'s slope is {right}" if right else f"{op} does not work entry by entry"
                )
                v, u = circuit.names[edge.node], circuit.names[edge.source]
                sentence = f"From {v} to {u} you multiply by {_sum(found, terms)}, but {should}."
                yield (
                    len(terms) + (right in ("1", "−1")) + np.abs(np.abs(found) - 1).sum(),
                    sentence,
                    [edge],
                )
                break


def _sum(coefficients: Array, terms: Iterable[str]) -> str:
    text = ""
    for c, term in sorted(zip(coefficients, terms, strict=True), key=lambda pair: pair[0] < 0):
        size = f"{abs(c):.4g}"
        text += f" {'−' if c < 0 else '+'} {term if size == '1' else size if term == '1' else f'{size} × {term}'}"
    return text.removeprefix(" + ").strip()


def _something_added(
    circuit: Circuit, equations: Equations, edges: list[Edge]
) -> Iterator[Finding]:
    """An adjoint has a forward value or a constant added to it, or multiplying it."""
    for source in dict.fromkeys(edge.source for edge in edges):
        into, u = [edge for edge in edges if edge.source is source], circuit.names[source]

        def extras(at: Pass, source: Tensor = source) -> Iterator[tuple[str, Array]]:
            adjoint, own = at.adjoints[source], f"adj({circuit.names[source]})"
            yield from [(own, adjoint), ("1", np.ones(())), (f"|{own}|", abs(adjoint))]
            for w, name in circuit.names.items():
                if at.values[w].size == adjoint.size > 1 and at.values[w].shape[0] == len(adjoint):
                    value = 1.0 * at.values[w].reshape(adjoint.shape)
                    yield from [(name, value), (f"{own} × {name}", adjoint * value)]
                    yield f"{own} × {name} × (1 − {name})", adjoint * value * (1 - value)
            for edge in into:  # noqa: B023
                if rules.slope(edge, circuit.names) and at.values[edge.node].shape == adjoint.shape:
                    yield f"adj({circuit.names[edge.node]})", at.adjoints[edge.node]
                    yield (
                        f"({rules.slope(edge, circuit.names)})",
                        edge.back(at.values, 0 * adjoint + 1),
                    )

        columns = equations.columns(source, extras)
        theirs = equations.error + columns.get(f"adj({u})", np.nan)
        for terms in itertools.chain.from_iterable(
            itertools.combinations(columns, k) for k in (1, 2)
        ):
            if (found := equations.fit([columns[term] for term in terms], theirs)) is not None:
                yield len(terms), f"In the place of adj({u}), you have {_sum(found, terms)}.", into
                break


def _any_slope(circuit: Circuit, equations: Equations, edges: list[Edge]) -> Iterator[Finding]:
    """The slope is some other smooth function of the operand."""
    for edge in edges:
        values = [at.values[edge.source] for at, _ in equations.trials]
        right, spread = rules.slope(edge, circuit.names), np.std(values) * 2
        if right is None or values[0].shape != equations.trials[0].at.values[edge.node].shape:
            continue

        def curves(
            at: Pass, edge: Edge = edge, middle: float = np.mean(values), spread: float = spread
        ) -> Iterator[tuple[str, Array]]:
            angle = np.arccos(np.tanh((at.values[edge.source] - middle) / spread))
            yield from (
                (str(k), at.adjoints[edge.node] * np.cos(k * angle)) for k in range(CURVE_TERMS)
            )
            yield "right", at.shares[edge]

        columns = list(equations.columns(edge.source, curves).values())
        if (
            len(equations.error) >= 2 * CURVE_TERMS
            and equations.fit(columns, equations.error, SMOOTH) is not None
        ):
            v, u = circuit.names[edge.node], circuit.names[edge.source]
            yield (
                right in ("1", "−1"),
                f"From {v} to {u} you multiply by another slope than {right}.",
                [edge],
            )


def unexplained(circuit: Circuit, edges: list[Edge]) -> str:
    ends = listed(
        dict.fromkeys(f"{circuit.names[e.node]} to {circuit.names[e.source]}" for e in edges), 6
    )
    return f"I cannot name the slip. It is in the forward pass, or on the way back from {ends}."
