"""The linear systems of constrained problems, dense or sparse, behind one interface."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import qdldl
import scipy.sparse
from scipy.linalg import lapack

from numopt.backend.arrays import Array, max_abs
from numopt.backend.operators import Operator, Product
from numopt.backend.sparse import is_sparse

Solve: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]

MOST_DENSE = 200  # Up to this many rows, LAPACK is quicker than a sparse factorization.
FULL = 0.1  # So it is for a matrix in which this share of the entries is not zero.
# The diagonal is moved away from zero by this share, so that repeated constraints and a fixed order
# of the pivots do no harm. Iterative refinement then takes the change back.
REGULARIZATION = 1e-11
REFINEMENTS = 10


class SaddlePoint:
    """Factorizes matrices [[H + diag(a), Jᵀ], [J, -diag(b)]], whose entries are of order one.

    It keeps the order of elimination for as long as the patterns of H and J stay the same. So a
    sparse factorization is valid only until the next.
    """

    def __init__(self) -> None:
        self._patterns: list[Array] = []
        self._ldl: Any = None

    def factorized(self, H: Operator, a: Array, J: Operator, b: Array) -> Solve | None:
        """Factorize the matrix, if H + diag(a) is positive definite where J allows a move.

        That is so exactly if it has as many positive eigenvalues as H has rows, and no zero one.

        Parameters
        ----------
        H : Array or sparse array, shape (n, n)
            Symmetric, with both triangles stored.
        a : Array, shape (n,)
        J : Array or sparse array, shape (m, n)
        b : Array, shape (m,)
            Not negative.

        Returns
        -------
        callable or None
            Given the two parts of a right-hand side, it returns those of the solution.
        """
        n, size = a.size, a.size + b.size
        schur = (J * J if not is_sparse(J) else _with_data(J, J.data**2)) @ (
            1 / np.maximum(abs(H.diagonal() + a), 1.0)
        )
        below = b + REGULARIZATION * np.where(schur > 0, schur, 1.0)
        if size <= MOST_DENSE or _entries(H) + 2 * _entries(J) > FULL * size**2:
            rough, positive = _bunch_kaufman(H, a, J, below)
        else:
            rough, positive = self._sparse_ldl(H, a + REGULARIZATION, J, below)
        if positive != n:
            return None
        transposed = J.T

        def product(v: Array) -> Array:
            p, q = v[:n], v[n:]
            return np.concatenate([H @ p + a * p + transposed @ q, J @ p - b * q])

        def solve(top: Array, bottom: Array) -> tuple[Array, Array]:
            solution = _refined(rough, product, np.concatenate([top, bottom]))
            return solution[:n], solution[n:]

        return solve

    def _sparse_ldl(self, H: Operator, a: Array, J: Operator, b: Array) -> tuple[Product, int]:
        H, J = scipy.sparse.csr_array(H), scipy.sparse.csr_array(J)
        patterns = [H.indptr, H.indices, J.indptr, J.indices]
        if not (self._patterns and all(map(np.array_equal, patterns, self._patterns))):
            self._patterns, self._ldl = patterns, None
            self._lay_out(H, J)
        entries = np.concatenate([H.data[self._in_triangle], J.data, a, -b])
        self._upper.data = np.bincount(self._places, entries)
        try:
            if self._ldl is None:
                self._ldl = qdldl.Solver(self._upper, upper=True)
            else:
                self._ldl.update(self._upper, upper=True)
        except RuntimeError:  # A pivot is exactly zero.
            return np.negative, -1
        pivots = self._ldl.factors()[1]
        return self._ldl.solve, _positive(pivots)

    def _lay_out(self, H: Operator, J: Operator) -> None:
        """Find the place of each entry in the upper triangle, which is stored by columns."""
        n, size = H.shape[0], H.shape[0] + J.shape[0]
        of_hessian, diagonal = _row_of_each(H), np.arange(size)
        self._in_triangle = np.flatnonzero(H.indices <= of_hessian)
        columns = np.concatenate([of_hessian[self._in_triangle], n + _row_of_each(J), diagonal])
        rows = np.concatenate([H.indices[self._in_triangle], J.indices, diagonal])
        keys, self._places = np.unique(columns * size + rows, return_inverse=True)
        starts = np.searchsorted(keys, size * np.arange(size + 1))
        self._upper = scipy.sparse.csc_array((np.ones(keys.size), keys % size, starts))


def _bunch_kaufman(H: Operator, a: Array, J: Operator, b: Array) -> tuple[Product, int]:
    n, size = a.size, a.size + b.size
    matrix = np.zeros((size, size), order="F")
    matrix[:n, :n], matrix[n:, :n] = densified(H), densified(J)
    matrix[np.diag_indices(size)] += np.concatenate([a, -b])
    factor, order, _ = lapack.dsytrf(matrix, lower=True, lwork=64 * size, overwrite_a=True)
    # A pivot of two rows has one eigenvalue of each sign.
    single = _positive(factor.diagonal()[order > 0])
    positive = -1 if single < 0 else single + int(np.sum(order < 0)) // 2
    return lambda rhs: lapack.dsytrs(factor, order, rhs, lower=True)[0], positive


def _positive(pivots: Array) -> int:
    """How many pivots are positive, or -1 if one is zero or not finite."""
    return int(np.sum(pivots > 0)) if np.all(np.isfinite(pivots) & (pivots != 0)) else -1


def _refined(rough: Product, product: Product, rhs: Array) -> Array:
    """Iterative refinement, for as long as it halves the residual."""
    solution = rough(rhs)
    residual = rhs - product(solution)
    error, enough = max_abs(residual), 1e-10 * max_abs(rhs)
    for _ in range(REFINEMENTS):
        if not error > enough:
            break
        better = solution + rough(residual)
        residual = rhs - product(better)
        if not max_abs(residual) < error / 2:
            break
        solution, error = better, max_abs(residual)
    return solution


def densified(matrix: Operator) -> Array:
    """A matrix as an array.

    Parameters
    ----------
    matrix : Array or sparse array

    Returns
    -------
    Array
    """
    return matrix.toarray() if is_sparse(matrix) else matrix


def scaled(left: Array, matrix: Operator, right: Array) -> Operator:
    """A matrix with its rows and columns scaled. A sparse one keeps its pattern.

    Parameters
    ----------
    left : Array
    matrix : Array or sparse array in CSR format
    right : Array

    Returns
    -------
    Array or sparse array
        diag(left) · matrix · diag(right).
    """
    if not is_sparse(matrix):
        return left[:, None] * matrix * right
    factors = np.repeat(left, np.diff(matrix.indptr)) * right[matrix.indices]
    return _with_data(matrix, factors * matrix.data)


def stacked(blocks: Sequence[Operator], columns: int) -> Operator:
    """Matrices one above the other.

    Parameters
    ----------
    blocks : sequence of Array or sparse array
    columns : int

    Returns
    -------
    Array or sparse array
        Sparse, in CSR format, if any block is.
    """
    if not any(map(is_sparse, blocks)):
        return np.concatenate([np.zeros((0, columns)), *blocks])
    blocks = [scipy.sparse.csr_array(block) for block in blocks]
    return blocks[0] if len(blocks) == 1 else scipy.sparse.vstack(blocks, format="csr")


def _with_data(matrix: Operator, data: Array) -> Operator:
    return scipy.sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _row_of_each(matrix: Operator) -> Array:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _entries(matrix: Operator) -> int:
    return int(matrix.nnz if is_sparse(matrix) else np.count_nonzero(matrix))
