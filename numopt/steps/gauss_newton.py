"""The Gauss-Newton step, free and inside a trust region."""

import math

from numopt.backend import dot, namespace, norm
from numopt.models import GaussNewton, Model
from numopt.steps.forcing import Forcing
from numopt.steps.levenberg_marquardt import FACTORIZATIONS, damped_step, resolved_values
from numopt.steps.matrix_free import FactorizationIsCheaper, factorized_solution, scaled_model
from numopt.steps.steihaug import steihaug_toint
from numopt.steps.step import Step


def gauss_newton_step(model: Model, *, forcing: Forcing, max_products: int | None = None) -> Step:
    """The p that minimises ‖r + Jp‖, and the shortest such p if J is rank deficient.

    It is the damped step without damping.

    Parameters
    ----------
    model : Model
    forcing : callable
        Given ‖g‖, it returns the relative residual η at which an inner solve stops.
    max_products : int, optional
        The most products with B.

    Returns
    -------
    Step

    References
    ----------
    Nocedal & Wright, 2nd ed., section 10.3.
    """
    return damped_step(model, 0.0, forcing=forcing, max_products=max_products)


def gauss_newton_in_region(
    model: GaussNewton, radius: float, *, forcing: Forcing, max_products: int | None = None
) -> Step:
    """Minimise ‖r + Jp‖ over ‖Dp‖ ≤ radius·‖Dx‖, so the radius is free of units.

    The solution is a damped step. For a dense J, Newton's method on 1/‖Dp(λ)‖ finds its λ from the
    singular values. Any other J goes to Steihaug-Toint. A sparse one is factorized where that
    turns out to be slower.

    Parameters
    ----------
    model : GaussNewton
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
    Moré (1978).
    """
    unit = norm(model.D * model.sizes)
    if model.is_dense:
        step = damped_step(model, _damping_for(model, radius * unit), forcing=forcing)
        on_boundary = step.kind == "damped"
    else:
        step = _sparse_in_region(model, radius * unit, forcing, max_products)
        on_boundary = step.on_boundary
    return step._replace(on_boundary=on_boundary, length=norm(model.D * step.p) / unit)


def _sparse_in_region(
    model: GaussNewton, radius: float, forcing: Forcing, max_products: int | None
) -> Step:
    """Steihaug-Toint, or if that is slower, the iteration of `_damping_for` by factorizations."""
    scaled = scaled_model(model, 0.0, may_factorize=not max_products)
    try:
        step = steihaug_toint(scaled, radius, forcing=forcing, max_products=max_products)
    except FactorizationIsCheaper as stop:
        nproducts = stop.nproducts
    else:
        return step._replace(p=step.p / model.D)
    damping = 0.0
    for _ in range(FACTORIZATIONS):
        s, inverse = factorized_solution(model, damping)
        length = norm(s)
        if not length > 1.05 * radius > 0:
            break
        direction = s / length
        damping += (length / radius - 1) / dot(direction, inverse(direction))
    p = (s if length <= radius else radius / length * s) / model.D
    return Step(p, model.value(p), "damped", nproducts, on_boundary=damping > 0)


def _damping_for(model: GaussNewton, radius: float) -> float:
    """The least λ ≥ 0 whose step is about this long. From 0, the iterates rise toward it."""
    r, sigma, _ = model.spectrum()
    damping = 0.0
    squares = namespace(r).where(resolved_values(model, sigma), sigma * sigma, math.inf)
    for _ in range(50):
        coordinates = sigma * r / (squares + damping)
        length = norm(coordinates)
        if not length > 1.05 * radius > 0:
            break
        direction = coordinates / length
        damping += (length / radius - 1) / dot(direction, direction / (squares + damping))
    return damping
