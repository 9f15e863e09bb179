"""The probe: an attempt to go lower that owes nothing to the method which got here."""

import math

from numopt.backend import Array, dot, epsilon, max_abs, namespace, norm
from numopt.box import inside
from numopt.models import Model
from numopt.objectives import Objective
from numopt.state import State
from numopt.verdict.curvature import Curvature, examine
from numopt.verdict.outcome import Outcome, Status
from numopt.verdict.sampling import Point, Surroundings

MINIMUM = Outcome(Status.CONVERGED, "Converged: x is a local minimum to working accuracy.")
CONSTANT = Outcome(
    Status.STALLED,
    "f is constant as far from x0 as was probed, so no minimum is claimed. "
    "Check that fun uses x, or start where f varies.",
)


class Probe:
    """The examination of one state, whose f is `decrease` below that of the start."""

    def __init__(self, objective: Objective, state: State, decrease: float) -> None:
        self._objective, self._decrease = objective, decrease
        self._x, self._f = x, f = state.x, state.fun
        self._scale, self._xtol = objective.scale(x), math.sqrt(epsilon(x))
        g = objective.best_gradient(x, f, state.jac)
        base = objective.gradient(x) if objective.differences else g  # errors cancel against it
        self.model = Model(g, lambda: objective.hessian(x, base), x)
        self._free, self._curvature = self._examine()
        self._around = Surroundings(objective.value, Point(x, f), self._scale, objective.box)
        if self._has_vanished():
            self._around.margin = max(self._around.margin, 10 * abs(f))

    def verdict(self, met: str | None, stall: str | None) -> Outcome | Array:
        """The outcome, or a lower point. `met` names a tolerance of the user's that holds."""
        around, newton = self._around, self._curvature.newton
        tolerated = Outcome(Status.CONVERGED, f"Converged: {met} is met.", met)
        for direction in self._curvature.negative:
            if lower := around.explore(direction, nearest=1e-12):
                return lower.x
        if met and not self._curvature.is_singular and not self._is_drifting():
            return tolerated

        promised = -dot(self.model.g, newton) / 2
        is_close = self._is_negligible(newton) and promised <= self._xtol**2 * self._decrease
        if not is_close and promised > around.margin and (lower := around.backtrack(newton)):
            return tolerated if met and not self._is_drifting() else lower.x
        for direction in self._suspects():
            if lower := around.explore(direction, nearest=1e-6):
                return lower.x

        if met:
            return tolerated
        if not (around.has_risen or self._decrease > 0 or norm(self.model.g) or self._is_held()):
            return CONSTANT
        if is_close:
            return MINIMUM
        if promised <= 10 * around.margin:
            return self._polish()
        if max_abs(newton / self._scale) <= 10 * self._xtol:
            return MINIMUM
        return Outcome(
            Status.STALLED,
            f"Stalled: {stall or 'progress has ended'}, though the derivatives promise a decrease "
            f"of {promised:.2g}. Test them with check_derivatives, and check that f is smooth and "
            "finite around x.",
        )

    def _examine(self) -> tuple[Array, Curvature]:
        """The curvature in the variables that no bound holds, and the mask of those."""
        xp, x, box = namespace(self._x), self._x, self._objective.box
        slack, error = self._xtol * self._scale, self._objective.derivative_error
        held = box.blocks(x, -self.model.g, slack) if box else xp.zeros_like(x, dtype=xp.bool)
        for _ in range(4):
            free = xp.astype(~held, x.dtype)
            curvature = examine(self.model, self._scale, free, self._f, error)
            if not box or not xp.any(blocked := box.blocks(x, curvature.newton, slack) & ~held):
                break
            held = held | blocked
        return free, curvature

    def _suspects(self) -> list[Array]:
        """Directions in which the model may be wrong about a minimum."""
        suspects = [self._curvature.newton, *self._curvature.flat]
        if box := self._objective.box:  # was a variable held that could still move?
            xp, downhill = namespace(self._x), -self._scale * (self._scale * self.model.g)
            loose = (self._free == 0) & ~box.blocks(self._x, downhill)
            suspects.append(xp.where(loose, downhill, 0.0))
        return suspects

    def _polish(self) -> Outcome | Array:
        """f is too coarse to show the Newton step's gain, but an exact gradient can show it."""
        objective, newton, weights = (
            self._objective,
            self._curvature.newton,
            self._free * self._scale,
        )
        if objective.differences or self._is_negligible(newton):
            return MINIMUM
        x = inside(objective.box, self._x + newton)
        if not objective.value(x) <= self._f + self._around.margin:
            return MINIMUM
        gains = norm(weights * objective.gradient(x)) < norm(weights * self.model.g) / 10
        return x if gains else MINIMUM

    def _is_held(self) -> bool:
        return bool(namespace(self._x).all(self._free == 0))

    def _is_negligible(self, step: Array) -> bool:
        """Whether each variable would keep half its digits, or is zero and would stay so."""
        size, zero = abs(self._x), 1e-3 * self._xtol * self._objective.typical
        negligible = (abs(step) <= self._xtol * size) | (abs(step) + size <= zero)
        return bool(namespace(step).all(negligible))

    def _has_vanished(self) -> bool:
        """Whether f is zero in all but name. At a singular minimum it would shrink for ever."""
        reference = min(self._curvature.stiffness, self._decrease)
        return self._curvature.is_singular and abs(self._f) <= self._xtol**2 * reference

    def _is_drifting(self) -> bool:
        """Whether a variable has grown far beyond its start and is still growing fast."""
        x = self._x
        grown = abs(x) > 10 * self._objective.typical
        return bool(namespace(x).any(grown & (self._curvature.newton * x > x * x / 10)))
