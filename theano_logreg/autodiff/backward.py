"""Check a learner's backward pass: as a function, or adjoint by adjoint."""

from __future__ import annotations

import inspect
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..arguments import Array, listed
from ..costs import Tensor
from . import rules
from .circuit import Circuit, Edge, Values
from .display import glimpse
from .draw import picture_of
from .locate import Slip, Trial, locate, unexplained
from .report import UNANSWERED, Fault, Report, explain_exception, floats, learners_line
from .suspects import Pass

MOST_NODES = 200
TOLERANCE, SINGLE_TOLERANCE = 1e-6, 1e-4  # of a gradient's largest entry, in float64 and float32
ROUNDING = 1e-11  # of the largest adjoint anywhere: what is left where a gradient cancels to 0
TYPED_TOLERANCE = 1e-3  # for a number worked out on paper, to about four digits
NUDGE = 1e-7  # takes the given point off any kink, where right answers may differ
WANDER = 0.3, 1.0  # how far the other points are from it, as a share of each parameter's size
MOST_POINTS, ENTRIES = 12, 400_000  # fewer points for a large graph, which is given as many entries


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


def check_backward(
    backward: Callable[..., Any],
    cost: Tensor,
    inputs: Mapping[Tensor, ArrayLike],
    wrt: Sequence[Tensor],
) -> Report:
    """Try a hand-written backward pass at several points, and find its slip in the graph.

    Args:
        backward: a NumPy function that gets the inputs by name, or else in order. It returns the
            gradients in the order of `wrt`, or a dict with keys such as "W" or "dW".
        cost: a scalar expression. Name its nodes, as in `H.name = "H"`, to read of them by name.
        inputs: a dict from its variables to their values. Shared variables bring their own.
        wrt: the variables whose gradients `backward` returns.

    >>> U = pt.dvector("U")
    >>> tl.check_backward(lambda U: 2 * np.tanh(U), pt.sum(pt.tanh(U) ** 2), {U: [1, 2, 3]}, [U]).mistakes
    ["The adjoint of U lacks tanh's slope, 1 − v1²."]
    """
    circuit = Circuit(cost, inputs, wrt, MOST_NODES)
    positional, keywords = _binding(backward, circuit, inputs)
    received = [v for v in circuit.wrt if v in (*positional, *keywords.values())]
    given = circuit.given | {v: np.asarray(x) for v, x in inputs.items() if v not in circuit.given}

    def answer(point: Values) -> Any:
        values = {v: np.array(x)[()] for v, x in (given | point).items()}
        with warnings.catch_warnings(action="ignore"):
            return backward(
                *(values[v] for v in positional), **{k: values[v] for k, v in keywords.items()}
            )

    return judge(circuit, answer, received)


def judge(circuit: Circuit, answer: Callable[[Values], Any], movable: list[Tensor]) -> Report:
    """`answer` gives the learner's gradients once some of the `movable` inputs are changed."""
    trials, wrong, shapes = [], dict[Tensor, None](), circuit.shapes(circuit.values())
    for point, at in _points(circuit, movable):
        try:
            theirs = _gradients(answer(point), circuit)
        except (Exception, SystemExit) as error:
            return _failed_call(circuit, error, shapes)
        if slips := [
            s for v, got in theirs.items() if (s := _misshapen(circuit, v, got, at, shapes))
        ]:
            return _report(circuit, slips, shapes)
        if trials and not all(np.isfinite(got).all() for got in theirs.values()):
            continue  # a naive exp may overflow at a point of our choosing
        single = any("float32" in (got.dtype, v.dtype) for v, got in theirs.items())
        errors = {v: got.reshape(at.values[v].shape) - at.adjoints[v] for v, got in theirs.items()}
        tolerance = SINGLE_TOLERANCE if single else TOLERANCE
        wrong |= {v: None for v, error in errors.items() if not _is_close(v, error, at, tolerance)}
        trials.append(Trial(at, errors))
    if not wrong:
        return Report()
    order = [v for v in dict.fromkeys(edge.source for edge in circuit.edges) if v in wrong]
    right = [v for v in circuit.wrt if v not in wrong]
    names, (at, errors) = circuit.names, trials[-1]
    slips = [
        Slip(
            f"The gradients of {names[a]} and {names[b]} are swapped.",
            circuit.uses(a) + circuit.uses(b),
        )
        for a, b in itertools.combinations(order, 2)
        if errors[a].shape == errors[b].shape
        and np.allclose(errors[a] + at.adjoints[a], at.adjoints[b])
    ]
    slips += [
        Slip(f"The gradient of {names[v]} has NaN or infinity in it.", circuit.uses(v))
        for v in order
        if not np.isfinite(trials[0].errors[v]).all()
    ]
    report = _report(circuit, slips or locate(circuit, trials, order, right), shapes)
    verdicts = {"Wrong": order, "Right": right}
    report.notes += [
        f"{word}: {listed(names[v] for v in vs)}." for word, vs in verdicts.items() if vs
    ]
    return report


