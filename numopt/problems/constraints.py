"""Constraints lower ≤ c(x) ≤ upper, with their derivatives, in the user's units."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from numopt.backend import Array, Operator, as_matrix, is_sparse, norm, random_like, stacked
from numopt.box import Box, inside
from numopt.derivatives import UNDEFINED, Derivatives, Recorded, checked_matrix
from numopt.derivatives.noise import Noise
from numopt.memo import Memo
from numopt.problems.function import Function, Residuals, ScalarFunction
from numopt.problems.objective import Objective


def nearby(x: Array, sizes: Array, box: Box | None) -> Array:
    """A point within the bounds and about a tenth of the sizes away, in no special direction."""
    noise = random_like(x)
    move = 0.1 * sizes * np.sign(noise) * (0.5 + np.tanh(abs(noise)) / 2)
    ahead, behind = inside(box, x + move), inside(box, x - move)
    return np.where(abs(ahead - x) >= abs(behind - x) / 2, ahead, behind)


class NoValues(Exception):
    """The function of a constraint returns an empty array, so it constrains nothing."""


class ConstraintFunction(Residuals):
    """The function of a constraint, whose values may have any shape."""

    def __init__(self, fun: Callable[[Array], Any], x0: Array, box: Box | None, name: str) -> None:
        self._name = name
        super().__init__(fun, x0, box)
        # The values are often zero, so their change has to show how large their terms are.
        with np.errstate(all="ignore"):
            change = norm(self(nearby(self.x0, self.scale.start, box)) - self.first)
        self.known = self.known._replace(data=10 * change if change < math.inf else 0.0)

    def _checked(self, returned: Any) -> Array:
        try:
            if returned is UNDEFINED or returned is None:
                return super()._checked(returned)
            if not self._shape[0]:
                raise NoValues
            return super()._checked(np.ravel(returned))
        except ValueError as error:
            raise ValueError(f"in {self._name}, {error}".replace("residuals", "values")) from None


class Confined(ScalarFunction):
    """An f that is taken to be undefined, and is not called, where `admits` is false."""

    def __init__(self, admits: Callable[[Array], bool], *arguments: Any) -> None:
        self._admits = admits
        super().__init__(*arguments)

    def guarded(self, derivative: Callable[..., Any], x: Array, *more: Any) -> Any:
        return super().guarded(derivative, x, *more) if self._admits(x) else UNDEFINED

    def _call(self, x: Array) -> Any:
        return super()._call(x) if self._admits(x) else UNDEFINED


class Linear:
    """The function c(x) = Ax of a constraint."""

    has_hessian, error = True, 0.0

    def __init__(self, A: Operator) -> None:
        self._A = A

    def values(self, x: Array) -> Array:
        return self._A @ x

    def matrix(self, x: Array) -> Operator:
        return self._A

    one_sided = matrix


class Nonlinear(Objective):
    """The function of any other constraint. As an `Objective`, it is the sum of its values.

    Parameters
    ----------
    function : ConstraintFunction
    derivatives : Derivatives
    hess : callable, optional
        ``hess(x, weights)`` is the weighted sum of the Hessians.
    """

    def __init__(
        self, function: Function, derivatives: Derivatives, hess: Callable[..., Any] | None
    ) -> None:
        super().__init__(function, derivatives)
        self._hess = hess
        if isinstance(derivatives, Recorded):
            derivatives.serve_newton(is_factorized=True)

    @property
    def nfev(self) -> int:
        return self.function.calls

    @property
    def has_hessian(self) -> bool:  # type: ignore[override]
        return self._hess is not None or is_recorded(self.derivatives)

    @property
    def error(self) -> float:
        """The relative error of the Jacobian."""
        return self.derivatives.error

    def values(self, x: Array) -> Array:
        """c(x)."""
        return self.function.vector(x)

    def value(self, x: Array) -> float:
        return float(np.sum(self.values(x)))

    def matrix(self, x: Array) -> Operator:
        """The Jacobian."""
        return explicit(self.jacobian(x), x)

    def one_sided(self, x: Array) -> Operator | None:
        """The Jacobian beside a kink, or None if x is too near the kink to tell."""
        J = self.derivatives.one_sided_jacobian(x)
        return None if J is None else explicit(J, x)

    def weighted_hessian(self, x: Array, weights: Array) -> Operator:
        """Σ wᵢ∇²cᵢ(x)."""
        if self._hess is None:
            return explicit(self.derivatives.hessian(x, self.matrix(x).T @ weights, weights), x)
        H = self.function.guarded(self._hess, x, weights.copy())
        if H is UNDEFINED:
            return scipy.sparse.diags_array(math.nan * x, format="csr")
        return explicit(checked_matrix(H, x.shape * 2, x, "the hess of a constraint"), x)

    def in_value(self, x: Array, noise: Noise) -> float:
        return noise.level

    def _hessian(self, x: Array, g: Array) -> Operator:
        return self.weighted_hessian(x, self._weights(x))

    def _weights(self, x: Array) -> Array:
        return np.ones_like(self.values(x))


class Constraints:
    """All the constraints of a problem as one vector function.

    Parameters
    ----------
    parts : sequence of Linear or Nonlinear
        One for each of the user's constraints.
    ends : sequence of Box
        The limits on the values of each.
    kept : Array
        Which values must hold wherever f is evaluated.
    """

    def __init__(
        self, parts: Sequence[Linear | Nonlinear], ends: Sequence[Box], kept: Array
    ) -> None:
        self.parts, self.kept = parts, kept
        self.lower = np.concatenate([[], *(box.lower for box in ends)])
        self.upper = np.concatenate([[], *(box.upper for box in ends)])
        self._starts = np.cumsum([0, *(box.lower.size for box in ends)])
        self._values: Memo[Array] = Memo()

    @property
    def nonlinear(self) -> list[Nonlinear]:
        """The parts that are functions of the user's."""
        return [part for part in self.parts if isinstance(part, Nonlinear)]

    def values(self, x: Array) -> Array:
        """c(x)."""
        return self._values.get(
            x, lambda x: np.concatenate([[], *(p.values(x) for p in self.parts)])
        )

    def violations(self, x: Array) -> Array:
        """How far each value is outside its limits."""
        c = self.values(x)
        return abs(c - np.clip(c, self.lower, self.upper))

    def admits(self, x: Array) -> bool:
        """Whether the constraints that are to be kept hold at x."""
        return not np.any(self.violations(x.copy())[self.kept])

    def jacobian(self, x: Array) -> Operator:
        """The Jacobian of c, dense or sparse."""
        return stacked([part.matrix(x) for part in self.parts], x.size)

    def hessians(self, x: Array, weights: Array) -> list[Operator]:
        """The terms of Σ wᵢ∇²cᵢ(x)."""
        return [
            part.weighted_hessian(x, w)
            for part, w in zip(self.parts, self.split(weights), strict=True)
            if isinstance(part, Nonlinear) and np.any(w)
        ]

    def split(self, vector: Array) -> list[Array]:
        """One array for each of the user's constraints."""
        return np.split(vector, self._starts[1:])[:-1]

    def name(self, row: int) -> str:
        """What the user would call one of the values."""
        k = int(np.searchsorted(self._starts, row, side="right")) - 1
        is_single = self._starts[k + 1] - self._starts[k] == 1
        return f"constraints[{k}]" + ("" if is_single else f"[{row - self._starts[k]}]")


def is_recorded(derivatives: Derivatives) -> bool:
    """Whether a recording supplies exact second derivatives."""
    return isinstance(derivatives, Recorded) and derivatives.recording is not None


def explicit(operator: Operator, x: Array) -> Operator:
    """An operator on vectors like x as an array, or as a CSR array if it is sparse."""
    if is_sparse(operator):
        return scipy.sparse.csr_array(operator, dtype=float)
    return operator if isinstance(operator, np.ndarray) else as_matrix(operator, x)
