"""The primal-dual interior-point method, with a filter line search."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from numopt.backend import Array, max_abs, norm
from numopt.box import Box
from numopt.loops.barrier import Barrier, longest_step, mean
from numopt.loops.filter import Filter, Pair, accepted, empty_filter
from numopt.loops.memory import resumable
from numopt.loops.restoration import restored
from numopt.loops.sqp import NO_LESS_VIOLATION, NO_PROGRESS
from numopt.models import Lagrangian, LagrangianAt
from numopt.state import State, States
from numopt.steps import PrimalDual, Step
from numopt.steps.primal_dual import Newton

LARGEST_BARRIER = 100.0  # Beyond this, the barrier outweighs an f whose slope is about one.

Function = Callable[[Array], tuple[float, Array]]


class Point(NamedTuple):
    """The primal and dual variables, or a step in them."""

    v: Array  #: x, and then the slacks s
    y: Array  #: the multipliers of c(x) - s = 0
    z: Array  #: those of the bounds on v


class Schedule(NamedTuple):
    """The barrier parameter, and what decides its next value."""

    mu: float
    is_held: bool  #: whether μ stays until its barrier problem is solved
    errors: tuple[float, ...] = ()  #: in the optimality conditions, at the last free steps


@resumable
def interior_point(
    fun: Function,
    model_at: LagrangianAt,
    step: PrimalDual,
    x: Array,
    box: Box,
    point: Point | None = None,
    schedule: Schedule | None = None,
    entries: Filter = (),
    idle: int = 0,
    *,
    initial_barrier: float = 1.0,
    adaptive: bool = True,
) -> States:
    """Take Newton steps on min f(x) - μ Σ log(gap) subject to c(x) = s, as μ falls to zero.

    Parameters
    ----------
    fun : callable
        Returns f and the values c of the constraints.
    model_at : callable
        Returns the `Lagrangian` at a point and its multipliers.
    step : PrimalDual
    x : Array or State
        The point to start from, or a state to go on from.
    box : Box
        The limits on x and then on c(x). Every trial point is inside the first.
    point : Point, optional
        The primal and dual variables to go on from.
    schedule : Schedule, optional
        The barrier parameter to go on from.
    entries : tuple of Pair
        The filter to go on from.
    idle : int
        How many steps in a row have been too short to matter.
    initial_barrier : float
        The first μ.
    adaptive : bool
        Whether μ is chosen anew at each step, for as long as that makes progress. Otherwise it
        falls only when its barrier problem is solved, and the iterates follow the central path.

    Yields
    ------
    State
        The start, and then one for each step.

    Returns
    -------
    str
        Why it cannot go on.

    References
    ----------
    Wächter & Biegler (2006), Algorithm A; Nocedal & Wright, 2nd ed., Algorithm 19.2; Nocedal,
    Wächter & Waltz (2009) for the adaptive μ.
    """
    n, barrier = x.size, Barrier(box)
    schedule = Schedule(*schedule or (initial_barrier, not adaptive))
    if point is None:
        x, v = _start(fun, barrier, x, initial_barrier)
        point = _with_duals(model_at(x, 0 * v[n:]), step, barrier, v, initial_barrier)
    point, entries = Point(*point), tuple(Pair(*entry) for entry in entries)
    f, model, taken, alpha = fun(x)[0], model_at(x, point.y), None, None
    while True:
        memory = {"point": point, "schedule": schedule, "entries": entries, "idle": idle}
        state = State(x, f, model.g, taken, step_length=alpha, model=model, memory=memory)
        yield state._replace(multipliers=point.y, barrier=schedule.mu)
        if idle > 8:
            return NO_PROGRESS
        equations = _Equations(model, barrier, point)
        newton = step(model, barrier.curvature(point.z / equations.gaps))
        if newton is None:
            return "the Hessian is not finite"
        last_mu = schedule.mu
        schedule, targets = _next_barrier(equations, newton, schedule, adaptive)
        if schedule.mu != last_mu or not entries:
            entries = empty_filter(norm(equations.primal))

        found = _line_search(fun, f, equations, newton, schedule.mu, targets, entries)
        if found is None or (idle > 4 and max_abs(equations.primal) > 1e-8):
            v, is_better = restored(fun, model_at, step, point.v, 0 * point.y, box)
            taken, alpha, entries = Step(v[:n] - x, math.nan, "restoration"), 1.0, ()
            schedule = Schedule(max(schedule.mu, min(mean(abs(equations.primal)), 0.1)), True)
            x = v[:n]
            point = _with_duals(model_at(x, 0 * point.y), step, barrier, v, schedule.mu)
            f, model, idle = fun(x)[0], model_at(x, point.y), 0
            if is_better and max_abs(equations.primal) > 1e-12:
                continue
            if found is None and max_abs(equations.primal) <= 1e-8:
                return NO_PROGRESS
            yield State(x, f, model.g, taken, step_length=1.0, model=model, multipliers=point.y)
            return NO_LESS_VIOLATION
        (x, f, v, entries), alpha, d = found
        stride = alpha * max_abs(d.v / np.maximum(abs(point.v), 1e-3))
        is_short = max(alpha, stride) < 1e-3 or stride < 1e-13
        idle = idle + 1 if is_short else 0
        point = _advanced(barrier, point, v, d, alpha, schedule.mu)
        taken, model = Step(d.v[:n], math.nan, "primal-dual"), model_at(x, point.y)


class _Trial(NamedTuple):
    x: Array
    f: float
    v: Array
    entries: Filter  # the filter after the step, which is empty if it refuses


class _Equations:
    """The optimality conditions at a point: dual = 0, primal = 0 and gap·z = μ (equation 19.5)."""

    def __init__(self, model: Lagrangian, barrier: Barrier, point: Point) -> None:
        self.model, self.barrier, self.point = model, barrier, point
        self.gaps, self.primal = barrier.gaps(point.v), model.c - point.v[model.g.size :]
        self._gradient = np.concatenate([model.g + model.J.T @ point.y, -point.y])
        self._gradient[barrier.is_fixed] = 0.0
        self._dual = self._gradient - barrier.force(point.z)

    def error(self, mu: float) -> float:
        """The largest residual. Large multipliers bring large rounding errors, so they scale it."""
        _, y, z = self.point
        size = max(mean(abs(np.concatenate([y, z]))) / 100, 1.0)
        dual = np.concatenate([self._dual, self.gaps * z - mu])
        return max(max_abs(dual) / size, max_abs(self.primal))

    def step(self, newton: Newton, targets: Array | float, primal: Array = None) -> Point:
        """Newton's step toward gap·z = targets (equation 19.12)."""
        gradient = self._gradient - self.barrier.force(targets / self.gaps)
        dv, dy = newton(gradient, self.primal if primal is None else primal)
        z = self.point.z
        return Point(dv, dy, (targets - z * self.barrier.opening(dv)) / self.gaps - z)

    def lengths(self, d: Point, tau: float) -> tuple[float, float]:
        """How far the primal and the dual variables may go along d."""
        primal = longest_step(self.gaps, self.barrier.opening(d.v), tau)
        return primal, longest_step(self.point.z, d.z, tau)


