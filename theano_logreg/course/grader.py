"""The offline grader. Inputs are drawn afresh each time, so remembered answers earn nothing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arguments import Function
from ..autodiff import display
from ..autodiff.report import (
    UNANSWERED,
    Fault,
    explain_exception,
)
from .homework import PARTS


class Mark(NamedTuple):
    points: int
    possible: int
    feedback: str


@dataclass(repr=False)
class Grade:
    """`score` and `possible` are plain integers. `parts` has a `Mark` for each part handed in."""

    parts: dict[str, Mark]

    @property
    def score(self) -> int:
        return sum(mark.points for mark in self.parts.values())

    @property
    def possible(self) -> int:
        return sum(mark.possible for mark in self.parts.values())

    def _rows(self) -> list[list[str]]:
        return [[name, f"{m.points}/{m.possible}", m.feedback] for name, m in self.parts.items()]

    def __repr__(self) -> str:
        rows = [f"{name:<22} {points:>5}  {text}" for name, points, text in self._rows()]
        return "\n".join([*rows, f"Score: {self.score}/{self.possible}"])

    def _repr_html_(self) -> str:
        total = display.paragraph(f"Score: {self.score}/{self.possible}", bold=True)
        return display.html(display.table(["part", "points", "feedback"], self._rows()), total)


def grade(**answers: Function | None) -> Grade:
    """Mark the homework's functions, and explain what is wrong with them.

    Args:
        answers: each function under the name of its part: sigmoid, cost, gradient, predict,
            regularised_cost, regularised_gradient, symbolic_cost, compile_update, backward_rule
            or hessian_vector_product.

    >>> tl.grade(sigmoid=lambda z: 1 / (1 + np.exp(-z))).score
    5
    """
    if set(answers) - set(PARTS) or not answers:
        raise ValueError(
            f"grade takes any of {', '.join(PARTS)}; got {', '.join(answers) or 'none'}."
        )
    marks = {}
    for name, answer in answers.items():
        points, test = PARTS[name]
        try:
            if answer is None:
                raise Fault(UNANSWERED)
            with np.errstate(all="ignore"):
                test(answer, np.random.default_rng())
            marks[name] = Mark(points, points, "Right.")
        except (Exception, SystemExit) as error:
            marks[name] = Mark(0, points, explain_exception(error))
    return Grade(marks)
