"""Small dense linear algebra on one problem, or on a batch that lies along the last axis.

LAPACK spends microseconds on each matrix of a stack. With the batch last, every operation here
runs over all problems at once, and a NaN in one of them reaches no other.
"""

import math
from collections.abc import Callable

import numpy as np

from numopt.backend.arrays import Array, is_numpy, namespace
from numopt.backend.linalg import cholesky, cholesky_solve
from numopt.backend.operators import identity
from numopt.backend.ops import dot
from numopt.backend.scalars import Scalar, every

_TABLES: dict[tuple[Callable[[int], Array], int], Array] = {}


def table(make: Callable[[int], Array], x: Array) -> Array:
    """The constant NumPy array ``make(n)``, placed beside the vector `x`. Never write to it.

    Parameters
    ----------
    make : callable
        Given n, it returns the array. Small results are cached.
    x : Array, shape (n,) or (n, b)

    Returns
    -------
    Array
    """
    if (values := _TABLES.get(key := (make, x.shape[0]))) is None:
        values = make(x.shape[0])
        if x.shape[0] <= 100:
            _TABLES[key] = values
    return values if type(x) is np.ndarray else namespace(x).asarray(values, device=x.device)


def for_all(array: Array, x: Array) -> Array:
    """An array that is the same for every problem, shaped to broadcast over the batch of `x`.

    Parameters
    ----------
    array : Array
    x : Array, shape (n,) or (n, b)

    Returns
    -------
    Array
    """
    return array if x.ndim == 1 else array[..., None]


def matvec(matrix: Array, v: Array) -> Array:
    """The product of a matrix and a vector.

    Parameters
    ----------
    matrix : Array, shape (m, n) or (m, n, b)
    v : Array, shape (n,) or (n, b)

    Returns
    -------
    Array, shape (m,) or (m, b)
    """
    if v.ndim == 1:
        return matrix.dot(v) if type(matrix) is np.ndarray else matrix @ v
    if is_numpy(v):
        if matrix.strides[1] == v.strides[0] == v.itemsize and v.shape[0] > 16:
            return np.vecdot(matrix.mT, v.T)  # each problem's numbers lie together
        return np.einsum("ijb,jb->ib", matrix, v)
    return namespace(v).sum(matrix * v, axis=1)


def gram(rows: Array) -> Array:
    """The inner products of all pairs of rows.

    Parameters
    ----------
    rows : Array, shape (n, m) or (n, m, b)

    Returns
    -------
    Array, shape (n, n) or (n, n, b)
    """
    if rows.ndim == 2 and type(rows) is np.ndarray:
        is_thin = len(rows) <= 5 and rows.shape[1] > 2000 and rows.flags.c_contiguous
        return np.vecdot(rows[:, None], rows) if is_thin else rows.dot(rows.T)  # BLAS wants tiles
    if rows.ndim == 2:
        return rows @ rows.T
    xp, n = namespace(rows), rows.shape[0]
    products = xp.empty((n, n, rows.shape[2]), dtype=rows.dtype, device=rows.device)
    for i in range(n):
        products[i, i:, :] = products[i:, i, :] = matvec(rows[i:, ...], rows[i, ...])
    return products


def row_norms(rows: Array) -> Array:
    """The 2-norm of each row.

    Parameters
    ----------
    rows : Array, shape (n, m) or (n, m, b)

    Returns
    -------
    Array, shape (n,) or (n, b)
    """
    if type(rows) is np.ndarray:
        return np.sqrt(np.vecdot(rows := rows if rows.ndim == 2 else rows.mT, rows))
    xp = namespace(rows)
    return xp.sqrt(xp.sum(rows * rows, axis=1))


def diagonal(matrix: Array) -> Array:
    """The diagonal of a square matrix.

    Parameters
    ----------
    matrix : Array, shape (n, n) or (n, n, b)

    Returns
    -------
    Array, shape (n,) or (n, b)
    """
    if is_numpy(matrix):
        return matrix.diagonal().T
    if matrix.ndim == 2:
        return namespace(matrix).linalg.diagonal(matrix)
    return namespace(matrix).stack([matrix[i, i, ...] for i in range(matrix.shape[0])])


