"""Vector operations for inner loops. Scalars come back as Python floats, or one for each problem
of a batch.

On NumPy these call BLAS directly, which costs a third of an operator on short vectors and
makes no temporary on long ones.

SciPy and NumPy each bring a BLAS with its own threads, and alternating between the two pools is
several times slower than using one. So SciPy's gets long vectors in pieces too short for its
threads.
"""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.linalg.blas import daxpy, ddot, dscal

from numopt.backend import fused
from numopt.backend.arrays import Array, is_cupy, is_numpy, max_abs, namespace
from numopt.backend.scalars import Scalar

_DOUBLE = np.dtype(np.float64)
_NUMPY = np.ndarray
_SHORT = 10_000


def dot(x: Array, y: Array) -> Scalar:
    """xᵀy, or the real part of xᴴy.

    Parameters
    ----------
    x, y : Array, shape (n,) or (n, b)

    Returns
    -------
    float or Array, shape (b,)
    """
    if x.ndim == 2:
        return np.einsum("ib,ib->b", x, y) if is_numpy(x) else namespace(x).sum(x * y, axis=0)
    if type(x) is _NUMPY and x.dtype is _DOUBLE and len(x) <= _SHORT:
        return ddot(x, y)
    return float(inner(x, y))


def inner(x: Array, y: Array) -> Scalar:
    """`dot`, but on a device the result stays there as a 0-d array, and the host does not wait.

    Parameters
    ----------
    x, y : Array, shape (n,)

    Returns
    -------
    float or Array
    """
    if type(x) is _NUMPY:
        if x.dtype is not _DOUBLE:
            return float(np.vdot(x, y).real)
        return ddot(x, y) if len(x) <= _SHORT else sum(ddot(x[k], y[k]) for k in _pieces(len(x)))
    xp = namespace(x)
    with np.errstate(over="ignore"):  # as in BLAS, an overflow is just infinite
        return xp.real(xp.conj(x) @ y) if xp.isdtype(x.dtype, "complex floating") else x @ y


def norm(x: Array) -> Scalar:
    """The 2-norm; for one problem, also where its square would overflow or underflow.

    Parameters
    ----------
    x : Array, shape (n,) or (n, b)

    Returns
    -------
    float or Array, shape (b,)
    """
    if x.ndim == 2:
        return dot(x, x) ** 0.5
    is_short = type(x) is _NUMPY and x.dtype is _DOUBLE and len(x) <= _SHORT
    squared = ddot(x, x) if is_short else dot(x, x)
    if 1e-30 < squared < math.inf:
        return math.sqrt(squared)
    largest = max_abs(x)
    if not 0 < largest < math.inf:
        return largest
    x = x / largest
    return largest * math.sqrt(dot(x, x))


def total(x: Array) -> Scalar:
    """The sum of a vector's entries.

    Parameters
    ----------
    x : Array, shape (n,) or (n, b)

    Returns
    -------
    float or Array, shape (b,)
    """
    if x.ndim == 2:
        return namespace(x).sum(x, axis=0)
    return float(np.add.reduce(x) if type(x) is _NUMPY else namespace(x).sum(x))


def axpy(a: Scalar, x: Array, y: Array) -> Array:
    """a·x + y, overwriting `y`.

    Parameters
    ----------
    a : float
    x, y : Array, shape (n,)

    Returns
    -------
    Array
        The result, which is `y` itself wherever its layout allows.
    """
    if type(y) is _NUMPY and y.dtype is _DOUBLE and (n := len(y)) <= _SHORT:
        return daxpy(x, y, n, a)
    if _is_long(y):
        for k in _pieces(len(y)):
            daxpy(x[k], y[k], a=a)
        return y
    if isinstance(a, float) and is_cupy(y) and fused.is_wanted() and y.flags.c_contiguous:
        fused.launch(fused.axpy_body, y.size, y.dtype.type(a), x, y, y)
        return y
    y += a * x
    return y


def xpby(x: Array, b: float, y: Array) -> Array:
    """x + b·y, overwriting `y`.

    Parameters
    ----------
    x : Array, shape (n,)
    b : float
    y : Array, shape (n,)

    Returns
    -------
    Array
        The result, which is `y` itself wherever its layout allows.
    """
    if type(y) is _NUMPY and y.dtype is _DOUBLE and len(y) <= _SHORT:
        return daxpy(x, dscal(b, y))
    if _is_long(y):
        for k in _pieces(len(y)):
            daxpy(x[k], dscal(b, y[k]))
        return y
    y *= b
    return axpy(1.0, x, y)


def vector_operations(
    y: Array,
) -> tuple[Callable[[Array, Array], Scalar], Callable[[Scalar, Array, Array], Array]]:
    """`inner` and `axpy`, chosen once for a recurrence that makes many calls and no decision.

    Parameters
    ----------
    y : Array
        Like the last argument of each call: a vector, or a matrix that stands for its columns.

    Returns
    -------
    inner, axpy : callable
    """
    if y.ndim == 2:
        return (lambda x, y: x @ y), (lambda a, x, y: y + x[:, None] * a)
    if type(y) is _NUMPY and y.dtype is _DOUBLE and (n := len(y)) <= _SHORT:
        return ddot, lambda a, x, y: daxpy(x, y, n, a)
    return inner, axpy


def _is_long(x: Array) -> bool:
    """Whether BLAS should write to `x` in pieces."""
    return type(x) is _NUMPY and len(x) > _SHORT and x.dtype is _DOUBLE and x.flags.c_contiguous


@lru_cache(4)
def _pieces(n: int) -> list[slice]:
    return [slice(start, start + _SHORT) for start in range(0, n, _SHORT)]
