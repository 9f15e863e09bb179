"""Steihaug-Toint: CG that stops at the boundary of the trust region."""

import math

from numopt.backend import Array, as_product, dot, norm
from numopt.models import Model
from numopt.steps.cauchy import cauchy_point
from numopt.steps.conjugate_gradients import ConjugateGradients
from numopt.steps.forcing import Forcing
from numopt.steps.step import Step, distance_to_boundary


def steihaug_toint(
    model: Model, radius: float, *, forcing: Forcing, max_products: int | None = None
) -> Step:
    """Follow the CG path on Bp = -g until it converges or leaves ‖p‖ ≤ radius.

    The path starts through the Cauchy point, and both its distance from 0 and its decrease only
    grow. For a positive definite B it gets half the optimal decrease. For an indefinite B there is
    no such bound. A preconditioner M makes the region pᵀMp ≤ radius².

    Parameters
    ----------
    model : Model
    radius : float
        The bound on the length of the step.
    forcing : callable
        Given ‖g‖, it returns the relative residual η at which an inner solve stops.
    max_products : int, optional
        The most products with B.

    Returns
    -------
    Step

    References
    ----------
    Steihaug (1983); Nocedal & Wright, 2nd ed., Algorithm 7.2.

    Examples
    --------
    >>> from numopt.steps.forcing import constant
    >>> model = Model(np.array([1.0, 1.0]), lambda: np.diag([1.0, 10.0]))
    >>> steihaug_toint(model, 0.5, forcing=constant(0.0)).p.round(4)
    array([-0.4762, -0.1524])
    """
    g, gradient_norm = model.g, norm(model.g)
    cg = ConjugateGradients(as_product(model.B), -g, preconditioner=model.preconditioner)
    path = _PathNorms(cg, radius)
    limit = max_products or 10 * g.shape[0]
    for p, curvature, alpha in cg.moves(forcing(gradient_norm) * gradient_norm, limit):
        tau = path.distance_to_boundary(p, alpha)
        if alpha >= tau:  # always so along negative curvature, where α is infinite
            value = cg.value() + tau * (tau * curvature / 2 - dot(cg.r, p))
            kind = "boundary" if curvature > 0 else "negative curvature"
            step = Step(cg.x + tau * p, value, kind, cg.nproducts, on_boundary=True, length=radius)
            break
    else:
        step = Step(cg.x, cg.value(), cg.ending, cg.nproducts, length=path.length())
    if step.nproducts > 1 and not dot(g, step.p) < 0:  # only inexact products can cause this
        return cauchy_point(model, radius)._replace(nproducts=step.nproducts + 1)
    return step


class _PathNorms:
    """sᵀMs, sᵀMp and pᵀMp for CG's iterate s and direction p, where only M⁻¹ can be applied.

    The recurrences are those of Gould, Lucidi, Roma & Toint (1999).
    """

    def __init__(self, cg: ConjugateGradients, radius: float) -> None:
        self._cg, self._radius = cg, radius
        self._ss = self._sp = self._pp = 0.0  # with s at the end of the last move
        self._gamma = math.inf

    def distance_to_boundary(self, p: Array, alpha: float) -> float:
        """The τ at which s + τp leaves the region, or ∞ if the move by α ends well inside it.

        It must be told of every move.
        """
        cg, radius = self._cg, self._radius
        beta = cg.gamma / self._gamma
        ss, sp, pp = self._ss, beta * self._sp, cg.gamma + beta * beta * self._pp
        tau = math.inf
        if not 4 * (ss + alpha * (2 * sp + alpha * pp)) < radius * radius:
            if ss and not cg.preconditioner:  # the recurrences drift, so measure where it matters
                ss, sp, pp = dot(cg.x, cg.x), dot(cg.x, p), dot(p, p)
            tau = distance_to_boundary(ss, sp, pp, radius)
        self._ss = ss + alpha * (2 * sp + alpha * pp)
        self._sp = sp + alpha * pp
        self._pp = pp
        self._gamma = cg.gamma
        return tau

    def length(self) -> float:
        """The M-norm of s."""
        return math.sqrt(abs(self._ss))
