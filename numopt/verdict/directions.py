"""What the Hessian says about a point: where the minimum should be, and where to look instead."""

import math
from collections.abc import Callable
from typing import NamedTuple

from numopt.backend import (
    Array,
    dot,
    eigh,
    epsilon,
    identity,
    max_abs,
    namespace,
    random_like,
)
from numopt.verdict import limits
from numopt.verdict.curvature import Krylov


class Directions(NamedTuple):
    """Moves from a point, none of which changes a variable that a bound holds."""

    newton: Array  #: to the model's minimum, and downhill even if H is indefinite
    cautious: Array  #: the same, with no part longer than x's own size
    across: Callable[[Array], Array]  #: from a gradient, the Newton step less its flat part
    negative: list[Array]  #: along which the model curves down
    flat: list[Array]  #: the flattest, along which the model may say nothing
    idleness: Array  #: for each variable, about how much f changes if it changes by its size
    stiffness: float  #: the same for all of them together
    is_singular: bool  #: whether H fails to be clearly positive definite in any units
    floor: Array = None  #: along the floor of the valley, if H is singular and known in full


def by_eigenvalues(
    H: Array, g: Array, f: float, sizes: Array, free: Array, error: float
) -> Directions:
    """From the whole Hessian. `error` is the gradient's, relatively."""
    xp, n, sizes = namespace(g), g.shape[0], sizes * free
    H = xp.where(free[:, None] * free > 0, H, 0.0)  # It may be infinite at a bound.
    H, g = sizes[:, None] * H * sizes, sizes * g
    stiffness, idleness = max_abs(H), abs(xp.linalg.diagonal(H)) + abs(g)
    if not 0 < stiffness < math.inf:
        downhill, anywhere = sizes * (g / -(max_abs(g) or 1.0)), sizes * random_like(g)
        return Directions(downhill, downhill, lambda g: 0 * g, [], [anywhere], idleness, 0.0, True)
    H, g = H / stiffness + (1 - free) * identity(g), g / stiffness

    values, vectors = eigh(H)
    count = int(xp.count_nonzero(values <= limits.FLAT * max(1.0, abs(f) / stiffness)))
    flat = [sizes * vectors[:, i] for i in range(min(max(count, 1), 3))]
    if count > 1:  # A cubic term can vanish along every eigenvector, but not along a mixture.
        flat.append(sizes * (vectors[:, :count] @ random_like(g)[:count]))

    # With a unit diagonal, small eigenvalues are not lost beside large ones.
    tiny = float(xp.finfo(H.dtype).smallest_normal)
    largest = xp.maximum(xp.max(abs(H), axis=0), tiny)
    squared = xp.maximum(abs(xp.linalg.diagonal(H)), xp.max(H * H / largest, axis=1))
    d = xp.where(squared > tiny, xp.sqrt(squared), 1.0)
    values, vectors = eigh(H / d / d[:, None])
    vectors, lowest = vectors / d[:, None], float(values[0])

    # An error in the gradient would turn a curvature that is nearly as small into a wild step.
    slopes = g @ vectors
    curvatures = xp.maximum(abs(values), max(min(100 * error, limits.FLAT), n * epsilon(H)))
    guarded = xp.maximum(curvatures, abs(slopes) * xp.max(abs(vectors), axis=0))
    newton, cautious = (-sizes * (vectors @ (slopes / c)) for c in (curvatures, guarded))
    stiff = xp.where(values > limits.FLAT, values, math.inf)

    def across(gradient: Array) -> Array:
        return -sizes * (vectors @ (sizes * gradient / stiffness @ vectors / stiff))

    softest, is_singular = sizes * vectors[:, 0] / max_abs(vectors[:, 0]), lowest <= limits.FLAT
    negative, floor = [softest] if lowest < 0 else [], softest if is_singular else None
    return Directions(
        newton, cautious, across, negative, flat, idleness, stiffness, is_singular, floor
    )


def by_products(krylov: Krylov, g: Array, sizes: Array) -> Directions:
    """From CG, with no matrix."""

    def across(gradient: Array) -> Array:
        return krylov.solve(-gradient, 1e-10 * sizes)

    newton, flat, negative = across(g), [krylov.soft], list[Array]()
    if krylov.suspect is not None:
        curves_down = dot(krylov.suspect, krylov.product(krylov.suspect)) < 0
        (negative if curves_down else flat).append(krylov.suspect)
    stiffness = max_abs(krylov.diagonal * sizes * sizes)
    # A variable that f hardly depends on stands out in the flattest direction.
    shares = abs(flat[-1] / sizes)
    idleness = -shares if krylov.suspect is not None else math.inf + shares
    return Directions(
        newton, newton, across, negative, flat, idleness, stiffness, not krylov.is_definite
    )
