"""The SVD of each Jacobian of a batch, for the fits whose JᵀJ is singular or nearly so."""

import numpy as np

from numopt.backend import Array, epsilon


class Decomposition:
    """J = UΣVᵀD in the `free` parameters, where D makes the rank independent of their units.

    The arguments are NumPy arrays with the batch last. A column of J whose norm is below `least`
    counts as zero, and `error` is the relative error of the others.
    """

    def __init__(self, rows: Array, free: Array, least: Array, error: float) -> None:
        J, (n, m, _) = rows.T, rows.shape
        norms = np.linalg.norm(J, axis=1)
        counts = (norms > least.T) & (norms < np.inf) & (free.T > 0)
        self._free, self._scales = free.T, np.where(counts, 1 / norms, 0.0)
        J = np.where(counts[:, None], J * self._scales[:, None], 0.0)
        padded = np.pad(J, [(0, 0), (0, n - m), (0, 0)]) if m < n else J
        U, sigma, self._right = np.linalg.svd(padded, full_matrices=False)
        self._noise = np.maximum(error, 4 * epsilon(J) * max(m, n) ** 0.5 * sigma[:, :1])
        self._left, self._inverse = U[:, :m], np.where(sigma > self._noise, 1 / sigma, 0.0)
        self.rank = np.count_nonzero(self._inverse, axis=1)

    def step(self, r: Array) -> Array:
        """The shortest p that minimises ‖r + Jp‖."""
        parts = np.einsum("bmk,mb->bk", self._left, r) * self._inverse
        return -(np.einsum("bk,bki->bi", parts, self._right) * self._scales).T

    def covariance(self) -> Array:
        """As `fitting.covariance` gives it: infinite for a parameter that is in a null vector."""
        known = self._right * self._inverse[:, :, None] * self._scales[:, None]
        null = np.linalg.norm(self._right * (self._inverse == 0)[:, :, None], axis=1)
        blur = 10 * self._noise * self._inverse.max(axis=1, keepdims=True)  # of a null vector
        lost = self._free * null > np.minimum(blur, 0.1 / null.shape[1] ** 0.5)
        return np.where(lost[:, None] | lost[:, :, None], np.inf, known.mT @ known).T
