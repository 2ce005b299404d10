"""What a pickled estimator holds, and how older formats are read.

Format 2 is a dict of arrays and plain values, so the code can change without breaking it.
"""

import sys
import types
from dataclasses import fields
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from ..backend.capture import loss_formula
from ..backend.formula import Formula, Y, Z, formula
from ..solver.solve import Solution
from .design import Design
from .evidence import Evidence
from .fit import Fit

FORMAT = 2
_PARTS = {"design": Design, "solution": Solution, "figures": Evidence}
_OPS = {name: op for name, op in vars(pt).items() if isinstance(op, Elemwise)}


def to_plain(fit: Fit) -> dict[str, Any]:
    """It holds the summary's figures, and never the user's rows."""
    if fit.figures is not None:
        fit.evidence()
    parts = {name: dict(vars(part)) for name in _PARTS if (part := getattr(fit, name))}
    return vars(fit) | parts | {"format": FORMAT, "loss": _steps(fit.loss)}


def from_plain(stored: Any) -> Fit:
    plain = dict(stored) if isinstance(stored, dict) else _from_format_1(vars(stored))
    if plain["format"] > FORMAT:
        raise ValueError("This fit was stored by a later release of theano_logreg. Upgrade it.")
    parts = {name: _make(kind, plain[name]) for name, kind in _PARTS.items() if plain[name]}
    return _make(Fit, plain | parts | {"loss": _formula(plain["loss"])})


def _make(kind: Any, values: dict[str, Any]) -> Any:
    return kind(**{f.name: values[f.name] for f in fields(kind) if f.name in values})


def _steps(loss: Formula) -> list[tuple[Any, ...]]:
    """The loss as it was traced, since the function may read a global that has changed.

    A step is an operation's name and its operands: a constant, or a position among z, y and the
    steps. A user's own Op has no name in PyTensor, and is stored as itself.
    """
    names = {op: name for name, op in _OPS.items()}
    positions = {Z: 0, Y: 1}
    steps = []
    for node in toposort([loss.written]):
        operands = [
            np.array(v.data) if isinstance(v, Constant) else positions[v] for v in node.inputs
        ]
        is_cast = type(node.op.scalar_op).__name__ == "Cast"
        steps.append((node.outputs[0].dtype if is_cast else names.get(node.op, node.op), *operands))
        positions[node.outputs[0]] = len(positions)
    return steps


def _formula(steps: list[tuple[Any, ...]]) -> Formula:
    made = [Z, Y]
    for op, *operands in steps:
        inputs = [made[v] if isinstance(v, int) else pt.constant(v) for v in operands]
        is_cast = isinstance(op, str) and op not in _OPS
        made.append(inputs[0].astype(op) if is_cast else _OPS.get(op, op)(*inputs))
    return formula(made[-1])


# Format 1, of release 0.1.0, pickled the objects themselves. Python finds their classes by name:
# Fit, Design and Evidence must stay where they are, and this stands in for the one that moved.
_moved = sys.modules[f"{__package__}.solve"] = types.ModuleType(f"{__package__}.solve")
_moved.Solution = types.SimpleNamespace  # type: ignore[attr-defined]


def _from_format_1(old: dict[str, Any]) -> dict[str, Any]:
    figures = vars(old["gathered"]) if isinstance(old["gathered"], Evidence) else {}
    return old | {
        "format": FORMAT,
        "design": vars(old["design"]),
        "solution": vars(old["solution"]),
        "figures": figures or None,
        "std_err": figures.get("std_err"),
        "standardise": False,
        "loss": _steps(loss_formula(old["loss"])),
    }
