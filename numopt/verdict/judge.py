"""The verdict on a point: a minimum, a lower point or a failure.

A method's own sign of convergence, a small step or gradient, also shows at saddles, on plateaus
and in poor units. So the judge does not believe it. It only reads the objective.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from numopt.backend import Array, copy, max_abs, namespace, random_like
from numopt.box import inside
from numopt.problems import Objective
from numopt.state import State
from numopt.verdict import limits, outcome
from numopt.verdict.certificate import attempt, held_variables
from numopt.verdict.curvature import Curvature, Dense, examine
from numopt.verdict.outcome import Outcome, Status
from numopt.verdict.probe import Probe, is_drifting
from numopt.verdict.surroundings import Point

# A test of the user's: given the last two accepted states, the name of the tolerance they meet.
Tolerance: TypeAlias = Callable[[State | None, State], str | None]


class Verdict(NamedTuple):
    """What the judge found."""

    outcome: Outcome | None  #: None if x is a lower point, from which the method should go on
    x: Array  #: for a minimum, the point that was given or the end of a Newton step from it
    hessian: Array = None  #: the dense matrix near x, if it was formed


class Judge:
    """Examines points of one objective.

    Parameters
    ----------
    objective : Objective
    tolerance : Tolerance, optional
        The user's own test of convergence.
    """

    def __init__(self, objective: Objective, tolerance: Tolerance | None = None) -> None:
        self.objective, self.tolerance = objective, tolerance
        is_exact = objective.function.is_scalar and not objective.derivatives.error
        self._accuracy = objective.precision ** (limits.EXACT_DIGITS if is_exact else limits.DIGITS)

    def certify(self, state: State) -> Verdict | None:
        """A regular minimum, if a few Newton steps from the state lead to one."""
        objective, x, f = self.objective, state.x, state.fun
        curvature, stride, moved = None, 1.0, 0.0
        for _ in range(limits.NEWTON_STEPS):
            g = objective.accurate_gradient(x)
            if curvature is None or moved > limits.REACH:
                held, curvature = self._examine(x, g)
                stride, moved = 1.0, 0.0
            found = attempt(objective, x, f, g, curvature, held, self._accuracy, stride)
            moved += found.stride
            if found.holds:
                if (lower := self._off_the_tread(found.x, found.f)) is not None:
                    return lower
                verdict = self._finish(state, found.x, curvature, held)
                return verdict if moved < limits.SAME_HESSIAN else verdict._replace(hessian=None)
            if not found.may_improve:
                return None
            x, f, stride = found.x, found.f, found.stride
        return None

    def excuse(self, state: State, met: Outcome) -> Verdict | None:
        """Success where the user's tolerance is met, if the Hessian shows no saddle or runaway."""
        x, g = state.x, self.objective.accurate_gradient(state.x)
        held, curvature = self._examine(x, g)
        if not curvature.is_definite:
            return None
        g = g if held is None else namespace(x).where(held, 0.0, g)
        newton = curvature.solve(-g, 1e-2 * self.objective.scale.sizes(x))
        return (
            None if is_drifting(self.objective, x, newton) else Verdict(met, x, _matrix(curvature))
        )

    def probe(
        self, state: State, decrease: float, met: Outcome | None, stall: str | None
    ) -> Verdict:
        """Search for a way down from a state whose f is `decrease` below that of the start."""
        probe = Probe(self.objective, Point(state.x, state.fun), decrease)
        found, hessian = probe.verdict(met, stall), _matrix(probe.curvature)
        if isinstance(found, Point):
            return Verdict(None, found.x)
        if found.status != Status.CONVERGED or met or found is outcome.ON_KINK:
            return Verdict(found, state.x, hessian)
        if (lower := self._off_the_tread(state.x, state.fun, probe.noise)) is not None:
            return lower
        x, met = self._polish(state, state.x, probe.newton_step, probe.noise)
        return Verdict(met or found, x, hessian)

    def recheck(self, state: State) -> Verdict | None:
        """A fresh start at x, if f has changed there, as it does when a callback sets a global."""
        change = abs(self.objective.peek(x := copy(state.x)) - state.fun)
        has_changed = change > 0 and change > limits.FAR_MARGIN * self.objective.noise(state.x)
        return Verdict(None, x) if has_changed else None

    def _off_the_tread(self, x: Array, f: float, noise: float = 0.0) -> Verdict | None:
        """A lower point a little further off than differences reach, if there is one.

        They cannot see a term of f that is rounded, so each of its treads may hold a minimum.
        """
        objective = self.objective
        if not (objective.function.is_scalar and objective.derivatives.error):
            return None
        move = limits.REACH * objective.scale.sizes(x) * random_like(x)
        ceiling = f - max(
            limits.FAR_MARGIN * noise, limits.SETTLED * max(abs(f), objective.function.known.start)
        )
        around = (inside(objective.box, y) for y in (x + move, x - move))
        return next((Verdict(None, y) for y in around if objective.peek(y) < ceiling), None)

    def _examine(self, x: Array, g: Array) -> tuple[Array | None, Curvature]:
        held = held_variables(self.objective, x, g)
        free = None if held is None else namespace(x).astype(~held, x.dtype)
        return held, examine(self.objective, x, g, free, self.objective.is_factorized)

    def _finish(self, state: State, x: Array, curvature: Curvature, held: Array | None) -> Verdict:
        """A tolerance of the user's may ask for more than the certificate's accuracy."""
        if self.tolerance is None:
            return Verdict(outcome.MINIMUM, x, _matrix(curvature))
        objective, free = (
            self.objective,
            1.0 if held is None else namespace(x).astype(~held, x.dtype),
        )
        accuracy = objective.precision * objective.scale.sizes(x)
        if objective.derivatives.error:  # Differences can do no better.
            met = self._met(state, State(x, objective.value(x), objective.gradient(x)))
        else:
            x, met = self._polish(state, x, lambda _, g: curvature.solve(-free * g, accuracy), 0.0)
        return Verdict(met or outcome.AT_PRECISION, x, _matrix(curvature))

    def _polish(
        self, before: State, x: Array, newton: Callable[[Array, Array], Array], noise: float
    ) -> tuple[Array, Outcome | None]:
        """Newton steps whose gain f is too coarse to show, for as long as they keep shrinking."""
        objective, eps, last_stride = self.objective, self.objective.precision, math.inf
        here = State(x, objective.value(x), objective.accurate_gradient(x))
        ceiling = here.fun + limits.MARGIN * max(noise, eps**limits.VISIBLE * abs(here.fun))
        negligible = 0.0 if self.tolerance else self._accuracy
        met = self._met(None if x is before.x else before, here)
        for _ in range(0 if met else 2 * limits.NEWTON_STEPS):
            step = newton(here.x, here.jac)
            stride = max_abs(step / objective.scale.local(x))
            y = inside(objective.box, here.x + step)
            if not (negligible < stride < last_stride / 2 and objective.peek(y) <= ceiling):
                break
            before, here = here, State(y, objective.value(y), objective.accurate_gradient(y))
            met, last_stride = self._met(before, here), stride
            if met:
                break
        return here.x, met

    def _met(self, previous: State | None, state: State) -> Outcome | None:
        name = self.tolerance(previous, state) if self.tolerance else None
        return outcome.tolerance_met(name) if name else None


def _matrix(curvature: Curvature) -> Array:
    return curvature.matrix if isinstance(curvature, Dense) else None
