"""Scratch memory for the compiled kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from nn.kernels.cpu.registers import Intrinsic
from numopt.backend import Array

CACHE_LINE = 64

inlined = njit(inline="always")  # a call would count references to its arrays


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a loop. It releases the GIL, so that each thread can run its own chunk of images."""
    compiled = partial(njit, function, nogil=True, error_model="numpy")
    try:
        return compiled(cache=True)
    except RuntimeError:  # Numba has found no folder that it can write its cache to
        return compiled(cache=False)


@kernel
def scratch(size: int, like: Array) -> Array:
    """Zeros that start on a cache line, with room for a vector to overhang the end."""
    memory = np.zeros(size + 2 * CACHE_LINE, like.dtype)
    return memory[-np.int64(memory.ctypes.data) % CACHE_LINE // memory.itemsize :]


@kernel
def matrix(rows: int, columns: int, multiple: int, like: Array) -> Array:
    """Scratch with its columns rounded up to a multiple."""
    pitch = -(-columns // multiple) * multiple
    return scratch(rows * pitch, like)[: rows * pitch].reshape(rows, pitch)


@kernel
def pad_image(padded: Array, x: Array, n: int, padding: int, side: int, depth: int) -> None:
    """Copy image n into the middle of one that has `side` pixels of `depth` channels in a row."""
    _, height, width, channels = x.shape
    runs, count = (1, width * depth) if depth == channels else (width, channels)
    for row, run in np.ndindex(height, runs):
        to = ((row + padding) * side + padding + run) * depth
        copy(padded, to, x, ((n * height + row) * width + run) * channels, count)


@intrinsic
def copy(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Intrinsic:
    """``target.flat[to:to + count] = source.flat[start:start + count]``, unchecked.

    Numba's slice assignment costs more than the short runs that are copied here.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into = builder.gep(context.make_array(target)(context, builder, args[0]).data, [args[1]])
        data = builder.gep(context.make_array(source)(context, builder, args[2]).data, [args[3]])
        cgutils.raw_memcpy(builder, into, data, args[4], target.dtype.bitwidth // 8)

    if (target.dtype, target.layout, source.layout) != (source.dtype, "C", "C"):
        raise TypeError(f"cannot copy {source} into {target}")
    return types.void(target, types.intp, source, types.intp, types.intp), generate
