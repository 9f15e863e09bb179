"""A model projected on a few directions, where it is small enough to solve exactly."""

import math

from numopt.backend import (
    Array,
    as_product,
    axpy,
    by_numpy,
    dot,
    eigh,
    inner,
    matvec,
    namespace,
    new_empty,
    norm,
)
from numopt.models import Model
from numopt.steps.more_sorensen import solve_exactly


class Subspace:
    """An orthonormal basis V, kept with BV and T = VᵀBV. Points in it are coordinates y.

    Adding each product of the last direction is the Lanczos process, with full
    reorthogonalisation.

    Parameters
    ----------
    model : Model
    capacity : int
        The most vectors in the basis.
    metric : bool
        Whether directions pass through the model's preconditioner M and are orthonormal in it, so
        that ‖y‖ is the M-norm.
    """

    def __init__(self, model: Model, capacity: int, metric: bool = False) -> None:
        g, n = model.g, model.g.shape[0]
        # Not the model itself: it may keep this subspace, and a cycle would delay freeing both.
        self._g, self._product = g, as_product(model.B)
        self._metric = model.preconditioner if metric else None
        self.capacity = capacity
        self.size = 0
        self.nproducts = 0
        self._V = new_empty((capacity, n), g)
        self._BV = new_empty((capacity, n), g)
        self._MV = new_empty((capacity, n), g) if self._metric else self._V
        self._T = new_empty((capacity, capacity), g)
        self._Vg = new_empty((capacity,), g)

    def add(self, direction: Array, product: Array = None) -> bool:
        """Extend the basis for one product, or for none if B·direction is given and there is no M.

        False if the direction is nothing new.
        """
        k, first_length = self.size, norm(direction)
        if k == self.capacity or not 0 < first_length < math.inf:
            return False
        dual = direction / first_length  # it becomes Mv
        remainder = 1.0  # its length
        removed = 0.0  # the coordinates of what it has lost
        for _ in range(2 if k else 0):  # if much cancels, rounding is left and must go too
            overlap = matvec(self._V[:k, :], dual)
            dual -= matvec(self._MV[:k, :].T, overlap)
            if product is not None:
                removed = removed + overlap
            remainder = norm(dual)
            if remainder > 0.7 and not self._metric:
                break
        if not remainder > (1e-12 if product is None else 1e-2):  # a given product loses digits
            return False
        v = self._metric(dual) if self._metric else dual
        length = math.sqrt(abs(dot(v, dual))) if self._metric else remainder
        if not length > 0:
            return False
        self._V[k, :] = v = v / length
        if self._metric:
            self._MV[k, :] = dual / length
        if product is None:
            product = self._product(v)
            self.nproducts += 1
        else:
            known = removed @ self._BV[:k, :] if k else 0.0
            product = (product / first_length - known) / remainder
        self._BV[k, :] = product
        self._T[k, : k + 1] = self._T[: k + 1, k] = matvec(self._V[: k + 1, :], product)
        self._Vg[k] = inner(v, self._g)
        self.size = k + 1
        return True

    def keep(self, points: list[Array]) -> None:
        """Shrink to the span of some points, at no cost in products."""
        xp, k = namespace(self._T), self.size
        Q = xp.linalg.qr(xp.stack(points).T)[0].T
        self.size = size = Q.shape[0]
        self._T[:size, :size] = Q @ self._T[:k, :k] @ Q.T
        for rows in self._Vg, self._V, self._BV, *([self._MV] if self._metric else []):
            rows[:size, ...] = Q @ rows[:k, ...]

    def vector(self, y: Array) -> Array:
        """Vy."""
        return matvec(self._V[: y.shape[0], :].T, y)

    def dual(self, y: Array) -> Array:
        """MVy, which is what `add` takes."""
        return matvec(self._MV[: y.shape[0], :].T, y)

    def last_product(self) -> Array:
        """B times the newest vector of the basis."""
        return self._BV[self.size - 1, :]

    def lanczos(self, direction: Array) -> None:
        """Fill the basis with the Krylov space of a direction."""
        while self.add(direction):
            direction = self.last_product()

    def coordinates(self, v: Array) -> Array:
        """Vᵀv."""
        return matvec(self._V[: self.size, :], v)

    def shifted_product(self, y: Array, shift: float) -> Array:
        """(B + shift·M)Vy."""
        product = matvec(self._BV[: y.shape[0], :].T, y)
        return axpy(shift, self.dual(y), product) if shift else product

    def matrix(self) -> Array:
        """T."""
        return self._T[: self.size, : self.size]

    def minimise(
        self, radius: float, tolerance: float = 1e-10, least_sigma: float = 0.0
    ) -> tuple[Array, float, float]:
        """The exact trust-region step y in the subspace, its multiplier σ and its model value."""

        def solve(T: Array, g: Array) -> tuple[Array, float, float]:
            y, sigma = solve_exactly(T, g, radius, tolerance, sigma=least_sigma)
            return y, sigma, dot(g, y) + dot(y, matvec(T, y)) / 2

        step: tuple[Array, float, float] = by_numpy(solve, self.matrix(), self._Vg[: self.size])
        return step

    def lowest_mode(self) -> tuple[Array, float]:
        """The best estimate here of B's lowest eigenvector and eigenvalue: a Ritz pair."""
        values, vectors = by_numpy(eigh, self.matrix())
        return vectors[:, 0], float(values[0])
