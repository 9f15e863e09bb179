"""Moré-Sorensen: the exact solution of a trust-region subproblem, by factorizations."""

import math

from numopt.backend import (
    Array,
    Operator,
    Product,
    dot,
    eigenvalue_bounds,
    epsilon,
    factorized,
    is_cheap_to_factorize,
    matvec,
    norm,
    random_like,
    zeros_like,
)
from numopt.models import Model
from numopt.steps.step import Step, distance_to_boundary


def more_sorensen(
    model: Model,
    radius: float,
    *,
    subproblem_tol: float | None = None,
    subproblem_maxiter: int = 100,
) -> Step:
    """The global minimiser of the model in the region, the hard case included.

    It factorizes B + σI for a few values of σ. A sparse B stays sparse.

    Parameters
    ----------
    model : Model
    radius : float
        The bound on the length of the step.
    subproblem_tol : float, optional
        The relative error allowed in the length of the step. By default it is 0.01, or 0.1 where
        factorizations are costly.
    subproblem_maxiter : int
        The most factorizations.

    Returns
    -------
    Step

    References
    ----------
    Moré & Sorensen (1983); Nocedal & Wright, 2nd ed., section 4.3.

    Examples
    --------
    >>> model = Model(np.array([1.0, 0.0, -1.0]), lambda: np.diag([0.0, -20.0, 0.0]))
    >>> round(more_sorensen(model, 1.0, subproblem_tol=1e-10).model_value, 6)
    -10.05
    """
    B, g = model.factorizable(), model.g
    if subproblem_tol is None:  # where factorizations are dear, a rough radius saves some
        subproblem_tol = 0.01 if is_cheap_to_factorize(g) else 0.1
    p, sigma = solve_exactly(B, g, radius, subproblem_tol, subproblem_maxiter)
    value = dot(g, p) + dot(p, matvec(B, p)) / 2
    return Step(p, value, "boundary" if sigma else "newton", on_boundary=sigma > 0)


def solve_exactly(
    B: Operator, g: Array, radius: float, tolerance: float, maxiter: int = 100, sigma: float = 0.0
) -> tuple[Array, float]:
    """p and σ ≥ 0 with (B + σI)p = -g, B + σI ⪰ 0, and ‖p‖ = radius unless σ = 0.

    Newton's method on 1/‖p(σ)‖ = 1/radius, which is nearly linear in σ, inside a bracket that
    every factorization narrows (Moré & Sorensen 1983). It starts from `sigma`, which must not be
    above the solution.
    """
    lo, hi = sigma, math.inf
    best = None  # the best step so far that is in the region
    z = None  # an estimate of the lowest eigenvector
    for _ in range(maxiter):
        proposal = math.nan
        solve = factorized(B, sigma)
        if solve is None:  # B + σI is not positive definite
            lo = max(lo, sigma)
        else:
            p = solve(-g)
            length = norm(p)
            if sigma == 0 and length <= radius:
                return p, 0.0
            if abs(length - radius) <= tolerance * radius:
                return p * min(1.0, radius / length), sigma or math.ulp(0.0)
            if length > radius:
                lo = max(lo, sigma)
                if z is None:
                    best = p * (radius / length)
            else:  # perhaps the hard case: fill up the radius along the lowest eigenvector
                z, excess = _lowest_eigenvector(solve, random_like(g) if z is None else z)
                z = z if dot(z, p) >= 0 else -z
                tau = distance_to_boundary(length * length, dot(p, z), 1.0, radius)
                # Along a direction in which the model is flat, that move would gain nothing.
                gain = tau * (sigma * dot(p, z) + tau * (sigma - excess) / 2)
                rounding = 10 * epsilon(g) * tau * tau * dot(abs(z), matvec(abs(B), abs(z)))
                best = p + tau * z if gain > rounding - 1e-8 * dot(g, p) else p
                lo, hi = max(lo, sigma - excess), sigma
                if tau * tau * excess <= tolerance * (sigma * radius * radius - dot(g, p)):
                    return best, sigma
            proposal = sigma + _newton_correction(solve, p, length, radius)
        if not lo < proposal < hi:
            if hi == math.inf:
                lo, hi = _first_bracket(B, norm(g) / radius, lo)
            if not hi - lo > 1e-15 * hi:
                break
            proposal = max(math.sqrt(lo) * math.sqrt(hi), lo + 0.01 * (hi - lo))
        sigma = proposal
    return zeros_like(g) if best is None else best, hi if hi < math.inf else lo


def _newton_correction(solve: Product, p: Array, length: float, radius: float) -> float:
    """The change in σ that Newton's method makes on 1/‖p(σ)‖ = 1/radius, or NaN if it has none."""
    if not 0 < length < math.inf:
        return math.nan
    unit = p / length
    slope = dot(unit, solve(unit))
    return (length / radius - 1) / slope if slope > 0 else math.nan


def _first_bracket(B: Operator, slope: float, lo: float) -> tuple[float, float]:
    """Bounds on σ, from those on the eigenvalues of B. `slope` is ‖g‖/radius."""
    floor, least_diagonal, ceiling = eigenvalue_bounds(B)
    lo = max(lo, -least_diagonal, slope - ceiling)
    margin = 0.01 * (slope + max(ceiling, -floor))
    return lo, max(lo, slope - floor) + margin


def _lowest_eigenvector(solve: Product, z: Array) -> tuple[Array, float]:
    """By inverse iteration: a unit z, and the small value of zᵀ(B + σI)z."""
    for _ in range(3):
        image, z = z, solve(z)
        length = norm(z)
        z = z / length
    return z, dot(z, image) / length
