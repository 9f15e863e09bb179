"""Vector operations for inner loops. Scalars come back as Python floats.

On NumPy these call BLAS directly, which costs a third of an operator on short vectors and
makes no temporary on long ones.
"""

import math

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from numopt.backend.arrays import Array, max_abs, namespace

_DOUBLE = np.dtype(np.float64)


def dot(x: Array, y: Array) -> float:
    """xᵀy, or the real part of xᴴy."""
    if type(x) is np.ndarray:
        return ddot(x, y) if x.dtype is _DOUBLE else float(np.vdot(x, y).real)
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
        return daxpy(x, y, y.size, a)
    y += a * x
    return y
