"""A function with its derivatives and its noise, as methods and the verdict ask for them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from numopt.backend import Array, Operator, copy, like, max_abs, norm
from numopt.derivatives import UNDEFINED, Derivatives, Recorded, checked_matrix, checked_vector
from numopt.derivatives.noise import Noise, measure_noise
from numopt.memo import Memo
from numopt.problems.function import Function
from numopt.scale import gross_units


class Objective(ABC):
    """What a scalar function and a sum of squares share.

    Parameters
    ----------
    function : Function
    derivatives : Derivatives
    noise : Noise, optional
        The noise in the function's values, if the user has stated it.
    """

    is_nonnegative = False  #: whether f is known never to fall below zero
    has_hessian = False  #: whether the user gave the matrix
    is_factorized = False  #: whether the method factorizes the Hessian, so that the verdict may too

    def __init__(
        self, function: Function, derivatives: Derivatives, noise: Noise | None = None
    ) -> None:
        self.function, self.derivatives, self._stated_noise = function, derivatives, noise
        self.x0, self.box, self.scale = function.x0, function.box, function.scale
        self.precision = function.known.precision
        self._jacobians: Memo[Operator] = Memo()
        self._noises: Memo[Noise] = Memo()
        self._last_hessian: tuple[Array, Operator] = None, None
        self._is_checked = False

    @property
    @abstractmethod
    def nfev(self) -> int:
        """The values of f that a result reports."""

    @property
    def nhev(self) -> int:
        """The Hessians and products that did not come from differences."""
        return self.derivatives.counts.hessians

    @property
    def evaluations(self) -> int:
        """Calls of the user's functions, of all kinds."""
        return self.function.calls + self.derivatives.counts.user_calls

    @abstractmethod
    def value(self, x: Array) -> float:
        """f(x)."""

    def peek(self, x: Array) -> float:
        """f(x), or +∞ if that is not finite, so that it is never the lower value."""
        f = self.value(x)
        return f if math.isfinite(f) else math.inf

    def gradient(self, x: Array) -> Array:
        """∇f(x), as a method needs it."""
        return self._pulled(x, self.jacobian(x))

    def accurate_gradient(self, x: Array) -> Array:
        """∇f(x), as the verdict needs it."""
        return self._pulled(x, self.accurate_jacobian(x))

    def one_sided_gradient(self, x: Array) -> Array | None:
        """∇f(x) beside a kink, or None if x is too near the kink to tell."""
        J = self.derivatives.one_sided_jacobian(x)
        return None if J is None else self._pulled(x, J)

    def jacobian(self, x: Array) -> Operator:
        """The first derivative of the user's function."""
        J = self._jacobians.get(x, self.derivatives.jacobian)
        if not self._is_checked and math.isfinite(self.value(x)):
            self._is_checked = True
            if self._stated_noise or not self.derivatives.is_sound(x, J):
                self.calibrate(x)
                return self.jacobian(x)
        return J

    def accurate_jacobian(self, x: Array) -> Operator:
        """The same, as exactly as its source can give it."""
        J = self.derivatives.accurate_jacobian(x)
        return self.jacobian(x) if J is None else J

    def hessian(self, x: Array, g: Array) -> Operator:
        """∇²f(x), given g = ∇f(x)."""
        if x is not self._last_hessian[0]:
            self._last_hessian = x, self._hessian(x, g)
        return self._last_hessian[1]

    @property
    def last_hessian(self) -> tuple[Array, Operator]:
        """Where the Hessian was last asked for, and that Hessian; or None twice."""
        return self._last_hessian

    def hessian_cost(self, x: Array) -> float:
        """What the Hessian costs as a matrix, in products with it."""
        return self.derivatives.hessian_cost(x)

    def noise(self, x: Array) -> float:
        """The typical error of f near x: as it was stated, or else as it is measured."""
        return self.in_value(x, self._noise(x))

    def has_kink(self, x: Array) -> bool:
        """Whether the slope of f jumps at x."""
        return self._noise(x).has_kink

    def calibrate(self, x: Array) -> None:
        """Suit the derivatives to the function around x, and to its noise there."""
        with np.errstate(all="ignore"):  # The search may leave the domain of f.
            g, noise = self.gradient(x), self._noise(x).level
            if self.derivatives.calibrate(x, g, self._weights(x), noise):
                self._jacobians.clear()
        self._last_hessian = None, None

    @abstractmethod
    def in_value(self, x: Array, noise: Noise) -> float:
        """What noise in the user's function does to f."""

    def rounding_floor(self, x: Array) -> float:
        """The value below which f is as low as any can be, to rounding."""
        return -math.inf

    def units(self, x: Array, free: Array) -> tuple[Array, Array]:
        """Coordinates in which the Hessian is easier to solve with.

        They are x = units ⊙ Wz, where the matrix W may be None. It does not mix the variables
        where the mask `free` is 0 with the others.
        """
        # Dividing by every |xᵢ| would slow CG down, and zeros alone spread them by 1.5 decades.
        return gross_units(self.scale.local(x), chance=1.75), None

    def own_step(self, x: Array, free: Array) -> tuple[Array, bool] | None:
        """A step that sees more than the Hessian does, and whether it determines every variable."""
        return None

    @abstractmethod
    def _hessian(self, x: Array, g: Array) -> Operator: ...

    @abstractmethod
    def _weights(self, x: Array) -> Array:
        """∂f/∂F, where the user's function F is not f itself."""

    def _pulled(self, x: Array, J: Operator) -> Array:
        weights = self._weights(x)
        return J if weights is None else J.T @ weights

    def _noise(self, x: Array) -> Noise:
        return self._stated_noise or self._noises.get(x, self._measure_noise)

    def _measure_noise(self, x: Array) -> Noise:
        function, value = self.function, self.function.vector(x)
        known = function.known
        magnitude = norm(value) if function.is_scalar else known.data or known.start
        return measure_noise(function.at_nearby, x, value, self.scale, self.box, magnitude)


