"""A scalar function, with whatever derivatives the user gave."""

import math
from collections.abc import Callable
from typing import Any

from numopt.backend import Array, Operator, as_array, copy, namespace
from numopt.derivatives import CentralDifferences, differenced_product
from numopt.objectives.base import Objective, checked_matrix, checked_vector

CALIBRATION = 1e-3  # at a minimum only the curvature is left to compare, and it is rough


class Smooth(Objective):
    """`fun`, `jac`, `hess` and `hessp` as `minimize` takes them. None means differences."""

    def __init__(
        self,
        fun: Callable[..., Any],
        x0: Array,
        args: tuple[Any, ...] = (),
        jac: Callable[..., Any] | bool | None = None,
        hess: Callable[..., Any] | None = None,
        hessp: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(x0)
        self._fun, self._args, self._jac, self._hess, self._hessp = fun, args, jac, hess, hessp
        self._last: tuple[Array, float, Any] = (None, math.nan, None)  # x, f and, if jac=True, g
        if not jac:
            self.differences = CentralDifferences(self.value, x0)
        self._calibrated = False

    def value(self, x: Array) -> float:
        if x is not self._last[0]:
            self._count_evaluation()
            f, g = self._fun(copy(x), *self._args), None
            if self._jac is True:
                if not isinstance(f, tuple | list) or len(f) != 2:
                    raise ValueError("with jac=True, fun must return the pair (f, gradient)")
                f, g = f[0], checked_vector(f[1], x, "the gradient from fun")
            self._last = x, _scalar(f), g
        return self._last[1]

    def gradient(self, x: Array) -> Array:
        self.njev += 1
        if callable(self._jac):
            return checked_vector(self._jac(copy(x), *self._args), x, "jac")
        if self.differences is None:
            self.value(x)
            return self._last[2]
        if not self._calibrated:
            self._calibrated = True
            self.differences.calibrate(x, self.value(x), CALIBRATION)
        return self.differences.derivative(x)

    def best_gradient(self, x: Array, f: float, g: Array) -> Array:
        if self.differences is None:
            return g
        self.njev += 1
        self.differences.calibrate(x, f, CALIBRATION)
        return self.differences.derivative(x, extrapolate=True)

    def hessian(self, x: Array, g: Array) -> Operator:
        if self._hess:
            self.nhev += 1
            n = x.shape[0]
            return checked_matrix(self._hess(copy(x), *self._args), (n, n), x, "hess")
        if hessp := self._hessp:

            def product(v: Array) -> Array:
                self.nhev += 1
                return checked_vector(hessp(copy(x), copy(v), *self._args), x, "hessp")

            return product
        return differenced_product(self.gradient, x, g, self._gradient_steps(x))


def _scalar(value: Any) -> float:
    if isinstance(value, float):
        return float(value)
    array = as_array(value)
    if math.prod(array.shape) != 1:
        raise ValueError(
            f"fun must return one number, but it returned shape {array.shape}; "
            "for a vector of residuals, use least_squares"
        )
    xp = namespace(array)
    if value is None or xp.isdtype(array.dtype, "complex floating"):
        raise ValueError(f"fun must return a real number, but it returned {value!r}")
    return float(xp.reshape(array, ()))
