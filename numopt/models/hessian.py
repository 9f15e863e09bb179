"""Newton's model: the second-order Taylor expansion."""

from typing import Protocol

from numopt.backend import Array, Operator
from numopt.models.quadratic import Model


class TwiceDifferentiable(Protocol):
    def gradient(self, x: Array) -> Array: ...
    def hessian(self, x: Array, g: Array) -> Operator: ...


def hessian_model(objective: TwiceDifferentiable, x: Array) -> Model:
    """B is the Hessian at x, and may be indefinite (Nocedal & Wright, 2nd ed., section 2.2)."""
    g = objective.gradient(x)
    return Model(g, lambda: objective.hessian(x, g))
