"""Steihaug-Toint: CG that stops at the boundary of the trust region."""

import math

from numopt.backend import Array, as_product, axpy, dot, norm
from numopt.models import Model
from numopt.steps.conjugate_gradients import ConjugateGradients
from numopt.steps.forcing import Forcing
from numopt.steps.step import Step


def steihaug_toint(
    model: Model, radius: float, *, forcing: Forcing, max_products: int | None = None
) -> Step:
    """Follow the CG path on Bp = -g until it converges or leaves ‖p‖ ≤ radius.

    The path starts through the Cauchy point, and both its distance from 0 and its decrease only
    grow (Steihaug 1983; Nocedal & Wright, 2nd ed., Algorithm 7.2). For a positive definite B it
    gets half the optimal decrease. For an indefinite B there is no such bound.

    Examples
    --------
    >>> from numopt.steps.forcing import constant
    >>> model = Model(np.array([1.0, 1.0]), lambda: np.diag([1.0, 10.0]))
    >>> steihaug_toint(model, 0.5, forcing=constant(0.0)).p.round(4)
    array([-0.4762, -0.1524])
    """
    g = model.g
    gradient_norm = norm(g)
    cg = ConjugateGradients(as_product(model.B), -g)
    for p, curvature, alpha in cg.moves(
        forcing(gradient_norm) * gradient_norm, max_products or 10 * g.shape[0]
    ):
        tau = distance_to_boundary(cg.x, p, radius)
        if alpha >= tau:  # always so along negative curvature, where α is infinite
            value = cg.value() + tau * (tau * curvature / 2 - dot(cg.r, p))
            kind = "boundary" if curvature > 0 else "negative curvature"
            return Step(axpy(tau, p, cg.x), value, kind, cg.nproducts, on_boundary=True)
    return Step(cg.x, cg.value(), "converged" if cg.converged else "truncated", cg.nproducts)


def distance_to_boundary(s: Array, p: Array, radius: float) -> float:
    """The τ ≥ 0 with ‖s + τp‖ = radius, in the form that does not cancel when sᵀp ≥ 0."""
    along, room = dot(s, p), radius * radius - dot(s, s)
    denominator = along + math.sqrt(along * along + dot(p, p) * max(room, 0.0))
    return room / denominator if room > 0 and denominator > 0 else 0.0
