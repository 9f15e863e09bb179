"""Modified CG: repair negative curvature where CG meets it, and carry on."""

from numopt.backend import Array, axpy, dot, norm, zeros_like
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
    restart. No move is longer than 1/λ, which acts as a radius.

    Parameters
    ----------
    model : Model
    damping : float
        λ, which shortens the step as it grows.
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
    The idea is that of Zhou, Griffin & Akrotirianakis; the recurrence is derived here.
    """
    g, gradient_norm = model.g, norm(model.g)
    cg = _ModifiedCG(model, least_curvature=damping * gradient_norm)
    if start is not None:
        cg.warm_start(start, cg.least_curvature)
    limit = max_products or min(2 * g.shape[0], 250)
    for _ in cg.moves(forcing(gradient_norm) * gradient_norm, limit):
        pass
    p = cg.x if dot(g, cg.x) <= 0 else -cg.x  # a warm start can turn it uphill
    return Step(p, model.value(p), cg.ending, cg.nproducts + 1)


class _ModifiedCG(ConjugateGradients):
    """CG on Bp = -g, whose product adds a term σrrᵀ to B whenever the curvature is too low."""

    def __init__(self, model: Model, least_curvature: float) -> None:
        super().__init__(model.product, -model.g, preconditioner=model.preconditioner)
        self.least_curvature = least_curvature
        self.u = zeros_like(model.g)  # Σ σᵢrᵢ is all the past needs: rᵢᵀp = γ for every earlier i

    def _curvature(self, p: Array) -> tuple[Array, float]:
        Ap = self.A(p) + self.gamma * self.u
        self.nproducts += 1
        curvature = dot(p, Ap)
        deficit = self.least_curvature * dot(p, p) - curvature
        if deficit > 0:
            sigma = deficit / self.gamma / self.gamma
            self.u = axpy(sigma, self.r, self.u)
            Ap = axpy(deficit / self.gamma, self.r, Ap)
            curvature = dot(p, Ap)
        return Ap, curvature
