"""What the Hessian says about a point: where the minimum should be, and where to look instead."""

import math
from typing import NamedTuple

from numopt.backend import (
    Array,
    Scalar,
    eigh,
    epsilon,
    identity,
    inner,
    max_abs,
    namespace,
    norm,
    random_like,
    read,
)
from numopt.models import Model
from numopt.objectives import gross_units
from numopt.steps import ConjugateGradients
from numopt.verdict.valley import Valley

NEWTON_PRODUCTS = 200  # without the whole Hessian, the most products for the Newton step
SEARCH_PRODUCTS = 50  # and for the search for negative curvature
FLAT = 1e-6  # a curvature below this fraction of the largest may be only error


class Curvature(NamedTuple):
    newton: Array  # the step to the model's minimum, downhill even if H is indefinite
    cautious: Array  # the same, with no part longer than x's own size
    negative: list[Array]  # directions along which the model curves down
    flat: list[Array]  # the flattest directions, along which it may say nothing
    is_singular: bool  # whether it fails to be clearly positive definite in any units
    stiffness: float  # about how much f changes if every variable changes by its own size
    diagonal: Array | None = None  # the same for each variable alone, where it is known
    valley: Valley | None = None  # if H is singular along one, and known in full


def forms_hessian(n: int, error: float) -> bool:
    """Whether to examine the whole Hessian. By differences of differences it takes 2n² values."""
    return n <= (30 if error else 100)


def examine(model: Model, scale: Array, free: Array, f: float, error: float) -> Curvature:
    """Examine the Hessian, in the `free` variables divided by `scale`, at a bounded cost.

    `error` is the gradient's. It would turn a curvature that is nearly as small into a wild step.
    """
    if forms_hessian(model.g.shape[0], error):
        return _by_eigenvalues(model, scale * free, free, f, error)
    return _by_conjugate_gradients(model.restricted(free, model.g), scale, free)


def _by_eigenvalues(model: Model, scale: Array, free: Array, f: float, error: float) -> Curvature:
    xp, n = namespace(scale), scale.shape[0]
    H = xp.where(free[:, None] * free > 0, model.matrix(), 0.0)  # it may be infinite at a bound
    H, g = scale[:, None] * H * scale, scale * model.g
    stiffness, diagonal = max_abs(H), abs(xp.linalg.diagonal(H))
    if not 0 < stiffness < math.inf:
        downhill = scale * (g / -(max_abs(g) or 1.0))
        return Curvature(downhill, downhill, [], [scale * random_like(scale)], True, 0.0, diagonal)
    H, g = H / stiffness + (1 - free) * identity(g), g / stiffness

    values, vectors = eigh(H)
    count = int(xp.count_nonzero(values <= FLAT * max(1.0, abs(f) / stiffness)))
    flat = [scale * vectors[:, i] for i in range(min(max(count, 1), 3))]
    if count > 1:  # a cubic term can vanish along every eigenvector, but not along a mixture
        flat.append(scale * (vectors[:, :count] @ random_like(scale)[:count]))

    # With a unit diagonal, small eigenvalues are not lost beside large ones.
    tiny = float(xp.finfo(H.dtype).smallest_normal)
    largest = xp.maximum(xp.max(abs(H), axis=0), tiny)
    squared = xp.maximum(abs(xp.linalg.diagonal(H)), xp.max(H * H / largest, axis=1))
    d = xp.where(squared > tiny, xp.sqrt(squared), 1.0)
    values, vectors = eigh(H / d / d[:, None])
    vectors, lowest = vectors / d[:, None], float(values[0])
    slopes, sizes = g @ vectors, xp.maximum(abs(values), max(100 * error, n * epsilon(H)))
    guarded = xp.maximum(sizes, abs(slopes) * xp.max(abs(vectors), axis=0))
    newton, cautious = (-scale * (vectors @ (slopes / s)) for s in (sizes, guarded))
    negative = [scale * vectors[:, 0]] if lowest < 0 else []

    def to_floor(gradient: Array) -> Array:
        stiff = xp.where(values > FLAT, values, math.inf)
        return -scale * (vectors @ (scale * gradient / stiffness @ vectors / stiff))

    is_singular, floor = lowest <= FLAT, scale * vectors[:, 0] / max_abs(vectors[:, 0])
    valley = Valley(floor, to_floor) if is_singular else None
    return Curvature(newton, cautious, negative, flat, is_singular, stiffness, diagonal, valley)


def _by_conjugate_gradients(model: Model, scale: Array, free: Array) -> Curvature:
    """CG on a random right-hand side cannot converge without meeting any negative curvature.

    Royer, O'Neill & Wright (2020) bound how soon it does.
    """
    # Dividing by every |xᵢ| would slow CG down, and zeros in x alone spread them by 1.5 decades.
    n, units = scale.shape[0], gross_units(scale, chance=1.75)
    negative: list[Array] = []
    flat: list[Array] = []
    quotients: list[Scalar] = []

    def solve(b: Array, tolerance: float, limit: int) -> tuple[Array, bool]:
        length = norm(b)
        cg = ConjugateGradients(lambda v: units * model.product(units * v), b / (length or 1.0))
        for p, curvature, _ in cg.moves(tolerance, limit):
            quotients.append(curvature / inner(p, p))
            if not curvature > 0:
                (negative if curvature < 0 else flat).append(units * p)
        return length * units * cg.x, cg.converged

    newton, _ = solve(-units * model.g, 1e-4, NEWTON_PRODUCTS)
    inverse_iterate, converged = solve(free * random_like(scale), 0.01 / n**0.5, SEARCH_PRODUCTS)
    flat.append(inverse_iterate)  # H⁻¹b leans toward the flattest directions
    rayleigh = read(*quotients)
    lowest, highest = min(rayleigh, default=1.0), max(rayleigh, default=1.0)
    is_singular = not (converged and lowest > FLAT * highest)
    stiffness = highest * max_abs(scale / units) ** 2
    return Curvature(newton, newton, negative, flat, is_singular, stiffness)