def _start(fun: Function, barrier: Barrier, x: Array, mu: float) -> tuple[Array, Array]:
    """x and v, off the bounds, but near enough to x for the functions to be defined."""
    share, slacks = min(mu, 0.1) / 10, np.zeros(barrier.is_fixed.size - x.size)
    while True:
        inside = barrier.pushed_inside(np.concatenate([x, slacks]), share)[: x.size]
        inside = x if np.array_equal(inside, x) else inside
        f, c = fun(inside)
        if math.isfinite(f + norm(c)) or share < 1e-14:
            break
        share /= 100
    v = np.concatenate(
        [inside, barrier.pushed_inside(np.concatenate([x, c]), min(mu, 0.1))[x.size :]]
    )
    return inside, v


def _with_duals(
    model: Lagrangian, step: PrimalDual, barrier: Barrier, v: Array, mu: float
) -> Point:
    """z on the central path, and the y that best balances the gradient (equation 18.21)."""
    gaps = barrier.gaps(v)
    z = np.minimum(mu / gaps, 1e3)
    gradient = np.append(model.g, 0 * model.c) - barrier.force(z)
    newton = step(model.flattened(), 1 / np.maximum(abs(v), 1.0) ** 2 + barrier.curvature(z / gaps))
    y = newton(gradient, 0 * model.c)[1] if newton else 0 * model.c
    return Point(
        v, y if max_abs(y) < 1e3 * max(max_abs(model.g), 1.0) * y.size else np.zeros_like(y), z
    )


