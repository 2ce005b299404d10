"""Work out how a learner's function wants to be called, by trying the usual ways."""

import contextlib
import inspect
import itertools
import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ...arguments import listed
from ...autodiff.report import UNANSWERED, Fault
from .answers import AIMS, Aim, Answer, Layout, Picks, Problem, Slot, parts_of
from .probes import Judge, random_problem

CLOSE = 1e-3  # enough to tell a reading by; the probes then look harder
MOST_ORDERS, MOST_READINGS = 150, 3
TRIAL_SHAPES = (7, 5), (9, 3)  # all sizes differ; the second suits the exam data's, if hard-coded
# Names only say what to try first.
_NAMES = {
    "X": r"_?(t?x|features?|inputs?|data|design|samples)",
    "y": r"_?(y|labels?|targets?|classes)",
    "b": r"_?(b|bias|intercept)(_|$)",
    "theta": r"_?(t?heta|w|weights?|beta|coef+(icient)?s?|params?|parameters|θ)",
    "m": r"_?(m|n|rows|count|size|(n|num)_?(rows|samples|examples|train)|m_train)$",
    "rate": r"_?(alpha|lr|eta|(learning_?)?rate|step)",
    # Some call it by the names of a rate.
    "lambda_": r"_?(la?m|.*(lamb|decay)|l2|l$|reg|λ|penal|k$|alpha|learning_?rate)",
}
_PREDICTIONS = re.compile(r"h|hx|y_?(hat|pred)|pred(iction)?s?|probs?")  # may stand in for theta
_REQUIRED = ["theta", "X", "y", "lambda_", "b", "m", "n"]
_VECTORS = ["flat", "column", "row"]
# Ng's deep learning labs. Code for it may happen to be right on flat arrays, and wrong on its own.
DEEP_LEARNING = Layout("column", "row", across=True)
_FLAGS = [[False, True]] * 4
LAYOUTS = [
    layout
    for layout in map(
        Layout._make, itertools.product(_VECTORS, _VECTORS, *_FLAGS, ["first", "last", "keyed"])
    )
    if not (layout.matrix and ("flat" in layout[:2] or layout.intercept != "first"))
]
LAYOUTS.sort(key=lambda layout: sum(map(operator.ne, layout, Layout())))
LAYOUTS.sort(key=lambda layout: (layout.signed, layout not in (Layout(), DEEP_LEARNING)))


def outside_values(function: Callable[..., Any]) -> dict[Slot, Any]:
    """The numbers and arrays that it reads from its module, or from its object."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return {}
    names, owner = function.__code__.co_names, getattr(function, "__self__", None)
    found = {
        Slot(k, "global"): v for k, v in getattr(function, "__globals__", {}).items() if k in names
    }
    found = {slot: v for slot, v in found.items() if v is not None}
    if hasattr(owner, "__dict__"):
        found = {slot: v for slot, v in found.items() if not hasattr(owner, slot.name)}
        found |= {Slot(k, "attribute"): getattr(owner, k) for k in names if hasattr(owner, k)}
    return {
        slot: v for slot, v in found.items() if v is None or isinstance(v, int | float | np.ndarray)
    }


def _hints(name: str) -> list[str]:
    name = name.removeprefix("my")
    return [role for role, pattern in _NAMES.items() if re.match(pattern, name, re.IGNORECASE)]


def is_named_lambda(slot: Slot) -> bool:
    return _hints(slot.name) == ["lambda_"]


def _options(function: Callable[..., Any], strict: bool) -> dict[Slot, list[str | None]]:
    """Each slot's possible roles, the likeliest first. None leaves it as it is."""
    options: dict[Slot, list[str | None]] = {}
    parameters = inspect.signature(function).parameters.values()
    for p in parameters:
        slot = Slot(
            p.name,
            "keyword" if p.kind == p.KEYWORD_ONLY or p.default is not p.empty else "positional",
        )
        if p.kind == p.VAR_POSITIONAL:  # SciPy's style
            named = sum(roles[0] != "lambda_" for roles in options.values())
            options |= {Slot(role, "positional"): [role] for role in _REQUIRED[named:3]}
        elif p.default is False and re.search("grad|deriv|jac", p.name, re.IGNORECASE):
            options[slot] = ["switch"]  # as in return_grad
        elif p.default is not p.empty:
            hints = _hints(p.name)
            could_be_lambda = "rate" in hints or (not hints and type(p.default) in (int, float))
            if could_be_lambda:  # left at a default of 0, a penalty would never be tried
                options[slot] = ["lambda_", None] if p.default == 0 else [None, "lambda_"]
            else:
                options[slot] = [*hints, None]
        elif _PREDICTIONS.fullmatch(p.name):
            options[slot] = ["h"]
        elif p.kind != p.VAR_KEYWORD:
            options[slot] = [*dict.fromkeys(_hints(p.name) + _REQUIRED)]
    for slot, value in {} if strict else outside_values(function).items():
        hints = _hints(slot.name)
        if isinstance(value, np.ndarray) or value is None:
            options[slot] = [None, *dict.fromkeys(hints + _REQUIRED[:3])]
        elif "b" in hints and slot.kind == "attribute":
            options[slot] = ["b"]
        elif hints[:1] in (["lambda_"], ["b"]):
            options[slot] = [*hints, None]
        elif type(value) is int and value > 1:
            options[slot] = (
                ["m", "n", "features", None] if "m" in hints else [None, "m", "n", "features"]
            )
    return options


