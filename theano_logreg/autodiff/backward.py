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

from ..arguments import Function, listed
from ..costs import Tensor
from .circuit import Circuit, Values
from .equations import Trial
from .graphs import op_name, operands
from .locate import Slip, locate
from .marking import TOLERANCE, is_close, misshapen, names_for, report_on
from .report import (
    NO_RETURN,
    UNANSWERED,
    Fault,
    Report,
    explain_exception,
    learners_line,
    returned_array,
)
from .suspects import Pass

MOST_NODES = 200
SINGLE_TOLERANCE = 1e-4  # for float32
NUDGE = 1e-7  # takes the given point off any kink, where right answers may differ
WANDER = 0.3, 1.0  # how far the other points are from it, as a share of each parameter's size
MIRRORED = 4  # this point has the signs reversed, to switch off a ReLU that was always on
SATURATED = 5  # beyond this, erf rounds to 1, and a float32 tanh soon does
MOST_POINTS, ENTRIES = 12, 400_000  # a graph too large for so many entries gets fewer points


def check_backward(
    backward: Function,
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
    >>> H = pt.tanh(U)
    >>> H.name = "H"
    >>> tl.check_backward(lambda U: 2 * np.tanh(U), pt.sum(H**2), {U: [1, 2, 3]}, [U]).mistakes
    ["The adjoint of U lacks tanh's slope, 1 − H²."]
    """
    circuit = Circuit(cost, inputs, wrt, MOST_NODES)
    positional, keywords = _binding(backward, circuit, inputs)
    received = [v for v in circuit.given if v in (*positional, *keywords.values())]
    given = circuit.given | {v: np.asarray(x) for v, x in inputs.items() if v not in circuit.given}

    def ask(point: Values) -> Values:
        values = {v: np.array(x)[()] for v, x in (given | point).items()}
        by_name = {name: values[v] for name, v in keywords.items()}
        with warnings.catch_warnings(action="ignore"):
            return _gradients(backward(*map(values.get, positional), **by_name), circuit)

    trials = list[Trial]()
    wrong = set()
    for point, at in _points(circuit, [v for v in circuit.wrt if v in received]):
        try:
            theirs = ask(point)
        except (Exception, SystemExit) as error:
            return _failed_call(circuit, error)
        if slips := [s for v, got in theirs.items() if (s := misshapen(circuit, v, got, at))]:
            return report_on(circuit, slips)
        if broken := [v for v, got in theirs.items() if not np.isfinite(got).all()]:
            if trials and _saturates(circuit, at):  # a naive exp may, at a point of our choosing
                continue
            where = " at some points where the true one is finite" if trials else ""
            text = "The gradient of {} has NaN or infinity in it{}."
            slips = [Slip(text.format(circuit.names[v], where), circuit.uses(v)) for v in broken]
            return report_on(circuit, slips)
        single = any("float32" in (got.dtype, v.dtype) for v, got in theirs.items())
        errors = {v: got.reshape(at.values[v].shape) - at.adjoints[v] for v, got in theirs.items()}
        tolerance = SINGLE_TOLERANCE if single else TOLERANCE
        wrong |= {v for v, error in errors.items() if not is_close(v, error, at, tolerance)}
        trials.append(Trial(at, errors))
    if not wrong:
        fixed = [v for v in received if v not in circuit.wrt]
        unused = [slip for v in fixed if (slip := _left_out(circuit, v, trials[-1].at, ask))]
        return report_on(circuit, unused) if unused else Report()
    order = [v for v in dict.fromkeys(edge.source for edge in circuit.edges) if v in wrong]
    right = [v for v in circuit.wrt if v not in wrong]
    slips = list(_swaps(circuit, trials[0], order)) or locate(circuit, trials, order, right)
    report = report_on(circuit, slips)
    for verdict, group in ("Wrong", order), ("Right", right):
        report.notes += [f"{verdict}: {listed(circuit.names[v] for v in group)}."] if group else []
    return report


def _left_out(
    circuit: Circuit, v: Tensor, at: Pass, ask: Callable[[Values], Values]
) -> Slip | None:
    """An input such as λ that is all ones, or all zeros, hides that the answer never uses it."""
    value = circuit.given[v]
    if value.dtype.kind != "f" or set(np.unique(value)) not in ({0}, {1}):
        return None
    point = {w: at.values[w] for w in circuit.wrt}
    others = [point | {v: value + 1}, point | {v: 1 - value}]
    try:
        answers = [ask(each) for each in (point, *others)]
        moved = circuit.backward(circuit.values(others[0]))[0]
    except Exception:  # the answer does look at the input, or the graph takes no other value
        return None
    for w, gradient in answers[0].items():
        is_deaf = all(np.array_equal(gradient, answer[w]) for answer in answers[1:])
        change = moved[w] - at.adjoints[w]
        if is_deaf and np.isfinite(change).all() and not is_close(w, change, at, SINGLE_TOLERANCE):
            name, of = circuit.names[v], circuit.names[w]
            sentence = (
                f"The gradient of {of} depends on {name}, but yours does not: it is right only "
                f"because {name} is {value.flat[0]:g} here."
            )
            edges = [edge for edge in circuit.edges if v in operands(edge.node)]
            return Slip(sentence, edges)
    return None


def _saturates(circuit: Circuit, at: Pass) -> bool:
    steep = (e for e in circuit.edges if re.search("Exp|Sigmoid|Soft|Tanh|Erf", op_name(e.node)))
    return any(np.abs(at.values[edge.source]).max() > SATURATED for edge in steep)


def _swaps(circuit: Circuit, trial: Trial, wrong: list[Tensor]) -> Iterator[Slip]:
    names = circuit.names
    at, errors = trial
    for a, b in itertools.combinations(wrong, 2):
        if errors[a].shape == errors[b].shape:
            gap = at.adjoints[b] - at.adjoints[a]
            if gap.any() and np.allclose([errors[a], -errors[b]], gap):
                sentence = f"The gradients of {names[a]} and {names[b]} are swapped."
                yield Slip(sentence, circuit.uses(a) + circuit.uses(b))


def _binding(
    backward: Function, circuit: Circuit, inputs: Mapping[Tensor, ArrayLike]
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
    rng = np.random.default_rng(0)
    found = 0
    size = sum(value.size for value in circuit.values().values())
    for attempt in range(4 * MOST_POINTS):
        point = {}
        for v in movable:
            value = circuit.given[v]
            noise = rng.normal(size=circuit.given[v].shape)
            scale = max(
                np.sqrt(np.mean(value**2)), 1 / np.sqrt(len(value) if value.ndim > 1 else 1)
            )
            if attempt > 2 * MOST_POINTS:  # keep the signs, for the sake of a log or a root
                moved = value * np.exp(WANDER[0] * noise)
            elif attempt == MIRRORED and _is_one_sided(circuit):
                moved = -value + noise * scale * WANDER[0]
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


def _is_one_sided(circuit: Circuit) -> bool:
    """Whether, at the given point, all the entries that meet some kink are on one side of it."""
    values = circuit.values()
    for v in circuit.names:
        if op_name(v) in ("Maximum", "Minimum", "Clip", "Abs"):
            side = values[v] == values[v.owner.inputs[0]]
        elif op_name(v) in ("GT", "GE", "LT", "LE"):
            side = values[v]
        else:
            continue
        if side.all() or not side.any():
            return True
    return False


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
            if np.ndim(result[0]) == 0:
                result = result[1:]
            elif np.ndim(result[-1]) == 0:
                result = result[:-1]
    if isinstance(result, Mapping):
        keys = {v: [k for k in [*names_for(names[v])[::-1], v] if k in result] for v in wrt}
        if missing := [f"d{names[v]}" for v in wrt if not keys[v]]:
            raise Fault(f"Your dict lacks {listed(missing)}. It has {listed(result)}.")
        result = [result[keys[v][0]] for v in wrt]
    elif len(wrt) == 1 and not (isinstance(result, tuple | list) and len(result) == 1):
        result = [result]
    if result is None or np.isscalar(result) or len(result) != len(wrt):
        order = f"Return {len(wrt)} gradients, in this order: {listed(names[v] for v in wrt)}."
        raise Fault(NO_RETURN if result is None else order)
    if any(part is Ellipsis for part in result):
        raise Fault(UNANSWERED)
    single = [getattr(part, "dtype", None) == np.float32 for part in result]
    return {
        v: returned_array(part).astype("f4" if f else "f8")
        for v, part, f in zip(wrt, result, single, strict=True)
    }


def _failed_call(circuit: Circuit, error: BaseException) -> Report:
    """A wrong transpose usually ends in an error, on a line that says whose adjoint it makes."""
    made = re.split(r"\W", learners_line(error))[0]
    for v in circuit.moving:
        if made in names_for(circuit.names[v])[1:] and (uses := circuit.uses(v)):
            near = dict.fromkeys(w for edge in uses for w in (edge.node, *edge.loose.values()))
            sizes = listed(f"{circuit.names[w]} is {circuit.shapes[w]}" for w in near)
            hint = f"An adjoint has the shape of its node: {sizes}."
            return report_on(circuit, [Slip(f"{explain_exception(error)} {hint}", uses)])
    return Report(False, [explain_exception(error)])
