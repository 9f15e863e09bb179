"""Vector operations for inner loops. Scalars come back as Python floats, or one for each problem
of a batch.

On NumPy these call BLAS directly, which costs a third of an operator on short vectors and
makes no temporary on long ones.

SciPy and NumPy each bring a BLAS with its own threads, and alternating between the two pools is
several times slower than using one. So SciPy's gets only vectors too short for it to use threads.
"""

import math

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from numopt.backend import fused
from numopt.backend.arrays import Array, is_cupy, is_numpy, max_abs, namespace
from numopt.backend.scalars import Scalar

_DOUBLE = np.dtype(np.float64)
_SHORT = 10_000


def dot(x: Array, y: Array) -> Scalar:
    """xᵀy, or the real part of xᴴy."""
    if x.ndim == 2:
        return np.einsum("ib,ib->b", x, y) if is_numpy(x) else namespace(x).sum(x * y, axis=0)
    if type(x) is np.ndarray:
        return ddot(x, y) if x.dtype is _DOUBLE and x.size <= _SHORT else float(np.vdot(x, y).real)
    return float(inner(x, y))


def inner(x: Array, y: Array) -> Scalar:
    """`dot`, but on a device the result stays there as a 0-d array, and the host does not wait."""
    if type(x) is np.ndarray:
        return dot(x, y)
    xp = namespace(x)
    with np.errstate(over="ignore"):  # as in BLAS, an overflow is just infinite
        return xp.real(xp.conj(x) @ y) if xp.isdtype(x.dtype, "complex floating") else x @ y


def norm(x: Array) -> Scalar:
    """The 2-norm; for one problem, also where its square would overflow or underflow."""
    if x.ndim == 2:
        return dot(x, x) ** 0.5
    squared = (
        ddot(x, x)
        if type(x) is np.ndarray and x.dtype is _DOUBLE and x.size <= _SHORT
        else dot(x, x)
    )
    if 1e-30 < squared < math.inf:
        return math.sqrt(squared)
    largest = max_abs(x)
    if not 0 < largest < math.inf:
        return largest
    x = x / largest
    return largest * math.sqrt(dot(x, x))


def axpy(a: Scalar, x: Array, y: Array) -> Array:
    """a·x + y, overwriting `y`."""
    if type(y) is np.ndarray and y.dtype is _DOUBLE:
        if y.size <= _SHORT:
            return daxpy(x, y, y.size, a)
        y = np.ascontiguousarray(y)
        for i in range(0, y.size, _SHORT):
            daxpy(x[i : i + _SHORT], y[i : i + _SHORT], a=a)
        return y
    if is_cupy(y) and fused.is_wanted() and y.flags.c_contiguous:
        xp = namespace(y)
        fused.launch(
            fused.axpy_body,
            y.size,
            xp.full(1, a, dtype=y.dtype) if isinstance(a, float) else a,
            x,
            y,
            y,
        )
        return y
    y += a * x
    return y
