"""Decide whether some direction separates the classes, so that the cost has no finite optimum.

A row's margin is its score, negated where y = 0. The rows are separated if a direction makes
no margin negative and some positive. A yes always comes with that direction, checked on the rows.
A no usually comes with positive weights under which the signed rows sum to zero, which rules one
out. Otherwise it means that a linear programme found none, in float64.
"""

from typing import NamedTuple

import numpy as np

from ..arguments import Array
from ..backend.gram import parts
from .linalg import EPS
from .newton import Result, is_minimum
from .objective import Objective
from .rank import along, independent, without_outliers
from .rows import Block, Rows
from .terms import as_slice

SURE = 8  # a margin; a fit has taken separated rows past it by the time that its cost is flat
LEAVING = 0.1  # a gain in margin from a last step, in which the rows that overlap hardly move
CLEARLY_RIGHT = 1e-3  # a margin; if every row has more, the fit itself is a separating direction

# Margins along a direction, as shares of its size, once each row's largest entry is 1.
NOISE = 1e-11  # what the rounding of a whitened basis can put into one
CLEAR = 1e3 * NOISE  # a row with more is separated
GOOD_GUESS = 1e-6  # if every row has more, no linear programme is needed
FEASIBLE = 1e-10  # the tightest tolerance that HiGHS takes
VIOLATED = 1e-12  # a row so far below 0 joins the programme, since it would soon pass for noise


class Layer(NamedTuple):
    separated: Array  # a mask of the rows
    direction: Array
    rest: Rows | None = None  # the other rows, if they have been copied already


def proves_overlap(objective: Objective, result: Result) -> bool:
    """Whether a fit without a penalty shows that the rows are not separated.

    Each row's slope r has the sign of its class, and Σ r·x is the gradient. Taking h·(x·δ) from
    the slopes, with h the curvature and δ the Newton step, makes that sum exactly zero. If no
    slope loses even half its size, those are the weights that we need.
    """
    if not len(objective.kept):
        return True
    if not is_minimum(objective, result):
        return False
    if objective.classes > 1:  # the last exact step changed no probability by even a small share
        return True
    T = result.root
    theta = result.point
    rows = objective.rows
    delta = T @ (result.gradient @ T)

    # The gradient is a sum with rounding in it, which could hide the pull of a separated row.
    def sizes(block: Block) -> Array:
        pull = np.abs(block.w * objective.by_row(theta, block)[1])
        return np.sum([pull[part] @ np.abs(block.A[part]) for part in parts(block.A)], axis=0)

    doubt = np.abs(T) @ (4 * EPS * rows.sum(sizes) / rows.total @ np.abs(T))

    def failures(block: Block) -> int:
        _, slope, curvature = objective.by_row(theta, block)
        shift = np.concatenate([np.abs(block.A[part]) @ doubt for part in parts(block.A)])
        shift += np.abs(block.A @ delta)
        return int(not (np.abs(curvature) * shift <= np.abs(slope) / 2).all())

    return not rows.sum(failures)


def one_sided(rows: Rows, kept: Array) -> Layer | None:
    """The layer of the rows that a single column or level separates, if there are any.

    That is how real tables are usually separated, and it takes no fit to see.
    """

    references = _references(rows, kept)

    def tally(block: Block) -> Array:
        each = (np.sign(A) for A in (block.A, block.A @ references))
        return np.hstack([[(2 * block.y - 1) @ signs, np.abs(signs).sum(axis=0)] for signs in each])

    agreeing, moved = rows.sum(tally)
    sides = np.where(np.abs(agreeing) == moved, np.sign(agreeing), 0)
    direction = references @ sides[rows.n :]
    direction[kept] += sides[kept]
    return Layer(rows.margins(direction) > 0, direction) if direction.any() else None


def _references(rows: Rows, kept: Array) -> Array:
    """As columns, the directions that each move only the rows of one reference level."""
    usable = [places for places in rows.X.categories if {0, *places} <= {*kept}]
    directions = np.zeros((rows.n, len(usable)))
    for places, direction in zip(usable, directions.T, strict=True):
        direction[places] = -1
        direction[0] = 1 - rows.centre[places - 1].sum()
    return directions


