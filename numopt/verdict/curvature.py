"""The Hessian at one point, in the free variables: whether it is definite, and solves with it."""

import math
from typing import Protocol

import numpy as np

from numopt.backend import (
    Array,
    Operator,
    Product,
    Scalar,
    as_product,
    diagonal,
    dot,
    factorize,
    factorized,
    for_all,
    is_array,
    is_sparse,
    is_well_conditioned,
    matvec,
    max_abs,
    norm,
    on_face,
    random_like,
    solve_factorized,
    table,
    with_variables_held,
)
from numopt.models import Model
from numopt.problems import Objective
from numopt.steps import ConjugateGradients
from numopt.verdict import limits


class Curvature(Protocol):
    """What the certificate asks of a Hessian H."""

    is_definite: Scalar  #: whether H is clearly positive definite
    diagonal: Array  #: |Hᵢᵢ|, or an estimate from above

    def product(self, v: Array) -> Array:
        """Hv, in all variables."""

    def solve(self, b: Array, accuracy: Array) -> Array:
        """H⁻¹b, with errors of about `accuracy` or less."""

    def test_direction(self) -> Array:
        """A direction d with dᵀHd = 1, in which every eigenvector has a part."""


def examine(
    objective: Objective, x: Array, g: Array, free: Array, is_factorized: bool = False
) -> "Dense | Sparse | Krylov":
    """The Hessian at x, by whichever linear algebra is cheapest.

    `is_factorized` says that the method factorizes it anyway.
    """
    H, is_small = objective.hessian(x, g), x.shape[0] <= limits.MOST_DENSE
    if is_sparse(H) and is_factorized and not is_small:
        return Sparse(H, free)
    cost = 0.0 if is_array(H) or is_sparse(H) else objective.hessian_cost(x)
    if not (is_factorized or (is_small and cost <= limits.WHITENED_PRODUCTS)):
        units, whitening = objective.units(x, free)
        usual = limits.USUAL_PRODUCTS if whitening is None else limits.WHITENED_PRODUCTS
        spent = objective.derivatives.counts.jacobians + objective.derivatives.counts.hessians
        if not is_small:
            return Krylov(as_product(H), free, units, whitening, max(limits.LEAST_PRODUCTS, spent))
        if cost > usual:
            krylov = Krylov(as_product(H), free, units, whitening, int(cost))
            if krylov.is_definite:
                return krylov
    return Dense(Model(g, lambda: H).matrix(), free, objective.derivatives.error)


class Dense:
    """By Cholesky's factorization, for one problem or a batch. `error` is the gradient's."""

    def __init__(self, H: Array, free: Array, error: float = 0.0) -> None:
        self.matrix, self._free, self.diagonal = H, free, abs(diagonal(H))
        face = H if free is None else on_face(H, free)
        self._factor, exists = factorize(face)
        least_pivot = max(limits.LEAST_PIVOT, min(100 * error, limits.FLAT))
        self.is_definite = exists & is_well_conditioned(self._factor, face, least_pivot)

    def product(self, v: Array) -> Array:
        return matvec(self.matrix, v)

    def solve(self, b: Array, accuracy: Array = None) -> Array:
        return solve_factorized(self._factor, b)

    def test_direction(self) -> Array:
        """L⁻ᵀu for a unit vector u, so that stiff and soft directions count alike."""
        u = for_all(table(_mixture, self.diagonal), self.diagonal) + 0 * self.diagonal
        return self.solve(matvec(self._factor, u if self._free is None else self._free * u))


class Sparse:
    """By a sparse factorization."""

    def __init__(self, H: Operator, free: Array) -> None:
        self.product, self._free, self.diagonal = H.dot, free, abs(H.diagonal())
        self._solve = factorized(H if free is None else with_variables_held(H, free))
        self.is_definite = self._solve is not None

    def solve(self, b: Array, accuracy: Array = None) -> Array:
        assert self._solve
        return self._solve(b)

    def test_direction(self) -> Array:
        b = self.diagonal**0.5 * random_like(self.diagonal)
        b = b if self._free is None else self._free * b
        d = self.solve(b)
        return d / math.sqrt(dot(b, d) or 1.0)


class Krylov:
    """By CG on a random right-hand side, with no matrix.

    That solve cannot converge while a direction of negative or zero curvature is left, since its
    residual keeps its whole part along that direction (Royer, O'Neill & Wright 2020). It works in
    the variables z, where x = units ⊙ Wz.

    Attributes
    ----------
    soft : Array
        H⁻¹b as far as CG got, which leans toward the flattest directions.
    suspect : Array or None
        A direction whose curvature is negative or nearly zero.
    """

    def __init__(self, H: Product, free: Array, units: Array, W: Array, limit: int) -> None:
        self.product, self._W, self._limit = H, W, limit
        self._units = units if free is None else free * units
        b = random_like(units) if free is None else free * random_like(units)
        cg, self.suspect = ConjugateGradients(self._in_z, b), None
        self.lowest, self.highest = math.inf, 0.0
        for p, curvature, _ in cg.moves(0.01, limit):  # Each eigenvector's part of b is about 1.
            quotient = curvature / dot(p, p)
            self.lowest, self.highest = min(self.lowest, quotient), max(self.highest, quotient)
            if not quotient > limits.FLAT * self.highest:
                self.suspect = self._to_x(p)
                break
        self.is_definite = cg.converged
        self.soft, self._energy = self._to_x(cg.x), dot(b, cg.x)
        self.lowest = min(self.lowest, self._energy / (dot(cg.x, cg.x) or 1.0))
        self.diagonal = (self.highest or 1.0) / units / units
        self._all_units = units

    def solve(self, b: Array, accuracy: Array) -> Array:
        """A residual ρ leaves an error of at most ‖ρ‖ over the lowest eigenvalue."""
        b = self._to_z(b)
        length, n = norm(b) or 1.0, b.shape[0]
        enough = max(self.lowest, 0.0) * n / norm(self._all_units / accuracy)
        if self._W is not None:  # Here H is so near I that b itself may do.
            spread, guess = max(self.highest - 1, 1 - self.lowest), self._to_x(b)
            enough = length / (max_abs(guess / accuracy) or 1.0)
            if self.is_definite and spread * length < enough:
                return guess
        enough = enough if self.is_definite else 1e-4 * length
        cg = ConjugateGradients(self._in_z, b / length)
        for _ in cg.moves(max(enough / length, 1e-8), self._limit):
            pass
        return length * self._to_x(cg.x)

    def test_direction(self) -> Array:
        return self.soft / math.sqrt(self._energy or 1.0)

    def _to_x(self, z: Array) -> Array:
        return self._units * (z if self._W is None else self._W @ z)

    def _to_z(self, gradient: Array) -> Array:
        scaled = self._units * gradient
        return scaled if self._W is None else scaled @ self._W

    def _in_z(self, z: Array) -> Array:
        return self._to_z(self.product(self._to_x(z)))


def _mixture(n: int) -> Array:
    """A unit vector with no small entry and no symmetry."""
    rng = np.random.default_rng(0)
    entries = rng.uniform(0.7, 1.3, n) * rng.choice([-1, 1], n)
    return entries / np.linalg.norm(entries)
