"""Modified CG: repair negative curvature where CG meets it, and carry on."""

from numopt.backend import Array, axpy, dot, inner, larger, may_hold, namespace, norm
from numopt.models import Model
from numopt.steps.conjugate_gradients import ConjugateGradients
from numopt.steps.forcing import Forcing
from numopt.steps.step import Step


def modified_cg(
    model: Model,
    damping: float,
    start: Array | None = None,
    *,
    forcing: Forcing,
    max_products: int | None = None,
) -> Step:
    """CG on B + Σ σᵢrᵢrᵢᵀ, with a term added whenever pᵀBp/pᵀp falls below λ‖g‖.

    A term built on the current residual leaves all earlier moves as they were, so there is no
    restart. No move is longer than 1/λ, which acts as a radius. The idea is that of Zhou, Griffin
    & Akrotirianakis; the recurrence is derived here.
    """
    g, gradient_norm = model.g, norm(model.g)
    least_curvature = damping * gradient_norm
    u = namespace(g).zeros_like(g)  # Σ σᵢrᵢ is all the past needs: rᵢᵀp = γ for every earlier i

    def modified_product(p: Array) -> Array:
        nonlocal u
        q = model.product(p) + cg.gamma * u
        deficit = larger(least_curvature * inner(p, p) - inner(p, q), 0.0)
        if cg.gamma > 0 and may_hold(deficit > 0):
            u = axpy(deficit / cg.gamma / cg.gamma, cg.r, u)
            q = axpy(deficit / cg.gamma, cg.r, q)
        return q

    cg = ConjugateGradients(modified_product, -g, preconditioner=model.preconditioner)
    if start is not None:
        cg.warm_start(start, least_curvature)
    limit = max_products or min(2 * g.shape[0], 250)
    for _ in cg.moves(forcing(gradient_norm) * gradient_norm, limit):
        pass
    cg.A = model.product  # ends the reference cycle, so that its vectors are freed at once
    p = cg.x if dot(g, cg.x) <= 0 else -cg.x  # a warm start can turn it uphill
    return Step(p, model.value(p), cg.ending, cg.nproducts + 1)
