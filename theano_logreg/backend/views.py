"""How a compiled loop lays its tensors out in memory."""

import functools
from typing import NamedTuple

from pytensor.graph import Variable

type Shape = tuple[int, ...]
LINE = 8  # entries in a cache line


class Buffer(NamedTuple):
    shape: Shape
    dtype: str
    initial: Variable | list[float] | None  # a node's value, or a product's sizes


class View(NamedTuple):
    """Where a tensor's entries are."""

    buffer: int
    shape: Shape
    strides: Shape  # in entries; 0 along an axis that is spread
    offset: str = "0"
    ready: int = 0  # the first stage that may read it


def loop_axes(shape: Shape) -> list[int]:
    """The axes to loop over. The longest is innermost, and contiguous, so that it vectorises."""
    return [axis for axis in sorted(range(len(shape)), key=shape.__getitem__) if shape[axis] > 1]


@functools.lru_cache
def strides_of(shape: Shape) -> Shape:
    """Each line of entries starts on a cache line, so that no vector of them straddles two.

    The gap after a line holds zeros, and must keep them: a product reads to the end of the gap.
    """
    strides = [0] * len(shape)
    stride = 1
    for axis in reversed(loop_axes(shape)):
        strides[axis] = stride
        stride = whole_lines(stride * shape[axis])
    return tuple(strides)


def whole_lines(entries: int) -> int:
    return -(-entries // LINE) * LINE


def extent(shape: Shape) -> int:
    """How many entries lie from the first to the last."""
    return 1 + sum(
        (size - 1) * stride for size, stride in zip(shape, strides_of(shape), strict=True)
    )


def spread(view: View, shape: Shape) -> View:
    return view._replace(shape=shape, strides=(0,) * (len(shape) - len(view.shape)) + view.strides)


def transposed(view: View) -> View:
    return view._replace(shape=view.shape[::-1], strides=view.strides[::-1])


def blas_layout(view: View) -> tuple[int, int]:
    """Whether BLAS should transpose a matrix, and how far apart its contiguous lines are."""
    for flag, turned in ("N", view), ("T", transposed(view)):
        (length, count), (along, across) = turned.shape, turned.strides
        if (along == 1 or length == 1) and (across >= length or count == 1):
            return ord(flag), max(across, length)
    raise NotImplementedError("a product of a matrix that is spread")
