"""The quick verdict on a regular minimum, for one problem or a batch.

Most minima are regular: the Hessian is clearly positive definite, and f looks like its quadratic
model. Showing that takes one Hessian, a Newton step and two more values.
"""

import math
from functools import partial
from typing import NamedTuple, Protocol

from numopt.backend import (
    Array,
    Scalar,
    any_of,
    dot,
    every,
    max_abs,
    namespace,
    negated,
    total,
    where,
)
from numopt.box import Box
from numopt.scale import Scale
from numopt.verdict import limits
from numopt.verdict.curvature import Curvature


class Examined(Protocol):
    """What the certificate reads of one objective, or of a batch of them."""

    precision: float

    @property
    def scale(self) -> Scale: ...

    @property
    def box(self) -> Box | None: ...

    def peek(self, x: Array) -> Scalar: ...


class Attempt(NamedTuple):
    """How one Newton step ended."""

    x: Array  #: its end, or the point given if that is no better
    f: Scalar
    holds: Scalar  #: whether that is a regular minimum
    may_improve: Scalar  #: if not, whether another Newton step would probably do
    stride: Scalar


def held_variables(objective: Examined, x: Array, g: Array) -> Array | None:
    """The variables that a bound holds, or None if there is no bound within reach."""
    box, sizes = objective.box, objective.scale.sizes(x)
    reach = 2 * limits.REACH * sizes
    if box is None or (x.ndim == 1 and box.holds(x + reach) and box.holds(x - reach)):
        return None
    return box.blocks(x, -g, 4 * objective.precision * sizes)


def attempt(
    objective: Examined,
    x: Array,
    f: Scalar,
    g: Array,
    curvature: Curvature,
    held: Array | None,
    accuracy: float,
    last_stride: Scalar = 1.0,
) -> Attempt:
    """Take a Newton step from x, and test whether it ended at a regular minimum.

    Each step shrinks the error by about the ratio of its stride to the last. The first squares it.
    """
    xp, box, sizes = namespace(x), objective.box, objective.scale.sizes(x)
    if not any_of(curvature.is_definite):
        return Attempt(x, f, curvature.is_definite, curvature.is_definite, math.inf)
    rise, visible, own_sizes = magnitudes(objective, x, f, curvature.diagonal)

    p = curvature.solve(-g if held is None else xp.where(held, 0.0, -g), accuracy * own_sizes)
    is_near = curvature.is_definite & (_largest(p / sizes) < limits.REACH)
    end = where(is_near, x + p, x)
    if held is not None and box:
        end = xp.where(held, xp.where(g > 0, box.lower, box.upper), box.project(end))
    f_end = objective.peek(end) if any_of(is_near) else f
    is_near = is_near & (f_end <= f + rise)

    stride = _largest(p / own_sizes)
    # At a minimum of zero, no step is ever short beside x.
    is_zero = _largest(end / objective.scale.start) < limits.ZERO
    is_zero = is_zero & (_largest(end / sizes) <= 10 * _largest(p / sizes))
    is_still = is_zero | ((stride < 20 * objective.precision**0.5) & (stride > last_stride / 2))
    is_last = (stride * stride <= accuracy * last_stride) | is_still
    holds = is_near & is_last
    d = (2 * rise) ** 0.5 * curvature.test_direction() if any_of(holds) else 0 * x
    # Among very many variables, some are tiny by chance, and the test moves those relatively far.
    reach = limits.REACH * max(1.0, x.shape[0] / limits.MOST_DENSE) ** 0.5
    is_regular = is_near & (_largest(d / sizes) < reach)
    holds = holds & is_regular
    if any_of(holds):
        g_end = None if held is None else g + curvature.product(end - x)
        d = where(holds, d, 0 * x)
        misfit = partial(_misfit, objective, end, f_end, rise, curvature, held, g_end)
        even, odd = misfit(d)
        is_regular = is_regular & (negated(holds) | (abs(even) < limits.MISMATCH))
        holds = holds & is_regular & (abs(odd) < limits.MISMATCH)

        # The odd part is the slope that is left, which puts x off by about that share of d.
        off = _largest(d / own_sizes) / (10 * objective.precision**0.5)

        def is_accurate(odd: Scalar) -> Scalar:
            return (abs(odd) * off < 1) | (abs(odd) * rise < visible / 100) | is_zero

        if any_of(holds & negated(is_accurate(odd))):
            odd = (8 * misfit(d / 2)[1] - odd) / 3  # This cancels the cubic term of f.
        holds = holds & is_accurate(odd)
    is_contracting = (accuracy < stride) & (stride < last_stride / 2) & negated(is_still)
    may_improve = is_regular & is_contracting & negated(holds)
    return Attempt(where(is_near, end, x), where(is_near, f_end, f), holds, may_improve, stride)


