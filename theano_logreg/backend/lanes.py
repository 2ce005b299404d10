"""Divide the rows of a compiled loop among threads.

Each thread, or lane, takes every step on its own rows and keeps its own copy of the state. Lanes
meet only to pool a sum over the rows. They add the parts in one order, so their copies stay equal.
"""

import functools
from typing import Any

import numpy as np
from numba.core.types import CPointer
from pytensor.graph import Variable

from ..arguments import Array
from .loop import Loop
from .pointers import CACHE_LINE, aligned, at, peek, prefetch, publish
from .rewrites import op_class
from .vector_math import inline

MOST_LANES = 4  # with more, some would share a core or get a slower one, and hold the others up
LANE_BYTES = 2**17  # on less, a lane's step takes little longer than a meeting
PATIENCE = 2**22  # looks at a lane that is late, or about 2 ms: it has lost its core


def lane_count(loop: Loop, threads: int) -> int:
    """It is 1 if anything but a sum takes one row together with another."""
    sizes = [size for shape in loop.shapes.values() for size in shape if size != loop.rows]
    count = min(threads, MOST_LANES, loop.offsets[-1] // LANE_BYTES)
    count = min(count, loop.rows // (max(sizes, default=1) + 1))  # the rows stay the longest axis
    if count < 2 or any(loop.rows in view.shape for view in loop.state):
        return 1
    for node in loop.nodes:
        axes = [loop.shapes[v].count(loop.rows) for v in node.inputs + node.outputs]
        name = op_class(node.outputs[0])
        mixes = "Subtensor" in name or (name == "Max" and not axes[-1])
        if max(axes) > 1 or (mixes and any(axes)):
            return 1
    return count


def share(
    loop: Loop, values: dict[Variable, Any], lane: int, count: int
) -> tuple[Loop, dict[Variable, Any]]:
    """A lane's loop, and its rows of the values."""
    if count == 1:
        return loop, values
    own = slice(loop.rows * lane // count, loop.rows * (lane + 1) // count)
    cut = {
        v: values[v][(slice(None),) * shape.index(loop.rows) + (own,)]
        for v, shape in loop.shapes.items()
        if loop.rows in shape
    }
    return _shorter(loop, own.stop - own.start), values | cut


@functools.lru_cache(maxsize=8)
def _shorter(loop: Loop, rows: int) -> Loop:
    shapes = {
        v: tuple(rows if size == loop.rows else size for size in shape)
        for v, shape in loop.shapes.items()
    }
    return Loop(loop.graph, shapes)


def meeting_place(loop: Loop, count: int) -> tuple[Array, Array]:
    """A board with two slots for each lane, and for each lane the `team` that `pooled` takes."""
    slot = CACHE_LINE * (2 + 8 * loop.longest_sum // CACHE_LINE)
    board = aligned(2 * count * slot // 8)
    rest = count, board.ctypes.data, slot, PATIENCE + loop.offsets[-1], 0
    return board, np.array([(lane, *rest) for lane in range(count)], np.intp)


@inline
def pooled(team: Array, total: CPointer, length: int) -> bool:
    """Replace this lane's part of a sum by the whole. False if another lane is late.

    A slot holds a turn's number, and on the next cache line a part. Turns alternate between a
    lane's two slots, so none is overwritten while it is being read.
    """
    lane, count, board, slot, patience = team[0], team[1], team[2], team[3], team[4]
    if count == 1:
        return True
    team[5] = turn = team[5] + 1
    mine = board + (2 * lane + turn % 2) * slot
    for i in range(length):
        at(mine + CACHE_LINE)[i] = total[i]
    publish(mine, turn)
    for i in range(length):
        total[i] = 0.0
    for other in range(count):
        theirs = board + (2 * other + turn % 2) * slot
        while peek(theirs) != turn:
            patience -= 1
            if patience < 0:
                return False
        for offset in range(0, 8 * length, CACHE_LINE):
            prefetch(theirs + CACHE_LINE + offset)
        for i in range(length):
            total[i] += at(theirs + CACHE_LINE)[i]
    return True
