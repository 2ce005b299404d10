"""Work out how a learner's function wants to be called, by trying the usual ways."""

import contextlib
import inspect
import itertools
import operator
import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...arguments import Function, listed
from ...autodiff.report import NO_RETURN, UNANSWERED, Fault
from .answers import AIMS, Aim, Answer, Layout, Parts, Picks, Problem
from .probes import Judge, random_problem
from .roles import ROLES, USUAL, Roles, hints, orders, outside_values

CLOSE = 1e-3  # enough to tell a reading by; the probes then look harder
MOST_READINGS = 4  # to look for the mistakes under
MOST_TRIES = 2500  # among equally likely orders: every layout of six, in a third of a second
TRIAL_SHAPES = (7, 5), (9, 3)  # all sizes differ; the second suits the exam data's, if hard-coded
_ONE_EXAMPLE = re.compile(r"x|x_?[inkt]|row|sample|example|instance|\w*_vec(tor)?")
# Ng's deep learning labs. Code for it may happen to be right on flat arrays, and wrong on its own.
DEEP_LEARNING = Layout("column", "row", across=True)


def _is_usual(it: Layout) -> bool:
    is_flat = it.y == "flat" and not it.across
    if it.form == "np.matrix":
        return "flat" not in it[:2] and it.intercept == "first" and not it.one_row
    if it.form != "arrays":
        return is_flat and it.theta == "flat" and not (it.one_row and it.form == "pandas")
    return (is_flat or not it.one_row) and not (it.bare and it.intercept in ("dict", "tuple"))


_VECTORS = ["flat", "column", "row"]
_FLAG = [False, True]
_FORMS = ["arrays", "np.matrix", "lists", "pandas"]
_PLACES = ["first", "last", "dict", "tuple"]
_EVERY = itertools.product(_VECTORS, _VECTORS, _FLAG, _FLAG, _FORMS, _FLAG, _PLACES, _FLAG)
LAYOUTS = list(filter(_is_usual, map(Layout._make, _EVERY)))
LAYOUTS.sort(key=lambda it: sum(map(operator.ne, it, Layout(), strict=True)))
LAYOUTS.sort(key=lambda it: (it.one_row, it.signed, it not in (Layout(), DEEP_LEARNING)))


def _suits(layout: Layout, roles: Roles) -> bool:
    """Code for all the rows that forgets to sum them is right for one. Only its names can tell."""
    if "b" in roles.values() and (layout.bare or layout.intercept != "first"):
        return False
    names = (slot.name for slot, role in roles.items() if role == "X")
    return not layout.one_row or any(map(_ONE_EXAMPLE.fullmatch, names))


def _picks(result: Parts, n: int) -> Iterator[Picks]:
    """Where the gradient and the cost could be, by their sizes."""
    keys, parts = zip(*result, strict=True)
    sizes = [np.size(part) if np.asarray(part).dtype.kind in "fiub" else 0 for part in parts]
    scalars = [i for i, size in enumerate(sizes) if size == 1]
    for i in (i for i, size in enumerate(sizes) if size == n and n in np.shape(parts[i])):
        yield from (Picks((i,), cost) for cost in scalars or [None])  # type: ignore[list-item]
    for i in (i for i, size in enumerate(sizes) if size == n - 1):
        for bias in sorted(scalars, key=lambda j: (not hints(keys[j][1:]), abs(j - i), j < i)):
            yield Picks((bias, i), next((j for j in scalars if j != bias), None))
    if len(scalars) == n:
        yield Picks()


def _candidates(
    function: Function,
    problem: Problem,
    layouts: list[Layout],
    cost_only: bool,
    strict: bool,
) -> Iterator[tuple[Answer, bool]]:
    """The readings that run and give results of the right sizes, each with whether it is likely.

    Once some reading runs, one that defies more names is not, and is tried in one layout only.
    """
    found = False
    for _, equals in itertools.groupby(orders(function, strict), key=lambda order: order[0]):
        is_likely = not found
        pairs = itertools.product(layouts[: None if is_likely else 1], [r for _, r in equals])
        for layout, roles in itertools.islice((p for p in pairs if _suits(*p)), MOST_TRIES):
            answer = Answer(function, roles, layout)
            with contextlib.suppress(Fault, ValueError):
                result = answer.call(problem)
                options = list(_picks(result, len(problem.theta)))
                if cost_only:
                    options = [picks for picks in options if picks.cost is not None]
                    options += [Picks(cost=0)] if np.size(result[0][1]) == 1 else []
                found |= bool(options)
                yield from ((replace(answer, picks=picks), is_likely) for picks in options)


