"""The step of sequential quadratic programming."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from numopt.backend import Array, densified, max_abs, norm, solve_quadratic_program
from numopt.box import Box
from numopt.models import Lagrangian


class ConstrainedStep(NamedTuple):
    """A move p, with the multipliers that go with it."""

    p: Array
    multipliers: Array
    is_relaxed: bool  #: whether the linearized constraints could not be met


def quadratic_programming_step(model: Lagrangian, room: Box, reach: Array) -> ConstrainedStep:
    """Minimize the model subject to the linearized constraints, within a trust region.

    A convex version of the model shows which constraints are active. The model itself is then
    minimized on those, which keeps Newton's rate where the Hessian is indefinite. Constraints that
    cannot be met within the region are first relaxed to what can.

    Parameters
    ----------
    model : Lagrangian
    room : Box
        The limits on p and then on Jp.
    reach : Array
        The region is ``|pᵢ|`` ≤ reachᵢ.

    Returns
    -------
    ConstrainedStep

    References
    ----------
    Nocedal & Wright, 2nd ed., section 18.5; Morales, Nocedal & Wu (2012).
    """
    # In these coordinates the region is the unit cube.
    n, g, J = reach.size, model.g * reach, densified(model.J) * reach
    B, units = reach[:, None] * densified(model.B) * reach, np.append(reach, np.ones(len(J)))
    room, convex = Box(room.lower / units, room.upper / units), _convexified(B, g)
    region = _within(room, n, 1.0)
    solution = solve_quadratic_program(convex, g, J, region.lower, region.upper)
    is_relaxed = solution is None
    if solution is None:
        normal = _normal_step(J, _within(room, n, 0.8))
        reached = np.concatenate([normal, J @ normal])
        region = Box(np.minimum(region.lower, reached), np.maximum(region.upper, reached))
        solution = solve_quadratic_program(convex, g, J, region.lower, region.upper)
        if solution is None:
            return ConstrainedStep(reach * normal, np.zeros(len(J)), is_relaxed)
    p, multipliers = _on_active_set(B, g, J, region, *solution)
    return ConstrainedStep(reach * p, multipliers[n:], is_relaxed)


def _within(room: Box, n: int, radius: float) -> Box:
    limit = np.append(np.full(n, radius), np.full(room.lower.size - n, np.inf))
    return Box(np.maximum(room.lower, -limit), np.minimum(room.upper, limit))


def _convexified(B: Array, g: Array) -> Array:
    """B with its eigenvalues made positive, and large enough for an accurate solution."""
    values, vectors = np.linalg.eigh(B)
    least = max(1e-4 * max_abs(g), 1e-10 * max_abs(values)) or 1.0
    return (vectors * np.maximum(abs(values), least)) @ vectors.T


def _normal_step(J: Array, region: Box) -> Array:
    """The move that leaves the least sum of squared violations (equation 18.45)."""
    n, zero = J.shape[1], np.zeros_like(region.lower)
    lower, upper, reach = region.lower[n:], region.upper[n:], abs(J).sum(axis=1)
    rows = (lower > -reach) | (upper < reach)  # No move violates any other.
    J, lower, upper = J[rows], lower[rows], upper[rows]
    size, has_slack = norm(region.project(zero)) or 1.0, lower < upper
    # The unknowns are the move and a slack for each inequality. Of equal moves, the shortest wins.
    slacks = np.eye(len(J))[:, has_slack]
    A = np.block([[J / size, -slacks], [1e-4 * np.eye(n, n + slacks.shape[1])]])
    b = np.append(np.where(has_slack, 0.0, lower / size), zero[:n])
    low = np.append(region.lower[:n], lower[has_slack] / size)
    high = np.append(region.upper[:n], upper[has_slack] / size)
    return np.clip(lsq_linear(A, b, (low, high), "bvls", tol=1e-14).x, low, high)[:n]


def _on_active_set(
    B: Array, g: Array, J: Array, region: Box, p: Array, multipliers: Array
) -> tuple[Array, Array]:
    """Newton's step from p along the active constraints, as far as the others allow."""
    n, is_equality = p.size, region.lower == region.upper
    active = (multipliers != 0) | is_equality
    targets = np.where(multipliers > 0, region.upper, region.lower)
    free, rows = ~active[:n], active[n:]

    # The null-space method (section 16.2), on rows of unit length that may be dependent.
    lengths = np.linalg.norm(J[rows][:, free], axis=1)
    lengths[lengths == 0] = 1.0
    U, singular, V = np.linalg.svd(J[rows][:, free] / lengths[:, None])
    rank = int(np.sum(singular > 1e-11))
    inverse, Z = V[:rank].T @ (U[:, :rank] / singular[:rank]).T / lengths, V[rank:].T
    newton = np.where(free, p, targets[:n])
    newton[free] += inverse @ (targets[n:][rows] - J[rows] @ newton)
    values, vectors = np.linalg.eigh(Z.T @ B[free][:, free] @ Z)
    Z, slope = Z @ vectors, g + B @ newton
    least = max(1e-14 * max_abs(B), 1e-10 * max_abs(g)) or 1.0
    newton[free] -= Z @ (Z.T @ slope[free] / np.maximum(abs(values), least))

    move = newton - p
    here, change = np.concatenate([p, J @ p]), np.concatenate([move, J @ move])
    # A constraint that depends on the active ones changes by rounding, which must not stop it.
    rounding = 1e-12 * np.concatenate([np.ones(n), abs(J).sum(axis=1)]) * max_abs(newton)
    blocks = ~active & (abs(change) > rounding)
    share = region.reach(region.project(here), np.where(blocks, change, 0.0))
    if share < 1:
        return p + share * move, multipliers

    slope, exact = g + B @ newton, np.zeros_like(multipliers)
    exact[n:][rows] = -inverse.T @ slope[free]
    has_right_sign = np.all((exact * multipliers >= 0) | is_equality)
    return newton, exact if has_right_sign else multipliers
