"""Sequential quadratic programming in a trust region."""

import math
from collections.abc import Callable

import numpy as np

from numopt.backend import Array, densified, epsilon, max_abs, norm
from numopt.box import Box
from numopt.loops.memory import resumable
from numopt.models import Lagrangian, LagrangianAt
from numopt.state import State, States
from numopt.steps import ConstrainedStep, Step

NO_PROGRESS = "the steps no longer change f or the constraints"
NO_LESS_VIOLATION = "no step reduces the violation"


@resumable
def sqp(
    fun: Callable[[Array], tuple[float, Array]],
    model_at: LagrangianAt,
    solve: Callable[[Lagrangian, Box, Array], ConstrainedStep],
    x: Array,
    box: Box,
    multipliers: Array = None,
    penalty: float = 0.0,
    idle: int = 0,
    *,
    initial_trust_radius: float = 4.0,
) -> States:
    """Solve a quadratic program for each step, and judge it by the merit f + ν·‖violation‖.

    Parameters
    ----------
    fun : callable
        Returns f and the values c of the constraints.
    model_at : callable
        Returns the `Lagrangian` at a point and its multipliers.
    solve : callable
        Given a model, the limits on (p, Jp) and the region, it returns a `ConstrainedStep`.
    x : Array or State
        The point to start from, or a state to go on from.
    box : Box
        The limits on x and then on c(x). Every trial point keeps to the first.
    multipliers : Array, optional
        Their first estimate. By default, by least squares.
    penalty : float
        The first ν.
    idle : int
        How many steps in a row have achieved next to nothing.
    initial_trust_radius : float
        The first bound on the change of each variable, relative to its size.

    Yields
    ------
    State
        The start, and then one for each trial.

    Returns
    -------
    str
        Why it cannot go on.

    References
    ----------
    Nocedal & Wright, 2nd ed., Algorithm 18.4, with the second-order correction of section 18.5.
    """
    n, radius = x.size, initial_trust_radius
    bounds, limits = Box(box.lower[:n], box.upper[:n]), Box(box.lower[n:], box.upper[n:])

    def violation(c: Array) -> float:
        return norm(c - limits.project(c))

    def step_for(c: Array) -> ConstrainedStep:
        here = np.concatenate([x, c])
        return solve(model, Box(box.lower - here, box.upper - here), radius * sizes)

    def ratio(f_trial: float, c_trial: Array) -> float:
        actual = f - f_trial + penalty * (violation(c) - violation(c_trial))
        return (actual + rounding) / (predicted + rounding) if math.isfinite(actual) else -math.inf

    f, c = fun(x)
    y = _first_multipliers(model_at(x, 0 * c), limits) if multipliers is None else multipliers
    model, tried, rho = model_at(x, y), None, None
    while True:
        memory = {"multipliers": y, "penalty": penalty, "idle": idle}
        state = State(x, f, model.g, tried, rho is None or rho > 1e-4, rho=rho, radius=radius)
        yield state._replace(model=model, multipliers=y, memory=memory)
        if idle > 8 or radius < 1e-13:
            return NO_PROGRESS
        sizes = np.maximum(abs(x), 1.0)
        step = step_for(c)
        length, change = max_abs(step.p / sizes), model.value(step.p)
        gain = max(violation(c) - violation(c + model.J @ step.p), 0.0)
        if step.is_relaxed and gain <= 1e-7 * min(radius, 1.0) * violation(c):
            return NO_LESS_VIOLATION

        # The multipliers of relaxed constraints would grow without limit, so they are not taken.
        y_trial = y if step.is_relaxed else step.multipliers
        # ν must outweigh the multipliers, and what the step costs in f (equation 18.36).
        needed = max(change / (0.7 * gain) if gain else 0.0, 1.1 * norm(y_trial))
        penalty = max(needed, penalty if step.is_relaxed else (penalty + needed) / 4, 1e-12)
        predicted = max(penalty * gain - change, 0.0)
        terms = abs(f) + abs(model.g) @ abs(x) + abs(y_trial) @ (abs(model.J) @ abs(x))
        rounding = 10 * epsilon(x) * terms + 1e-300
        is_negligible = predicted <= rounding or length < 1e-14

        trial = bounds.project(x + step.p)
        f_trial, c_trial = fun(trial)
        rho, kind = ratio(f_trial, c_trial), "relaxed" if step.is_relaxed else "quadratic program"
        if rho < 0.25 and violation(c) - gain < violation(c_trial) < math.inf:
            # The constraints curve away from a good step, so solve again with their true change.
            corrected = bounds.project(x + step_for(c_trial - model.J @ step.p).p)
            if norm(corrected - trial) < norm(step.p) and ratio(*(at := fun(corrected))) > rho:
                trial, (f_trial, c_trial), rho, kind = corrected, at, ratio(*at), "corrected"

        tried = Step(trial - x, change, kind, on_boundary=length > 0.79 * radius)
        # An estimate learns what spoilt a step, which is how it finds the way along a kink. So the
        # region then shrinks only slowly.
        learns = model.is_estimate and rho > -math.inf
        if rho < 0.25:
            radius = min(length, radius) * (0.8 if learns else 0.5 if rho > 0 else 0.25)
        elif rho > 0.75 and tried.on_boundary:
            radius = min(2 * radius, 100.0)
        if rho > 1e-4:
            is_stuck = step.is_relaxed and violation(c_trial) > 0.999 * violation(c)
            idle = idle + 1 if is_stuck or is_negligible else 0
            x, f, c, y = trial, f_trial, c_trial, y_trial
            model = model_at(x, y)
        elif learns:
            model_at(trial, y_trial)
            model = model_at(x, y_trial)


def _first_multipliers(model: Lagrangian, limits: Box) -> Array:
    """Those of the equalities and the violated constraints that best balance g (equation 18.21)."""
    excess, is_equality = model.c - limits.project(model.c), limits.lower == limits.upper
    J = densified(model.J) * (is_equality | (excess != 0))[:, None]
    if not math.isfinite(max_abs(J) + max_abs(model.g)):
        return np.zeros_like(excess)
    y = np.linalg.lstsq(J.T, -model.g, rcond=1e-3)[0]
    return y * (is_equality | (y * excess > 0))
