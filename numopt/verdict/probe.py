"""The probe: a search for a way down that owes nothing to the method which got here."""

import math
from collections.abc import Iterator

from numopt.backend import Array, any_of, dot, max_abs, namespace, norm
from numopt.box import inside
from numopt.problems import Objective
from numopt.verdict import limits, outcome
from numopt.verdict.curvature import Curvature, Dense, Krylov, examine
from numopt.verdict.directions import Directions, by_eigenvalues, by_products
from numopt.verdict.kink import descend_kink
from numopt.verdict.outcome import Outcome
from numopt.verdict.surroundings import NEAR, Point, Surroundings
from numopt.verdict.valley import follow


class Probe:
    """The examination of a point whose f is `decrease` below that of the start."""

    def __init__(self, objective: Objective, point: Point, decrease: float) -> None:
        self._objective, self._point, self._decrease = objective, point, decrease
        self._x, self._f = x, f = point
        self._sizes, self._xtol = objective.scale.local(x), math.sqrt(objective.precision)
        self._g = objective.accurate_gradient(x)
        self.free, self.curvature, self.directions = self._examine()
        self._own_step = objective.own_step(x, self.free)
        self.noise = max(objective.noise(x), objective.precision * abs(f))
        self._is_on_kink = x.shape[0] > 1 and objective.has_kink(x)
        self._far_margin = self._least_distant_gain()
        self._around = Surroundings(objective, point, self._sizes, self._margin(), self._far_margin)

    def verdict(self, met: Outcome | None, stall: str | None) -> Outcome | Point:
        """The outcome, or a lower point. `met` says that a tolerance of the user's holds."""
        around, directions = self._around, self.directions
        lower = [around.explore(d, nearest=1e-12).lower for d in directions.negative]
        steps = [] if self._is_converged() else self._newton_steps()
        closer = [around.backtrack(step, self._promise(step)) for step in steps]
        if met and any(closer) and not any(lower) and not self._is_drifting():
            return met  # The run is short of a minimum, as was asked.
        is_stationary_kink = self._is_on_kink and descend_kink(self._objective, self._x, around)
        lower += [*closer, is_stationary_kink if isinstance(is_stationary_kink, Point) else None]
        if not any(lower):
            lower = [around.explore(d, nearest=1e-6).lower for d in self._suspects()]
            if directions.floor is not None and not met:
                least = max(limits.SETTLED * abs(self._f), self._far_margin)
                lower.append(follow(self._objective, self._point, directions, self.noise, least))
        if any(lower):
            best = min(filter(None, lower), key=lambda point: point.f)
            return outcome.drifted(best.x - self._x) if self._creeps_away(best) else best

        doubt = self._doubt()
        if doubt or met:
            return doubt or met or outcome.MINIMUM
        if self._is_levelling_off():
            return outcome.settled(directions.newton)
        if self._is_on_kink:
            return outcome.ON_KINK if is_stationary_kink else outcome.UNRESOLVED_KINK
        promised = min(map(self._promise, self._newton_steps(is_all=True)))
        # A promise from differences is itself uncertain, and values have not borne it out.
        allowance = (1e4 if self._objective.derivatives.error else 10) * around.margin
        if max_abs(directions.newton / self._sizes) >= NEAR:
            allowance = max(allowance, 3 * self._far_margin)
        is_vanishing = self._has_vanished() and promised <= 100 * abs(self._f)
        is_short = max_abs(directions.newton / self._sizes) <= 10 * self._xtol
        if not (promised <= allowance or is_vanishing or is_short):
            return outcome.stalled(stall or "progress has ended", promised)
        is_noisy = self.noise > 1e4 * self._xtol**2 * (abs(self._f) + directions.stiffness)
        return outcome.at_noise(self.noise) if is_noisy else outcome.MINIMUM

    def newton_step(self, x: Array, g: Array) -> Array:
        """A step that may finish the run. It does not move along a flat direction."""
        if self.directions.is_singular and self._is_determined():
            own_step = self._own_step if x is self._x else self._objective.own_step(x, self.free)
            assert own_step
            return own_step[0]
        step = self.directions.across(g)
        return namespace(g).where(abs(step) < self._objective.scale.sizes(self._x), step, 0.0)

    def _examine(self) -> tuple[Array, Curvature, Directions]:
        """The mask of the variables that no bound holds, and the Hessian in those."""
        objective, x, g, sizes = self._objective, self._x, self._g, self._sizes
        xp, box, slack = namespace(x), objective.box, self._xtol * sizes
        held = box.blocks(x, -g, slack) if box else xp.zeros_like(x, dtype=xp.bool)
        for _ in range(4):
            free = xp.astype(~held, x.dtype)
            curvature = examine(objective, x, g, free if any_of(held) else None)
            if isinstance(curvature, Dense):
                error = objective.derivatives.error
                directions = by_eigenvalues(curvature.matrix, g, self._f, sizes, free, error)
            else:
                assert isinstance(curvature, Krylov)
                directions = by_products(curvature, g, sizes)
            blocked = box.blocks(x, directions.newton, slack) if box else held
            if not any_of(blocked & ~held):
                break
            held = held | blocked
        return free, curvature, directions

    def _margin(self) -> float:
        margin = limits.MARGIN * self.noise
        if self._has_vanished():
            return max(margin, abs(self._f) / 10)
        if self._is_on_kink:
            return max(margin, 1e-2 * limits.SETTLED * abs(self._f), 1e-15 * self._decrease)
        if self._is_levelling_off():
            return max(margin, limits.SETTLED * abs(self._f))
        return margin

    def _least_distant_gain(self) -> float:
        """A distant point must be clearly lower, and lower than a short Newton step would get."""
        eps, step = self._objective.precision, self.directions.across(self._g)
        rounding = max(
            eps**limits.FAR_DIGITS * abs(self._f), 1e3 * eps**2 * self.directions.stiffness
        )
        return (
            max(rounding, 2 * self._promise(step))
            if max_abs(step / self._sizes) < NEAR
            else rounding
        )

    def _newton_steps(self, is_all: bool = False) -> list[Array]:
        """Those that promise a decrease which f could show."""
        steps = [self.directions.newton, *([self._own_step[0]] if self._own_step else [])]
        if self._promise(self.directions.cautious) < self._promise(self.directions.newton):
            steps.append(self.directions.cautious)
        return [p for p in steps if is_all or self._promise(p) > self._around.margin]

    def _promise(self, newton: Array) -> float:
        return -dot(self._g, newton) / 2

    def _suspects(self) -> Iterator[Array]:
        """Directions in which the model may be wrong about a minimum."""
        yield self.directions.newton
        yield from self.directions.flat
        box = self._objective.box
        if box:  # A variable may have been held that could still move.
            downhill = -self._sizes * (self._sizes * self._g)
            is_loose = (self.free == 0) & ~box.blocks(self._x, downhill)
            yield namespace(self._x).where(is_loose, downhill, 0.0)

    def _doubt(self) -> Outcome | Point | None:
        """Nothing lower was found. Could that be because f has merely gone flat?"""
        x, around, directions = self._x, self._around, self.directions
        varies = around.has_risen or norm(self._g) or directions.stiffness > around.margin
        if not varies and any_of(self.free > 0) and (self._f != 0 or not self._decrease > 0):
            return outcome.CONSTANT
        idle = self._examine_idle_variables()
        if isinstance(idle, Point):
            return idle
        if self._f == 0 or self._has_vanished():
            return self._doubt_of_zero() if directions.is_singular else None
        is_far = max_abs(x) > limits.FAR * max(max_abs(self._objective.x0), 1.0)
        if directions.is_singular and is_far and not self._is_determined():
            return outcome.drifted(
                directions.flat[0] if directions.floor is None else directions.floor
            )
        return idle

    def _examine_idle_variables(self) -> Outcome | Point | None:
        """Walk along each variable that hardly affects f. It may be out on a plateau."""
        xp, x, directions = namespace(self._x), self._x, self.directions
        idleness = xp.where(self.free > 0, directions.idleness, math.inf)
        least_effect = 1e6 * max(self._around.margin, self._xtol**2 * directions.stiffness)
        order, plateau = xp.argsort(idleness), None
        for k in range(min(x.shape[0], limits.MOST_SUSPECTS)):
            i = int(order[k])
            if not idleness[i] <= least_effect:
                break
            axis = xp.where(xp.arange(x.shape[0], device=x.device) == i, self._sizes, 0.0)
            walk = self._around.explore(axis, nearest=1e-2)
            if walk.lower:
                return walk.lower
            if walk.level_sides == 1:  # One that is level on both sides is just unused.
                plateau = plateau or outcome.plateau(i, axis)
        return plateau

    def _doubt_of_zero(self) -> Outcome | None:
        """f may be zero only as e⁻ˣ is, far out, or as a sum that skips NaN is, off its domain."""
        objective, path = self._objective, self._x - self._objective.x0
        if not self._around.explore(path, nearest=1e-2).level_sides:
            return None

        def along(t: float) -> float:
            return abs(objective.peek(inside(objective.box, self._x + t * path)))

        zero, positive = 1.0, -1.0
        if along(zero) != 0:
            return outcome.FADED
        for _ in range(50):
            t = (zero + positive) / 2
            zero, positive = (t, positive) if along(t) == 0 else (zero, t)
        # A hinge leaves zero steadily. An underflow leaves it by 1e-320, and that sum by a leap.
        edge = along(positive) / (self._decrease or 1.0)
        return outcome.FADED if edge < 1e-200 else outcome.OFF_DOMAIN if edge > 1e-2 else None

    def _is_converged(self) -> bool:
        """Whether each variable would keep half its digits, or is zero and would stay so."""
        step, size = self.directions.newton, abs(self._x)
        zero = limits.ZERO * self._objective.scale.start
        is_negligible = (abs(step) <= self._xtol * size) | (abs(step) + size <= zero)
        is_small = self._promise(self.directions.cautious) <= self._xtol**2 * self._decrease
        is_resolved = not (self._own_step and self.directions.is_singular)
        return is_small and is_resolved and not any_of(~is_negligible)

    def _is_levelling_off(self) -> bool:
        """Whether a fit could go much further from its start, but would gain next to nothing."""
        step, path = (
            self.directions.newton / self._sizes,
            (self._x - self._objective.x0) / self._sizes,
        )
        is_long = max_abs(step) > limits.REACH and dot(step, path) > 0
        is_trifling = self.noise < self._promise(self.directions.newton) < limits.TRIFLING * self._f
        return self._own_step is not None and is_long and is_trifling

    def _creeps_away(self, lower: Point) -> bool:
        """Whether a fit far from its start, with no end in sight, can only gain a trifle."""
        if self._own_step is None or self._is_determined(within=1.0):
            return False
        size = abs(self._x)
        is_leaving = (size > 100 * self._objective.scale.start) & (abs(lower.x) > 1.001 * size)
        return any_of(is_leaving) and self._f - lower.f < limits.TRIFLING * self._f

    def _is_determined(self, within: float = 1e-3) -> bool:
        """JᵀJ can be singular to working precision where J is not. Then nothing has drifted."""
        if self._own_step is None:
            return False
        step, has_full_rank = self._own_step
        return has_full_rank and max_abs(step / self._sizes) < within

    def _has_vanished(self) -> bool:
        """Whether f is zero in all but name. At a singular minimum it would shrink for ever."""
        eps, directions = self._xtol**2, self.directions
        reference = min(max(directions.stiffness, eps**3 * self._decrease), self._decrease)
        return directions.is_singular and abs(self._f) <= eps * reference

    def _is_drifting(self) -> bool:
        return is_drifting(self._objective, self._x, self.directions.newton)


def is_drifting(objective: Objective, x: Array, newton: Array) -> bool:
    """Whether a variable has grown far beyond its start, and is still growing fast."""
    return any_of((abs(x) > 10 * objective.scale.start) & (newton * x > x * x / 10))
