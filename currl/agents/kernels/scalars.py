"""How the kernels are compiled, and the scalar functions that they share."""

import math
from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

f32 = np.float32

# Nothing here allocates, so reference counts are off. Sums may be reordered, but NaN stays NaN.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz"}, "_nrt": False}
_jit: Any = njit  # its stubs lack the options that leave out wrappers, which shorten compiling
inner = _jit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)
# For a function with one caller. LLVM optimises and compiles a callee again at each level above it.
merged = _jit(inline="always", **_OPTIONS)
entry = _jit(cache=True, no_cfunc_wrapper=True, **_OPTIONS)
entry_without_gil = _jit(cache=True, no_cfunc_wrapper=True, nogil=True, **_OPTIONS)
_scalar = _jit(no_cpython_wrapper=True, no_cfunc_wrapper=True, error_model="numpy", fastmath={"contract"})


def _bitcast(_: Any, value: Any) -> Any:
    """The bits of a float32 as an int32, or the reverse."""
    result = types.int32 if value == types.float32 else types.float32
    return result(value), lambda context, builder, _, values: builder.bitcast(
        values[0], context.get_value_type(result)
    )


_reinterpret: Any = intrinsic(_bitcast)


@_scalar
def is_finite(x: Any) -> Any:
    """`math.isfinite` tests x − x, which the compiler turns into zero once it may reorder sums."""
    return _reinterpret(f32(x)) & 0x7F800000 != 0x7F800000


@_scalar
def exp(x: Any) -> Any:
    """Unlike the C library's, this vectorises. It is zero below −40 and level above 80."""
    bounded = f32(80) if x > f32(80) else x
    shifted = bounded * f32(1 / math.log(2)) + f32(3 << 22)  # the low bits now hold the nearest integer
    power = shifted - f32(3 << 22)
    r = bounded - power * f32(0.693359375) - power * f32(math.log(2) - 0.693359375)
    series = f32(1 / 24) + r * (f32(1 / 120) + r * (f32(1 / 720) + r * f32(1 / 5040)))
    series = f32(1) + r * (f32(1) + r * (f32(1 / 2) + r * (f32(1 / 6) + r * series)))
    value = series * _reinterpret(np.int32((_reinterpret(shifted) + 127) << 23))
    return f32(0) if x < f32(-40) else value


@_scalar
def log(x: Any) -> Any:
    """For x ≥ 1: x = 2ᵖ m with m near 1, and log m = 2 artanh((m − 1) / (m + 1))."""
    power = np.int32((_reinterpret(x) - 0x3F3504F3) >> 23)  # the bits of √½
    m = x * _reinterpret(np.int32((127 - power) << 23))
    s = (m - f32(1)) / (m + f32(1))
    q = s * s
    series = f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * (f32(2 / 7) + q * f32(2 / 9))))
    return f32(power) * f32(math.log(2)) + s * series