def _binding(
    backward: Callable[..., Any], circuit: Circuit, inputs: Mapping[Tensor, ArrayLike]
) -> tuple[list[Tensor], dict[str, Tensor]]:
    if not callable(backward):
        raise TypeError(f"backward must be a function; got {type(backward).__name__}.")
    variables = list(dict.fromkeys([*inputs, *circuit.wrt, *circuit.given]))
    by_name = {v.name: v for v in reversed(variables)}
    every = inspect.signature(backward).parameters.values()
    plain = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    needed = [p.name for p in plain if p.default is p.empty]
    if plain and all(name in by_name for name in needed):
        found = {p.name: by_name[p.name] for p in plain if p.name in by_name}
        return [found.pop(p.name) for p in plain if p.kind == p.POSITIONAL_ONLY], found
    if len(needed) > len(variables):
        raise TypeError(
            f"backward takes ({listed(needed)}), but the inputs are {listed(variables)}."
        )
    if any(p.kind == p.VAR_KEYWORD for p in every) and not plain:
        return [], by_name
    return variables[: len(needed) or None], {}


def _points(circuit: Circuit, movable: list[Tensor]) -> Iterator[tuple[Values, Pass]]:
    """The given point, then others: zeros, ones and small weights hide many slips."""
    rng, found = np.random.default_rng(0), 0
    size = sum(value.size for value in circuit.values().values())
    for attempt in range(4 * MOST_POINTS):
        point = {}
        for v in movable:
            value, noise = circuit.given[v], rng.normal(size=circuit.given[v].shape)
            scale = max(
                np.sqrt(np.mean(value**2)), 1 / np.sqrt(len(value) if value.ndim > 1 else 1)
            )
            if attempt > 2 * MOST_POINTS:  # keep the signs, for the sake of a log or a root
                moved = value * np.exp(WANDER[0] * noise)
            else:
                moved = value + noise * scale * (WANDER[attempt % 2] if attempt else NUDGE)
            point[v] = np.asarray(moved, v.dtype)
        values = circuit.values(point)
        at = Pass(values, *circuit.backward(values))
        if all(np.isfinite(part).all() for part in [values[circuit.output], *at.adjoints.values()]):
            yield point, at
            found += 1
        if found == np.clip(ENTRIES // size, 3, MOST_POINTS):
            return
    if not found:
        raise ValueError("The cost or its gradient is not finite at these inputs. Ask why_nan.")


def _gradients(result: Any, circuit: Circuit) -> Values:
    """The cost may come along, before or after the gradients."""
    wrt, names = circuit.wrt, circuit.names
    if isinstance(result, tuple | list):
        nested = [part for part in result if isinstance(part, Mapping | tuple | list)]
        if (
            len(result) == 2
            and len(nested) == 1
            and (len(wrt) > 1 or isinstance(nested[0], Mapping))
        ):
            return _gradients(nested[0], circuit)
        if len(result) == len(wrt) + 1 and any(np.ndim(part) for part in result):
            result = (
                result[1:]
                if np.ndim(result[0]) == 0
                else result[:-1]
                if np.ndim(result[-1]) == 0
                else result
            )
    if isinstance(result, Mapping):
        keys = {v: [k for k in [*names_for(names[v])[::-1], v] if k in result] for v in wrt}
        if missing := [f"d{names[v]}" for v in wrt if not keys[v]]:
            raise Fault(f"Your dict lacks {listed(missing)}. It has {listed(result)}.")
        result = [result[keys[v][0]] for v in wrt]
    elif len(wrt) == 1 and not (isinstance(result, tuple | list) and len(result) == 1):
        result = [result]
    if result is None or np.isscalar(result) or len(result) != len(wrt):
        floats(result if result is None else 0)
        raise Fault(f"Return {len(wrt)} gradients, in this order: {listed(names[v] for v in wrt)}.")
    if any(part is Ellipsis for part in result):
        raise Fault(UNANSWERED)
    single = [getattr(part, "dtype", None) == np.float32 for part in result]
    return {
        v: floats(part).astype("f4" if f else "f8")
        for v, part, f in zip(wrt, result, single, strict=True)
    }


def _is_close(v: Tensor, error: Array, at: Pass, tolerance: float) -> bool:
    floor = (
        ROUNDING * tolerance / TOLERANCE * max(np.abs(a).max(initial=0) for a in at.shares.values())
    )
    return bool((np.abs(error) <= tolerance * np.abs(at.adjoints[v]).max(initial=0) + floor).all())


def _misshapen(
    circuit: Circuit, v: Tensor, got: Array, at: Pass, shapes: dict[Tensor, tuple[int, ...]]
) -> Slip | None:
    name, right, uses = circuit.names[v], at.adjoints[v].squeeze(), circuit.uses(v)
    if got.squeeze().shape == right.shape:
        return None
    why = "An adjoint has the shape of its node."
    for w, adjoint in reversed(at.adjoints.items()):
        if adjoint.squeeze().shape == got.squeeze().shape and np.allclose(
            adjoint.squeeze(), got.squeeze()
        ):
            why = f"It is the adjoint of {circuit.names[w]}: carry on back to {name}."
    if spread := [edge for edge in uses if rules.spread_over(edge)]:
        why = f"{name} was broadcast over {rules.spread_over(spread[0])}, so its adjoint is their sum."
    if got.T.shape == right.shape:
        why = "It is transposed: swap the factors of the product, and transpose each."
    return Slip(
        f"The adjoint of {name} has shape {got.shape}, not {shapes[v]}. {why}", spread or uses
    )


def _failed_call(
    circuit: Circuit, error: BaseException, shapes: dict[Tensor, tuple[int, ...]]
) -> Report:
    """A wrong transpose usually ends in an error, on a line that says whose adjoint it makes."""
    made = re.match(r"\s*(\w*)", learners_line(error))[1]  # type: ignore[index]
    for v in circuit.moving:
        if made in names_for(circuit.names[v])[1:] and circuit.uses(v):
            sizes = [
                f"{circuit.names[w]} is {shapes[w]}"
                for e in circuit.uses(v)
                for w in (e.node, *e.loose.values())
            ]
            hint = f"An adjoint has the shape of its node: {listed(dict.fromkeys(sizes))}."
            return _report(
                circuit, [Slip(f"{explain_exception(error)} {hint}", circuit.uses(v))], shapes
            )
    return Report(False, [explain_exception(error)])


def _report(circuit: Circuit, slips: list[Slip], shapes: dict[Tensor, tuple[int, ...]]) -> Report:
    names, report = circuit.names, Report(ok=False)
    report.mistakes = list(dict.fromkeys(slip.sentence for slip in slips if slip.named))
    edges: list[Edge] = [edge for slip in slips for edge in slip.edges[:1]]
    lit = [(e.source, e.node) for s in slips for e in (s.edges[:1] if s.named else s.edges)]
    edges += [edge for slip in slips for edge in slip.edges[1:]]
    report.nodes = list(dict.fromkeys(names[v] for edge in edges for v in (edge.source, edge.node)))
    for slip in slips:
        if not slip.named:
            report.notes.append(unexplained(circuit, slip.edges))
        elif len(slip.edges) > 1 and not slip.sentence.count(" is lost"):
            others = listed(dict.fromkeys(names[edge.source] for edge in slip.edges[1:]), 6)
            report.notes.append(f"A slip in the adjoint of {others} could give the same results.")
    report.picture = picture_of(names, [circuit.output], shapes, lit)  # type: ignore[arg-type]
    return report


def check_adjoints(circuit: Circuit, answers: dict[str, Any]) -> Report:
    """Mark each adjoint against what follows from the learner's own earlier ones."""
    values, names = circuit.values(), circuit.names
    shapes, true = circuit.shapes(values), Pass(values, *circuit.backward(values))
    by_name = {
        alias: v
        for k in range(6, -1, -1)
        for v in circuit.moving
        for alias in [names_for(names[v])[k]]
    }
    if unknown := [name for name in answers if name not in by_name] or not answers:
        raise ValueError(
            f"check takes adjoints by node name, from {listed((names[v] for v in circuit.moving), 40)}; "
            f"got {listed(unknown) if answers else 'none'}."
        )
    given = {
        by_name[k]: value for k, value in answers.items() if value is not None and value is not ...
    }
    waiting = [name for name in answers if by_name[name] not in given]
    known: Values = {}
    slips: list[Slip] = []
    marks: dict[str, list[str]] = {
        "Right": [],
        "Wrong only by inheritance": [],
        "Not answered yet": waiting,
    }
    for v in [v for v in reversed(names) if v in given]:
        try:
            got = floats(given[v])
        except Fault:
            raise TypeError(
                f"The adjoint of {names[v]} must be numbers; got {given[v]!r:.60}."
            ) from None
        adjoints, shares = circuit.backward(values, known)
        at = Pass(values, adjoints | known, shares)
        if got.size == 1 < values[v].size:  # one number may stand for entries that are all equal
            got = got.item() + np.zeros(shapes[v]) if np.ptp(true.adjoints[v]) == 0 else got
        if slip := _misshapen(circuit, v, got, at, shapes):
            slips.append(slip)
            continue
        got = got.reshape(values[v].shape)
        tolerance = TYPED_TOLERANCE if np.array_equal(got, got.round(6)) else TOLERANCE
        if _is_close(v, got - true.adjoints[v], true, tolerance):
            marks["Right"].append(names[v])
        elif _is_close(v, got - adjoints[v], at, tolerance):
            marks["Wrong only by inheritance"].append(names[v])
        elif v is circuit.output:
            slips.append(Slip(f"The adjoint of {names[v]} itself is 1: that is the seed.", []))
        else:
            (slip,) = locate(circuit, [Trial(at, {v: got - adjoints[v]})], [v], [], known)
            rule = " + ".join(rules.rule(edge, names) for edge in circuit.uses(v))
            sentence = (
                slip.sentence
                or f"It should be {rule}, and you have {glimpse(got.reshape(shapes[v]))}."
            )
            slips.append(Slip(f"adj({names[v]}) is wrong. {sentence}", slip.edges))
        known[v] = got
    report = (
        _report(circuit, slips, shapes)
        if slips
        else Report(not waiting, praise="Every adjoint is right.")
    )
    if waiting and not slips:
        report.mistakes = [
            f"Still to do: {listed(marks.pop('Not answered yet'))}." if given else UNANSWERED
        ]
    report.notes += [f"{mark}: {listed(which, 40)}." for mark, which in marks.items() if which]
    return report
