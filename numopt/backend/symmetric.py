"""Symmetric matrices, dense or sparse, behind one interface. A sparse one is never made dense."""

import math
from functools import partial

import numpy as np
import scipy.sparse
from scipy.linalg import lapack
from scipy.sparse.linalg import lsmr, splu

from numopt.backend.arrays import Array, all_finite, max_abs, namespace
from numopt.backend.dense import diagonal, plus_diagonal
from numopt.backend.linalg import cholesky, cholesky_solve, eigh
from numopt.backend.operators import Operator, Product
from numopt.backend.sparse import is_sparse

# LAPACK beats SuperLU on a band that holds up to this many times the nonzeros, unless it is so
# wide that the matrix is all but dense.
BAND_FILL = 40


def factorized(matrix: Operator, shift: float = 0.0) -> Product | None:
    """Factorize matrix + shift·I, if that is positive definite.

    A dense matrix gets a Cholesky factorization, and so does a sparse one with a narrow band. Any
    other gets an LDLᵀ factorization in an order that keeps it sparse.

    Parameters
    ----------
    matrix : Array or sparse matrix
        Symmetric, with both triangles stored.
    shift : float

    Returns
    -------
    callable or None
        The function b ↦ (matrix + shift·I)⁻¹b, for a vector or a matrix of columns. None if the
        shifted matrix is not positive definite or not finite.

    Examples
    --------
    >>> factorized(np.diag([1.0, -1.0]), shift=3.0)(np.array([4.0, 4.0])).round(12)
    array([1., 2.])
    >>> factorized(np.diag([1.0, -1.0])) is None
    True
    """
    if not is_sparse(matrix):
        factor = cholesky(matrix, shift)
        return None if factor is None else partial(cholesky_solve, factor)
    matrix = matrix.tocsr()
    if not (all_finite(matrix.data) and np.all(matrix.diagonal() + shift > 0)):
        return None
    n = matrix.shape[0]
    offsets = matrix.indices - np.repeat(np.arange(n), np.diff(matrix.indptr))
    width = int(offsets.max(initial=0)) + 1
    if width * n <= BAND_FILL * max(matrix.nnz, n) and 4 * width <= n:
        return _banded_cholesky(matrix, shift, offsets, width)
    return _sparse_ldl(matrix + shift * scipy.sparse.eye_array(n))


def _banded_cholesky(matrix: Operator, shift: float, offsets: Array, width: int) -> Product | None:
    """`offsets` says how far right of the diagonal each stored entry lies."""
    n, upper = matrix.shape[0], offsets >= 0
    rows = matrix.indices[upper] - offsets[upper]
    # Row i from its diagonal on is, by symmetry, column i of LAPACK's lower band storage.
    band = np.bincount(rows * width + offsets[upper], matrix.data[upper], n * width)
    band = band.astype(float, copy=False).reshape(n, width).T
    band[0] += shift
    factor, info = lapack.dpbtrf(band, lower=True, overwrite_ab=True)
    if info != 0:
        return None
    return lambda b: lapack.dpbtrs(factor, b, lower=True)[0].astype(b.dtype, copy=False)


def _sparse_ldl(matrix: Operator) -> Product | None:
    """An LU factorization that pivots on the diagonal has U = DLᵀ, so it shows the inertia."""
    try:
        lu = splu(
            scipy.sparse.csc_array(matrix, dtype=float),
            permc_spec="MMD_AT_PLUS_A",
            diag_pivot_thresh=0.0,
            options={"SymmetricMode": True},
        )
    except RuntimeError:  # the matrix is exactly singular
        return None
    if not (np.array_equal(lu.perm_r, lu.perm_c) and np.all(lu.U.diagonal() > 0)):
        return None
    return lambda b: lu.solve(b).astype(b.dtype, copy=False)


def sparse_symmetric_part(matrix: Operator, x: Array) -> Operator:
    """The symmetric part of a sparse matrix.

    Parameters
    ----------
    matrix : sparse matrix
    x : Array
        A vector that it will act on.

    Returns
    -------
    sparse array
        (A + Aᵀ)/2, in the precision of `x`.
    """
    matrix = scipy.sparse.csr_array(matrix, dtype=x.dtype)
    return (matrix + matrix.T) / 2


def largest_entry(matrix: Operator) -> float:
    """The largest magnitude in a matrix.

    Parameters
    ----------
    matrix : Array or sparse matrix

    Returns
    -------
    float
        NaN if the matrix holds one.
    """
    if is_sparse(matrix):
        return float(abs(matrix.tocsr().data).max(initial=0.0))
    return max_abs(matrix)


def with_variables_held(matrix: Operator, free: Array) -> Operator:
    """A symmetric matrix whose factorization leaves some variables at zero.

    Parameters
    ----------
    matrix : Array or sparse array
    free : Array
        1 for a variable that may move, and 0 for one that is held.

    Returns
    -------
    Array or sparse array
        The rows and columns of held variables are zero, but for a positive diagonal entry.
    """
    if is_sparse(matrix):
        mask = scipy.sparse.diags_array(free)
        face = mask @ matrix @ mask
        return (face + scipy.sparse.diags_array((largest_entry(face) or 1.0) * (1 - free))).tocsr()
    face = free[:, None] * matrix * free
    return plus_diagonal(face, (largest_entry(face) or 1.0) * (1 - free))


def eigenvalue_bounds(matrix: Operator) -> tuple[float, float, float]:
    """Bounds on the extreme eigenvalues, from Gershgorin's discs and from the diagonal.

    Parameters
    ----------
    matrix : Array or sparse array
        Symmetric.

    Returns
    -------
    floor, least_diagonal, ceiling : float
        The lowest eigenvalue lies between the first two, and none lies above the last.
    """
    if is_sparse(matrix):
        entries, sums = matrix.diagonal(), abs(matrix) @ np.ones(matrix.shape[0])
    else:
        entries, sums = diagonal(matrix), namespace(matrix).sum(abs(matrix), axis=1)
    xp, radii = namespace(entries), sums - abs(entries)
    return float(xp.min(entries - radii)), float(xp.min(entries)), float(xp.max(entries + radii))


def lowest_eigenvalue(matrix: Operator) -> float:
    """The lowest eigenvalue of a symmetric matrix that is not positive definite.

    Parameters
    ----------
    matrix : Array or sparse array

    Returns
    -------
    float
        For a sparse matrix, a lower bound within a tenth, from bisection on the least shift that
        can be factorized. Lanczos' method could take thousands of products on a dense spectrum.
    """
    if not is_sparse(matrix):
        return float(eigh(matrix)[0][0])
    floor, least_diagonal, _ = eigenvalue_bounds(matrix)
    too_small, enough = max(-least_diagonal, 1e-15 * largest_entry(matrix)), -floor
    while enough > 1.1 * too_small > 0:
        shift = math.sqrt(too_small) * math.sqrt(enough)
        if factorized(matrix, shift):
            enough = shift
        else:
            too_small = shift
    return -enough


def solve_indefinite(matrix: Operator, b: Array) -> Array:
    """Solve a symmetric system that need not be definite.

    Parameters
    ----------
    matrix : Array or sparse array
    b : Array

    Returns
    -------
    Array
        The solution; for a singular matrix, the shortest least-squares solution.
    """
    if not is_sparse(matrix):
        return namespace(b).linalg.pinv(matrix) @ b
    try:
        return splu(matrix.tocsc()).solve(b)
    except RuntimeError:  # the matrix is exactly singular
        return lsmr(matrix, b, atol=1e-14, btol=1e-14)[0]
