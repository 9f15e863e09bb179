"""Half the squared norm of a vector of residuals."""

from collections.abc import Callable
from typing import Any

from numopt.backend import (
    Array,
    Operator,
    as_array,
    check_dense_fits,
    copy,
    dot,
    epsilon,
    like,
    namespace,
)
from numopt.derivatives import Differences, differenced_product
from numopt.objectives.base import Objective, checked_matrix

CALIBRATION = 1e-7  # an error in J moves the answer, magnified by J's condition number


class SumOfSquares(Objective):
    """f = ½‖r(x)‖². As in SciPy, `nfev` leaves out the calls that difference a Jacobian."""

    def __init__(
        self, fun: Callable[[Array], Any], x0: Array, jac: Callable[[Array], Any] | None = None
    ) -> None:
        super().__init__(x0)
        self._fun, self._jac = fun, jac
        self._order = 1  # forward differences are enough until the first probe
        self._size: int | None = None
        self._last_residuals: tuple[Array, Array] = (None, None)
        self._last_jacobian: tuple[Array, Operator] = (None, None)
        r = self.residuals(x0)
        self._size = r.shape[0]
        if jac is None:
            remedy = "pass a jac that returns a sparse matrix or a LinearOperator"
            check_dense_fits(r.shape[0], x0.shape[0], remedy)
            self.differences = Differences(self._evaluate, x0)

    @property
    def jacobian_error(self) -> float:
        """The relative error of the Jacobians that it gives now."""
        is_rough = self.differences and self._order == 1
        return 10 * epsilon(self.x0) ** 0.5 if is_rough else self.derivative_error

    def residuals(self, x: Array) -> Array:
        """r(x)."""
        if x is not self._last_residuals[0]:
            self._count_evaluation()
            self._last_residuals = x, self._evaluate(x)
        return self._last_residuals[1]

    def jacobian(self, x: Array) -> Operator:
        """∂r/∂x, dense, sparse or an operator."""
        if x is not self._last_jacobian[0]:
            if self.differences and self.njev == 0:
                self.differences.calibrate(x, self.residuals(x), CALIBRATION)
            self._last_jacobian = x, self._differentiate(x, self._order)
        return self._last_jacobian[1]

    def value(self, x: Array) -> float:
        r = self.residuals(x)
        return dot(r, r) / 2

    def gradient(self, x: Array) -> Array:
        return self.jacobian(x).T @ self.residuals(x)

    def best_gradient(self, x: Array, f: float, g: Array) -> Array:
        if self.differences is None:
            return g
        self.differences.calibrate(x, self.residuals(x), CALIBRATION)
        self._order, self._last_jacobian = 2, (x, self._differentiate(x, order=4))
        return self.gradient(x)

    def hessian(self, x: Array, g: Array, scale: Array = None) -> Operator:
        """JᵀJ + Σ rⱼ∇²rⱼ. Only the second term is differenced, so the first keeps its digits."""
        r, J = self.residuals(x), self.jacobian(x)
        second_order = differenced_product(
            lambda y: self._differentiate(y).T @ r, x, g, self._gradient_steps(x, scale)
        )
        return lambda v: J.T @ (J @ v) + second_order(v)

    def _evaluate(self, x: Array) -> Array:
        r = as_array(self._fun(copy(x)))
        if r.shape == (self._size,) and r.dtype == x.dtype:
            return copy(r)
        if r.ndim > 1 or 0 in r.shape or namespace(r).isdtype(r.dtype, "complex floating"):
            raise ValueError(
                f"fun must return a 1-D array of real residuals, not {r.dtype} of shape {r.shape}"
            )
        r = namespace(x).reshape(like(r, x), (-1,))
        if self._size not in (None, r.shape[0]):
            raise ValueError(f"fun returned {self._size} residuals at x0, but now {r.shape[0]}")
        return r

    def _differentiate(self, x: Array, order: int = 2) -> Operator:
        self.njev += 1
        if self.differences:
            cached, r = self._last_residuals
            return self.differences.derivative(x, r if x is cached else self._evaluate(x), order)
        assert self._jac and self._size
        return checked_matrix(self._jac(copy(x)), (self._size, x.shape[0]), x, "jac")