def separate(rows: Rows, kept: Array, result: Result) -> Layer | None:
    """Rows that are separated, as a mask, and a direction that separates them; or None.

    `result` is where a fit of the cross-entropy got to. It only says where to look first.
    """
    margin = rows.margins(theta := result.theta)
    if not (margin <= CLEARLY_RIGHT).any():
        return Layer(margin > 0, theta)
    # Rows that the fit is unsure of almost certainly overlap. If so, any separating direction
    # leaves their scores alone, which leaves few directions and few rows to try.
    leaving = rows.margins(result.step) > LEAVING
    if result.reason == "runaway" and leaving.any():
        theta = result.step
    else:
        leaving = margin > SURE
    _, null = independent(rest := rows.only(~leaving), kept)
    found = _search(rows, null, theta, rescale=True) if null.size else None
    if found and (found.separated == leaving).all():
        return found._replace(rest=rest)
    return found or _search(rows, _whitening(rows, kept), theta, rescale=False)


def _whitening(rows: Rows, kept: Array) -> Array:
    """A basis of all directions, in which the linear programme is well conditioned."""
    R = rows.triangle(lambda block: without_outliers(block.A[:, kept]))
    size = np.linalg.norm(R, axis=0)
    basis = np.zeros((rows.n, len(kept)))
    inverse = np.linalg.inv(R / size)
    inverse[np.abs(inverse) < 100 * EPS * np.abs(inverse).max(axis=0)] = 0
    basis[kept] = inverse / size[:, None] * len(rows) ** 0.5
    return basis


def _search(rows: Rows, basis: Array, theta: Array, rescale: bool) -> Layer | None:
    """Look for a separating direction among the combinations of the columns of `basis`."""
    index, B = _moved(rows, basis)
    if not len(index):
        return None
    if rescale:
        size = np.array([np.median(np.abs(b[b != 0])) if b.any() else 1.0 for b in B.T])
        B, basis = B / size, basis / size
    guess = np.linalg.lstsq(B, rows.margins(theta)[index])[0]
    B /= np.abs(B).max(axis=1, keepdims=True)
    mix = guess if (B @ guess).min() > GOOD_GUESS * np.abs(guess).max() else _linear_programme(B)
    margin = B @ mix
    length = np.abs(mix).sum()
    if margin.min() < -NOISE * length or margin.max() <= CLEAR * length:
        return None
    # The direction is the proof, so check it on the rows themselves.
    direction = basis @ mix
    direction[np.abs(direction) < NOISE * np.abs(basis).max(axis=1) * np.abs(mix).max()] = 0
    if (_moved(rows, direction[:, None])[1] < 0).any():
        return None
    separated = np.zeros(len(rows), bool)
    separated[index[margin > CLEAR * length]] = True
    return Layer(separated, direction)


def _moved(rows: Rows, directions: Array) -> tuple[Array, Array]:
    """The rows whose margins change along some of the directions, and by how much."""

    def of(block: Block) -> list[tuple[Array, Array]]:
        B = along(rows, block, directions) * (2 * block.y - 1)[:, None]
        moves = B.any(axis=1)
        return [(moves, B[moves])]

    moves, B = map(np.concatenate, zip(*rows.sum(of), strict=True))
    return np.arange(len(rows))[as_slice(rows.live())][moves], B


def _linear_programme(B: Array) -> Array:
    """The d in a box with the greatest total margin B·d and none negative.

    It starts from a few rows, and adds those that the answer gets wrong.
    """
    from scipy.optimize import linprog

    batch = 1000 + 10 * B.shape[1]
    active = np.arange(0, len(B), len(B) // batch + 1)
    gain = B.mean(axis=0)
    options = {"primal_feasibility_tolerance": FEASIBLE, "dual_feasibility_tolerance": FEASIBLE}
    while True:
        zeros = np.zeros(len(active))
        answer = linprog(-gain, A_ub=-B[active], b_ub=zeros, bounds=(-1, 1), options=options)
        if not answer.success:  # the bounds are too tight for HiGHS: leave it to Newton
            return np.zeros(B.shape[1])
        margin = B @ answer.x
        margin[active] = 0
        worst = np.argsort(margin)[:batch]
        if margin[worst[0]] >= -VIOLATED:
            return answer.x
        active = np.append(active, worst[margin[worst] < 0])
