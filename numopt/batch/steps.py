"""The steps of `numopt.steps` for a batch, with a mask in place of each branch.

Each returns p and Q(p) for every problem. On the host, work that no problem needs is skipped. A
device is never asked whether any does, so there a loop runs a fixed and smaller number of rounds.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

from numopt.backend import (
    Array,
    dot,
    every,
    factorize,
    larger,
    matvec,
    may_hold,
    namespace,
    norm,
    plus_diagonal,
    rounds,
    smaller,
    solve_factorized,
    where,
)
from numopt.batch.model import Models
from numopt.box import Box
from numopt.steps.bounded import FACES, OVERSHOOT, SEARCH_TRIALS, SHORTEST_TRIAL
from numopt.steps.levenberg_marquardt import FACTORIZATIONS, raised_damping

Solver: TypeAlias = Callable[[Models, Array], tuple[Array, Array]]


def damped_steps(models: Models, damping: Array, on_device: int = 8) -> tuple[Array, Array]:
    """`steps.damped_step`: solve (B + λD²)p = -g, with λ raised where that is not definite."""
    g, squares = models.g, models.metric * models.metric
    for _ in rounds(g, FACTORIZATIONS, on_device):
        shift = damping * squares
        factor, is_definite = factorize(plus_diagonal(models.B, shift))
        if not may_hold(~is_definite):
            break
        damping = where(is_definite, damping, raised_damping(damping))
    p = where(is_definite, solve_factorized(factor, -g), 0.0 * g)
    return p, dot(p, g - shift * p) / 2


def cauchy_points(models: Models, radius: Array) -> tuple[Array, Array]:
    """`steps.cauchy_point`: minimise along -D⁻²g, within ‖Dp‖ ≤ radius."""
    scaled_g = models.g / models.metric
    slope = norm(scaled_g)
    downhill = scaled_g / models.metric / where(slope == 0, math.inf, -slope)
    curvature = dot(downhill, matvec(models.B, downhill))
    is_convex = curvature > 0
    length = where(is_convex, smaller(radius, slope / where(is_convex, curvature, 1.0)), radius)
    return length * downhill, length * (length * curvature / 2 - slope)


def levenberg_marquardt_steps(models: Models, damping: Array) -> tuple[Array, Array]:
    """`steps.levenberg_marquardt_step`: the better of the damped step and the Cauchy point."""
    p, value = damped_steps(models, damping, on_device=2)  # Only rounding makes JᵀJ indefinite.
    cauchy_p, cauchy_value = cauchy_points(models, norm(models.g / models.metric) / damping)
    is_better = value <= cauchy_value  # NaN loses
    if not may_hold(~is_better):
        return p, value
    return where(is_better, p, cauchy_p), where(is_better, value, cauchy_value)


def bounded_steps(solve: Solver, box: Box, models: Models, damping: Array) -> tuple[Array, Array]:
    """`steps.bounded_step`: solve, project, hold the variables at a bound, and solve again."""
    xp, x, g = namespace(models.g), models.x, models.g
    feasible = Box(box.lower - x, box.upper - x)
    held = box.blocks(x, -g)
    free = xp.astype(~held, x.dtype)
    face = models.restricted(free, g) if may_hold(held) else models
    s, value = xp.zeros_like(x), xp.zeros_like(damping)
    offset, offset_value = s, value
    active = value == 0  # the problems whose step is not final yet

    for _ in rounds(x, FACES, on_device=3):
        p, face_value = solve(face, damping)
        target, target_value = offset + free * p, offset_value + face_value
        is_feasible = every(feasible.project(target) == target)
        is_taken = active & is_feasible & (target_value <= value)
        s, value = where(is_taken, target, s), where(is_taken, target_value, value)
        active = active & ~is_feasible
        if not may_hold(active):
            break
        s, value = _projected_search(models, feasible, s, value, target - s, active)
        newly_held = feasible.blocks(s, target - s) & ~held
        active = active & ~every(~newly_held)
        if not may_hold(active):
            break
        held = held | newly_held
        free = xp.astype(~held, x.dtype)
        offset = (1 - free) * s
        B_offset = matvec(models.B, offset)
        offset_value = dot(offset, g + B_offset / 2)
        face = models.restricted(free, g + B_offset)
    return s, value


def _projected_search(
    models: Models, feasible: Box, s: Array, value: Array, d: Array, active: Array
) -> tuple[Array, Array]:
    """For the active problems, the first of P(s + d), P(s + d/4), … that lowers Q."""
    first_bound = feasible.reach(s, d)
    t = namespace(value).ones_like(value)
    for _ in range(SEARCH_TRIALS):
        trial = feasible.project(s + t * OVERSHOOT * d)
        trial_value = models.value(trial)
        is_taken = active & (trial_value < value) & (dot(models.g, trial) < 0)
        s, value = where(is_taken, trial, s), where(is_taken, trial_value, value)
        active = active & ~is_taken & (t > first_bound)
        t = where(t / 4 > larger(first_bound, SHORTEST_TRIAL), t / 4, first_bound)
        active = active & (t > 0)
        if not may_hold(active):
            break
    return s, value
