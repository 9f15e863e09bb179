"""Dense factorizations."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from numopt.backend.arrays import (
    Array,
    all_finite,
    epsilon,
    is_cupy,
    max_abs,
    namespace,
    random_like,
)
from numopt.backend.operators import identity

# From this many entries on, SciPy solves on its own threads, which fight NumPy's for the cores.
_THREADED = 1024
_CACHED = 100  # rows up to which a matrix is in the fastest cache


def symmetric_part(matrix: Array) -> Array:
    """(A + Aᵀ)/2. A large A is returned itself if it acts as its transpose does.

    Parameters
    ----------
    matrix : Array, shape (n, n)

    Returns
    -------
    Array
    """
    if matrix.shape[0] > _CACHED:  # reading it by columns takes as long as fifty products
        v = random_like(matrix[0, :])
        if max_abs((image := matrix @ v) - v @ matrix) <= 100 * epsilon(v) * max_abs(image):
            return matrix
    return (matrix + matrix.T) / 2


def cholesky(matrix: Array, shift: float = 0.0) -> Array | None:
    """The lower-triangular L with LLᵀ = matrix + shift·I, or None if that is not definite.

    Parameters
    ----------
    matrix : Array, shape (n, n)
        Symmetric.
    shift : float

    Returns
    -------
    Array or None
    """
    if shift and type(matrix) is np.ndarray:
        (matrix := matrix.copy()).reshape(-1)[:: len(matrix) + 1] += shift
    elif shift:
        matrix = matrix + shift * identity(matrix)
    # A symmetric matrix is its own transpose, and that lies in memory as LAPACK wants it.
    if _is_double(matrix) and len(matrix) <= _CACHED:  # beyond that, use the same threads as NumPy
        factor, info = lapack.dpotrf(matrix.T, True)
        return factor if info == 0 and math.isfinite(factor[-1, -1]) else None
    try:
        with _raising_on_failure(matrix):
            if (linalg := namespace(matrix).linalg) is np.linalg:
                factor = linalg.cholesky(matrix.T, upper=True).T
            else:
                factor = linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return None
    return factor if all_finite(linalg.diagonal(factor)) else None


def cholesky_solve(factor: Array, b: Array) -> Array:
    """Solve LLᵀx = b.

    Parameters
    ----------
    factor : Array, shape (n, n)
        L, from `cholesky`.
    b : Array, shape (n,) or (n, k)

    Returns
    -------
    Array
        x, shaped like `b`.
    """
    if _is_double(factor) and (b.ndim == 1 or b.size < _THREADED):
        if b.ndim == 1 and len(b) > _CACHED:  # LAPACK would treat b as a matrix, at twice the cost
            return blas.dtrsv(factor, blas.dtrsv(factor, b, lower=True), lower=True, trans=True)
        return lapack.dpotrs(factor, b, True)[0]
    if is_cupy(factor):
        from cupyx.scipy.linalg import solve_triangular

        halfway = solve_triangular(factor, b, lower=True)
        return solve_triangular(factor, halfway, lower=True, trans="T")
    solve = namespace(b).linalg.solve  # the array API has no triangular solve
    return solve(factor.T, solve(factor, b))


def invert_definite(matrix: Array) -> Array | None:
    """The inverse of a symmetric matrix, or None if it is not positive definite.

    A device is not asked whether it is, since the host would have to wait for the answer.

    Parameters
    ----------
    matrix : Array, shape (n, n)

    Returns
    -------
    Array or None
    """
    if type(matrix) is not np.ndarray:
        return namespace(matrix).linalg.inv(matrix)
    # NumPy would work in double precision, and make no use of the symmetry.
    factorize, invert = lapack.get_lapack_funcs(("potrf", "potri"), [matrix])
    factor, info = factorize(matrix.T, True)
    if info != 0:
        return None
    lower = invert(factor, True, True)[0]
    inverse = lower + lower.T
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


def eigh(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues of a symmetric matrix in rising order, and its eigenvectors as columns.

    Parameters
    ----------
    matrix : Array, shape (n, n)

    Returns
    -------
    values : Array, shape (n,)
    vectors : Array, shape (n, n)
    """
    values, vectors = namespace(matrix).linalg.eigh(matrix)
    return values, vectors


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """The thin decomposition U, σ, Vᵀ, with σ falling.

    Parameters
    ----------
    matrix : Array, shape (m, n)

    Returns
    -------
    left, values, right : Array
        Of shapes (m, k), (k,) and (k, n), where k = min(m, n).
    """
    left, values, right = namespace(matrix).linalg.svd(matrix, full_matrices=False)
    return left, values, right


def _is_double(matrix: Array) -> bool:
    return type(matrix) is np.ndarray and matrix.dtype.char == "d"


def _raising_on_failure(matrix: Array) -> AbstractContextManager[Any]:
    """CuPy ignores a failed factorization unless it is told otherwise."""
    if not is_cupy(matrix):
        return nullcontext()
    import cupyx

    return cupyx.errstate(linalg="raise")