def plus_diagonal(matrix: Array, d: Array) -> Array:
    """matrix + diag(d).

    Parameters
    ----------
    matrix : Array, shape (n, n) or (n, n, b)
    d : Array, shape (n,) or (n, b)

    Returns
    -------
    Array
        A new matrix.
    """
    if type(d) is np.ndarray:
        total, n = matrix.copy(), d.shape[0]
        entries = total.reshape(n * n, *d.shape[1:])[:: n + 1]
        entries += d
        return total
    return matrix + for_all(identity(d if d.ndim == 1 else d[:, 0]), d) * d


def factorize(matrix: Array) -> tuple[Array, Scalar]:
    """The Cholesky factor L, and whether it exists. Where it does not, L holds NaN.

    Parameters
    ----------
    matrix : Array, shape (n, n) or (n, n, b)
        Symmetric.

    Returns
    -------
    factor : Array
    is_definite : bool or Array, shape (b,)
    """
    if matrix.ndim == 2:
        factor = cholesky(matrix)
        return (math.nan * matrix, False) if factor is None else (factor, True)
    xp = namespace(matrix)
    factor = xp.zeros_like(matrix)
    for j in range(matrix.shape[0]):
        column = matrix[j:, j, :] - matvec(factor[j:, :j, :], factor[j, :j, :])
        factor[j:, j, :] = column / xp.sqrt(column[0, :])
    return factor, every(diagonal(factor) > 0)


def solve_factorized(factor: Array, b: Array) -> Array:
    """Solve LLᵀx = b.

    Parameters
    ----------
    factor : Array, shape (n, n) or (n, n, b)
        L, from `factorize`.
    b : Array, shape (n,) or (n, b)

    Returns
    -------
    Array
        x, shaped like `b`.
    """
    if factor.ndim == 2:
        return cholesky_solve(factor, b)
    x, n = namespace(b).zeros_like(factor[0, ...]), b.shape[0]
    for i in range(n):
        x[i, :] = (b[i, :] - dot(factor[i, :i, :], x[:i, :])) / factor[i, i, :]
    for i in reversed(range(n)):
        x[i, :] = (x[i, :] - dot(factor[i:, i, :][1:, :], x[i:, :][1:, :])) / factor[i, i, :]
    return x


def invert_factorized(factor: Array) -> Array:
    """(LLᵀ)⁻¹, exactly symmetric.

    Parameters
    ----------
    factor : Array, shape (n, n) or (n, n, b)
        L, from `factorize`.

    Returns
    -------
    Array
    """
    xp, units = namespace(factor), table(np.eye, factor[0, ...])
    if factor.ndim == 2:
        inverse = cholesky_solve(factor, units)
        return (inverse + inverse.T) / 2
    inverse = xp.stack(
        [solve_factorized(factor, units[:, i : i + 1]) for i in range(units.shape[0])]
    )
    return (inverse + xp.permute_dims(inverse, (1, 0, 2))) / 2


def is_well_conditioned(factor: Array, matrix: Array, least_pivot: float) -> Scalar:
    """Whether every pivot of the factorization kept this share of its diagonal entry.

    Parameters
    ----------
    factor, matrix : Array, shape (n, n) or (n, n, b)
        L from `factorize`, and LLᵀ.
    least_pivot : float
        The share.

    Returns
    -------
    bool or Array, shape (b,)
    """
    return every(diagonal(factor) ** 2 > least_pivot * diagonal(matrix))


def on_face(matrix: Array, free: Array) -> Array:
    """The matrix where the mask `free` is 1 and the identity elsewhere, so held variables stay.

    Parameters
    ----------
    matrix : Array, shape (n, n) or (n, n, b)
    free : Array, shape (n,) or (n, b)

    Returns
    -------
    Array
    """
    return plus_diagonal(free[:, None, ...] * matrix * free, 1 - free)


def column_sums(matrix: Array) -> Array:
    """The sum of the rows. A GPU would give a few long columns to a single block of threads.

    Parameters
    ----------
    matrix : Array, shape (m, n)

    Returns
    -------
    Array, shape (n,)
    """
    if is_numpy(matrix):
        return matrix.sum(axis=0)
    ones = namespace(matrix).ones(matrix.shape[0], dtype=matrix.dtype, device=matrix.device)
    return ones @ matrix
