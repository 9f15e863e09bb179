"""The search for the difference steps that suit a function at one point.

After Gill, Murray, Saunders & Wright (1983). Each variable's step grows until the change that it
causes stands well above the noise, and shrinks while the function is no parabola over it.
"""

import math
from typing import NamedTuple

from numopt.backend import Array, any_of, copy, epsilon, namespace, norm
from numopt.box import Box
from numopt.derivatives.stencils import (
    Axes,
    Move,
    Parabola,
    Sample,
    central,
    one_by_one,
    shortened,
    two_moves,
)

SHARE = math.sqrt(2) - 1  # of the longer step in the shorter. No period divides both.
ROUNDS = 14  # enough for a step that starts twenty decades off
MOST_TRUNCATION = 1e-4  # of the change over a step, beyond which a shorter one is tried
USELESS = 0.3  # A step with a larger relative error never replaces the first.


class Calibrated(NamedTuple):
    """Steps, and what the differences over them show."""

    steps: Array
    parabola: Parabola  #: whose slope is extrapolated to an error of O(h⁴)
    change: Array  #: in the function, over each variable's step
    truncation: Array  #: how much of that change two parabolas disagree on


def calibrate(
    sample: Sample,
    x: Array,
    value: Array,
    steps: Array,
    sizes: Array,
    noise: float,
    wanted: float,
    box: Box | None,
    axes: Axes,
) -> Calibrated:
    """Search from `steps`, for those that change the function by about `wanted`."""
    xp, sample = namespace(x), _sparing(sample, x, value)
    least = min(wanted, max(50 * noise, 1e-8 * norm(value)))
    shortest = 100 * epsilon(x) * abs(x) + 1e-150
    modest, longest = sizes / 30, xp.maximum(sizes, 1.0) / 4
    searching = box.lower < box.upper if box else xp.ones_like(x, dtype=xp.bool)
    best = trial = extrapolate(sample, x, value, steps, noise, box, axes)
    too_short, too_long = 0 * x, math.inf + 0 * x  # the bracket around each step
    for _ in range(ROUNDS):
        is_bent = ~(trial.truncation <= 10 * noise)
        is_coarse = ~(trial.truncation <= MOST_TRUNCATION * trial.change)
        shrinks = is_bent & (is_coarse | (trial.change > 1e4 * wanted)) & (trial.steps > shortest)
        # A step goes beyond a few percent of the variable only while noise all but hides it.
        is_modest = trial.steps < modest
        target = xp.where(is_modest, wanted + 0 * x, least)
        grows = ~is_bent & (trial.change <= target) & (trial.steps < longest)
        too_short = xp.where(grows, trial.steps, too_short)
        too_long = xp.where(shrinks, trial.steps, too_long)
        searching = searching & (shrinks | grows) & (too_long > 3 * too_short)
        if not any_of(searching):
            break
        up = xp.minimum(2 * xp.sqrt((target + 1e-300) / (trial.change + 1e-304)), 100.0)
        limit = xp.where(is_modest, modest, longest)
        steps = xp.where(grows, xp.minimum(up * trial.steps, limit), trial.steps / 30)
        is_bracketed = (too_short > 0) & (too_long < math.inf)
        steps = xp.where(is_bracketed, xp.sqrt(too_short * too_long), xp.maximum(steps, shortest))
        trial = extrapolate(sample, x, value, steps, noise, box, axes, searching)
        error = _error(trial, noise)
        is_better = searching & (error < USELESS) & ~(error >= _error(best, noise))
        best = _merged(is_better, trial, best, axes)
    return best


def extrapolate(
    sample: Sample,
    x: Array,
    value: Array,
    steps: Array,
    noise: float,
    box: Box | None,
    axes: Axes,
    moving: Array = None,
) -> Calibrated:
    """Compare the parabolas over h and a longer step, and extrapolate from both (Richardson)."""
    moves = two_moves(x, steps / SHARE, box)
    if moving is not None:
        ahead, behind = (Move(namespace(x).where(moving, t, x), h) for t, h in moves)
        moves = ahead, behind
    wide = central(sample, x, value, moves, axes)
    narrow = central(sample, x, value, shortened(x, moves, SHARE), axes)
    h = abs(narrow.near.distances)
    change = h * axes.norms(narrow.slope) + h * h * axes.norms(narrow.half_curvature)
    truncation = h * axes.norms(narrow.slope - wide.slope)
    truncation += h * h * axes.norms(narrow.half_curvature - wide.half_curvature)
    slope = (narrow.slope - SHARE**2 * wide.slope) / (1 - SHARE**2)
    # Where only noise tells the two apart, the longer step has less of it.
    slope = namespace(x).where(axes.each(truncation < 3 * noise), wide.slope, slope)
    return Calibrated(steps, narrow._replace(slope=slope), change, truncation)


def _error(found: Calibrated, noise: float) -> Array:
    return (noise + found.truncation) / found.change


def _merged(mask: Array, a: Calibrated, b: Calibrated, axes: Axes) -> Calibrated:
    """`a` for the variables where the mask is set, and `b` for the others."""
    where, entries, p, q = namespace(mask).where, axes.each(mask), a.parabola, b.parabola
    parabola = Parabola(
        where(entries, p.slope, q.slope),
        where(entries, p.half_curvature, q.half_curvature),
        Move(*(where(mask, u, v) for u, v in zip(p.near, q.near, strict=True))),
        where(entries, p.secant, q.secant),
    )
    return Calibrated(
        where(mask, a.steps, b.steps),
        parabola,
        where(mask, a.change, b.change),
        where(mask, a.truncation, b.truncation),
    )


def _sparing(sample: Sample, x: Array, value: Array) -> Sample:
    """The same sample, but with no call for a variable that does not move."""
    return one_by_one(lambda y: sample(copy(y)[None, :])[0, :] if any_of(y != x) else value)
