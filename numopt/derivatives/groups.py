"""Differences that make use of a Jacobian's sparsity pattern."""

from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse

from numopt.backend import Array, Operator
from numopt.derivatives.stencils import Axes, Move, Parabola, Sample
from numopt.recording.colouring import greedy_colours


class Groups(Axes):
    """Moves together the variables whose columns share no row.

    Derivatives come as the entries of the pattern, row by row.

    Parameters
    ----------
    pattern : array or sparse matrix, shape (m, n)
        Where the Jacobian may be nonzero.

    References
    ----------
    Curtis, Powell & Reid (1974).
    """

    def __init__(self, pattern: Any) -> None:
        self._pattern = pattern = scipy.sparse.csr_array(pattern != 0)
        pattern.sum_duplicates()  # This sorts it, so that no later call reorders the entries.
        self._groups = greedy_colours(pattern)
        self._count = int(self._groups.max()) + 1
        self._columns = pattern.indices
        self._rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))
        self._places = self._groups[self._columns] * pattern.shape[0] + self._rows

    def secants(self, sample: Sample, x: Array, value: Array, move: Move) -> Array:
        points = (np.where([self._groups == k], move.targets, x) for k in range(self._count))
        changes = np.concatenate([sample(point)[0] - value for point in points])
        return changes[self._places] / self.each(move.distances)

    def each(self, v: Array) -> Array:
        return v[self._columns]

    def norms(self, rows: Array) -> Array:
        return np.sqrt(np.bincount(self._columns, rows * rows, self._pattern.shape[1]))

    def matrix(self, rows: Array) -> Operator:
        pattern = self._pattern
        return scipy.sparse.csr_array((rows, pattern.indices, pattern.indptr), pattern.shape)

    def count(self, x: Array) -> int:
        return self._count

    def hessian(
        self, sample: Sample, x: Array, value: Array, weights: Array, parabola: Parabola
    ) -> Operator:
        """A row meets one column of each group, so moving two groups shows one of its entries."""
        (m, n), (targets, h) = self._pattern.shape, parabola.near
        entry = np.full(self._count * m, -1)  # of each group in each row, if it has one
        entry[self._places] = np.arange(self._places.size)
        entry = entry.reshape(self._count, m)
        alone = parabola.secant * self.each(h)
        halves = weights[self._rows] * parabola.half_curvature
        parts = [(halves, self._columns, self._columns)]
        for a, b in combinations(range(self._count), 2):
            rows = np.flatnonzero((entry[a] >= 0) & (entry[b] >= 0))
            if rows.size:
                point = np.where([(self._groups == a) | (self._groups == b)], targets, x)
                together = sample(point)[0, rows] - value[rows]
                first, second = entry[a, rows], entry[b, rows]
                i, j = self._columns[first], self._columns[second]
                mixed = (together - alone[first] - alone[second]) / (h[i] * h[j])
                parts.append((weights[rows] * mixed, i, j))
        entries, i, j = map(np.concatenate, zip(*parts, strict=True))
        half = scipy.sparse.csr_array((entries, (i, j)), (n, n))
        return half + half.T
