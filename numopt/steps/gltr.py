"""GLTR: the trust-region subproblem, solved exactly in a growing Krylov space."""

from numopt.backend import Array, norm, random_like
from numopt.models import Model
from numopt.steps.forcing import Forcing, constant
from numopt.steps.steihaug import steihaug_toint
from numopt.steps.step import Step
from numopt.steps.subspace import Subspace


def gltr(
    model: Model,
    radius: float,
    *,
    forcing: Forcing,
    max_products: int | None = None,
    hard_case: bool = False,
) -> Step:
    """The generalized Lanczos method (Gould, Lucidi, Roma & Toint 1999).

    It equals CG inside the region, and goes on along the boundary where Steihaug-Toint stops. The
    Krylov space of g is blind to an eigenvector orthogonal to g; with `hard_case`, a restart
    from a random vector looks for one. A preconditioner M makes the region pᵀMp ≤ radius².
    """
    g, n = model.g, model.g.shape[0]
    eta, limit, spent = forcing(norm(g)), max_products or min(10 * n, 1000), 0
    capacity = min(n + 1, 101, max(10, 2**21 // n))  # so that memory stays O(n)
    if capacity <= n and not hard_case:  # CG needs no basis, so use it while it can serve
        step = steihaug_toint(model, radius, forcing=constant(eta), max_products=max_products)
        if not step.on_boundary:
            return step
        spent = step.nproducts

    space = model.memo.get("krylov") or Subspace(model, capacity, metric=True)
    model.memo["krylov"], spent = space, spent - space.nproducts
    if hard_case:
        eigenvector, products = _lowest_eigenvector(model, capacity, limit)
        spent, limit = spent + products, limit + products
        space.add(eigenvector)
    space.add(g)
    if space.size == 0:
        return Step(0 * g, 0.0, "converged")
    while True:
        y, sigma, value = space.minimise(radius)
        residual = g + space.shifted_product(y, sigma)  # the next Lanczos vector, up to its length
        converged = norm(residual) <= eta * norm(g) + 1e-9 * sigma * radius * hard_case
        if converged or space.nproducts >= limit:
            break
        if space.size == capacity:
            space.keep([y, space.lowest_mode()[0]])
            y = space.minimise(radius)[0]
        if not space.add(residual):
            break
    kind = "truncated" if not converged else "boundary" if sigma else "converged"
    return Step(space.vector(y), value, kind, spent + space.nproducts, sigma > 0, norm(y))


def _lowest_eigenvector(model: Model, capacity: int, limit: int) -> tuple[Array, int]:
    """By restarted Lanczos from a random vector. Also returns the products that it took."""
    space = Subspace(model, capacity, metric=True)
    space.add(random_like(model.g))
    while True:
        y, theta = space.lowest_mode()
        residual, dual = space.shifted_product(y, -theta), space.dual(y)
        if norm(residual) <= 1e-6 * abs(theta) * norm(dual) or space.nproducts >= limit:
            return dual, space.nproducts
        if space.size == capacity:
            space.keep([y])
        if not space.add(residual):
            return dual, space.nproducts
