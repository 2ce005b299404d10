"""Raw memory for Numba. It compiles sooner than arrays do, and one kernel serves any layout."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from ..arguments import Array
from .vector_math import inline

CACHE_LINE = 64  # bytes


def aligned(length: int) -> Array:
    """Zeros that start on a cache line."""
    room = np.zeros(length + CACHE_LINE // 8)
    skip = -room.ctypes.data % CACHE_LINE // 8
    return room[skip : skip + length]


@intrinsic
def pointer(_: Any, address: Any, dtype: Any) -> Any:
    """The numbers that start at an address."""
    result = numba.types.CPointer(dtype.instance_type)

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(address, dtype), generate


@inline
def at(address: int) -> Any:
    return pointer(address, np.float64)


@intrinsic
def call(_: Any, address: Any, addresses: Any) -> Any:
    """Call the C function at an address with a tuple of pointers, as BLAS takes them."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        values = cgutils.unpack_tuple(builder, arguments[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return numba.void(address, addresses), generate


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Start loading a cache line into L2. Any address will do: it is only a hint."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        line = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [line, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], line), flag(0), flag(2), flag(1)])

    return numba.void(address), generate


@intrinsic
def publish(_: Any, address: Any, number: Any) -> Any:
    """Store an integer. A thread that sees it with `peek` also sees all that was written before."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        place = builder.inttoptr(arguments[0], arguments[1].type.as_pointer())
        builder.store_atomic(arguments[1], place, "release", 8)

    return numba.void(address, number), generate


@intrinsic
def peek(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        place = builder.inttoptr(arguments[0], arguments[0].type.as_pointer())
        return builder.load_atomic(place, "acquire", 8)

    return address(address), generate
