"""Jacobians that are not dense arrays: SciPy's sparse matrices, and operators."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator

from numopt.backend.arrays import Array, is_array, like, namespace
from numopt.backend.dense import row_norms
from numopt.backend.operators import Operator, Product
from numopt.backend.ops import axpy

NORM_PROBES = 4


def is_sparse(matrix: Operator) -> bool:
    """Whether `matrix` is one of SciPy's sparse matrices.

    Parameters
    ----------
    matrix : object

    Returns
    -------
    bool
    """
    return type(matrix) is not np.ndarray and bool(scipy.sparse.issparse(matrix))


def scale_columns(matrix: Operator, factors: Array) -> Operator:
    """matrix·diag(factors), in the form that `matrix` has.

    Parameters
    ----------
    matrix : matrix, sparse matrix or operator
    factors : Array, shape (n,)

    Returns
    -------
    matrix, sparse matrix or operator
    """
    if is_array(matrix):
        return matrix * factors
    if is_sparse(matrix):
        rows = matrix.tocsr()
        return type(rows)(
            (rows.data * factors[rows.indices], rows.indices, rows.indptr), rows.shape
        )
    return matrix @ aslinearoperator(scipy.sparse.diags_array(factors))


def scale_rows(factors: Array, matrix: Operator) -> Operator:
    """diag(factors)·matrix, in the form that `matrix` has.

    Parameters
    ----------
    factors : Array, shape (m,)
    matrix : matrix, sparse matrix or operator

    Returns
    -------
    matrix, sparse matrix or operator
    """
    if is_array(matrix):
        return factors[:, None] * matrix
    diagonal = scipy.sparse.diags_array(factors)
    if is_sparse(matrix):
        return type(matrix)(diagonal @ matrix)
    return aslinearoperator(diagonal) @ matrix


def column_norms(matrix: Operator, r: Array) -> Array:
    """The norm of each column; for an operator, an estimate from vectors shaped like `r`.

    Parameters
    ----------
    matrix : matrix, sparse matrix or operator
    r : Array, shape (m,)

    Returns
    -------
    Array, shape (n,)
    """
    if is_array(matrix):
        return row_norms(matrix.T)
    if is_sparse(matrix):
        (matrix := matrix.tocsr()).sum_duplicates()
        return np.sqrt(np.bincount(matrix.indices, matrix.data**2, matrix.shape[1]))
    probes = like(np.random.default_rng(0).standard_normal((NORM_PROBES, r.shape[0])), r)
    images = namespace(r).stack([matrix.T @ probes[k, :] for k in range(NORM_PROBES)])
    return row_norms(images.T) / NORM_PROBES**0.5


def normal_product(J: Operator, D: Any, damping: float) -> Product:
    """v ↦ (AᵀA + λI)v for A = JD⁻¹, where D is a vector or a number.

    Parameters
    ----------
    J : matrix, sparse matrix or operator
    D : Array or float
    damping : float
        λ.

    Returns
    -------
    callable
    """
    if not is_sparse(J):
        transposed = J.T
        return lambda v: transposed @ (J @ (v / D)) / D + damping * v
    A = scale_columns(J, np.ones(J.shape[1]) / D)
    transposed = A.T
    return lambda v: axpy(damping, v, transposed @ (A @ v))
