"""Any step, inside simple bounds."""

from collections.abc import Callable

from numopt.backend import Array, any_of, dot, namespace, norm, zeros_like
from numopt.box import Box
from numopt.models import Model
from numopt.steps.step import Step

FACES = 10  # the most times that one step may run into new bounds
SEARCH_TRIALS = 5  # the most points that a projected search tries
SHORTEST_TRIAL = 0.01  # below this step length, the search goes straight to the first bound
OVERSHOOT = 1 + 1e-15  # makes a step to a bound land on it, despite rounding
FRACTION_TO_BOUND = 0.8  # of the way to a distant bound that an interior step may go


def bounded_step(solve: Callable[..., Step], box: Box, model: Model, *radius: float) -> Step:
    """Solve on the free variables, project, hold those that hit a bound, and solve again.

    Clipping an unconstrained step is not enough: the other variables moved on the assumption that
    the clipped ones would too.

    Parameters
    ----------
    solve : callable
        The step without bounds.
    box : Box
        The bounds on x.
    model : Model
    *radius : float
        The radius or the damping, if `solve` takes one.

    Returns
    -------
    Step
        x + p is in the box, unless p is only a direction for a line search.

    References
    ----------
    Lin & Moré (1999), section 6.
    """
    xp, x, g = namespace(model.g), model.x, model.g
    feasible = Box(box.lower - x, box.upper - x)  # the steps that keep x in the box
    held = box.blocks(x, -g)
    free = xp.astype(~held, x.dtype)
    face = model.restricted(free, g) if any_of(held) else model
    s, value = zeros_like(x), 0.0  # the best feasible step so far, and Q(s)
    offset, offset_value = s, 0.0  # the part of s in the held variables, and Q of that part
    solves: list[Step] = []
    nproducts = 0

    for _ in range(FACES):
        step = solve(face, *radius)
        solves.append(step)
        nproducts += step.nproducts
        if step.is_direction and not radius:
            if value == 0:  # the line search will find its length, and project it
                return step._replace(p=xp.where(box.blocks(x, step.p), 0.0, step.p))
            break
        target, target_value = offset + free * step.p, offset_value + step.model_value
        if feasible.contains(target):
            if target_value <= value:
                s, value = target, target_value
            break
        s, value, trials = _projected_search(model, feasible, s, value, target - s)
        nproducts += trials
        newly_held = feasible.blocks(s, target - s) & ~held
        if not any_of(newly_held):
            break
        held = held | newly_held
        free = xp.astype(~held, x.dtype)
        offset = (1 - free) * s
        B_offset = model.product(offset)
        nproducts += 1
        offset_value = dot(offset, g + B_offset / 2)
        face = model.restricted(free, g + B_offset)

    has_own_norm = model.metric is not None or (face is model and solves[0].length)
    length = solves[0].length if has_own_norm else norm(s)
    return Step(s, value, step.kind, nproducts, step.on_boundary, length)


def interior_step(solve: Callable[..., Step], box: Box, model: Model, *radius: float) -> Step:
    """`bounded_step`, but a variable that is far from a bound goes only most of the way to it.

    Bounds in a fit often mark where the model degenerates. Once an amplitude has landed on zero,
    nothing moves the position or the width of its peak.

    Parameters
    ----------
    solve : callable
        The step without bounds.
    box : Box
        The bounds on x.
    model : Model
    *radius : float
        The radius or the damping, if `solve` takes one.

    Returns
    -------
    Step

    References
    ----------
    Nocedal & Wright, 2nd ed., section 19.2, on the fraction-to-the-boundary rule.
    """
    if model.is_dense:  # a solve is cheap, and the step seldom comes near a bound
        step = solve(model, *radius)
        if box.contains(model.x + step.p / FRACTION_TO_BOUND):
            return step
    return bounded_step(solve, interior_box(box, model.x, model.sizes), model, *radius)


def interior_box(box: Box, x: Array, sizes: Array) -> Box:
    """The box, drawn in toward x. A bound that is near for the size of its variable stays."""
    xp = namespace(x)
    near = xp.minimum(sizes, box.upper - box.lower) / 50
    lower = xp.maximum(box.lower, x - FRACTION_TO_BOUND * (x - box.lower) - near)
    upper = xp.minimum(box.upper, x + FRACTION_TO_BOUND * (box.upper - x) + near)
    return Box(xp.minimum(lower, x), xp.maximum(upper, x))


def _projected_search(
    model: Model, feasible: Box, s: Array, value: float, d: Array
) -> tuple[Array, float, int]:
    """The first of P(s + d), P(s + d/4), … that lowers Q, with its value and the trials made.

    The last trial stops at the first bound. If none lowers Q, the result is s.
    """
    first_bound = feasible.reach(s, d)
    t = 1.0
    for trials in range(1, SEARCH_TRIALS + 1):
        trial = feasible.project(s + t * OVERSHOOT * d)
        trial_value = model.value(trial)
        if trial_value < value and dot(model.g, trial) < 0:
            return trial, trial_value, trials
        if not t > first_bound:
            break
        t = t / 4 if t / 4 > max(first_bound, SHORTEST_TRIAL) else first_bound
        if not t > 0:
            break
    return s, value, trials
