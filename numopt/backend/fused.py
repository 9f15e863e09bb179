"""GPU kernels written in Python: a body computes one element, and a thread runs each.

A body is plain Python on flat arrays, in the subset that `cupyx.jit` compiles.
"""

import math
import os
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from numopt.backend.arrays import Array, namespace

Body = Callable[[Any, Array, Array, Array, Array], None]  # of an index and four arrays

THREADS = 256


def is_wanted() -> bool:
    """Whether vector updates should use a fused kernel."""
    return os.environ.get("NUMOPT_FUSED") == "1"


def launch(body: Body, count: int, *arrays: Array) -> None:
    """``body(i, *arrays)`` for each i below `count`. Those that it writes must be contiguous.

    Parameters
    ----------
    body : callable
        Computes element i, from i and four flat arrays.
    count : int
    *arrays : Array
        Up to four; the last one fills the places that are left. Any other may be a NumPy scalar,
        which reaches the device as an argument of the kernel.
    """
    flat = [a if isinstance(a, np.generic) else namespace(a).reshape(a, (-1,)) for a in arrays]
    flat += [flat[-1]] * (4 - len(flat))
    if count:
        kernel_of(body)((math.ceil(count / THREADS),), (THREADS,), (np.int64(count), *flat))


@cache
def kernel_of(body: Body) -> Any:
    """The CuPy kernel that gives each thread its index."""
    from cupyx import jit

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # it calls itself experimental
        on_device = jit.rawkernel(device=True)(body)

        @jit.rawkernel()
        def kernel(count: int, a: Array, b: Array, c: Array, d: Array) -> None:
            i = np.int64(jit.blockIdx.x) * THREADS + np.int64(jit.threadIdx.x)  # both are unsigned
            if i < count:
                on_device(i, a, b, c, d)

    return kernel


def axpy_body(i: int, a: float, x: Array, y: Array, out: Array) -> None:
    """out = a·x + y, in one pass over memory in place of two."""
    out[i] = a * x[i] + y[i]
