"""The conjugate gradient recurrence. Every CG in the package is a loop over this one."""

import math
from collections.abc import Iterator

from numopt.backend import Array, Product, axpy, copy, dot, xpby, zeros_like


class ConjugateGradients:
    """Minimise ψ(x) = ½xᵀAx - bᵀx, that is, solve Ax = b.

    `moves` announces each move before making it, so that the caller can stop at negative
    curvature or at a boundary. `x`, `r` and each direction are updated in place.

    Parameters
    ----------
    A : callable
        The product with a symmetric matrix. It is called once per move.
    b : Array
    x0 : Array, optional
        The start; zero by default.
    preconditioner : callable, optional
        The product with M⁻¹, for a positive definite M ≈ A.

    References
    ----------
    Nocedal & Wright, 2nd ed., Algorithm 5.3.

    Examples
    --------
    >>> cg = ConjugateGradients(lambda v: np.array([1.0, 4.0]) * v, np.array([1.0, 2.0]))
    >>> len(list(cg.moves(tolerance=1e-12, limit=10))), cg.x
    (2, array([1. , 0.5]))
    """

    def __init__(
        self, A: Product, b: Array, x0: Array | None = None, preconditioner: Product | None = None
    ) -> None:
        self.A, self.b, self.preconditioner = A, b, preconditioner
        self.x = zeros_like(b) if x0 is None else copy(x0)
        self.r = copy(b) if x0 is None else b - A(x0)  # the residual b - Ax
        self.nproducts = 0 if x0 is None else 1
        self.gamma = 0.0  # rᵀM⁻¹r, for the move last announced
        self.converged = False

    def moves(self, tolerance: float, limit: int) -> Iterator[tuple[Array, float, float]]:
        """Yield (p, pᵀAp, α) ahead of each move x ← x + αp, until ‖r‖ ≤ tolerance.

        Where pᵀAp is not positive ψ has no minimum along p: α is infinite, and no move follows.
        """
        p = zeros_like(self.r)
        last_gamma = math.inf
        while True:
            rr = dot(self.r, self.r)
            self.converged = math.sqrt(rr) <= tolerance
            if self.converged or self.nproducts >= limit:
                return
            z = self.preconditioner(self.r) if self.preconditioner else self.r
            self.gamma = dot(self.r, z) if self.preconditioner else rr
            if not self.gamma > 0:  # r holds NaN, or M is not positive definite
                return
            p = xpby(z, self.gamma / last_gamma, p)  # p ← z + βp
            Ap, curvature = self._curvature(p)
            alpha = self.gamma / curvature if curvature > 0 else math.inf
            yield p, curvature, alpha
            if not 0 < alpha < math.inf:
                return
            self.x = axpy(alpha, p, self.x)  # x ← x + αp
            self.r = axpy(-alpha, Ap, self.r)  # r ← r - αAp
            last_gamma = self.gamma

    def _curvature(self, p: Array) -> tuple[Array, float]:
        """Ap and pᵀAp. This is the one product of a move."""
        Ap = self.A(p)
        self.nproducts += 1
        return Ap, dot(p, Ap)

    def value(self) -> float:
        """ψ(x), which costs no product because Ax = b - r."""
        return -(dot(self.x, self.b) + dot(self.x, self.r)) / 2

    @property
    def ending(self) -> str:
        """How the moves ended, as the kind of a step."""
        return "converged" if self.converged else "truncated"

    def warm_start(self, d: Array, least_curvature: float = 0.0) -> None:
        """Begin at the lowest point along d, if ψ has one. It costs a product."""
        Ad = self.A(d)
        self.nproducts += 1
        curvature = max(dot(d, Ad), least_curvature * dot(d, d))
        if curvature > 0:
            alpha = dot(self.r, d) / curvature
            self.x = axpy(alpha, d, self.x)
            self.r = axpy(-alpha, Ad, self.r)
