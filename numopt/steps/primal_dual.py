"""Newton's step on the primal-dual equations of a barrier problem."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from numopt.backend import Array, SaddlePoint
from numopt.models import Lagrangian

# From the gradient of the Lagrangian in (x, s) and the residual c - s, to steps in (x, s) and y.
Newton: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


class PrimalDual:
    """Factorizes the primal-dual matrix, with the least shift that makes its steps lead down.

    References
    ----------
    Nocedal & Wright, 2nd ed., equation 19.15 and Algorithm B.1; Wächter & Biegler (2006), section
    3.1.
    """

    remembers = ("last_shift",)

    def __init__(self) -> None:
        self.last_shift, self._system = 0.0, SaddlePoint()

    def __call__(self, model: Lagrangian, sigma: Array, softness: float = 0.0) -> Newton | None:
        """Prepare the steps for one model.

        Parameters
        ----------
        model : Lagrangian
        sigma : Array
            The barrier's curvature Σ in x and in the slacks s. It is infinite for the slack of an
            equality, which cannot move.
        softness : float
            If positive, the constraints give way, as under a penalty ‖c - s‖²/(2·softness).

        Returns
        -------
        callable or None
            Given the gradient of the Lagrangian in (x, s) and the residual c - s, it returns the
            steps in (x, s) and in y. None if no shift helps.
        """
        n, shift = model.g.size, 0.0
        give = 1 / sigma[n:]  # The slacks are eliminated.
        while True:
            solve = self._system.factorized(model.B, sigma[:n] + shift, model.J, give + softness)
            if solve:
                break
            if shift > 1e30:
                return None
            if shift:
                shift *= 8 if self.last_shift else 100
            else:
                shift = max(self.last_shift / 3, 1e-30) if self.last_shift else 1e-4
        self.last_shift = shift or self.last_shift

        def newton(gradient: Array, residual: Array) -> tuple[Array, Array]:
            dx, dy = solve(-gradient[:n], -residual - give * gradient[n:])
            return np.concatenate([dx, give * (dy - gradient[n:])]), dy

        return newton
