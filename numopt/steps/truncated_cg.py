"""Truncated CG: an inexact Newton step that needs only products with B."""

from numopt.backend import Array, as_product, dot, norm
from numopt.models import Model
from numopt.steps.conjugate_gradients import ConjugateGradients
from numopt.steps.forcing import Forcing
from numopt.steps.steepest_descent import steepest_descent
from numopt.steps.step import Step


def truncated_cg(
    model: Model, start: Array | None = None, *, forcing: Forcing, max_products: int | None = None
) -> Step:
    """Run CG on Bp = -g until the residual is small or the curvature is not positive.

    The result points downhill for any symmetric B. By default it may take 10n products: rounding
    spoils the n that exact arithmetic needs.

    Parameters
    ----------
    model : Model
    start : Array, optional
        A guess at the direction of the step.
    forcing : callable
        Given ‖g‖, it returns the relative residual η at which an inner solve stops.
    max_products : int, optional
        The most products with B.

    Returns
    -------
    Step

    References
    ----------
    Dembo & Steihaug (1983); Nocedal & Wright, 2nd ed., Algorithm 7.1.
    """
    g, gradient_norm = model.g, norm(model.g)
    cg = ConjugateGradients(as_product(model.B), -g, preconditioner=model.preconditioner)
    if start is not None:
        cg.warm_start(start)
    limit = max_products or 10 * g.shape[0]
    kind = None
    for p, curvature, _ in cg.moves(forcing(gradient_norm) * gradient_norm, limit):
        if not curvature > 0:
            kind = "negative curvature"
            if cg.nproducts == 1:  # no move yet, so p is the direction of steepest descent
                return Step(p, dot(g, p) + curvature / 2, kind, 1, is_direction=True)
    if not dot(g, cg.x) < 0:  # only a warm start or inexact products can cause this
        return steepest_descent(model)._replace(nproducts=cg.nproducts)
    return Step(cg.x, cg.value(), kind or cg.ending, cg.nproducts)
