"""The profile likelihood: the best fit that remains when a parameter is held at a value.

References
----------
Bates & Watts (1988), Nonlinear Regression Analysis and Its Applications, chapter 6.
"""

import math
import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import OptimizeWarning

from numopt.backend import Array, like, to_numpy
from numopt.box import Box
from numopt.problems.layout import listed

ACCURACY = 1e-4  # of a limit, in standard errors
FAR = 1e6  # standard errors, beyond which a profile that has stopped rising counts as open
GROWTH = 4  # the most by which one step multiplies the distance from the estimate
MOST_FITS = 100  # for one limit
REACHES = 1, 1e3, 1e6, 1e9, 1e12  # of a search for a start in the domain, in standard errors
LOWER = 1e-2  # A fall in the statistic by more than this is no rounding error.


class Refitted(NamedTuple):
    """The end of a fit in which some parameters were held."""

    x: Array
    cost: float  #: infinite if the fit could not start
    is_minimum: bool


Refit: TypeAlias = Callable[[Array, Box], Refitted]  # from a start and its bounds


class Profile(NamedTuple):
    """A minimum, and the means to follow the cost away from it. Its arrays are on the host."""

    refit: Refit
    centre: Refitted
    cov: Array
    box: Box
    least: float  #: the cost of the whole fit
    variance: float  #: the unit of the cost; 1 for a likelihood, and else the reduced χ²
    names: list[str]
    prototype: Array  #: an array of the kind that `refit` takes

    def statistic(self, point: Refitted) -> float:
        """Twice the fall in the log-likelihood from the estimate to a point."""
        rise = 2 * (point.cost - self.least) / (self.variance or 1e-300)
        if rise < -LOWER and self.least - point.cost > 1e-12 * abs(self.least):
            found = listed([f"{n} = {v:.6g}" for n, v in zip(self.names, point.x, strict=True)])
            error = RuntimeError(
                f"The fit is only a local minimum, and its profile met a better one at {found}. "
                "Fit again from there; the point is this exception's `x`."
            )
            vars(error)["x"] = point.x
            raise error
        return max(rise, 0.0)

    def at(self, i: int, value: float, near: Refitted) -> Refitted:
        """The best fit with parameter i at `value`, found from a point of the profile `near` it."""
        held = self._held(i, value)
        box = Box(like(held.lower, self.prototype), like(held.upper, self.prototype))
        start = held.project(near.x)
        with np.errstate(all="ignore"):
            predicted = held.project(near.x + (value - near.x[i]) * self._tangent(i, near))
        costs = self._cost(predicted), self._cost(start)
        if costs[0] < costs[1]:
            start = predicted
        elif costs[1] == math.inf:  # The edge of the domain may move with the other parameters.
            start = next((x for x in self._around(start, held) if self._cost(x) < math.inf), start)
        x, cost, is_minimum = self.refit(like(start, self.prototype), box)
        return Refitted(to_numpy(x), cost, is_minimum)

    def along(self, i: int, values: Array) -> Array:
        """The statistic at each value of parameter i. The fits go outward from the estimate."""
        statistics, offsets = np.full(values.shape, math.inf), values - self.centre.x[i]
        is_allowed = (self.box.lower[i] <= values) & (values <= self.box.upper[i])
        nearest = {False: self.centre, True: self.centre}
        for k in np.argsort(abs(offsets)):
            if is_allowed[k]:
                point = self.at(i, values[k], nearest[offsets[k] > 0])
                statistics[k] = self.statistic(point)
                if point.cost < math.inf:
                    nearest[offsets[k] > 0] = point
        return statistics

    def outline(
        self, i: int, j: int, low: float, high: float, threshold: float, slices: int
    ) -> Array:
        """Where the statistic of two parameters reaches `threshold`, as i goes from low to high.

        Unlike rays from the estimate, slices can follow a region that is bent.
        """
        # The slices crowd toward the two ends, where the outline turns.
        values = low + (high - low) * (1 - np.cos(np.linspace(0, math.pi, slices))) / 2
        values, ends = np.clip(values, low, high), np.empty((2, slices))
        offsets, nearest = values - self.centre.x[i], {False: self.centre, True: self.centre}
        for k in np.argsort(abs(offsets)):
            held = self.holding(i, values[k], nearest[offsets[k] > 0])
            nearest[offsets[k] > 0] = held.centre
            ends[:, k] = held.limit(j, -1, threshold), held.limit(j, +1, threshold)
        return np.c_[np.r_[values, values[::-1], low], np.r_[ends[0], ends[1, ::-1], ends[0, 0]]]

    def holding(self, i: int, value: float, near: Refitted) -> "Profile":
        """The profile of the other parameters, while parameter i stays at `value`."""
        cov = self.cov
        if 0 < cov[i, i] < math.inf:
            shared = np.where(np.isfinite(cov[i]), cov[i], 0.0)
            cov = cov - np.outer(shared, shared) / cov[i, i]
        return self._replace(centre=self.at(i, value, near), cov=cov, box=self._held(i, value))

    def limit(self, i: int, side: int, threshold: float) -> float:
        """Where the statistic reaches `threshold`, as parameter i falls (side -1) or rises (+1).

        The root τ of the statistic is nearly linear in the parameter, so secant steps soon find
        that place. If a bound comes first, it is the limit.
        """
        origin, base = float(self.centre.x[i]), self.statistic(self.centre)
        bound = float((self.box.upper if side > 0 else self.box.lower)[i])
        if origin == bound or base >= threshold:
            return origin
        target, room, unit = math.sqrt(threshold - base), abs(bound - origin), self._unit(i)
        far = FAR * max(unit, abs(origin))

        # The limit lies between the distances `inner`, which is that of `near`, and `outer`.
        near, inner, outer, is_outer_defined = self.centre, 0.0, math.inf, True
        distance, last, last_tau = min(target * unit, room), 0.0, 0.0
        for _ in range(MOST_FITS):
            value = bound if distance == room else origin + side * distance
            point = self.at(i, value, near)
            tau = math.sqrt(max(self.statistic(point) - base, 0.0))
            gap = max(ACCURACY * inner / 10, ACCURACY**2 * unit, 4 * math.ulp(value))
            is_jump = tau > target and distance - inner <= gap  # as at the edge of the domain
            if is_jump or abs(tau - target) < ACCURACY:
                if point.is_minimum:
                    return float(near.x[i]) if is_jump else value
                break
            if tau > target:
                outer, is_outer_defined = distance, tau < math.inf
            elif distance == room or (distance > far and tau < last_tau + ACCURACY):
                return bound
            else:
                near, inner, outer = point, distance, outer if distance < outer else math.inf

            slope = (tau - last_tau) / (distance - last) if distance != last else 0.0
            secant = distance + (target - tau) / slope if 0 < slope < math.inf else math.inf
            if tau < math.inf:
                last, last_tau = distance, tau
            if outer == math.inf:
                distance = min(secant, GROWTH * inner, room)
            elif inner < secant < outer:
                distance = secant
            elif outer - inner <= gap or (tau < target and not is_outer_defined):
                distance = outer  # The fit there may only have started too far away.
            else:
                distance = (inner + outer) / 2
        warnings.warn(
            f"The profile of {self.names[i]} could not be followed beyond {near.x[i]:.6g}, "
            "so its interval is left open on that side.",
            OptimizeWarning,
            stacklevel=5,
        )
        return bound

    def _cost(self, point: Array) -> float:
        x = like(point, self.prototype)
        return self.refit(x, Box(x, x)).cost if np.isfinite(point).all() else math.inf

    def _unit(self, i: int) -> float:
        """A distance over which parameter i probably matters."""
        if 0 < self.cov[i, i] < math.inf:
            return math.sqrt(self.cov[i, i])
        return 0.1 * abs(float(self.centre.x[i])) or 1.0

    def _around(self, x: Array, box: Box) -> Iterator[Array]:
        """Points that differ from x in one free parameter, by more and more."""
        for reach, j in product(REACHES, np.flatnonzero(box.lower < box.upper).tolist()):
            move = reach * self._unit(j) * (np.arange(len(x)) == j)
            yield from (box.project(x + move), box.project(x - move))

    def _held(self, i: int, value: float) -> Box:
        lower, upper = self.box.lower.copy(), self.box.upper.copy()
        lower[i] = upper[i] = value
        return Box(lower, upper)

    def _tangent(self, i: int, near: Refitted) -> Array:
        """How the others move with parameter i: as they have so far, or as the covariance says."""
        path = near.x - self.centre.x
        if path[i]:
            return path / path[i]
        if not 0 < self.cov[i, i] < math.inf:
            return np.zeros_like(path)
        return np.where(np.isfinite(self.cov[i]), self.cov[i], 0.0) / self.cov[i, i]
