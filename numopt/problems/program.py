"""A constrained problem as its methods and its verdict see it: in units of order one."""

import math
from functools import reduce
from operator import add

import numpy as np

from numopt.backend import Array, Operator, densified, max_abs, scaled
from numopt.box import Box, inside
from numopt.memo import Memo
from numopt.problems.constraints import Constraints, Nonlinear, explicit, is_recorded, nearby
from numopt.problems.objective import Smooth
from numopt.problems.starting_sizes import starting_sizes
from numopt.scale import gross_units


class Program:
    """Minimize f(x) subject to lower ≤ (x, c(x)) ≤ upper.

    Fixed variables are left out. The others are divided by their sizes, and f and each constraint
    by their slopes at the start. The Lagrangian is f + yᵀc.

    Parameters
    ----------
    objective : Smooth
    constraints : Constraints

    Attributes
    ----------
    x0 : Array
    box : Box
        The limits on x and then on c(x).
    bounds, limits : Box
        Its two parts.
    """

    def __init__(self, objective: Smooth, constraints: Constraints) -> None:
        self.objective, self.constraints, start = objective, constraints, objective.x0
        box = objective.box or Box(np.full(start.size, -math.inf), np.full(start.size, math.inf))
        self.free = np.flatnonzero(box.lower < box.upper)
        self._is_all_free = self.free.size == start.size
        found = starting_sizes(objective, constraints)
        for part in objective, *constraints.nonlinear:
            part.scale.start = part.scale.typical = found
        # Powers of two change no digit, so a variable on its bound is exactly on the user's.
        sizes = _power_of_two(gross_units(objective.scale.start, chance=1.0))
        self.units = sizes[self.free]
        self.f_unit, self.c_units = self._slopes(start, sizes)

        self.bounds = Box(box.lower[self.free] / self.units, box.upper[self.free] / self.units)
        self.limits = Box(constraints.lower / self.c_units, constraints.upper / self.c_units)
        self.box = Box(
            np.concatenate([self.bounds.lower, self.limits.lower]),
            np.concatenate([self.bounds.upper, self.limits.upper]),
        )
        self.x0 = start[self.free] / self.units
        self._points: Memo[Array] = Memo()
        self._jacobians: Memo[Operator] = Memo()
        self._points.put(self.x0, start)
        self._last_hessian: tuple[Array, Array, Operator] = None, None, None

    @property
    def has_hessian(self) -> bool:
        """Whether the Hessian of the Lagrangian needs no differences."""
        objective = self.objective
        is_exact = objective.has_second_derivatives or is_recorded(objective.derivatives)
        return is_exact and all(part.has_hessian for part in self.constraints.parts)

    @property
    def has_given_derivatives(self) -> bool:
        """Whether any first derivative is the user's own."""
        parts = self.objective, *self.constraints.nonlinear
        return any(part.derivatives.name == "given" for part in parts)

    @property
    def error(self) -> float:
        """The relative error of the first derivatives."""
        return max([self.objective.derivatives.error, *(p.error for p in self.constraints.parts)])

    def point(self, x: Array) -> Array:
        """The user's x."""
        return self._points.get(x, self._point)

    def value(self, x: Array) -> tuple[float, Array]:
        """f(x) and c(x)."""
        return self.objective.value(self.point(x)) / self.f_unit, self.values(x)

    def values(self, x: Array) -> Array:
        """c(x)."""
        return self.constraints.values(self.point(x)) / self.c_units

    def gradient(self, x: Array) -> Array:
        """∇f(x)."""
        return self.objective.gradient(self.point(x))[self.free] * self.units / self.f_unit

    def jacobian(self, x: Array) -> Operator:
        """The Jacobian of c."""
        return self._jacobians.get(x, self._jacobian)

    def hessian(self, x: Array, y: Array) -> Operator:
        """The Hessian of the Lagrangian."""
        if x is not self._last_hessian[0] or y is not self._last_hessian[1]:
            point, objective = self.point(x), self.objective
            of_f = explicit(objective.hessian(point, objective.gradient(point)), point)
            H = reduce(add, self.constraints.hessians(point, self.multipliers(y)), of_f)
            H = H if self._is_all_free else H[self.free][:, self.free]
            self._last_hessian = x, y, scaled(self.units / self.f_unit, H, self.units)
        return self._last_hessian[2]

    def multipliers(self, y: Array) -> Array:
        """The user's multipliers."""
        return y * self.f_unit / self.c_units

    def sizes(self, x: Array) -> Array:
        """The size of each variable, which stays positive as it tends to zero."""
        return self.objective.scale.local(self.point(x))[self.free] / self.units

    def noise(self, x: Array) -> tuple[float, Array]:
        """The noise in f and in each constraint near x. The derivatives are suited to it."""
        point, noises = self.point(x), np.zeros_like(self.c_units)
        for part, noise in zip(self.constraints.parts, self.constraints.split(noises), strict=True):
            if isinstance(part, Nonlinear):
                part.calibrate(point)
                noise[:] = part.noise(point)
        self.objective.calibrate(point)
        self._jacobians.clear()
        self._last_hessian = None, None, None
        return self.objective.noise(point) / self.f_unit, noises / self.c_units

    def hides_kink(self, x: Array) -> bool:
        """Whether a function has a kink at x, which its differences would smooth over."""
        parts = self.objective, *self.constraints.nonlinear
        return any(part.derivatives.error and part.has_kink(self.point(x)) for part in parts)

    def one_sided(self, x: Array) -> tuple[Array, Array] | None:
        """The gradient and the dense Jacobian beside a kink, or None if x is too near to it."""
        point = self.point(x)
        rows = [
            self.objective.one_sided_gradient(point),
            *(part.one_sided(point) for part in self.constraints.parts),
        ]
        if any(row is None for row in rows):
            return None
        both = np.vstack(list(map(densified, rows)))[:, self.free] * self.units
        return both[0] / self.f_unit, both[1:] / self.c_units[:, None]

    def _point(self, x: Array) -> Array:
        point = self.objective.x0.copy()
        point[self.free] = x * self.units
        return inside(self.objective.box, point)

    def _jacobian(self, x: Array) -> Operator:
        J = self.constraints.jacobian(self.point(x))
        return scaled(1 / self.c_units, J if self._is_all_free else J[:, self.free], self.units)

    @np.errstate(all="ignore")
    def _slopes(self, x: Array, sizes: Array) -> tuple[float, Array]:
        """How much f and each constraint change when a variable moves by its size.

        A slope may vanish at the start by accident, so the change to a nearby point counts too.
        """
        objective, constraints = self.objective, self.constraints
        f, c, other = objective.value(x), constraints.values(x), nearby(x, sizes, objective.box)
        if not (math.isfinite(f) and np.all(np.isfinite(c))):
            return 1.0, np.ones_like(c)
        J = scaled(np.ones_like(c), constraints.jacobian(x), sizes)
        slopes = np.append(np.sqrt((J * J).sum(axis=1)), max_abs(objective.gradient(x) * sizes))
        changes = np.append(constraints.values(other) - c, (objective.value(other) - f) / x.size)
        units = np.maximum(*(np.where(np.isfinite(v), abs(v), 0.0) for v in (slopes, changes)))
        units = _power_of_two(np.where(units > 0, units, 1.0))
        return float(units[-1]), units[:-1]


def _power_of_two(sizes: Array) -> Array:
    return 2.0 ** np.round(np.log2(sizes))
