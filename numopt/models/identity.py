"""The model of first-order methods, which knows nothing of curvature."""

from typing import Protocol

from numopt.backend import Array, copy
from numopt.models.quadratic import Model, ModelAt


class Differentiable(Protocol):
    def gradient(self, x: Array) -> Array: ...


def identity_model(objective: Differentiable) -> ModelAt:
    """B = I, so that the model's minimiser is -g.

    Parameters
    ----------
    objective : object
        It has ``gradient(x)``.

    Returns
    -------
    callable
        ``model_at(x)``, which returns a `Model`.
    """
    return lambda x: Model(objective.gradient(x), lambda: copy, x)
