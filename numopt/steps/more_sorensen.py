"""Moré-Sorensen: the exact solution of a dense trust-region subproblem."""

import math

from numopt.backend import (
    Array,
    cholesky,
    cholesky_solve,
    dot,
    identity,
    namespace,
    norm,
    random_like,
)
from numopt.models import Model
from numopt.steps.step import Step, distance_to_boundary


def more_sorensen(
    model: Model, radius: float, *, subproblem_tol: float = 1e-2, subproblem_maxiter: int = 100
) -> Step:
    """The global minimiser of the model in the region, the hard case included.

    Examples
    --------
    >>> model = Model(np.array([1.0, 0.0, -1.0]), lambda: np.diag([0.0, -20.0, 0.0]))
    >>> round(more_sorensen(model, 1.0, subproblem_tol=1e-10).model_value, 6)
    -10.05
    """
    B, g = model.matrix(), model.g
    p, sigma = solve_dense(B, g, radius, subproblem_tol, subproblem_maxiter)
    value = dot(g, p) + dot(p, B @ p) / 2
    return Step(p, value, "boundary" if sigma else "newton", on_boundary=sigma > 0)


def solve_dense(
    B: Array, g: Array, radius: float, tolerance: float, rounds: int = 100
) -> tuple[Array, float]:
    """p and σ ≥ 0 with (B + σI)p = -g, B + σI ⪰ 0, and ‖p‖ = radius unless σ = 0.

    Newton's method on 1/‖p(σ)‖ = 1/radius, which is nearly linear in σ, inside a bracket that
    every factorization narrows (Moré & Sorensen 1983).
    """
    factor = cholesky(B)
    if factor is not None and norm(p := cholesky_solve(factor, -g)) <= radius:
        return p, 0.0
    xp, eye, pull = namespace(g), identity(g), norm(g) / radius
    size = float(xp.max(xp.sum(abs(B), axis=0)))
    lo, hi = max(0.0, -float(xp.min(xp.linalg.diagonal(B))), pull - size), 1.01 * (pull + size)
    sigma, best, z = 0.0, 0 * g, None
    for _ in range(rounds if 0 < hi < math.inf else 0):
        proposal = math.nan
        if factor is None:
            lo = max(lo, sigma)
        else:
            p = cholesky_solve(factor, -g)
            length = norm(p)
            if abs(length - radius) <= tolerance * radius:
                return p * min(1.0, radius / length), sigma or math.ulp(0.0)
            if length > radius:
                lo, best = max(lo, sigma), p * (radius / length) if z is None else best
            else:  # perhaps the hard case: fill up the radius along the lowest eigenvector
                z, excess = _lowest_eigenvector(factor, random_like(g) if z is None else z)
                z = z if dot(z, p) >= 0 else -z
                tau = distance_to_boundary(length * length, dot(p, z), 1.0, radius)
                lo, hi, best = max(lo, sigma - excess), sigma, p + tau * z
                if tau * tau * excess <= tolerance * (sigma * radius * radius - dot(g, p)):
                    return best, sigma
            if 0 < length < math.inf:
                slope = dot(p / length, cholesky_solve(factor, p / length))
                proposal = sigma + (length / radius - 1) / slope if slope > 0 else math.nan
        if hi - lo <= 1e-15 * hi:
            break
        if not lo < proposal < hi:
            proposal = max(math.sqrt(lo) * math.sqrt(hi), lo + 0.01 * (hi - lo))
        sigma = proposal
        factor = cholesky(B + sigma * eye)
    return best, hi


def _lowest_eigenvector(factor: Array, z: Array) -> tuple[Array, float]:
    """By inverse iteration: a unit z, and the small value of zᵀ(B + σI)z."""
    for _ in range(3):
        z = cholesky_solve(factor, z)
        z = z / norm(z)
    image = z @ factor
    return z, dot(image, image)
