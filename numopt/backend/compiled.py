"""Running generated Python for each problem of a batch: by Numba, or on a GPU by `cupyx.jit`."""

import hashlib
import linecache
import math
import os
import re
import threading
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from numopt.backend.arrays import Array, is_numpy
from numopt.backend.fused import THREADS

#: Functions of one number that a source may call, by their names in NumPy or `scipy.special`.
FUNCTIONS = ["exp", "log", "sqrt", "absolute", "expm1", "log1p", "log2", "log10", "exp2", "floor"]
FUNCTIONS += ["sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh"]
FUNCTIONS += ["ceil", "erf", "erfc"]
MOST_KEPT = 64  # kernels; the oldest is forgotten first


class Source(NamedTuple):
    """The statements for problem k, and the names of the arrays that they use."""

    arrays: tuple[str, ...]
    lines: tuple[str, ...]


_kept: dict[tuple[Source, bool], Any] = {}
_lock = threading.Lock()


def run(source: Source, count: int, *arrays: Array) -> None:
    """Execute the source for each k below `count`. On the CPU, other threads may run meanwhile."""
    on_host = is_numpy(arrays[-1])
    with _lock:
        kernel = _kept.get((source, on_host))
        if kernel is None:
            kernel = _kept[source, on_host] = _for_cpu(source) if on_host else _for_gpu(source)
            if len(_kept) > MOST_KEPT:
                del _kept[next(iter(_kept))]
    if on_host:
        kernel(count, *map(np.ascontiguousarray, arrays))
    elif count:
        widths = [np.int64(a.shape[-1]) for a in arrays]
        flat = [a.ravel() for a in arrays]
        kernel((math.ceil(count / THREADS),), (THREADS,), (np.int64(count), *flat, *widths))


def cores() -> int:
    """How many threads to use: one for each core, unless the environment asks for fewer."""
    affinity = getattr(os, "sched_getaffinity", None)
    available = len(affinity(0)) if affinity else os.cpu_count() or 1
    wanted = os.environ.get("NUMBA_NUM_THREADS") or os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(wanted), available)) if wanted.isdigit() else available


def _for_cpu(source: Source) -> Any:
    from numba import njit, types

    from numopt.backend.vector_math import NAMES

    function = _defined(source, ["for k in range(count):"], NAMES)
    rows, table, matrix = (
        types.Array(kind, ndim, "C", readonly=True)
        for kind, ndim in [(types.int64, 1), (types.float64, 1), (types.float64, 2)]
    )
    inputs = [matrix] * (len(source.arrays) - 3)
    signature = types.void(types.int64, rows, table, *inputs, types.float64[:, ::1])
    return njit(signature, nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)


def _for_gpu(source: Source) -> Any:
    from cupyx import jit

    head = [f"k = integer(jit.blockIdx.x) * {THREADS} + integer(jit.threadIdx.x)", "if k < count:"]
    # Flat arrays need none of the C++ library's tuples, so a[i, j] becomes a[i * a_width + j].
    lines = (re.sub(r"(\w+)\[(\w+), ", r"\1[\2 * \1_width + ", line) for line in source.lines)
    source = Source((*source.arrays, *(f"{a}_width" for a in source.arrays)), tuple(lines))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # It calls itself experimental.
        # In CuPy's default mode, a literal would have single precision.
        return jit.rawkernel(mode="numpy")(_defined(source, head, _gpu_names()))


@cache
def _gpu_names() -> dict[str, Any]:
    import cupy
    from cupyx import jit
    from cupyx.scipy import special

    names = [*FUNCTIONS, "maximum", "minimum", "hypot", "arctan2"]
    found = {name: getattr(cupy, name, None) or getattr(special, name) for name in names}
    for function in select, accumulate, times, over:
        found[function.__name__] = jit.rawkernel(mode="numpy", device=True)(function)
    return found | {"jit": jit, "integer": np.int64}


def _defined(source: Source, head: list[str], names: dict[str, Any]) -> Callable[..., None]:
    lines = [f"def kernel(count, {', '.join(source.arrays)}):", *(f"    {line}" for line in head)]
    text = "\n".join(lines + [f"        {line}" for line in source.lines]) + "\n"
    # `cupyx.jit` reads the text of a function, which `inspect` finds in this cache.
    file = f"<kernel {hashlib.sha256(text.encode()).hexdigest()[:16]}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names = names | {"__name__": __name__}
    exec(compile(text, file, "exec"), names)
    return names["kernel"]


def select(condition: bool, a: float, b: float) -> float:
    return a if condition else b


def accumulate(total: float, a: float, b: float) -> float:
    return total + a * b


def times(a: float, b: float) -> float:
    """A product in which zero wins over infinity and NaN."""
    return 0.0 if a == 0.0 or b == 0.0 else a * b


def over(a: float, b: float) -> float:
    """A quotient that is zero wherever its numerator is."""
    return 0.0 if a == 0.0 else a / b
