"""The first-order conditions at a point of a constrained problem, each against its own terms."""

import numpy as np

from numopt.backend import Array, Operator, max_abs
from numopt.problems import Program
from numopt.verdict import limits


class Optimality:
    """How far x and y are from the conditions of Karush, Kuhn and Tucker.

    Every error is measured as a change in f or in a constraint, and compared with the terms that
    cancel in it. So none depends on units. Vectors of length n + m hold x and then c(x).

    Parameters
    ----------
    program : Program
    x, y : Array
        The point and the multipliers of its constraints.
    H : Array or sparse array
        The Hessian of the Lagrangian, or an estimate.
    relief : tuple of float and Array
        How much the Lagrangian and each constraint change nearby. It stands in for their terms
        where those all vanish, as at the minimum of x⁴.

    Attributes
    ----------
    sizes : Array
        Those of the variables, and the change that they make in each constraint.
    terms : Array
        For each variable, the size of what cancels in its slope, as a change in f.
    multipliers : Array
        Those of the bounds and then y.
    slope, residual : Array
        The gradient of the Lagrangian, without the bounds and with them.
    slackness : float
        The sum of each multiplier times the gap to its limit.
    is_active : Array
        Which limits hold x back, with a multiplier that is more than error.
    """

    def __init__(
        self, program: Program, x: Array, y: Array, H: Operator, relief: tuple[float, Array]
    ) -> None:
        n, box, g, J = x.size, program.box, program.gradient(x), program.jacobian(x)
        self.x, self.H, self.J, self.relief = x, H, J, relief
        self.f, c = program.value(x)
        self.here, magnitudes, curvatures = np.concatenate([x, c]), abs(J), abs(H)
        self.violations = abs(self.here - box.project(self.here))
        sizes = program.sizes(x)
        of_rows = _plausible(magnitudes @ abs(x), magnitudes @ sizes)
        of_rows = np.maximum(of_rows, relief[1]) + 1e-300
        # A variable may be tiny by accident. It counts as large enough to begin to matter, or as
        # large as the largest.
        of_f = max(max_abs(sizes * (abs(g) + curvatures @ sizes)), relief[0], 1e-300)
        effects = (
            abs(g) / of_f + np.sqrt(curvatures.diagonal() / of_f) + magnitudes.T @ (1 / of_rows)
        )
        largest_size = max_abs(sizes * program.units) / program.units
        sizes = np.maximum(
            sizes, limits.LEAST_TERMS / np.maximum(effects, limits.LEAST_TERMS / largest_size)
        )
        self.sizes = np.concatenate([sizes, of_rows])

        def gaps(multipliers: Array, part: slice) -> Array:
            """To the limits against which multipliers of these signs would hold x."""
            above, below = box.upper[part] - self.here[part], self.here[part] - box.lower[part]
            return np.maximum(np.where(multipliers > 0, above, below), 0.0)

        # A multiplier counts only if its limit is near. Otherwise its share is left as an error.
        # Where f has no slope, as in a search for any feasible point, none is needed.
        y = np.where(gaps(y, slice(n, None)) <= limits.NEAR * self.sizes[n:], y * np.any(g), 0.0)
        self._program, self.slope = program, (slope := g + J.T @ y)
        z = np.where(gaps(-slope, slice(n)) <= limits.NEAR * sizes, -slope, 0.0)
        self.multipliers, self.residual = np.concatenate([z, y]), slope + z
        self._gaps = np.where(self.multipliers != 0, gaps(self.multipliers, slice(None)), 0.0)
        self.slackness = float(abs(self.multipliers) @ self._gaps)

        first = abs(g) + magnitudes.T @ abs(y)
        terms = _plausible(
            abs(x) * (first + curvatures @ abs(x)), sizes * (first + curvatures @ sizes)
        )
        self.largest = max(max_abs(terms), relief[0], 1e-300)
        self.terms = np.maximum(terms, limits.LEAST_TERMS * self.largest)
        slope_of_f = max_abs(_plausible(abs(g * x), abs(g) * sizes))
        self.worth = abs(self.f) + slope_of_f
        self.error = max(
            max_abs(self.residual * sizes / self.terms),
            max_abs(self.multipliers * self._gaps) / self.largest,
        )
        force = (
            abs(self.multipliers) * self.sizes / max(slope_of_f, limits.LEAST_TERMS * self.largest)
        )
        is_held = force > np.maximum(self._gaps / self.sizes, limits.WEAK)
        self.is_active = is_held | (box.lower == box.upper)

    def lagrangian(self, x: Array) -> float:
        """f + yᵀc at any point, with the multipliers of this one."""
        f, c = self._program.value(x)
        return float(f + self.multipliers[x.size :] @ c)


def _plausible(actual: Array, at_sizes: Array) -> Array:
    """Terms as if no variable were below its size, unless that makes them exceed the start's.

    A variable that is tiny may be a zero, or may have an enormous effect.
    """
    return np.maximum(actual, np.minimum(at_sizes, 1.0))
