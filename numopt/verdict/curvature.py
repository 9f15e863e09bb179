"""What the Hessian says about a point: where the minimum should be, and where to look instead."""

import math
from typing import NamedTuple

from numopt.backend import (
    Array,
    dot,
    eigh,
    epsilon,
    identity,
    like,
    max_abs,
    namespace,
    norm,
    random_like,
)
from numopt.models import Model
from numopt.objectives import gross_units
from numopt.steps import ConjugateGradients

DENSE_LIMIT = 100  # up to this many variables the whole Hessian is examined
NEWTON_PRODUCTS = 200  # beyond it, the most products for the Newton step
SEARCH_PRODUCTS = 50  # and for the search for negative curvature
FLAT = 1e-6  # a curvature below this fraction of the largest may be only error


class Curvature(NamedTuple):
    newton: Array  # the step to the model's minimum, downhill even if H is indefinite
    negative: list[Array]  # directions along which the model curves down
    flat: list[Array]  # the flattest directions, along which it may say nothing
    is_singular: bool  # whether it stays nearly singular in any units
    stiffness: float  # about how much f changes if every variable changes by its own size


def examine(model: Model, scale: Array, free: Array, f: float, error: float) -> Curvature:
    """Examine the Hessian, in the `free` variables divided by `scale`, at a bounded cost.

    `error` is the gradient's. It would turn a curvature that is nearly as small into a wild step.
    """
    if model.g.shape[0] <= DENSE_LIMIT:
        return _by_eigenvalues(model, scale, free, f, error)
    return _by_conjugate_gradients(model.restricted(free, model.g), scale, free)


def _by_eigenvalues(model: Model, scale: Array, free: Array, f: float, error: float) -> Curvature:
    xp, n = namespace(scale), scale.shape[0]
    scale = scale * free
    H = xp.where(free[:, None] * free > 0, model.matrix(), 0.0)  # it may be infinite at a bound
    H, g = scale[:, None] * H * scale, scale * model.g
    stiffness = max_abs(H)
    if not 0 < stiffness < math.inf:
        return Curvature(-scale * g / (abs(f) or 1.0), [], [scale * random_like(scale)], True, 0.0)
    H, g = H / stiffness + (1 - free) * identity(g), g / stiffness

    values, vectors = eigh(H)
    count = int(xp.count_nonzero(values <= FLAT * max(1.0, abs(f) / stiffness)))
    flat = [vectors[:, i] for i in range(min(max(count, 1), 3))]
    if count > 1:  # a cubic term can vanish along every eigenvector, but not along a mixture
        flat.append(vectors[:, :count] @ random_like(scale)[:count])

    # With a unit diagonal, small eigenvalues are not lost beside large ones.
    tiny = like(xp.finfo(H.dtype).smallest_normal, H)
    largest = xp.maximum(xp.max(abs(H), axis=0), tiny)
    squared = xp.maximum(abs(xp.linalg.diagonal(H)), xp.max(H * H / largest, axis=1))
    d = xp.where(squared > tiny, xp.sqrt(squared), xp.ones_like(squared))
    values, vectors = eigh(H / d / d[:, None])
    sizes = xp.maximum(abs(values), like(max(100 * error, n * epsilon(H)), H))
    newton = vectors @ (-(g / d) @ vectors / sizes) / d
    negative = [scale * vectors[:, 0] / d] if float(values[0]) < 0 else []
    is_singular = float(values[0]) <= FLAT
    return Curvature(scale * newton, negative, [scale * v for v in flat], is_singular, stiffness)


def _by_conjugate_gradients(model: Model, scale: Array, free: Array) -> Curvature:
    """CG on a random right-hand side cannot converge without meeting any negative curvature.

    Royer, O'Neill & Wright (2020) bound how soon it does.
    """
    n, units = scale.shape[0], gross_units(scale)  # dividing by every |xᵢ| would slow CG down

    def product(v: Array) -> Array:
        return units * model.product(units * v)

    negative: list[Array] = []
    flat: list[Array] = []
    rayleigh, solves = [], []
    for b, tolerance, limit in (
        (-units * model.g, 1e-6, NEWTON_PRODUCTS),
        (free * random_like(scale), 0.01 / math.sqrt(n), SEARCH_PRODUCTS),
    ):
        length = norm(b)
        cg = ConjugateGradients(product, b / (length or 1.0))
        for p, curvature, _ in cg.moves(tolerance, limit):
            rayleigh.append(curvature / dot(p, p))
            if not curvature > 0:
                (negative if curvature < 0 else flat).append(units * p)
        solves.append(length * units * cg.x)
    newton, inverse_iterate = solves
    flat.append(inverse_iterate)  # H⁻¹b leans toward the flattest directions
    stiffness = max(rayleigh, default=0.0) * max_abs(scale / units) ** 2
    is_singular = not cg.converged or min(rayleigh, default=1) <= FLAT * max(rayleigh, default=1)
    return Curvature(newton, negative, flat, is_singular, stiffness)
