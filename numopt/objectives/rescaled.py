"""An objective in variables that are free of the user's units."""

import math

from numopt.backend import Array, Operator, as_product, is_array, max_abs, namespace
from numopt.box import Box, inside
from numopt.objectives.base import Objective

EXACT_UNITS_LIMIT = 100  # among more variables, some start near zero by chance


class Rescaled:
    """f(units ⊙ z) as a function of z."""

    def __init__(self, objective: Objective, units: Array) -> None:
        self._objective, self.units, box = objective, units, objective.box
        self.box = Box(box.lower / units, box.upper / units) if box else None
        self._last: tuple[Array, Array] = (None, None)

    def to_z(self, x: Array) -> Array:
        self._last = x / self.units, x
        return self._last[0]

    def to_x(self, z: Array) -> Array:
        """The same z gives the same array, so that the objective's caches still work."""
        if z is not self._last[0]:
            x, box = self.units * z, self._objective.box
            if box and self.box:  # a variable on its bound stays exactly on it
                where = namespace(x).where
                x = where(z <= self.box.lower, box.lower, where(z >= self.box.upper, box.upper, x))
            self._last = z, inside(box, x)
        return self._last[1]

    def value(self, z: Array) -> float:
        return self._objective.value(self.to_x(z))

    def gradient(self, z: Array) -> Array:
        return self.units * self._objective.gradient(self.to_x(z))

    def hessian(self, z: Array, g: Array) -> Operator:
        units, H = self.units, self._objective.hessian(self.to_x(z), g / self.units)
        if is_array(H):
            return units[:, None] * H * units
        return lambda v: units * as_product(H)(units * v)


def natural_units(x: Array, f: float, g: Array) -> Array:
    """A size for each variable that changes with its units, and not with those of f.

    |xᵢ| is one such size. The distance over which gᵢ would change f appreciably is another. Either
    can be far off by accident, so take their geometric mean.
    """

    xp = namespace(x)
    typical = xp.where(x == 0, xp.ones_like(x), abs(x))
    if x.shape[0] > EXACT_UNITS_LIMIT:
        return gross_units(typical, chance=0.8)
    effect = max_abs(g * x) or abs(f)
    if not 0 < effect < math.inf:
        return typical
    by_slope = xp.where(g == 0, typical, effect / xp.where(g == 0, 1.0, abs(g)))
    return xp.sqrt(by_slope) * xp.sqrt(xp.where(x == 0, by_slope, abs(x)))


def gross_units(sizes: Array, chance: float) -> Array:
    """Sizes without the differences that may be accidents. What is left is taken to be units.

    A standard deviation of up to `chance` decades is an accident; normal numbers have 0.48.
    """
    xp = namespace(sizes)
    exponents = xp.log10(sizes)
    mean = float(xp.mean(exponents))
    if float(xp.std(exponents)) > chance:
        return sizes
    return 10**mean * 1e6 ** xp.trunc((exponents - mean) / 6)
