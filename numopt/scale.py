"""The sizes of the variables, which free steps and tests from the user's units."""

import math
from collections.abc import Callable

from numopt.backend import Array, any_of, dot, max_abs, namespace
from numopt.box import Box, inside

FEW = 100  # Among more variables than this, some start near zero by chance.


class Scale:
    """How large each variable is taken to be, in one problem or in a batch.

    Parameters
    ----------
    start : Array
        The sizes that the start shows.
    typical : Array, optional
        By default the same. A fit corrects them from its Jacobian.
    """

    def __init__(self, start: Array, typical: Array = None) -> None:
        self.start, self.typical = start, start if typical is None else typical

    @classmethod
    def of_start(cls, x0: Array, box: Box | None) -> "Scale":
        """|x0|. A zero shows no units, so it gets 1, or the width of a narrower interval."""
        xp, otherwise = namespace(x0), 1.0
        if box:
            width = box.upper - box.lower
            otherwise = xp.where((width > 0) & (width < 1), width, 1.0)
            # A start that is clipped to zero still shows its units.
            otherwise = xp.where(x0 == 0, otherwise, abs(x0))
        x0 = inside(box, x0)
        return cls(xp.where(x0 == 0, otherwise, abs(x0)))

    def sizes(self, x: Array) -> Array:
        """The size of each variable: its own, or its typical size if that is larger."""
        return namespace(x).maximum(abs(x), self.typical)

    def follow(self, x: Array, fall: float) -> None:
        """Correct for a start that was far too large, now that f is a share `fall` of its first.

        If f is about quadratic, x and f then show how much smaller the sizes could be. They stay
        at 1 or above, since a minimum at the origin looks just the same.
        """
        xp, shrinkage = namespace(x), max_abs(x / self.start)
        plausible = 100 * math.sqrt(fall + shrinkage * shrinkage) * self.start
        self.typical = xp.minimum(self.start, xp.maximum(plausible, 1.0))

    def local(self, x: Array) -> Array:
        """Sizes that follow x further down, and still stay positive as it tends to zero."""
        return namespace(x).maximum(abs(x), 1e-3 * self.typical)


def natural_units(x: Array, f: float, g: Array, value: Callable[[Array], float]) -> Array:
    """A size for each variable that changes with its units, and not with those of f.

    |xᵢ| is one such size. The distance over which gᵢ would change f appreciably is another. Either
    can be far off by accident, so this takes their geometric mean.
    """
    xp = namespace(x)
    typical = xp.where(x == 0, xp.ones_like(x), abs(x))
    if x.shape[0] > FEW:
        return gross_units(typical, chance=0.8)
    effect = max_abs(g * x) or abs(f)
    if not 0 < effect < math.inf:
        return typical
    by_slope = xp.where(g == 0, typical, effect / xp.where(g == 0, 1.0, abs(g)))
    # A slope that is nothing but rounding error, or that of a plateau, does not last.
    is_long = by_slope > xp.where(x == 0, 1e3, 1e8 * typical)
    if any_of(is_long):
        move = xp.where(is_long, -xp.sign(g) * by_slope / 1e3, 0.0)
        if not 1 / 2 < (value(x + move) - f) / dot(g, move) < 2:
            by_slope = xp.where(is_long, typical, by_slope)
    if any_of(x == 0):  # Slopes differ by chance too, far more than sizes do.
        by_slope = xp.where(x == 0, gross_units(by_slope, chance=1.75), by_slope)
    return xp.sqrt(by_slope) * xp.sqrt(xp.where(x == 0, by_slope, abs(x)))


def gross_units(sizes: Array, chance: float) -> Array:
    """Sizes without the differences that may be accidents. What is left is taken to be units.

    A standard deviation of up to `chance` decades is an accident. Normal numbers have 0.48.
    """
    xp = namespace(sizes)
    exponents = xp.log10(sizes)
    mean = float(xp.mean(exponents))
    if float(xp.std(exponents)) > chance:
        return sizes
    return 10**mean * 1e6 ** xp.trunc((exponents - mean) / 6)
