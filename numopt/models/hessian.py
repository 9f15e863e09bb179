"""Newton's model: the second-order Taylor expansion."""

from functools import partial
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
    """B is the Hessian at x, and may be indefinite.

    Parameters
    ----------
    objective : object
        It has ``gradient(x)`` and ``hessian(x, g)``, which returns a matrix or an operator.
    preconditioner : callable, optional
        Given a model, it returns the product with a positive definite M⁻¹ ≈ B⁻¹.

    Returns
    -------
    callable
        ``model_at(x)``, which returns a `Model`.

    References
    ----------
    Nocedal & Wright, 2nd ed., section 2.2.
    """
    return partial(_taylor_model, objective, preconditioner=preconditioner)


def _taylor_model(
    objective: TwiceDifferentiable, x: Array, preconditioner: Preconditioning | None
) -> Model:
    g = objective.gradient(x)
    return Model(g, lambda: objective.hessian(x, g), x, preconditioner)
