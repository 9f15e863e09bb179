"""The Gauss-Newton model of a sum of squares."""

from functools import cached_property
from typing import Protocol

from numopt.backend import Array, Operator, dot, is_array, svd
from numopt.models.quadratic import Model, ModelAt


class HasResiduals(Protocol):
    @property
    def jacobian_error(self) -> float: ...
    def residuals(self, x: Array) -> Array: ...
    def jacobian(self, x: Array) -> Operator: ...


class GaussNewton(Model):
    """The model ½‖r + Jp‖² of f = ½‖r‖², less f: g = Jᵀr and B = JᵀJ.

    B is the Hessian without its term Σ rⱼ∇²rⱼ, and is never indefinite (Nocedal & Wright,
    2nd ed., section 10.3). It is not formed: that would square the condition number.

    `error` is the relative error of J, where that is more than rounding.
    """

    def __init__(self, r: Array, J: Operator, error: float = 0.0) -> None:
        super().__init__(J.T @ r, lambda: lambda v: J.T @ (J @ v))
        self.r, self.J, self.error, self.is_dense = r, J, error, is_array(J)

    def value(self, p: Array) -> float:
        change = self.J @ p
        return dot(self.g, p) + dot(change, change) / 2

    @cached_property
    def spectrum(self) -> tuple[Array, Array, Array]:
        """Uᵀr, σ and Vᵀ of a dense J = U·diag(σ)·Vᵀ. It serves every damping tried here."""
        left, singular_values, right = svd(self.J)
        return self.r @ left, singular_values, right


def gauss_newton_model(objective: HasResiduals) -> ModelAt:
    """Linearise the residuals at each point."""
    return lambda x: GaussNewton(
        objective.residuals(x), objective.jacobian(x), objective.jacobian_error
    )
