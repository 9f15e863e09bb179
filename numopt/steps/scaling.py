"""Marquardt's scaling, which frees a least-squares step from the units of x."""

from collections.abc import Callable

from numopt.backend import Array, namespace
from numopt.models import GaussNewton, Model
from numopt.steps.step import Step


class Scaling:
    """Take steps in the variables Dx, where Dᵢ is the largest norm that column i of J has had.

    A damping λI then stands for λD² (Moré 1978). An instance serves one run. Models without a
    dense Jacobian pass through unscaled.
    """

    def __init__(self) -> None:
        self._largest: Array | None = None
        self._model: Model | None = None

    def solve(self, step: Callable[[Model], Step], model: Model) -> Step:
        """`step` of the scaled model, in the original variables."""
        if not (isinstance(model, GaussNewton) and model.is_dense):
            return step(model)
        if model is not self._model:  # after a rejected step the factorization still holds
            xp = namespace(model.J)
            norms = xp.sqrt(xp.sum(model.J * model.J, axis=0))
            self._largest = norms if self._largest is None else xp.maximum(self._largest, norms)
            self._diagonal = xp.where(self._largest > 0, self._largest, xp.ones_like(norms))
            self._model = model
            self._scaled = GaussNewton(model.r, model.J / self._diagonal, model.error)
        scaled_step = step(self._scaled)
        return scaled_step._replace(p=scaled_step.p / self._diagonal)
