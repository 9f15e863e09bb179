"""The verdict on the feasible set: a minimum, a lower point or a failure."""

import math
from functools import partial

import numpy as np

from numopt.backend import Array, dot, max_abs
from numopt.derivatives.check import contradicts
from numopt.problems import Program
from numopt.problems.constraints import nearby
from numopt.state import State
from numopt.verdict import limits, outcome
from numopt.verdict.constrained_kink import is_stationary_on_kink
from numopt.verdict.face import Face
from numopt.verdict.judge import Verdict
from numopt.verdict.optimality import Optimality
from numopt.verdict.outcome import Outcome


class ConstrainedJudge:
    """Examines states of one program, in its units.

    Parameters
    ----------
    program : Program
    tolerance : float, optional
        The relative accuracy that the user asks for.
    """

    def __init__(self, program: Program, tolerance: float | None = None) -> None:
        self._program, self._tolerance = program, tolerance
        # In these units, each of these is a distance that the problem itself suggests.
        f, c = program.value(program.x0)
        lengths = np.concatenate([program.x0, [1.0, f], c, program.box.lower, program.box.upper])
        self._far = max_abs(lengths[np.isfinite(lengths)])
        self._no_relief = 0.0, np.zeros_like(program.c_units)
        self._previous, self._refused_at = math.inf, math.inf

    def review(self, state: State) -> Verdict | None:
        """A verdict if the state is a minimum or needs help, or None for the method to go on."""
        program, x, y = self._program, state.x, state.multipliers
        if max_abs(x) > limits.UNBOUNDED * self._far or state.fun < -1e200:
            return Verdict(self._runaway(state), x)
        change, self._previous = abs(self._previous - state.fun), state.fun
        c = program.values(x)
        if max_abs(c - program.limits.project(c)) > 100 * self._accuracy * max(max_abs(x), 1.0):
            return None

        # The method's own Hessian is enough to tell whether a closer look is worth its cost.
        relief, H = self._no_relief, state.model.B
        at = Optimality(program, x, y, H, relief)
        if not self._is_met(at) and change < 1e-9 and max_abs(at.residual) < 1e-6:
            at = Optimality(program, x, y, H, relief := self._relief(at))
        if not (self._is_met(at) and at.error < self._refused_at / 3):
            return None
        if not program.has_hessian:
            self._refused_at = at.error
        at = self._exactly(at, y, relief)
        return self._second_order(at, has_stalled=False) if self._is_met(at) else None

    def final(self, state: State, stall: str) -> Verdict:
        """The verdict where the method cannot go on. It allows for rounding and for noise."""
        program, x, y = self._program, state.x, state.multipliers
        self._refused_at = math.inf
        if max_abs(x) > limits.FADED**2 * self._far:
            return Verdict(self._runaway(state), x)
        noise, noises = program.noise(x)
        at = Optimality(program, x, y, state.model.B, self._no_relief)
        at = self._exactly(at, y, self._relief(at))
        allowed = limits.BARELY_FEASIBLE * at.sizes[x.size :] + limits.MARGIN * noises
        if np.any(at.violations[x.size :] > allowed):
            return Verdict(self._conflict(at), x)
        verdict = self._second_order(at, True, noise + abs(y) @ noises)
        verdict = verdict or self._on_kink(at)
        has_run_off = max_abs(x) > limits.FADED * self._far
        failure = self._runaway(state) if has_run_off else outcome.stalled_on_constraints(stall)
        return verdict or Verdict(failure, x)

    def without_freedom(self) -> Outcome:
        """The outcome if the bounds fix every variable."""
        program = self._program
        c = program.values(program.x0)
        rows = np.flatnonzero(abs(c - program.limits.project(c)) > limits.BARELY_FEASIBLE)
        names = [program.constraints.name(int(row)) for row in rows]
        return outcome.infeasible([*names, "the bounds"]) if names else outcome.CONSTRAINED_MINIMUM

    @property
    def _accuracy(self) -> float:
        return max(self._tolerance or limits.STATIONARY, 10 * self._program.error, 1e-14)

    def _exactly(self, at: Optimality, y: Array, relief: tuple[float, Array]) -> Optimality:
        """With the true Hessian, to which a constraint that is not active adds no curvature."""
        kept = at.multipliers[at.x.size :]
        H = self._program.hessian(at.x, y if np.array_equal(y, kept) else kept)
        return (
            at
            if H is at.H and relief is at.relief
            else Optimality(self._program, at.x, y, H, relief)
        )

    def _is_met(self, at: Optimality) -> bool:
        """Whether the first-order conditions hold. A tolerance also bounds the user's violation."""
        allowed, n = limits.FEASIBLE * at.sizes[at.x.size :], at.x.size
        if self._tolerance:
            loose = self._tolerance * np.minimum(at.sizes[n:], 1 / self._program.c_units)
            allowed = np.maximum(allowed, loose)
        return at.error <= self._accuracy and bool(np.all(at.violations[n:] <= allowed))

    def _second_order(self, at: Optimality, has_stalled: bool, noise: float = 0) -> Verdict | None:
        """Ask Newton's step what is left to gain, and walk wherever the curvature is in doubt."""
        rounding = 100 * self._program.objective.precision
        negligible = self._accuracy / 10 * at.worth + rounding * at.largest / 100
        if not has_stalled and at.slackness > negligible:
            return None
        # By Kantorovich's theorem, a minimum is near if the curvature is large beside √error.
        face = Face(self._program, at)
        is_regular = face.curves_up(min(max(10 * math.sqrt(at.error), limits.FLAT), limits.CURVED))
        shift = 0.0 if is_regular else face.make_definite()
        if shift == math.inf:
            return None
        newton = face.newton_step()
        promised = at.slackness - at.residual @ newton
        margin = max(negligible, limits.MARGIN * noise)
        is_settled = promised <= margin or max_abs(newton / at.sizes[: at.x.size]) < self._accuracy
        if not (is_settled or has_stalled or shift > limits.FLAT):
            return None

        walks = [(newton, limits.STRIDES_DOWN)] if has_stalled else []
        if not is_regular:
            directions = face.flattest(limits.MOST_SUSPECTS if shift > limits.FLAT else 1)
            walks += [(sign * d, limits.STRIDES) for d in directions for sign in (1, -1)]
            walks.append((face.inward(), limits.STRIDES))
        for direction, strides in walks:
            if (lower := face.lower_along(direction, strides, margin)) is not None:
                self._refused_at = math.inf
                return Verdict(None, lower)
        is_free_to_drift = (at.terms <= limits.LEAST_TERMS * at.largest) | (not is_regular)
        if max_abs(at.x[is_free_to_drift]) > limits.FADED * self._far:
            return Verdict(outcome.FADED, at.x)
        is_noisy = noise > rounding * at.largest and promised <= 10 * margin
        if not is_noisy and self._hides_kink(at):
            failure = outcome.stalled_on_constraints("the curvature at x is that of a kink")
            return None if has_stalled else self._on_kink(at) or Verdict(failure, at.x)
        if self._contradicts(at):
            return Verdict(outcome.WRONG_DERIVATIVE, at.x)
        if not has_stalled:
            met = outcome.tolerance_met("the tolerance") if self._tolerance else None
            return Verdict(met or outcome.CONSTRAINED_MINIMUM, at.x)
        if is_noisy:
            return Verdict(outcome.at_noise(noise * self._program.f_unit), at.x)
        is_close = at.error <= limits.BARELY_STATIONARY and (is_settled or promised <= 1e3 * margin)
        return Verdict(outcome.CONSTRAINED_AT_PRECISION, at.x) if is_close else None

    def _on_kink(self, at: Optimality) -> Verdict | None:
        if at.x.size > limits.MOST_SAMPLED or max_abs(at.x) > limits.FADED * self._far:
            return None
        radii = limits.KINK_RADIUS, 10 * limits.KINK_RADIUS
        is_minimum = any(is_stationary_on_kink(self._program, at, radius) for radius in radii)
        return Verdict(outcome.CONSTRAINED_ON_KINK, at.x) if is_minimum else None

    def _hides_kink(self, at: Optimality) -> bool:
        """Whether differences have turned a kink into a curvature that values do not show."""
        program, sizes = self._program, at.sizes[: at.x.size]
        if program.has_hessian:
            return False
        is_free = np.minimum(at.x - program.bounds.lower, program.bounds.upper - at.x) > sizes / 100
        bend, modelled = self._bend(at, is_free * sizes / 100)
        is_overstated = abs(modelled) > max(3 * abs(bend), 1e-9 * at.largest)
        return is_overstated or program.hides_kink(at.x)

    def _contradicts(self, at: Optimality) -> bool:
        """Whether values of the Lagrangian refute the derivatives that the user gave for it."""
        program, sizes = self._program, at.sizes[: at.x.size]
        if not program.has_given_derivatives:
            return False
        # One call is enough to clear derivatives that are right.
        bend, modelled = self._bend(at, 1e-5 * sizes)
        if not abs(bend) > 2 * abs(modelled) + 1e-10 * at.largest + 1e-14 * at.worth:
            return False
        return contradicts(at.lagrangian, partial(dot, at.slope), at.x, sizes, program.bounds)

    def _bend(self, at: Optimality, sizes: Array) -> tuple[float, float]:
        """How far the Lagrangian is from its tangent nearby, by its values and by its Hessian."""
        p = (moved := nearby(at.x, sizes, self._program.bounds)) - at.x
        return at.lagrangian(moved) - at.lagrangian(at.x) - at.slope @ p, p @ (at.H @ p) / 2

    def _relief(self, at: Optimality) -> tuple[float, Array]:
        """The changes on the way to a nearby point. None counts for more than the start's slope."""
        n, program = at.x.size, self._program
        f, c = program.value(nearby(at.x, at.sizes[:n], program.bounds))
        changes = np.append(c - at.here[n:], (f - at.f) / n)
        changes = np.minimum(np.where(np.isfinite(changes), abs(changes), 0.0), 1.0)
        return float(changes[-1]), changes[:-1]

    def _runaway(self, state: State) -> Outcome:
        program, x = self._program, state.x
        c = program.values(x)
        is_feasible = abs(c - program.limits.project(c)) <= 1e-3 * (
            abs(program.jacobian(x)) @ abs(x)
        )
        return outcome.UNBOUNDED_ON_CONSTRAINTS if is_feasible.all() else outcome.RAN_OFF

    def _conflict(self, at: Optimality) -> Outcome:
        """Name the violated constraints, and the bounds that keep their violation from falling."""
        program, n = self._program, at.x.size
        excess = (at.here - program.box.project(at.here))[n:]
        pull = -(at.J.T @ excess)
        is_pulled = abs(pull) > 1e-2 * (abs(at.J).T @ abs(excess))
        is_blocked = is_pulled & program.bounds.blocks(at.x, pull, limits.NEAR * at.sizes[:n])
        rows = np.flatnonzero(abs(excess) >= 1e-3 * max_abs(excess))
        names = [program.constraints.name(int(row)) for row in rows]
        return outcome.infeasible(
            names + [f"the bounds on x[{i}]" for i in program.free[is_blocked]]
        )
