"""Newton's model: the second-order Taylor expansion."""

from typing import Protocol

from numopt.backend import Array, Operator
from numopt.models.preconditioners import Preconditioning
from numopt.models.quadratic import Model, ModelAt


class TwiceDifferentiable(Protocol):
    def gradient(self, x: Array) -> Array: ...
    def hessian(self, x: Array, g: Array) -> Operator: ...


def hessian_model(
    objective: TwiceDifferentiable, *, preconditioner: Preconditioning | None = None
) -> ModelAt:
    """B is the Hessian at x, and may be indefinite (Nocedal & Wright, 2nd ed., section 2.2)."""

    def model_at(x: Array) -> Model:
        g = objective.gradient(x)
        return Model(g, lambda: objective.hessian(x, g), x, preconditioner)

    return model_at
