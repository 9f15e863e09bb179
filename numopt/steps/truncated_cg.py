"""Truncated CG: an inexact Newton step that needs only products with B."""

from numopt.backend import Product, as_product, dot, norm
from numopt.models import Model
from numopt.steps.conjugate_gradients import ConjugateGradients
from numopt.steps.forcing import Forcing
from numopt.steps.step import Step


def truncated_cg(
    model: Model,
    preconditioner: Product | None = None,
    *,
    forcing: Forcing,
    max_products: int | None = None,
) -> Step:
    """Run CG on Bp = -g until the residual is small or the curvature is not positive.

    The result points downhill for any symmetric B (Dembo & Steihaug 1983; Nocedal & Wright,
    2nd ed., Algorithm 7.1). By default it may take 10n products: rounding spoils the n that
    exact arithmetic needs.
    """
    g = model.g
    gradient_norm = norm(g)
    cg = ConjugateGradients(as_product(model.B), -g, preconditioner=preconditioner)
    for p, curvature, _ in cg.moves(
        forcing(gradient_norm) * gradient_norm, max_products or 10 * g.shape[0]
    ):
        if not curvature > 0:
            if cg.nproducts == 1:  # no move yet, so p is the direction of steepest descent
                return Step(p, dot(g, p) + curvature / 2, "negative curvature", 1, has_length=False)
            return Step(cg.x, cg.value(), "negative curvature", cg.nproducts)
    return Step(cg.x, cg.value(), "converged" if cg.converged else "truncated", cg.nproducts)
