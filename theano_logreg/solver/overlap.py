"""Set separated rows aside, a layer at a time, and fit those that are left: the overlap."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arguments import Array
from ..backend.capture import loss_formula
from ..costs import cross_entropy
from .newton import Result
from .objective import Objective
from .rank import along, independent
from .routes import exact_newton, optimum
from .rows import Block, Rows
from .sampling import Sample
from .separation import Layer, one_sided, proves_overlap, separate
from .softmax import Contests


class Overlap(NamedTuple):
    layers: list[Layer]  # no layer's direction moves the rows that are left after it
    objective: Objective  # of the rows that overlap, with only their independent terms
    free: Array  # as columns, the directions that change none of their scores
    result: Result | None  # None if no rows are left


def overlap_of(whole: Objective, sample: Rows) -> Overlap:
    """Large data are searched for separation only in their sample.

    A direction that separates the data leaves the scores of the sample's overlap alone, and so
    those of all the rows that it spans. Any other row must be separated by one of the sample's
    layers, or else it joins the sample.
    """
    rows = whole.rows
    guess = None
    while isinstance(sample, Sample):
        found = _peeled(replace(whole, rows=sample), guess)
        layers, missed = _extended(found, rows)
        guess = found.result.theta if found.result else None
        if missed.any():
            sample = sample.widened(sample.lacks(missed)) or rows
            continue
        if found.result is None:
            return found._replace(layers=layers, objective=replace(found.objective, rows=rows))
        left = rows.only(~np.any([layer.separated for layer in layers], axis=0)) if layers else rows
        rest = replace(found.objective, rows=left)
        return Overlap(layers, rest, found.free, optimum(rest, found.objective.rows, guess))
    return _peeled(whole, guess)


def _extended(found: Overlap, rows: Rows) -> tuple[list[Layer], Array]:
    """A sample's layers over all the rows, and a mask of those that they do not account for."""
    if not found.layers:
        return [], np.zeros(0, bool)
    count = len(found.layers)
    directions = np.column_stack([*(layer.direction for layer in found.layers), found.free])

    def first_move(block: Block) -> list[Array]:
        """For each row: the layer that separates it, `count` if it is missed, or else −1."""
        moves = along(rows, block, directions)
        first = (moves != 0).argmax(axis=1)
        margin = moves[np.arange(len(first)), first] * (2 * block.y - 1) * block.w
        fate = np.where(margin > 0, np.minimum(first, count), np.where(margin < 0, count, -1))
        return [fate.astype(np.int16)]

    fate = np.concatenate(rows.sum_of_pieces(first_move))
    return [
        Layer(fate == k, layer.direction) for k, layer in enumerate(found.layers)
    ], fate == count


def _peeled(whole: Objective, guess: Array | None) -> Overlap:
    left = rows = judged_by(whole)
    rest = whole
    free = np.zeros((whole.size, 0))
    layers = []
    overlap = np.ones(len(rows), bool) if rows.w is None else rows.w > 0
    layer = one_sided(rows, whole.kept) if whole.classes == 1 else None
    while True:
        if layer:
            layers.append(layer)
            overlap = overlap & ~layer.separated
            if not overlap.any():
                nothing = replace(whole, kept=whole.kept[:0])
                return Overlap(layers, nothing, np.eye(rows.n)[:, whole.kept], None)
            left = layer.rest or rows.only(overlap)
            kept, free = independent(left, whole.kept)
            rest = _restricted(whole, left, kept, overlap)
        result = exact_newton(rest, _within(guess, rest.kept, free), may_separate=True)
        if not (layer := _next_layer(left, rest, result)):
            return Overlap(layers, rest, free, result)
        guess = result.theta


def judged_by(objective: Objective) -> Rows:
    """The rows whose margins separation is about."""
    rows, classes = objective.rows, objective.classes
    return rows if classes == 1 else Contests.of(rows, classes)


def _restricted(whole: Objective, left: Rows, kept: Array, overlap: Array) -> Objective:
    if not isinstance(left, Contests):
        return replace(whole, rows=left, kept=kept)
    row, _, other = left.sides(np.flatnonzero(~overlap))
    won = np.zeros((len(whole.rows), whole.classes), bool)
    won[row, other] = True
    return replace(whole, kept=kept, won=won)  # type: ignore[call-arg]


def _next_layer(left: Rows, rest: Objective, result: Result) -> Layer | None:
    if proves_overlap(rest, result):
        return None
    if rest.loss is (logistic := loss_formula(cross_entropy)):
        return separate(left, rest.kept, result)
    # Separation depends on the rows alone, and the search is tuned to the cross-entropy.
    rest = replace(rest, loss=logistic)
    return _next_layer(left, rest, exact_newton(rest, may_separate=True))


def _within(theta: Array | None, kept: Array, null: Array) -> Array | None:
    """θ with only the kept terms, and the same scores. Each null vector has a 1 for another."""
    if theta is None:
        return None
    dropped = theta.copy()
    dropped[kept] = 0
    return theta - null @ (dropped @ null)
