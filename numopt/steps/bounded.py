"""Any step, inside simple bounds."""

from collections.abc import Callable

from numopt.backend import Array, dot, namespace, norm
from numopt.box import Box
from numopt.models import Model
from numopt.steps.step import Step

FACES = 10  # the most times that one step may run into new bounds


def bounded_step(solve: Callable[..., Step], box: Box, model: Model, *radius: float) -> Step:
    """Solve on the free variables, project, hold those that hit a bound, and solve again.

    Clipping an unconstrained step is not enough: the other variables moved on the assumption that
    the clipped ones would too. After Lin & Moré (1999), section 6.
    """
    xp, x, g = namespace(model.g), model.x, model.g
    moves = Box(box.lower - x, box.upper - x)
    s, value, nproducts = xp.zeros_like(x), 0.0, 0
    held = box.blocks(x, -g)
    if not xp.any(held):
        face, free = model, xp.ones_like(x)
    else:
        face = model.restricted(free := xp.astype(~held, x.dtype), g)
    offset, offset_value = s, 0.0  # the moves of the held variables, and what they alone gain

    for _ in range(FACES):
        step = solve(face, *radius)
        nproducts += step.nproducts
        if step.is_direction and not radius:
            if value == 0:  # the line search finds its length, and bends it along the bounds
                return step._replace(p=xp.where(box.blocks(x, step.p), 0.0, step.p))
            break
        target = offset + free * step.p
        if bool(xp.all(moves.project(target) == target)):
            if offset_value + step.model_value <= value:
                s, value = target, offset_value + step.model_value
            break
        s, value, searched = _projected_search(model, moves, s, value, target - s)
        blocked = moves.blocks(s, target - s) & ~held
        if not xp.any(blocked):
            nproducts += searched
            break
        held = held | blocked
        free = xp.astype(~held, x.dtype)
        offset = (1 - free) * s
        pull = model.product(offset)
        face, offset_value = model.restricted(free, g + pull), dot(offset, g + pull / 2)
        nproducts += searched + 1
    length = step.length if step.length and not xp.any(held) else norm(s)
    return step._replace(
        p=s, model_value=value, nproducts=nproducts, length=length, is_direction=False
    )


def _projected_search(
    model: Model, moves: Box, s: Array, value: float, d: Array
) -> tuple[Array, float, int]:
    """The first of P(s + d), P(s + d/4), … that lowers Q; the last try stops at the first bound."""
    first_bound, t, nproducts = moves.reach(s, d), 1.0, 0
    while t > 0:
        trial = moves.project(s + t * (1 + 1e-15) * d)
        trial_value, nproducts = model.value(trial), nproducts + 1
        if trial_value < value and dot(model.g, trial) < 0:
            return trial, trial_value, nproducts
        t = 0.0 if t <= first_bound else t / 4 if t / 4 > max(first_bound, 0.01) else first_bound
    return s, value, nproducts
