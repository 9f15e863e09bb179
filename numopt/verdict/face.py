"""The surface of the active constraints around a point: its curvature, and walks along it."""

import math
from collections.abc import Iterator

import numpy as np
import scipy.sparse

from numopt.backend import Array, Operator, SaddlePoint, is_sparse, max_abs, random_like, scaled
from numopt.problems import Program
from numopt.verdict import limits
from numopt.verdict.optimality import Optimality


class Face:
    """The Hessian of the Lagrangian on the directions that keep the active constraints.

    It works in coordinates in which the terms of every variable are 1.
    """

    def __init__(self, program: Program, at: Optimality) -> None:
        self._program, self._at, self._n = program, at, at.x.size
        self._sizes, self._system = at.sizes[: self._n], SaddlePoint()
        self._units = np.where(at.is_active[: self._n], 0.0, self._sizes / np.sqrt(at.terms))
        self._H = scaled(self._units, at.H, self._units)
        self._J, _ = _unit_rows(at.J[at.is_active[self._n :]], self._units)
        self._is_held, self._zeros = self._units == 0, np.zeros(self._J.shape[0])

    def curves_up(self, least: float) -> bool:
        """Whether no curvature is below `least`. If so, the Hessian less that is factorized."""
        shift = np.where(self._is_held, 1.0, -least)
        self._solve = self._system.factorized(self._H, shift, self._J, self._zeros)
        return self._solve is not None

    def make_definite(self) -> float:
        """Factorize with about the least shift that allows it. Returns that, or ∞ if none does."""
        shifts = (10.0**k for k in range(-13, 4))
        return next((shift for shift in shifts if self.curves_up(-shift)), math.inf)

    def newton_step(self) -> Array:
        """The step to the minimum of the factorized model."""
        return self._units * self._inverse(-self._units * self._at.residual)

    def flattest(self, count: int) -> Iterator[Array]:
        """Directions of the lowest curvature, by inverse iteration from random ones."""
        for v in random_like(np.zeros((count, self._n))):
            for _ in range(limits.INVERSE_ITERATIONS):
                v = self._inverse(np.where(self._is_held, 0.0, v))
                v = v / (max_abs(v) or 1.0)
            yield self._units * v

    def inward(self) -> Array:
        """A direction that leaves all the limits at once that x touches without being held."""
        at, box, n = self._at, self._program.box, self._n
        near_lower, near_upper = (
            gap <= limits.NEAR * at.sizes for gap in (at.here - box.lower, box.upper - at.here)
        )
        pushes = ~at.is_active * (1.0 * near_lower - near_upper) / at.sizes
        push = self._units * (pushes[:n] + at.J.T @ pushes[n:])
        return self._units * self._inverse(push / (max_abs(push) or 1.0))

    def lower_along(self, direction: Array, strides: tuple[float, ...], margin: float) -> Array:
        """A feasible point where f is lower by more than the margin, or None.

        The walk lengthens its stride until f has clearly risen.
        """
        at, best, lowest = self._at, None, self._at.f - margin
        direction = direction / (max_abs(direction / self._sizes) or math.inf)
        for stride in strides if np.any(direction) else ():
            found = (
                None if stride > 1 and best is None else self._restored(at.x + stride * direction)
            )
            if found is None:
                break
            # What is left of a violation must not pass for a gain.
            x, left = found
            f = self._program.value(x)[0] + abs(at.multipliers[self._n :]) @ left
            if f < lowest:
                best, lowest = x, f
            elif not f < at.f + margin or best is not None:
                break
        return best

    def _inverse(self, v: Array) -> Array:
        assert self._solve
        return self._solve(v, self._zeros)[0]

    def _restored(self, x: Array) -> tuple[Array, Array] | None:
        """Gauss-Newton steps back to the face, and to any other limit that is passed."""
        program, at, n = self._program, self._at, self._n
        holds, targets, last = at.is_active.copy(), at.here.copy(), math.inf
        allowed = np.maximum(limits.FEASIBLE, 2 * at.violations / at.sizes)[n:]
        system, solve, is_last = SaddlePoint(), None, False
        for _ in range(limits.RESTORING_STEPS):
            holds[:n] |= program.bounds.project(x) != x
            x = program.bounds.project(x)
            c = program.values(x)
            is_passed = (program.limits.project(c) != c) & ~holds[n:]
            targets[n:][is_passed], holds[n:][is_passed] = (
                program.limits.project(c)[is_passed],
                True,
            )
            left = np.where(holds[n:], targets[n:] - c, 0.0)
            error = max_abs(left / at.sizes[n:] / allowed)
            if error <= 1:
                return x, abs(left)
            if not math.isfinite(error) or (is_last and error > 0.9 * last and not is_passed.any()):
                return None
            # The Jacobian is formed again only where the old one makes slow progress.
            is_last = solve is None or is_passed.any() or error > last / 10
            if is_last:
                units = np.where(holds[:n], 0.0, self._sizes)
                J, lengths = _unit_rows(program.jacobian(x)[holds[n:]], units)
                flat = scipy.sparse.csr_array((n, n)) if is_sparse(J) else np.zeros((n, n))
                solve = system.factorized(flat, np.ones(n), J, np.zeros_like(lengths))
            if solve is None:
                return None
            x, last = x + units * solve(np.zeros(n), left[holds[n:]] / lengths)[0], error
        return None


def _unit_rows(J: Operator, units: Array) -> tuple[Operator, Array]:
    """J in other units of x, with rows of unit length, and the lengths that they had."""
    J = scaled(np.ones(J.shape[0]), J, units)
    lengths = abs(J) @ np.ones_like(units)
    lengths = np.where(lengths > 0, lengths, 1.0)
    return scaled(1 / lengths, J, np.ones_like(units)), lengths
