"""Small tools for the compiled loops of the table-keeping teachers."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from currl.splitmix import random_unit


def new_stream(rng: np.random.Generator) -> np.ndarray:
    """The state of `uniform`. Passing `rng` itself into a kernel would cost more than the kernel."""
    return rng.integers(2**64, size=1, dtype=np.uint64)


@njit(inline="always")
def uniform(stream: np.ndarray) -> float:
    return random_unit(stream, 0)


def _prefetch(_context: Any, array: Any, position: Any) -> Any:
    """Start loading `array.flat[position]`, so that a batch waits for all its cache misses at once."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, flag = builder.gep(data, [arguments[1]]), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, flag(0), flag(3), flag(1)])  # for reading, keep cached, data

    return types.void(array, position), generate


prefetch: Any = intrinsic(_prefetch)  # called without the context


def generator_address(rng: np.random.Generator) -> tuple[int, int]:
    """What `next_random` needs in order to draw from `rng`, which the caller must keep alive."""
    interface = rng.bit_generator.ctypes
    return ctypes.c_size_t.from_buffer(interface.next_double).value, interface.state_address


def _next_random(_context: Any, function: Any, state: Any) -> Any:
    """`rng.random()` inside a kernel, through NumPy's C interface."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer = ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.DoubleType(), [pointer]).as_pointer()
        return builder.call(builder.inttoptr(arguments[0], kind), [builder.inttoptr(arguments[1], pointer)])

    return types.float64(function, state), generate


next_random: Any = intrinsic(_next_random)
