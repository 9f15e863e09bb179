"""The model of a constrained problem: a quadratic Lagrangian and linear constraints."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from numopt.backend import Array, Operator, largest_entry, max_abs


class Lagrangian:
    """Q(p) = gᵀp + ½pᵀBp, subject to limits on c + Jp.

    Parameters
    ----------
    g : Array
        The gradient of f.
    c : Array
        The values of the constraints.
    J : Array or sparse array
        Their Jacobian.
    curvature : callable
        Returns B, the Hessian of the Lagrangian f + yᵀc or an estimate of it.
    is_estimate : bool
        Whether B learns from each point at which a model is made.

    References
    ----------
    Nocedal & Wright, 2nd ed., equation 18.11.
    """

    def __init__(
        self,
        g: Array,
        c: Array,
        J: Operator,
        curvature: Callable[[], Operator],
        is_estimate: bool = False,
    ) -> None:
        self.g, self.c, self.J, self._curvature, self.is_estimate = g, c, J, curvature, is_estimate

    @cached_property
    def B(self) -> Operator:
        """The matrix, which is formed when it is first needed."""
        return self._curvature()

    @property
    def is_finite(self) -> bool:
        """Whether all of its numbers are."""
        return math.isfinite(max_abs(self.g) + largest_entry(self.J) + largest_entry(self.B))

    def flattened(self) -> "Lagrangian":
        """The same with no curvature."""
        return Lagrangian(self.g, self.c, self.J, lambda: csr_array(self.g.shape * 2))

    def value(self, p: Array) -> float:
        """Q(p)."""
        return float(self.g @ p + p @ (self.B @ p) / 2)


LagrangianAt: TypeAlias = Callable[[Array, Array], Lagrangian]


def lagrangian_model(program: Any, *, quasi_newton: bool | None = None) -> LagrangianAt:
    """Models with the Hessian of the Lagrangian, or with a damped BFGS estimate of it.

    Parameters
    ----------
    program : Program
    quasi_newton : bool, optional
        Whether to estimate the Hessian. By default, only where it would need differences.

    Returns
    -------
    callable
        Given x and the multipliers y, it returns the `Lagrangian` there.

    References
    ----------
    Nocedal & Wright, 2nd ed., section 18.3.
    """
    return _Models(program, quasi_newton)


class _Models:
    remembers = "B", "last"

    def __init__(self, program: Any, quasi_newton: bool | None) -> None:
        self._program, self._quasi_newton = program, quasi_newton
        self.B: Array = None
        self.last: tuple[Array, Array, Operator] | None = None  # x, g and J

    def __call__(self, x: Array, y: Array) -> Lagrangian:
        program = self._program
        g, c, J = program.gradient(x), program.values(x), program.jacobian(x)
        if not (self._quasi_newton or (self._quasi_newton is None and not program.has_hessian)):
            return Lagrangian(g, c, J, partial(program.hessian, x, y))
        if self.last and x is not self.last[0]:
            x_before, g_before, J_before = self.last
            self.B = _damped_bfgs(self.B, x - x_before, g - g_before + (J - J_before).T @ y)
        self.last, B = (x, g, J), np.eye(x.size) if self.B is None else self.B
        return Lagrangian(g, c, J, lambda: B, is_estimate=True)


def _damped_bfgs(B: Array | None, s: Array, change: Array) -> Array | None:
    """Procedure 18.2. The Lagrangian may curve down, so Bs is mixed in to keep B definite."""
    curvature = s @ change
    if not (np.any(s) and np.isfinite(curvature)):
        return B
    if B is None:
        B = np.eye(s.size) * (curvature / (s @ s) if curvature > 0 else 1.0)
    Bs = B @ s
    expected = s @ Bs
    if not expected > 0:  # Rounding has made B indefinite.
        return None
    theta = 1.0 if curvature >= 0.2 * expected else 0.8 * expected / (expected - curvature)
    r = theta * change + (1 - theta) * Bs
    return B - np.outer(Bs, Bs / expected) + np.outer(r, r / (s @ r))