class Smooth(Objective):
    """A scalar function, with the `hess` or `hessp` of the user's if there is one.

    Parameters
    ----------
    function : Function
    derivatives : Derivatives
        The source of the gradient, and of second derivatives unless the user gave them.
    hess, hessp : callable, optional
        ``hess(x)`` and ``hessp(x, v)``.
    noise_level : float, optional
        The error in a value of f. By default it is estimated.
    """

    def __init__(
        self,
        function: Function,
        derivatives: Derivatives,
        hess: Callable[[Array], Any] | None = None,
        hessp: Callable[[Array, Array], Any] | None = None,
        noise_level: float | None = None,
    ) -> None:
        noise = Noise([like([noise_level], function.x0)]) if noise_level else None
        super().__init__(function, derivatives, noise)
        self._hess, self._hessp, self.has_hessian = hess, hessp, hess is not None
        self.has_second_derivatives = bool(hess or hessp)
        self._given_hessians, self._is_start_large = 0, max_abs(self.scale.start) > 1

    @property
    def nfev(self) -> int:
        return self.function.calls

    @property
    def nhev(self) -> int:
        return super().nhev + self._given_hessians

    @property
    def evaluations(self) -> int:
        return super().evaluations + self._given_hessians

    def value(self, x: Array) -> float:
        return self.function(x)

    def gradient(self, x: Array) -> Array:
        """A method asks for this at each point that it accepts, and the sizes follow it."""
        f, first = abs(self.value(x)), self.function.known.start
        if f < 1e-6 * first and self._is_start_large:
            self.scale.follow(x, f / first)
        return super().gradient(x)

    def hessian_cost(self, x: Array) -> float:
        return float(x.shape[0]) if self._hess or self._hessp else super().hessian_cost(x)

    def serve_newton(self, is_factorized: bool) -> None:
        """Prepare for a method that uses the Hessian at every step."""
        self.is_factorized, self._last_hessian = is_factorized, (None, None)
        if isinstance(self.derivatives, Recorded):
            self.derivatives.serve_newton(is_factorized)

    def in_value(self, x: Array, noise: Noise) -> float:
        return noise.level

    def _weights(self, x: Array) -> None:
        return None

    def _hessian(self, x: Array, g: Array) -> Operator:
        if self._hess:
            self._given_hessians += 1
            H = self.function.guarded(self._hess, x)
            if H is UNDEFINED:
                return lambda v: math.nan * v
            return checked_matrix(H, x.shape * 2, x, "hess")
        if self._hessp:
            return lambda v: self._product(x, v)
        return self.derivatives.hessian(x, g)

    def _product(self, x: Array, v: Array) -> Array:
        assert self._hessp
        self._given_hessians += 1
        product = self.function.guarded(self._hessp, x, copy(v))
        return math.nan * v if product is UNDEFINED else checked_vector(product, x, "hessp")
