"""The sequential subspace method: the trust-region subproblem in a few vectors of memory."""

from numopt.backend import Array, norm, random_like
from numopt.models import Model
from numopt.steps.forcing import Forcing, constant
from numopt.steps.steihaug import steihaug_toint
from numopt.steps.step import Step
from numopt.steps.subspace import Subspace


def ssm(
    model: Model,
    radius: float,
    start: Array | None = None,
    *,
    forcing: Forcing,
    max_products: int | None = None,
    hard_case: bool = False,
) -> Step:
    """Improve the Steihaug-Toint step by solving exactly in a sequence of small subspaces.

    The steps tend to the global solution if each subspace holds the step, its residual and the
    lowest eigenvector. Here it holds the last two steps, the last two estimates of that
    eigenvector, and both residuals, so a round costs two products. A preconditioner acts on the
    residuals and leaves the region round. Unless `hard_case` is set, a Steihaug-Toint step that
    ends inside the region is returned as it is.

    Parameters
    ----------
    model : Model
    radius : float
        The bound on the length of the step.
    start : Array, optional
        A guess at the direction of the step.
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
    Hager (2001).
    """
    g, n = model.g, model.g.shape[0]
    eta = forcing(norm(g))
    limit = max_products or (5000 if hard_case else min(2 * n + 10, 200))
    precondition = model.preconditioner or (lambda v: v)
    plain = Model(g, lambda: model.B)  # its region is round
    first = steihaug_toint(
        plain,
        radius,
        forcing=constant(eta),
        max_products=1 if model.preconditioner else max_products,
    )
    if first.kind == "converged" and not hard_case:
        return first

    space = Subspace(model, capacity=6)
    previous: list[Array] = []
    for direction in first.p, start, random_like(g):
        if direction is not None:
            space.add(direction)
    while True:
        y, sigma, value = space.minimise(radius)
        mode, theta = space.lowest_mode()
        p, v = space.vector(y), space.vector(mode)
        residual = g + space.shifted_product(y, sigma)
        mode_residual = space.shifted_product(mode, -theta)
        # B + σI ⪰ 0 certifies the solution, so θ need only be known well enough to show that.
        certified = norm(mode_residual) <= 1e-5 * max(abs(theta), theta + sigma)
        solved = norm(residual) <= eta * (norm(g) + sigma * radius * hard_case)
        converged = solved and (certified or not hard_case)
        if converged or space.nproducts >= limit:
            break
        space.keep([y, mode, *map(space.coordinates, previous)])
        previous = [p, v]
        added = [space.add(precondition(r)) for r in (residual, mode_residual)]
        if not any(added):
            break
    kind = "truncated" if not converged else "boundary" if sigma else "converged"
    return Step(p, value, kind, first.nproducts + space.nproducts, on_boundary=sigma > 0)
