"""How long the steps of finite differences should be.

Rounding spoils a step that is too short, and curvature one that is too long. The first steps
follow from the sizes of the variables. A fit then takes better ones from its Jacobian, and
`calibration` searches for the best where that is not enough.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from numopt.backend import (
    Array,
    Scalar,
    epsilon,
    larger,
    may_hold,
    namespace,
    negated,
    norm,
    rounds,
    smaller,
    where,
    worth_doing,
)
from numopt.box import Box
from numopt.derivatives.stencils import AXES, Axes, Sample, forward


class Magnitudes(NamedTuple):
    """What is known of the numbers that a function works with."""

    precision: float  #: the relative rounding error of its values
    data: Scalar  #: the norm of the data that it subtracts, or 0 if that is unknown
    start: Scalar  #: the norm of its value at x0

    def terms(self, x: Array, length: Scalar, norms: Array) -> Scalar:
        """The size of what cancels in residuals of this length, if J has these column norms."""
        return norm(norms * x) + length + self.data


class Steps(NamedTuple):
    """Steps that balance the errors of differences, for a J with these column norms."""

    forward: Array
    central: Array
    norms: Array
    reach: Array  #: how far each variable must move to change r by all of its terms


def steps_from_sizes(sizes: Array, precision: float) -> Steps:
    """The steps for a function that varies on the scale of x.

    Nocedal & Wright, 2nd ed., section 8.1.
    """
    return Steps(precision**0.5 * sizes, precision ** (1 / 3) * sizes, 0 * sizes, 0 * sizes)


def steps_from_slopes(x: Array, r: Array, norms: Array, sizes: Array, known: Magnitudes) -> Steps:
    """Rounding hides a change in xᵢ of ε·reach, and r bends over some length.

    The errors of a difference, ε·reach/h and (h/length)^order, are equal at the steps returned.
    Both distances come from J, so offsets and zeros in x do no harm.
    """
    xp = namespace(x)
    terms = known.terms(x, norm(r), norms) + 1e-150
    variation = smaller(larger(larger(known.data, known.start), 1e-9 * terms), terms)
    slopes = xp.maximum(norms, 1e4 * known.precision * terms / sizes)  # so that h ≤ size/100
    reach = terms / slopes + 1e-30 * sizes
    length = xp.minimum(variation / terms * reach, sizes)
    squared = known.precision * reach * length
    return Steps(xp.sqrt(squared), (squared * length) ** (1 / 3), norms, terms / norms)


def adaptive_forward(
    sample: Sample,
    x: Array,
    r: Array,
    steps: Steps | None,
    sizes: Array,
    known: Magnitudes,
    box: Box | None,
    axes: Axes = AXES,
) -> tuple[Array, Array, Steps]:
    """Forward differences of residuals, their norms, and the steps for next time.

    Steps last until the `reach` changes a hundredfold. One that then proves far from balanced is
    taken again.
    """
    xp, h = namespace(x), (steps or steps_from_sizes(sizes, known.precision)).forward
    h = xp.maximum(h, 100 * epsilon(x) * abs(x))  # x may have leapt since that step was chosen.
    for _ in rounds(x, 4, on_device=1 if steps else 2):
        rows = forward(sample, x, r, h, box, axes)
        norms = axes.norms(rows)
        is_steady = _agree(known.terms(x, norm(r), norms) / norms, steps.reach) if steps else False
        if not may_hold(negated(is_steady)):
            break
        fresh = steps_from_slopes(x, r, xp.where(xp.isfinite(norms), norms, 0.0), sizes, known)
        steps = Steps(*map(partial(where, is_steady), steps, fresh)) if steps else fresh
        ratio = abs(h) / steps.forward
        is_poor = ratio + 1 / ratio > known.precision**-0.2
        retake = ~xp.isfinite(norms) | (is_poor & (box.lower < box.upper) if box else is_poor)
        if not worth_doing(retake, x):
            break
        # A step that left the domain of r is taken the other way.
        other = xp.where(xp.isfinite(norms), xp.copysign(steps.forward, h), -h)
        h = xp.where(retake, other, h)
    assert steps
    return rows, norms, steps


def sizes_of_zeros(
    x0: Array,
    sizes: Array,
    norms: Array,
    known: Magnitudes,
    is_linear: Callable[[Array], Scalar],
) -> Array:
    """A start of zero shows no units. There, take a move that matters as much as the others.

    `is_linear` says whether the Jacobian still foretells the residuals at the end of a move.
    """
    xp, variation, model = namespace(x0), larger(known.data, known.start), norm(norms * x0)
    variation = where(model > 0, smaller(model, variation), variation)
    natural = variation / xp.where(norms > 0, norms, math.inf)
    natural = xp.where((x0 == 0) & (natural > 0), natural, sizes)
    is_long = natural > 100 * sizes
    if not worth_doing(is_long, x0):
        return natural
    # A slope may be small by chance, as an angle's is in a round spot. Then it does not last.
    lasts = is_linear(xp.where(is_long, natural / 10, 0.0))
    return where(lasts, natural, xp.where(is_long, sizes, natural))


def plausible_sizes(sizes: Array, norms: Array, terms: Scalar) -> Array:
    """A start far too large misleads too. No size may outweigh all terms of r a thousandfold."""
    is_implausible = (norms * sizes > 1e3 * terms) & (terms > 0)
    return namespace(sizes).where(is_implausible, 1e3 * terms / norms, sizes)


def _agree(a: Array, b: Array) -> Scalar:
    return norm(a / b + b / a) < a.shape[0] ** 0.5 * 100
