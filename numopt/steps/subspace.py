"""A model projected on a few directions, where it is small enough to solve exactly."""

import math

from numopt.backend import Array, as_product, dot, eigh, namespace, norm
from numopt.models import Model
from numopt.steps.more_sorensen import solve_dense


class Subspace:
    """An orthonormal basis V, kept with BV and T = VᵀBV. Points in it are coordinates y.

    Adding each product of the last direction is the Lanczos process, with full
    reorthogonalisation. With `metric` set, directions pass through the model's preconditioner M
    and are orthonormal in it, so that ‖y‖ is the M-norm.
    """

    def __init__(self, model: Model, capacity: int, metric: bool = False) -> None:
        xp, g = namespace(model.g), model.g
        # Not the model itself: it may keep this subspace, and a cycle would delay freeing both.
        self._g, self._product = g, as_product(model.B)
        self._metric = model.preconditioner if metric else None
        self.capacity, self.size, self.nproducts = capacity, 0, 0
        layers = 3 if self._metric else 2  # MV if there is an M, V and BV
        self._rows = xp.empty((layers, capacity, g.shape[0]), dtype=g.dtype, device=g.device)
        self._T = xp.zeros((capacity, capacity), dtype=g.dtype, device=g.device)

    def add(self, direction: Array) -> bool:
        """Extend the basis for one product. False if the direction is nothing new."""
        k, length = self.size, norm(direction)
        if k == self.capacity or not 0 < length < math.inf:
            return False
        dual = direction / length  # Mv
        for _ in range(2 if k else 0):  # once is not enough to remove what rounding leaves
            dual = dual - (self._rows[-2, :k, :] @ dual) @ self._rows[0, :k, :]
        if not norm(dual) > 1e-12:
            return False
        v = self._metric(dual) if self._metric else dual
        length = math.sqrt(abs(dot(v, dual)))
        if not length > 0:
            return False
        self._rows[-2, k, :] = v = v / length
        if self._metric:  # otherwise MV is V
            self._rows[0, k, :] = dual / length
        self._rows[-1, k, :] = product = self._product(v)
        self._T[k, : k + 1] = self._T[: k + 1, k] = self._rows[-2, : k + 1, :] @ product
        self.size, self.nproducts = k + 1, self.nproducts + 1
        return True

    def keep(self, points: list[Array]) -> None:
        """Shrink to the span of some points, at no cost in products."""
        xp, k = namespace(self._T), self.size
        Q = xp.linalg.qr(xp.stack(points).T)[0].T
        self.size = size = Q.shape[0]
        self._T[:size, :size] = Q @ self._T[:k, :k] @ Q.T
        for layer in range(self._rows.shape[0]):
            self._rows[layer, :size, :] = Q @ self._rows[layer, :k, :]

    def vector(self, y: Array) -> Array:
        """Vy."""
        return y @ self._rows[-2, : y.shape[0], :]

    def dual(self, y: Array) -> Array:
        """MVy, which is what `add` takes."""
        return y @ self._rows[0, : y.shape[0], :]

    def last_product(self) -> Array:
        """B times the newest vector of the basis."""
        return self._rows[-1, self.size - 1, :]

    def coordinates(self, v: Array) -> Array:
        """Vᵀv."""
        return self._rows[-2, : self.size, :] @ v

    def shifted_product(self, y: Array, shift: float) -> Array:
        """(B + shift·M)Vy."""
        return y @ self._rows[-1, : y.shape[0], :] + self.dual(shift * y)

    def matrix(self) -> Array:
        """T."""
        return self._T[: self.size, : self.size]

    def minimise(self, radius: float) -> tuple[Array, float, float]:
        """The exact trust-region step y in the subspace, its multiplier σ and its model value."""
        T, g = self.matrix(), self.coordinates(self._g)
        y, sigma = solve_dense(T, g, radius, tolerance=1e-10)
        return y, sigma, dot(g, y) + dot(y, T @ y) / 2

    def lowest_mode(self) -> tuple[Array, float]:
        """The best estimate here of B's lowest eigenvector and eigenvalue: a Ritz pair."""
        values, vectors = eigh(self.matrix())
        return vectors[:, 0], float(values[0])
