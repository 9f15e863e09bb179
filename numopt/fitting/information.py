"""The covariance of a maximum-likelihood estimate: the inverse of the observed information.

That is the Hessian of the negative log-likelihood. It is taken in two ways wherever it might be
inaccurate, and a direction counts as determined only if both show the same curvature in it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from numopt.backend import (
    Array,
    as_matrix,
    check_dense_fits,
    column_norms,
    like,
    to_numpy,
)
from numopt.box import inside
from numopt.derivatives import Recorded, stencils
from numopt.fitting.covariance import takes_part
from numopt.problems import Smooth

CLEAR = 1e-4  # A scaled exact Hessian with no eigenvalue below this needs no second look.
# Among MANY parameters, a Hessian costs as much as the whole search. One within SAME_POINT errors
# of the estimate then serves, which changes the errors by a still smaller share.
MANY, SAME_POINT = 20, 1e-3
AGREEMENT = 0.05  # between the two curvatures in a direction
# The steps of differences, in the error that a parameter would have if the others were known. The
# short one suits a skewed likelihood, and the long one resolves strong correlations.
STEPS = 0.02, 0.5


class Information(NamedTuple):
    """What the Hessian says of the parameters."""

    cov: Array  #: H⁻¹, with zeros for the fixed parameters
    rank: int  #: how many combinations of the parameters the data determine
    undetermined: list[int]  #: the parameters that they do not
    pressed: list[int]  #: those at an edge, where the likelihood still has a slope


def inverse_information(objective: Smooth, x: Array, level_along: Array = None) -> Information:
    """The covariance at the minimum x of a negative log-likelihood.

    The objective must have been told to `serve_newton`, so that a recorded Hessian is exact.
    `level_along` is a direction in which the verdict saw the likelihood stay level.
    """
    n, box, point = x.shape[0], objective.box, to_numpy(x)
    check_dense_fits(n, n, "minimize finds the estimates without a covariance")
    lower, upper = map(to_numpy, (box.lower, box.upper) if box else (x - math.inf, x + math.inf))
    is_inside, is_free = (lower < point) & (point < upper), lower < upper
    g = objective.accurate_gradient(x)

    attempts = []
    for H, other in _hessians(objective, x, g, is_inside):
        matrix, rank, lost = _inverse(H, other, is_free)
        # If the peak of the parabola lies more than one error beyond a bound, or beyond the edge
        # of the domain, its width means nothing. The others' errors are then those at that edge.
        is_steep = abs(to_numpy(g)) * np.diag(matrix) ** 0.5 > 1
        pressed = is_free & np.where(lost, ~is_inside, is_steep)
        if pressed.any():
            matrix, rank, lost = _inverse(H, other, is_free & ~pressed)
        attempts.append((rank + int(pressed.sum()), matrix, lost, pressed))
        if not lost.any():
            break
    rank, matrix, lost, pressed = max(attempts, key=lambda attempt: attempt[0])
    if level_along is not None:
        lost |= to_numpy(takes_part(level_along / objective.scale.local(x))) & ~pressed
    matrix = np.where(lost | pressed | (lost | pressed)[:, None], math.inf, matrix)
    return Information(
        like(matrix, x), rank, *(np.flatnonzero(f).tolist() for f in (lost, pressed))
    )


def _hessians(
    objective: Smooth, x: Array, g: Array, is_inside: Array
) -> Iterator[tuple[Array, Array]]:
    """Estimates of the Hessian, each with another whose difference from it shows its error."""
    source = objective.derivatives
    if isinstance(source, Recorded) and source.recording:
        H = _of_the_verdict(objective, x)
        if H is not None and np.isfinite(H).all() and _is_clear(H, is_inside):
            yield H, H
            return
        H = as_matrix(objective.hessian(x, g), x)
        if np.isfinite(H).all():
            yield _on_the_floor(objective, x, g, H, is_inside), H
            return
    noise = max(objective.noise(x), objective.precision * abs(objective.value(x)))
    for length in sorted({min(max(step, 100 * math.sqrt(noise)), 1.0) for step in STEPS}):
        yield _by_differences(objective, x, length, noise)


def _of_the_verdict(objective: Smooth, x: Array) -> Array | None:
    """The Hessian that the verdict formed before its last Newton step, if that is as good."""
    point, H = objective.last_hessian
    if point is None or len(x) < MANY:
        return None
    H, step = as_matrix(H, x), x - point
    return H if np.diag(H) @ step**2 < len(x) * SAME_POINT**2 else None


def _on_the_floor(objective: Smooth, x: Array, g: Array, H: Array, is_inside: Array) -> Array:
    """The exact Hessian, freed of what the last error of x adds to it.

    Just beside a curved valley, the likelihood seems to curve along it. A Newton step across the
    valley lands on its floor, where that curvature is gone.
    """
    units, values, vectors = _spectrum(H, is_inside)
    if values.min(initial=1.0) > CLEAR:
        return H
    stiff = units[:, None] * vectors[:, values > CLEAR]
    y = x.copy()
    y[is_inside] -= stiff @ (g[is_inside] @ stiff / values[values > CLEAR])
    y = inside(objective.box, y)
    return as_matrix(objective.hessian(y, objective.gradient(y)), y)


def _by_differences(
    objective: Smooth, x: Array, length: float, noise: float
) -> tuple[Array, Array]:
    """Central second differences over steps of this `length` in errors, and over twice that."""
    function, value = objective.function, objective.function.vector(x)

    def parabola(steps: Array, order: int = 1) -> stencils.Parabola:
        ahead, behind = stencils.two_moves(x, steps, objective.box)[::order]
        return stencils.central(function.sample, x, value, (ahead, behind))

    def hessian(steps: Array) -> Array:
        """The mixed derivatives come from one side, and the errors of the two sides cancel."""
        sides = (parabola(steps, order) for order in (1, -1))
        weights = like([0.5], x)
        return to_numpy(
            sum(stencils.AXES.hessian(function.sample, x, value, weights, side) for side in sides)
        )

    steps = 1e-4 * to_numpy(objective.scale.local(x))
    for _ in range(6):
        rises = 2 * abs(to_numpy(parabola(like(steps, x)).half_curvature[:, 0])) * steps**2
        growth = np.where(np.isfinite(rises), np.clip(length / rises**0.5, 1e-3, 30), 0.1)
        steps = steps * growth
        if (abs(np.log(growth)) < 1).all():
            break
    fine, coarse = hessian(like(steps, x)), hessian(like(2 * steps, x))
    # Rounding may repeat itself exactly, so its size is added to what the two disagree by.
    return fine, coarse + np.diag(np.copysign(noise / steps**2, np.diag(coarse - fine)))


def _is_clear(H: Array, chosen: Array) -> bool:
    return bool(_spectrum(H, chosen)[1].min(initial=1.0) > CLEAR)


def _spectrum(H: Array, chosen: Array) -> tuple[Array, Array, Array]:
    """The units in which the chosen block has a unit diagonal, and its eigenvalues and vectors."""
    block = H[np.ix_(chosen, chosen)]
    units = np.where(np.diag(block) == 0, 1.0, abs(np.diag(block))) ** -0.5
    values, vectors = np.linalg.eigh(block * units * units[:, None])
    return units, values, vectors


def _inverse(H: Array, other: Array, is_free: Array) -> tuple[Array, int, Array]:
    """The inverse in the directions that are determined, their number, and the lost parameters."""
    is_finite = np.isfinite(H + other)
    chosen = is_free & np.diag(is_finite)
    chosen &= is_finite[:, chosen].all(axis=1)
    units, values, vectors = _spectrum(H, chosen)
    directions = units[:, None] * vectors
    errors = abs(np.sum(directions * ((H - other)[np.ix_(chosen, chosen)] @ directions), axis=0))
    rounding = 1e3 * np.finfo(float).eps * values.max(initial=1.0)
    is_known = values > np.maximum(errors / AGREEMENT, rounding)

    known = directions[:, is_known] / values[is_known] ** 0.5
    matrix, lost = np.zeros_like(H), is_free & ~chosen
    matrix[np.ix_(chosen, chosen)] = known @ known.T
    if not is_known.all():
        # A parameter is lost if its part in the other directions is more than their own error.
        doubt = np.maximum(abs(values), errors)[~is_known].max()
        blur = 10 * max(doubt, rounding) / values[is_known].min(initial=1.0)
        blur = min(max(blur, 1e-8), 1e-3)
        lost[chosen] = column_norms(vectors[:, ~is_known].T, values) > blur
    return matrix, int(is_known.sum()), lost
