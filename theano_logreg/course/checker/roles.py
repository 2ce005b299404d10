"""The ways by which values can reach a learner's function, and what each might stand for."""

import dis
import inspect
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

MOST_ORDERS = 150
MOST_COMBINATIONS = 200_000  # of roles to sift them from, which takes under a second


class Role(NamedTuple):
    meaning: str
    names: str = "(?!)"  # how its usual names start. They only say what to try first.


_DATA = r"data|batch|examples|train|samples|df|rows"
_INDEX = r"(i|j|idx|index)$"
ROLES = {
    "X": Role("the features", r"t?x|features?|inputs?|data|design|samples"),
    "y": Role("the labels", r"y(?!_?(hat|pred))|labels?|targets?|classes|t$"),
    "h": Role("the probabilities", r"(h|hx|a|y|y_?hat|(y_?)?pred\w*|prob\w*|outputs?)$"),
    "b": Role("the intercept", r"(b|bias|intercept)(_|$)"),
    "theta": Role("the weights", r"t?heta|t$|w|beta|coef|params?|parameters|θ"),
    "m": Role(
        "the number of rows",
        r"(m|n|rows|count|size|(n|num)_?(rows|samples|examples|train)|m_train)$",
    ),
    "n": Role("the number of parameters"),
    "features": Role("the number of features"),
    "rate": Role("a rate of 1", r"alpha|lr|eta|(learning_?)?rate|step"),
    # Some call it by the names of a rate.
    "lambda_": Role("λ", r"la?m|.*(lamb|decay)|l2|l$|reg|λ|penal|k$|alpha|learning_?rate"),
    "settings": Role("a dict that holds λ", r"hyper|config|settings|options|opts"),
    "switch": Role("True"),
    "pair": Role("(X, y)", _DATA),
    "pairs": Role("a list of pairs (x, y)", _DATA),
    "table": Role("rows that end in their labels", _DATA),
    "row": Role("the number of one row, for each in turn", _INDEX),
    "entry": Role("the number of one parameter, for each in turn", _INDEX),
}
USUAL = ["theta", "X", "y", "lambda_", "b", "m", "n"]
_BOTH = {"pair", "pairs", "table"}  # hold the features and the labels


class Slot(NamedTuple):
    name: str
    kind: str  # "positional", "keyword", "global" or "attribute"


type Roles = dict[Slot, str]
type Options = list[str | None]  # the likeliest first; None leaves a slot as it is


def hints(name: str) -> list[str]:
    name = name.removeprefix("_").removeprefix("my")
    return [key for key, role in ROLES.items() if re.match(role.names, name, re.IGNORECASE)]


def _attributes(method: Any, owner: object, seen: set[str]) -> Iterator[str]:
    """What a method reads from `self`, by itself or through other methods."""
    code = method.__code__
    for load, then in itertools.pairwise(dis.get_instructions(code)):
        name = load.argval[-1] if isinstance(load.argval, tuple) and load.argval else load.argval
        is_read = name == code.co_varnames[0] and then.opname == "LOAD_ATTR"
        if is_read and then.argval not in seen:
            seen.add(then.argval)
            inner = inspect.getattr_static(owner, then.argval, None)
            if inspect.isfunction(inner) and inner.__code__.co_argcount:
                yield from _attributes(inner, owner, seen)
            else:
                yield then.argval


def outside_values(function: Callable[..., Any]) -> dict[Slot, Any]:
    """The numbers and arrays that it reads from its module, or from its object."""
    if not (inspect.isfunction(function) or inspect.ismethod(function)):
        return {}
    module, owner = getattr(function, "__globals__", {}), getattr(function, "__self__", None)
    names = (name for name in function.__code__.co_names if module.get(name) is not None)
    found = {Slot(name, "global"): module[name] for name in names}
    if hasattr(owner, "__dict__"):
        own = {
            k: inspect.getattr_static(owner, k, None) for k in _attributes(function, owner, set())
        }
        found = {slot: value for slot, value in found.items() if slot.name not in own}
        found |= {Slot(name, "attribute"): value for name, value in own.items()}
    plain = int | float | np.ndarray | list | dict | None
    return {slot: value for slot, value in found.items() if isinstance(value, plain)}


def _of_parameter(p: inspect.Parameter) -> Options:
    hinted = hints(p.name)
    if p.default is p.empty:
        return [*dict.fromkeys(hinted + USUAL)]
    if p.default is False and re.search("grad|deriv|jac", p.name, re.IGNORECASE):
        return ["switch"]  # as in return_grad
    if "rate" in hinted or (not hinted and type(p.default) in (int, float)):
        # Left at a default of 0, a penalty would never be tried.
        return ["lambda_", None] if p.default == 0 else [None, "lambda_"]
    return [*(role for role in hinted if role not in ("row", "entry")), None]


def _of_outside(slot: Slot, value: Any) -> Options:
    hinted = hints(slot.name)
    if "b" in hinted and slot.kind == "attribute":
        return ["b"]
    if value is None or isinstance(value, np.ndarray | list | dict):
        return [None, *dict.fromkeys(hinted + USUAL[:3])]
    if hinted[:1] in (["lambda_"], ["b"]):
        return [*hinted, None]
    if type(value) is int and value > 1:
        return ["m", "n", "features", None] if "m" in hinted else [None, "m", "n", "features"]
    return [None]


def _options(function: Callable[..., Any], strict: bool) -> dict[Slot, Options]:
    options: dict[Slot, Options] = {}
    for p in inspect.signature(function).parameters.values():
        if p.kind == p.VAR_POSITIONAL:  # SciPy's style, or a decorator's
            missing = USUAL[sum(roles[0] != "lambda_" for roles in options.values()) : 3]
            rest: list[Options] = [[*missing] for _ in missing]
            for i, roles in enumerate([*rest, [None, "lambda_"]] if missing else []):
                options[Slot(f"*{p.name}[{i}]", "positional")] = roles
        elif p.kind != p.VAR_KEYWORD:
            by_name = p.kind == p.KEYWORD_ONLY or p.default is not p.empty
            options[Slot(p.name, "keyword" if by_name else "positional")] = _of_parameter(p)
    outside = {} if strict else outside_values(function)
    return options | {slot: _of_outside(slot, value) for slot, value in outside.items()}


def _is_whole(roles: list[str]) -> bool:
    """Whether they give it the weights or what they predict, and the data, and nothing twice."""
    counted = [part for role in roles for part in (("X", "y") if role in _BOTH else [role])]
    once = [role for role in counted if role not in ("m", "n", "features")]
    has_data = "X" in once and "y" in once
    return has_data and ("theta" in once or "h" in once) and len({*once}) == len(once)


def orders(function: Callable[..., Any], strict: bool) -> list[tuple[float, Roles]]:
    """Ways to give the slots their roles, each with the number of names that it goes against.

    To do without the weights counts as half of one.
    """
    options = _options(function, strict)
    found = []
    hinted = {slot: hints(slot.name) for slot in options if slot.kind != "global"}
    for roles in itertools.islice(itertools.product(*options.values()), MOST_COMBINATIONS):
        chosen = {slot: role for slot, role in zip(options, roles, strict=True) if role}
        if _is_whole(list(chosen.values())):
            defied = sum(role not in (hinted.get(slot) or [role]) for slot, role in chosen.items())
            found.append((defied + ("theta" not in roles) / 2, chosen))
    return sorted(found, key=lambda order: order[0])[:MOST_ORDERS]
