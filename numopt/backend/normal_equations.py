"""The normal equations of a sparse least-squares problem: what factorizing them costs and gives."""

from functools import cached_property

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee

from numopt.backend.arrays import Array
from numopt.backend.operators import MAX_DENSE_ENTRIES, Operator, Product
from numopt.backend.symmetric import factorized

LEAST_SHIFT = 1e-14  # of each diagonal entry, which keeps rounding from making a pivot negative
FLOPS_PER_ENTRY = 8  # that a factorization does while a product with AᵀA visits an entry of A


class NormalEquations:
    """AᵀA for a sparse A, formed so that its factorization can precondition CG.

    Forming it squares the condition number, and a dense row would fill it. So it is shifted a
    little and leaves such rows out, and CG on A itself makes up for both in a few moves.

    Parameters
    ----------
    A : sparse matrix
    """

    def __init__(self, A: Operator) -> None:
        A = scipy.sparse.csr_array(A, dtype=float)
        self._entries = max(A.nnz, A.shape[1])
        self._diagonal = np.bincount(A.indices, A.data**2, A.shape[1])
        fill = np.diff(A.indptr).astype(float) ** 2  # the entries of AᵀA that each row touches
        is_kept = fill <= self._entries
        self.rows_left_out = int(np.count_nonzero(~is_kept))
        self._rows = A[is_kept] if self.rows_left_out else A
        self._fill = float(fill[is_kept].sum())

    def is_cheaper_than(self, products: int) -> bool:
        """Whether to expect a factorization to be quicker than this many products with AᵀA."""
        n = self._rows.shape[1]
        if self._fill > products * self._entries or min(self._fill, n * n) > MAX_DENSE_ENTRIES:
            return False  # it is too costly even to form the matrix
        return self._flops <= FLOPS_PER_ENTRY * products * self._entries

    @cached_property
    def _matrix(self) -> Operator:
        return (self._rows.T @ self._rows).T  # the same matrix, stored by rows

    @cached_property
    def _flops(self) -> float:
        pattern = self._matrix
        by_levels = reverse_cuthill_mckee(pattern, symmetric_mode=True)  # it suits a mesh
        by_degree = np.argsort(np.diff(pattern.indptr), kind="stable")  # it suits a few hubs
        return min(_elimination_flops(pattern, order) for order in (by_levels, by_degree))

    def preconditioner(self, damping: float) -> Product | None:
        """v ↦ M⁻¹v for an M close to AᵀA + λI, or None if A is not finite."""
        for least in LEAST_SHIFT, 1e3 * LEAST_SHIFT:
            shifts = np.maximum(damping, least * self._diagonal)
            shifts[shifts == 0] = 1.0  # nothing depends on such a variable, so it will stay
            if solve := factorized(self._matrix + scipy.sparse.diags_array(shifts)):
                return solve
        return None


def _elimination_flops(pattern: Operator, order: Array) -> float:
    """An estimate from the envelope of a symmetric pattern in this order, which holds all fill."""
    n = pattern.shape[0]
    position = np.empty(n, int)
    position[order] = np.arange(n)
    first, is_filled = position.copy(), np.diff(pattern.indptr) > 0
    if pattern.nnz:
        starts = pattern.indptr[:-1][is_filled]
        first[is_filled] = np.minimum.reduceat(position[pattern.indices], starts)
    # A row is in the front from its first entry until it is eliminated.
    fronts = np.cumsum(np.bincount(first, minlength=n) - 1.0)
    # On a mesh, a fill-reducing order does better: a fixed multiple of its widest front's cost.
    return float(min(fronts @ fronts, 20 * fronts.max() ** 3))
