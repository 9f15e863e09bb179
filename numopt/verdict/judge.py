"""The verdict: a cheap test after every iteration, and a thorough probe before any success."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from numopt.backend import Array, dot, epsilon, max_abs, namespace, norm
from numopt.models import Model
from numopt.objectives import Objective
from numopt.state import State
from numopt.verdict.curvature import Curvature, examine
from numopt.verdict.outcome import Outcome, Status
from numopt.verdict.sampling import Point, Surroundings

# A test of the user's: given the last two accepted states, the name of the tolerance they meet.
Tolerance: TypeAlias = Callable[[State | None, State], str | None]

RUNAWAY = 1e60  # growth of x beyond its start that no change of units explains

MINIMUM = Outcome(Status.CONVERGED, "Converged: x is a local minimum to working accuracy.")


class Judge:
    """Decides when a run is over, and whether it found a minimum.

    A method's own sign of convergence (a small step or gradient) also shows at saddles, on
    plateaus and in poor units. So that sign only starts `probe`, which tries to go lower by other
    means. Success is the failure of that attempt, where the Hessian agrees that it should fail.
    """

    def __init__(self, objective: Objective, tolerance: Tolerance | None = None) -> None:
        self._objective, self._tolerance = objective, tolerance
        self._start: State | None = None
        self._previous: State | None = None
        self._met: str | None = None
        self._size = norm(objective.x0)
        self._xtol = math.sqrt(epsilon(objective.x0))
        self._probes = self._next_probe = 0

    def looks_finished(self, state: State) -> bool:
        """Whether progress has all but ended, or the user's tolerance is met."""
        if not state.accepted:
            return False
        previous, self._previous = self._previous, state
        self._start = self._start or state
        if self._tolerance:
            self._met = self._tolerance(previous, state)
            if self._met:
                return True
        if previous is None or state.step is None or state.nit < self._next_probe:
            return False
        if 0 <= previous.fun - state.fun <= self._xtol**1.5 * abs(state.fun):
            return True
        distance = (state.step_length or 1.0) * norm(state.step.p)
        return distance <= self._xtol * max(norm(state.x), self._size)

    def has_run_away(self, state: State) -> bool:
        """Whether x has left for infinity."""
        return norm(state.x) > RUNAWAY * max(self._size, 1.0) or state.fun < -1e300

    def unchecked(self) -> Outcome:
        """The outcome of `looks_finished` taken at its word."""
        if self._met:
            return Outcome(Status.CONVERGED, f"Converged: {self._met} is met.", self._met)
        return Outcome(Status.STALLED, "Progress has ended.")

    def probe(self, state: State, stall: str | None) -> Outcome | Array:
        """The outcome of the run, or a lower point to go on from."""
        self._probes += 1
        self._next_probe = state.nit + self._probes  # probes are dear, so space out false alarms
        self._previous = None
        with np.errstate(all="ignore"):  # the probe leaves f's comfortable range on purpose
            return self._probe(state.x, state.fun, state.jac, stall)

    def _probe(self, x: Array, f: float, g: Array, stall: str | None) -> Outcome | Array:
        objective, scale = self._objective, self._objective.scale(x)
        best_g = objective.best_gradient(x, f, g)
        base_g = objective.gradient(x) if objective.differences else g  # errors cancel against it
        model = Model(best_g, lambda: objective.hessian(x, base_g))
        curvature = examine(model, scale, f, objective.derivative_error)
        around = Surroundings(objective.value, Point(x, f), scale)
        if self._has_vanished(f, curvature):
            around.margin = max(around.margin, 10 * abs(f))

        for direction in curvature.negative:
            if lower := around.explore(direction, nearest=1e-12):
                return lower.x
        if self._met and not self._is_drifting(x, curvature.newton):
            return self.unchecked()

        newton, promised = curvature.newton, -dot(best_g, curvature.newton) / 2
        is_close = self._is_negligible(newton, x) and promised <= epsilon(x) * self._decrease(f)
        if not is_close and promised > around.margin and (lower := around.backtrack(newton)):
            return lower.x
        for direction in [newton, *curvature.flat]:
            if lower := around.explore(direction, nearest=1e-6):
                return lower.x

        if self._met:
            return self.unchecked()
        if not around.has_risen and not self._decrease(f) > 0:
            return Outcome(
                Status.STALLED,
                "f is constant as far from x0 as was probed, so no minimum is claimed. "
                "Check that fun uses x, or start where f varies.",
            )
        if is_close:
            return MINIMUM
        if promised <= 10 * around.margin:
            polished = self._polish(x, f + around.margin, best_g, newton)
            return MINIMUM if polished is None else polished
        if max_abs(newton / scale) <= 10 * self._xtol:
            return MINIMUM
        return Outcome(
            Status.STALLED,
            f"Stalled: {stall or 'progress has ended'}, though the derivatives promise a decrease "
            f"of {promised:.2g}. Check that they belong to f, and that f is smooth and finite "
            "around x.",
        )

    def _polish(self, x: Array, ceiling: float, g: Array, newton: Array) -> Array | None:
        """f is too coarse to show the Newton step's gain, but an exact gradient can show it."""
        if self._objective.differences or self._is_negligible(newton, x):
            return None
        trial, scale = x + newton, self._objective.scale(x)
        if not self._objective.value(trial) <= ceiling:
            return None
        return (
            trial if norm(scale * self._objective.gradient(trial)) < norm(scale * g) / 10 else None
        )

    def _decrease(self, f: float) -> float:
        assert self._start
        return self._start.fun - f

    def _is_negligible(self, step: Array, x: Array) -> bool:
        """Whether each variable would keep half its digits, or is zero and would stay so."""
        zero = 1e-3 * self._xtol * self._objective.typical
        negligible = (abs(step) <= self._xtol * abs(x)) | (abs(step) + abs(x) <= zero)
        return bool(namespace(x).all(negligible))

    def _has_vanished(self, f: float, curvature: Curvature) -> bool:
        """Whether f is zero in all but name. At a singular minimum it would shrink for ever."""
        eps = self._xtol**2
        return curvature.is_singular and abs(f) <= eps * min(curvature.stiffness, self._decrease(f))

    def _is_drifting(self, x: Array, newton: Array) -> bool:
        """Whether a variable has grown far beyond its start and is still growing fast."""
        grown = abs(x) > 10 * self._objective.typical
        return bool(namespace(x).any(grown & (newton * x > x * x / 10)))