def _misfit(
    objective: Examined,
    x: Array,
    f: Scalar,
    rise: Scalar,
    curvature: Curvature,
    held: Array | None,
    g: Array,
    d: Array,
) -> tuple[Scalar, Scalar]:
    """How far f(x ± d) is from the model, in its even and its odd part, as a share of the rise.

    The misfit is large if a slope is left, if the derivatives are wrong, at a kink, under noise
    and on a plateau. Variables that a bound holds move inward instead, and `g` is given for them.
    """
    box = objective.box
    if held is None or box is None:
        ahead, behind = objective.peek(x + d) - f - rise, objective.peek(x - d) - f - rise
        return (ahead + behind) / 2 / rise, (ahead - behind) / 2 / rise

    xp, is_loose = namespace(x), held & (box.lower < box.upper)
    slopes = xp.where(held, g, 0.0)
    inward = xp.where(is_loose & (g != 0), rise / g / x.shape[0], 0.0)

    def misfit(y: Array) -> Scalar:
        return objective.peek(y) - f - dot(y - x, slopes + curvature.product(y - x) / 2)

    ahead, behind = (misfit(box.project(x + inward + move)) for move in (d, -d))
    # A bound that hardly pushes back may hide a saddle.
    is_firm = every(~is_loose | (box.blocks(x, -g) & (g * g > rise * curvature.diagonal)))
    # A bound that cut the Newton step short has left a slope in the free variables.
    is_stationary = every(held | (g * g <= limits.MISMATCH**2 * rise * curvature.diagonal))
    even = where(is_firm & is_stationary, (ahead + behind) / 2 / rise, math.inf)
    return even, (ahead - behind) / 2 / rise


def magnitudes(
    objective: Examined, x: Array, f: Scalar, diagonal: Array
) -> tuple[Scalar, Scalar, Array]:
    """A rise in f that is well above its rounding error, and the sizes that f itself shows.

    The second does not depend on a start that was far too large.
    """
    xp, box, sizes = namespace(x), objective.box, objective.scale.sizes(x)
    terms = dot(diagonal * x, x)  # the size of what cancels in f
    # Where x and f are both zero, only the sizes show how much may cancel.
    softness = 1 / (diagonal * sizes * sizes)
    softness = total(xp.where(box.lower < box.upper, softness, 0.0) if box else softness)
    hidden = 1 / where(softness > 0, softness, math.inf)
    share = objective.precision**limits.VISIBLE
    visible = share * (abs(f) + (terms * abs(f)) ** 0.5 + share * terms)
    rise = visible + 100 * objective.precision * hidden + 1e-300
    reach = ((terms + abs(f) / 100 + 1e-300) / diagonal) ** 0.5  # f may be mostly an offset.
    return rise, visible, xp.maximum(abs(x), xp.minimum(sizes / 30, reach))


def _largest(v: Array) -> Scalar:
    return max_abs(v) if v.ndim == 1 else namespace(v).max(abs(v), axis=0)
