"""GLTR: the trust-region subproblem, solved exactly in a growing Krylov space."""

from numopt.backend import Array, as_product, basis_capacity, copy, norm, random_like
from numopt.models import Model
from numopt.steps.forcing import Forcing, constant
from numopt.steps.steihaug import steihaug_toint
from numopt.steps.step import Step
from numopt.steps.subspace import Subspace

Products = list[tuple[Array, Array]]  # pairs (v, Bv)


def gltr(
    model: Model,
    radius: float,
    *,
    forcing: Forcing,
    max_products: int | None = None,
    hard_case: bool = False,
) -> Step:
    """The generalized Lanczos method: solve exactly in a Krylov space, and grow the space.

    It equals CG inside the region, and goes on along the boundary where Steihaug-Toint stops. The
    Krylov space of g is blind to an eigenvector orthogonal to g; with `hard_case`, a restart
    from a random vector looks for one. A preconditioner M makes the region pᵀMp ≤ radius².

    Parameters
    ----------
    model : Model
    radius : float
        The bound on the length of the step.
    forcing : callable
        Given ‖g‖, it returns the relative residual η at which an inner solve stops.
    max_products : int, optional
        The most products with B.
    hard_case : bool
        Whether to search for the lowest eigenvector, which may be orthogonal to g.

    Returns
    -------
    Step

    References
    ----------
    Gould, Lucidi, Roma & Toint (1999).
    """
    g = model.g
    eta = forcing(norm(g))
    limit = max_products or min(10 * g.shape[0], 1000)
    key = f"krylov {hard_case}"
    if key in model.memo:  # the space of a rejected step serves the next
        space = model.memo[key]
        spent = -space.nproducts
    elif hard_case:
        eigenvector, spent = _lowest_eigenvector(model, limit)
        space = _spanning(model, [(eigenvector, None), (g, None)])
    else:
        step, known = _by_conjugate_gradients(model, radius, eta, max_products)
        if known is None:  # CG found the solution inside the region
            return step
        space, spent = _spanning(model, known), step.nproducts
        limit -= space.size
    if space.size == 0 and not space.add(g):
        return Step(0 * g, 0.0, "converged")
    model.memo[key] = space

    tolerance = eta * norm(g)
    least_gain = min(eta, 10 * eta * eta)
    sigma = value = 0.0
    while True:
        last_value = value
        # The multiplier σ only grows with the space, so the last one is a lower bound.
        y, sigma, value = space.minimise(radius, max(eta / 100, 1e-10), least_sigma=0.99 * sigma)
        residual = g + space.shifted_product(y, sigma)  # the next Lanczos vector, up to its length
        rounding = 1e-9 * sigma * radius if hard_case else 0.0  # there, g may be zero
        # On the boundary the model is doubtful, so the last small gains are not worth a product.
        has_stalled = sigma > 0 and 0 < last_value - value < -value * least_gain
        converged = has_stalled or norm(residual) <= tolerance + rounding
        if converged or space.nproducts >= limit:
            break
        if space.size == space.capacity:  # restart from the step and the lowest eigenvector
            space.keep([y, space.lowest_mode()[0]])
            y, sigma, _ = space.minimise(radius)
        if not space.add(residual):
            break
    kind = "truncated" if not converged else "boundary" if sigma else "converged"
    return Step(space.vector(y), value, kind, spent + space.nproducts, sigma > 0, norm(y))


def _by_conjugate_gradients(
    model: Model, radius: float, eta: float, max_products: int | None
) -> tuple[Step, Products | None]:
    """CG needs no basis, so it goes first. If its step will not do, also its first products."""
    n, capacity = model.g.shape[0], basis_capacity(model.g)
    product, known = as_product(model.B), Products()

    def recorded_product(v: Array) -> Array:
        image = product(v)
        if len(known) < capacity // 2:
            known.append((copy(v), image))
        return image

    # A basis of the whole space ends after n products, where rounding can keep CG going.
    prefers_basis = capacity > n and not max_products
    step = steihaug_toint(
        model if model.preconditioner else Model(model.g, lambda: recorded_product),
        radius,
        forcing=constant(eta),
        max_products=n + 2 if prefers_basis else max_products,
    )
    if step.on_boundary or (prefers_basis and step.kind != "converged"):
        return step, known
    return step, None


def _spanning(model: Model, directions: Products) -> Subspace:
    """The space of as many of the first directions as are independent."""
    space = Subspace(model, basis_capacity(model.g), metric=True)
    for direction, product in directions:
        if not space.add(direction, product):
            break
    return space


def _lowest_eigenvector(model: Model, limit: int) -> tuple[Array, int]:
    """By restarted Lanczos from a random vector. Also returns the products that it took."""
    space = Subspace(model, basis_capacity(model.g), metric=True)
    space.add(random_like(model.g))
    while True:
        y, theta = space.lowest_mode()
        residual, dual = space.shifted_product(y, -theta), space.dual(y)
        if norm(residual) <= 1e-6 * abs(theta) * norm(dual) or space.nproducts >= limit:
            return dual, space.nproducts
        if space.size == space.capacity:
            space.keep([y])
        if not space.add(residual):
            return dual, space.nproducts