def _orders(function: Callable[..., Any], strict: bool) -> list[tuple[int, dict[Slot, str]]]:
    """Ways to give the slots their roles, each with the number of names that it goes against."""
    options, orders = _options(function, strict), []
    for roles in itertools.islice(itertools.product(*options.values()), 200_000):
        is_whole = "X" in roles and "y" in roles and ("theta" in roles or "h" in roles)
        if is_whole and all(roles.count(role) < 2 for role in _REQUIRED[:5]):
            chosen = {slot: role for slot, role in zip(options, roles, strict=True) if role}
            hinted = (
                (_hints(slot.name), role) for slot, role in chosen.items() if slot.kind != "global"
            )
            orders.append(
                (sum(bool(hints) and role not in hints for hints, role in hinted), chosen)
            )
    return sorted(orders, key=lambda order: order[0])[:MOST_ORDERS]


def _picks(result: Any, n: int) -> Iterator[Picks]:
    """Where the gradient and the cost could be, by their sizes."""
    keys, parts = zip(*parts_of(result), strict=True)
    sizes = [np.size(part) if np.asarray(part).dtype.kind in "fiub" else 0 for part in parts]
    scalars = [i for i, size in enumerate(sizes) if size == 1]
    for i in (i for i, size in enumerate(sizes) if size == n and n in np.shape(parts[i])):
        yield from (Picks((i,), cost) for cost in scalars or [None])  # type: ignore[list-item]
    for i in (i for i, size in enumerate(sizes) if size == n - 1):
        for bias in sorted(scalars, key=lambda j: (not _hints(keys[j][1:]), abs(j - i), j < i)):
            yield Picks((bias, i), next((j for j in scalars if j != bias), None))
    if len(scalars) == n:
        yield Picks()


def _candidates(
    function: Callable[..., Any],
    problem: Problem,
    layouts: list[Layout],
    cost_only: bool,
    strict: bool,
) -> Iterator[Answer]:
    """The readings that run and give results of the right sizes. Names are defied only at need."""
    found = False
    for _, orders in itertools.groupby(_orders(function, strict), key=lambda order: order[0]):
        for (_, roles), layout in itertools.product(orders, layouts):
            answer = Answer(function, roles, layout)
            with contextlib.suppress(Fault, ValueError):
                result = answer.call(problem)
                options = list(_picks(result, len(problem.theta)))
                if cost_only:
                    options = [picks for picks in options if picks.cost is not None]
                    options += [Picks(cost=0)] if np.size(next(parts_of(result))[1]) == 1 else []
                found |= bool(options)
                yield from (replace(answer, picks=picks) for picks in options)
        if found:
            return


def read(
    function: Callable[..., Any],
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
    layouts = sorted(LAYOUTS[: 1 if strict else None], key=lambda it: not like or it != like.layout)
    for shape in TRIAL_SHAPES:
        problem = random_problem(np.random.default_rng(0), *shape, 0.0)
        right, scored = np.append(*judge.expected(problem)), dict[bytes, tuple[float, Answer]]()
        for answer in _candidates(function, problem, layouts, cost_only, strict):
            with contextlib.suppress(Fault):
                has_cost = answer.picks.cost is not None
                cost = answer.cost(problem) if has_cost else np.nan
                got = np.append(cost, right[1:] * np.nan if cost_only else answer.gradient(problem))
                scales = [[aim.scale(len(problem.y))] for aim in AIMS[: 1 if strict else None]]
                agree = np.isclose(got / scales, right, CLOSE, CLOSE / 10)
                of_cost, of_gradient = agree[:, 0].any(), agree[:, 1:].mean(axis=1).max()
                settled = of_cost or not has_cost or answer.layout == DEEP_LEARNING
                if of_cost if cost_only else of_gradient == 1 and settled:
                    return [answer]
                scored.setdefault(
                    got.round(9).tobytes(), (2 * round(of_gradient) + of_cost, answer)
                )
        if scored:
            best = max(score for score, _ in scored.values())
            return [answer for score, answer in scored.values() if score == best][:MOST_READINGS]
    return [_plainest(function, problem, strict)]


def _plainest(function: Callable[..., Any], problem: Problem, strict: bool) -> Answer:
    """No reading gives results of the right sizes. Find one that runs, to say what it does give."""
    orders, reason = _orders(function, strict), ""
    for (_, roles), layout in itertools.product(orders[:1], LAYOUTS[: 1 if strict else None]):
        answer = Answer(function, roles, layout)
        try:
            sizes = [np.size(part) for _, part in parts_of(answer.call(problem))]
            return replace(answer, picks=Picks((int(np.argmax(sizes)),)) if sizes[1:] else Picks())
        except Fault as fault:
            reason = reason or str(fault)
    if reason == UNANSWERED or "returns None" in reason:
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
    roles, layout, notes = answer.roles, answer.layout, []
    words = {
        "theta": "the weights",
        "X": "the features",
        "y": "the labels",
        "b": "the intercept",
        "lambda_": "λ",
        "switch": "True",
        "h": "the probabilities",
    }
    words |= {
        "m": "the number of rows",
        "n": "the number of parameters",
        "features": "the number of features",
    }
    if list(roles.values()) != _REQUIRED[: len(roles)] or any(
        slot.kind in ("global", "attribute") for slot in roles
    ):
        where = {"global": "the global ", "attribute": "self."}
        said = (
            f"{where.get(s.kind, '')}{s.name} as {words.get(role, 'a rate of 1')}"
            for s, role in roles.items()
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
        "np.matrix": layout.matrix,
        "the intercept last": layout.intercept == "last",
        "a dict of w and b": layout.intercept == "keyed",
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
