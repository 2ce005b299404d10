"""Raw memory for Numba. It compiles sooner than arrays do, and one kernel serves any layout."""

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.types import CPointer, Type
from numba.extending import intrinsic

from ..arguments import Array
from .vector_math import Intrinsic, Operands, inline

CACHE_LINE = 64  # bytes


def aligned(length: int) -> Array:
    """Zeros that start on a cache line."""
    room = np.zeros(length + CACHE_LINE // 8)
    skip = -room.ctypes.data % CACHE_LINE // 8
    return room[skip : skip + length]


@intrinsic
def pointer(_: object, address: Type, dtype: Type) -> Intrinsic:
    """The numbers that start at an address."""
    result = CPointer(dtype.instance_type)

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Operands
    ) -> ir.Value:
        return builder.inttoptr(arguments[0], context.get_value_type(result))

    return result(address, dtype), generate


@inline
def at(address: int) -> CPointer:
    return pointer(address, np.float64)


@intrinsic
def call(_: object, address: Type, addresses: Type) -> Intrinsic:
    """Call the C function at an address with a tuple of pointers, as BLAS takes them."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Operands
    ) -> None:
        values = cgutils.unpack_tuple(builder, arguments[1])
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        builder.call(builder.inttoptr(arguments[0], kind.as_pointer()), values)

    return numba.void(address, addresses), generate


@intrinsic
def prefetch(_: object, address: Type) -> Intrinsic:
    """Start loading a cache line into L2. Any address will do: it is only a hint."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Operands
    ) -> None:
        line = ir.IntType(8).as_pointer()
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [line, flag, flag, flag])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], line), flag(0), flag(2), flag(1)])

    return numba.void(address), generate


@intrinsic
def publish(_: object, address: Type, number: Type) -> Intrinsic:
    """Store an integer. A thread that sees it with `peek` also sees all that was written before."""

    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Operands
    ) -> None:
        place = builder.inttoptr(arguments[0], arguments[1].type.as_pointer())
        builder.store_atomic(arguments[1], place, "release", 8)

    return numba.void(address, number), generate


@intrinsic
def peek(_: object, address: Type) -> Intrinsic:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, _: object, arguments: Operands
    ) -> ir.Value:
        place = builder.inttoptr(arguments[0], arguments[0].type.as_pointer())
        return builder.load_atomic(place, "acquire", 8)

    return address(address), generate
