"""Vector operations for inner loops. Scalars come back as Python floats.

On NumPy these call BLAS directly, which costs a third of an operator on short vectors and
makes no temporary on long ones.

SciPy and NumPy each bring a BLAS with its own threads, and alternating between the two pools is
several times slower than using one. So SciPy's gets only vectors too short for it to use threads.
"""

import math

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from numopt.backend.arrays import Array, max_abs, namespace

_DOUBLE = np.dtype(np.float64)
_SHORT = 10_000


def dot(x: Array, y: Array) -> float:
    """xᵀy, or the real part of xᴴy."""
    if type(x) is np.ndarray:
        return ddot(x, y) if x.dtype is _DOUBLE and x.size <= _SHORT else float(np.vdot(x, y).real)
    xp = namespace(x)
    with np.errstate(over="ignore"):  # as in BLAS, an overflow is just infinite
        if xp.isdtype(x.dtype, "complex floating"):
            return float(xp.real(xp.conj(x) @ y))
        return float(x @ y)


def norm(x: Array) -> float:
    """The 2-norm, also where its square would overflow or underflow."""
    squared = dot(x, x)
    if 1e-30 < squared < math.inf:
        return math.sqrt(squared)
    largest = max_abs(x)
    if not 0 < largest < math.inf:
        return largest
    x = x / largest
    return largest * math.sqrt(dot(x, x))


def axpy(a: float, x: Array, y: Array) -> Array:
    """a·x + y, overwriting `y`."""
    if type(y) is np.ndarray and y.dtype is _DOUBLE:
        if y.size <= _SHORT:
            return daxpy(x, y, y.size, a)
        y = np.ascontiguousarray(y)
        for i in range(0, y.size, _SHORT):
            daxpy(x[i : i + _SHORT], y[i : i + _SHORT], a=a)
        return y
    y += a * x
    return y