def _next_barrier(
    equations: _Equations, newton: Newton, schedule: Schedule, adaptive: bool
) -> tuple[Schedule, Array | float]:
    """The next μ, and the value of each gap·z that the step aims for."""
    (mu, is_held, errors), gaps, z = schedule, equations.gaps, equations.point.z
    if not z.size:
        return schedule, mu
    if is_held:
        error = equations.error(mu)
        if adaptive and mu < 1e-10 * error:  # So weak a barrier lets the iterates jam at a bound.
            mu = min(1e-4 * error, LARGEST_BARRIER)
        if error > 10 * mu:
            return schedule._replace(mu=mu), mu
        mu = max(min(mu / 5, mu**1.5), 1e-30)
        return Schedule(mu, not adaptive, errors), mu
    error, average = equations.error(0.0), mean(gaps * z)
    if len(errors) > 3 and error > 0.999 * max(errors):
        mu = min(0.8 * average, LARGEST_BARRIER)
        return Schedule(mu, True, errors), mu

    # Mehrotra's rule (equation 19.22): the further a step toward μ = 0 gets, the smaller μ may be.
    affine = equations.step(newton, 0.0)
    primal, dual = equations.lengths(affine, 1.0)
    opening = equations.barrier.opening(affine.v)
    reached = mean((gaps + primal * opening) * (z + dual * affine.z))
    # A μ far below the violation would pin the iterates to bounds that they have yet to leave.
    least = min(10 * max_abs(equations.primal), mu)
    mu = max(average * min(max(min(reached / average, 1.0) ** 3, 1e-4), 1.0), least, 1e-30)
    mu = min(mu, LARGEST_BARRIER)
    return Schedule(mu, False, (*errors[-3:], error)), mu - primal * dual * opening * affine.z


def _line_search(
    fun: Function,
    f: float,
    equations: _Equations,
    newton: Newton,
    mu: float,
    targets: Array | float,
    entries: Filter,
) -> tuple[_Trial, float, Point] | None:
    """Backtrack until the filter accepts. Returns the trial, α and the step."""
    barrier, v, g, tau = equations.barrier, equations.point.v, equations.model.g, _tau(mu)
    n, here = g.size, Pair(norm(equations.primal), f + mu * barrier.value(v))

    def slope_along(d: Point) -> float:
        return float(g @ d.v[:n] - mu * np.sum(barrier.opening(d.v) / equations.gaps))

    def attempt(d: Point, alpha: float) -> tuple[_Trial, Array]:
        moved = v + alpha * d.v
        f_trial, c = fun(x := moved[:n])
        moved = barrier.with_slacks_reset(moved, c)
        pair = Pair(norm(c - moved[n:]), f_trial + mu * barrier.value(moved))
        is_rounding = max_abs(d.v / np.maximum(abs(v), 1e-3)) < 1e-13
        is_free = is_rounding and math.isfinite(pair.theta + pair.phi)
        after = entries if is_free else accepted(entries, here, pair, alpha, slope)
        return _Trial(x, f_trial, moved, after), c - moved[n:]

    d = equations.step(newton, targets)
    if targets is not mu and slope_along(d) >= 0 and here.theta < 1e-4:
        d = equations.step(newton, targets := mu)  # Mehrotra's correction leads uphill.
    # Where the model is all but flat, the step says little about how far to go.
    stride = max_abs(d.v[:n] / np.maximum(abs(v[:n]), 1.0))
    slope, longest = slope_along(d), min(equations.lengths(d, tau)[0], 1e3 / max(stride, 1.0))
    for halvings in range(30):
        alpha = longest / 2**halvings
        if alpha * max(stride, 1.0) < 1e-6 * min(here.theta / 1e-4, 1.0):
            break  # So short a step leaves the violation as it is.
        trial, residual = attempt(d, alpha)
        if trial.entries:
            return trial, alpha, d
        # Second-order corrections follow constraints that curve away from the longest step.
        total, length, theta = equations.primal, alpha, math.inf
        while not halvings and max(here.theta, 1e-14) <= norm(residual) < theta / 2:
            total, theta = length * total + residual, norm(residual)
            corrected = equations.step(newton, targets, total)
            length = equations.lengths(corrected, tau)[0]
            trial, residual = attempt(corrected, length)
            if trial.entries:
                return trial, length, corrected
    return None


def _advanced(barrier: Barrier, point: Point, v: Array, d: Point, alpha: float, mu: float) -> Point:
    """The next point. Each z stays within a wide band around its value on the central path."""
    z = point.z + longest_step(point.z, d.z, _tau(mu)) * d.z
    central = mu / barrier.gaps(v)
    z, y = np.clip(z, central / 1e10, central * 1e10), point.y + alpha * d.y
    # An inequality's y is that of its limits, which always has the right sign.
    rows = slice(v.size - y.size, None)
    return Point(v, np.where(barrier.is_fixed[rows], y, -barrier.force(z)[rows]), z)


def _tau(mu: float) -> float:
    """The share of the way to a bound that a step may go."""
    return 1 - min(max(mu, 1e-8), 0.01)