def read(
    function: Function,
    judge: Judge,
    cost_only: bool = False,
    strict: bool = False,
    like: Answer | None = None,
) -> list[Answer]:
    """The reading under which the function is right; or else a few under which it runs.

    `strict` allows only the course's layout and objective. `like` is tried first.
    """
    if not callable(function):
        raise TypeError(f"Expected a function of (theta, X, y); got {type(function).__name__}.")
    if inspect.isfunction(type(function).__call__):  # an object, whose attributes may be weights
        function = function.__call__  # type: ignore[operator]
    layouts = sorted(LAYOUTS[: 1 if strict else None], key=lambda it: not like or it != like.layout)
    for shape in TRIAL_SHAPES:
        problem = random_problem(np.random.default_rng(0), *shape, 0.0)
        right = np.append(*judge.expected(problem))
        scored = dict[bytes, tuple[float, Answer]]()
        for answer, is_likely in _candidates(function, problem, layouts, cost_only, strict):
            with contextlib.suppress(Fault):
                has_cost = answer.picks.cost is not None
                cost = answer.cost(problem) if has_cost else np.nan
                got = np.append(cost, right[1:] * np.nan if cost_only else answer.gradient(problem))
                scales = [[aim.scale(len(problem.y))] for aim in AIMS[: 1 if strict else None]]
                agree = np.isclose(got / scales, right, CLOSE, CLOSE / 10)
                of_cost = agree[:, 0].any()
                of_gradient = agree[:, 1:].mean(axis=1).max()
                settled = of_cost or not has_cost or answer.layout == DEEP_LEARNING
                if of_cost if cost_only else of_gradient == 1 and settled:
                    return [answer if strict or cost_only else _with_own_intercept(answer, judge)]
                if is_likely:
                    score = 2 * round(of_gradient) + int(of_cost)
                    scored.setdefault(got.round(9).tobytes(), (score, answer))
        if scored:
            best = max(score for score, _ in scored.values())
            return [answer for score, answer in scored.values() if score == best][:MOST_READINGS]
    return [_plainest(function, problem, strict)]


def _with_own_intercept(answer: Answer, judge: Judge) -> Answer:
    """Some code adds an intercept only if X lacks a column for it, and spares only that one."""
    if answer.takes_lambda and not aims_of(judge, answer, 1):
        for place in "first", "last":
            other = replace(answer, layout=answer.layout._replace(bare=True, intercept=place))
            if aims_of(judge, other, 1):
                return other
    return answer


def _plainest(function: Function, problem: Problem, strict: bool) -> Answer:
    """No reading gives results of the right sizes. Find one that runs, to say what it does give."""
    first = orders(function, strict)[:1]
    reason = ""
    for (_, roles), layout in itertools.product(first, LAYOUTS[: 1 if strict else None]):
        if layout.one_row:
            break
        answer = Answer(function, roles, layout)
        try:
            sizes = [np.size(part) for _, part in answer.call(problem)]
            return replace(answer, picks=Picks((int(np.argmax(sizes)),)) if sizes[1:] else Picks())
        except Fault as fault:
            reason = reason or str(fault)
    if reason in (UNANSWERED, NO_RETURN):
        raise Fault(reason)
    reason = reason or f"It takes {inspect.signature(function)}, and needs theta, X and y."
    tried = "" if strict else ", in any order or layout of its arguments"
    names = [slot.name for slot in outside_values(function) if slot.kind == "global"]
    reads = f" It reads the global {listed(names)}: use the arguments instead." if names else ""
    raise Fault(f"I could not call it{tried}. {reason}{reads}")


def aims_of(judge: Judge, answer: Answer, part: int) -> list[Aim]:
    """The objectives under which its cost (0) or its gradient (1) is right, penalty included."""
    problem = random_problem(np.random.default_rng(1), 9, 3, 1.7 * answer.takes_lambda)
    with contextlib.suppress(Fault):
        got = answer.gradient(problem) if part else answer.cost(problem)
        right = judge.expected(problem)[part]
        return [aim for aim in AIMS if np.allclose(got / aim.scale(9), right, CLOSE, CLOSE / 10)]
    return []


def describe(answer: Answer) -> list[str]:
    """Which reading was used, unless it is the course's own."""
    roles = answer.roles
    layout = answer.layout
    notes = []
    if list(roles.values()) != USUAL[: len(roles)] or any(
        slot.kind in ("global", "attribute") for slot in roles
    ):
        where = {"global": "the global ", "attribute": "self."}
        said = (
            f"{where.get(s.kind, '')}{s.name} as {ROLES[role].meaning}" for s, role in roles.items()
        )
        notes.append(f"I read {listed(said, longest=None)}.")
    if len(answer.picks.gradient) == 2 and answer.picks.gradient != (0, 1):
        notes.append("I read its result as (dw, db). The course's order is (dj_db, dj_dw).")
    elif answer.picks.cost and answer.picks.gradient == (0,):
        notes.append("I read its result as (gradient, J). The course's order is (J, gradient).")
    ways = [
        f"{what} as a {shape}"
        for what, shape in zip(("the weights", "the labels"), layout[:2], strict=True)
        if shape != "flat"
    ]
    flags = {
        "a column of X for each sample": layout.across,
        "no ones in X": layout.bare,
        layout.form: layout.form != "arrays",
        "the intercept last": layout.intercept == "last",
        f"a {layout.intercept} of w and b": layout.intercept in ("dict", "tuple"),
        "one example at a time": layout.one_row,
    }
    if ways := ways + [way for way, used in flags.items() if used]:
        notes.append(f"It is written for {listed(ways, longest=None)}. {_with_flat_arrays(answer)}")
    return notes


def _with_flat_arrays(answer: Answer) -> str:
    flat = replace(answer, layout=Layout(signed=answer.layout.signed))
    problem = random_problem(np.random.default_rng(0), *TRIAL_SHAPES[0], 1.0 * answer.takes_lambda)
    try:
        flat.gradient(problem) if answer.picks != Picks(cost=0) else flat.cost(problem)
    except Fault as fault:
        if fault.__cause__:
            return f"With the course's flat arrays it would raise {type(fault.__cause__).__name__}."
        return f"With the course's flat arrays: {fault}"
    return "With the course's flat arrays it would run, and give other numbers."
