"""Comparisons of 64 voxels at once, whose results are the bits of one int64, for kernels.

Numba's cache misses edits to this file, so delete ``__pycache__`` after changing it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .._runtime.jit import kernel

WORD = 64
helper = kernel(forceinline=True, _nrt=False)  # counting references would cost more than the work


def _load(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(array_type.dtype), WORD)
    return builder.load(builder.bitcast(builder.gep(data, [index]), vector.as_pointer()), align=1)


@intrinsic
def _equal(typing_context: Any, flat: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right = (_load(context, builder, flat, arguments[0], at) for at in arguments[1:])
        return builder.bitcast(builder.icmp_signed("==", left, right), ir.IntType(WORD))

    return types.int64(flat, types.intp, types.intp), generate


@intrinsic
def _positive(typing_context: Any, flat: Any, first: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _load(context, builder, flat, *arguments)
        zeros = ir.Constant(values.type, None)
        return builder.bitcast(builder.icmp_signed(">", values, zeros), ir.IntType(WORD))

    return types.int64(flat, types.intp), generate


@intrinsic
def count_bits(typing_context: Any, bits: Any) -> Any:
    """Return the number of set bits."""
    return types.int64(types.int64), lambda _, builder, __, arguments: builder.ctpop(*arguments)


@helper
def lowest_bit(bits: int) -> int:
    """Return the position of the lowest set bit."""
    return count_bits(~bits & (bits - 1))


@helper
def low_bits(count: int) -> int:
    """Return a word whose lowest ``count`` bits are set."""
    return -1 if count >= WORD else (1 << count) - 1


@helper
def equal_bits(flat: np.ndarray, first: int, second: int) -> int:
    """Set bit i where ``flat[first + i] == flat[second + i]`` and both exist."""
    bits: Any = 0
    if second >= 0 and max(first, second) + WORD <= len(flat):
        bits = _equal(flat, first, second)
    else:
        for lane in range(max(-second, 0), min(len(flat) - max(first, second), WORD)):
            bits |= np.int64(flat[first + lane] == flat[second + lane]) << lane
    return bits


@helper
def positive_bits(flat: np.ndarray, first: int) -> int:
    """Set bit i where ``flat[first + i] > 0``."""
    bits: Any = 0
    if first + WORD <= len(flat):
        bits = _positive(flat, first)
    else:
        for lane in range(len(flat) - first):
            bits |= np.int64(flat[first + lane] > 0) << lane
    return bits
