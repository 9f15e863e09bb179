"""Curvature from one of SciPy's `HessianUpdateStrategy` objects."""

from copy import copy
from functools import partial
from typing import Any

from numopt.backend import Array, Operator, by_numpy
from numopt.models.identity import Differentiable
from numopt.models.quadratic import Model, ModelAt


def strategy_model(strategy: Any, objective: Differentiable) -> ModelAt:
    """B comes from one of SciPy's `HessianUpdateStrategy` objects, such as SR1.

    Parameters
    ----------
    strategy : scipy.optimize.HessianUpdateStrategy
    objective : object
        It has ``gradient(x)``.

    Returns
    -------
    callable
        ``model_at(x)``, which returns a `Model`.
    """
    return _StrategyModel(strategy, objective)


class _StrategyModel:
    remembers = "last", "attributes"

    def __init__(self, strategy: Any, objective: Differentiable) -> None:
        self._strategy, self._objective = strategy, objective
        self.last: tuple[Array, Array] | None = None  # the latest point, and its gradient

    def __call__(self, x: Array) -> Model:
        g = self._objective.gradient(x)
        return Model(g, lambda: self._curvature(x, g), x)

    def _curvature(self, x: Array, g: Array) -> Operator:
        if self.last is None:
            self._strategy.initialize(x.shape[0], "hess")
        else:
            by_numpy(self._strategy.update, x - self.last[0], g - self.last[1])
        self.last = x, g
        return partial(by_numpy, self._strategy.dot)

    @property
    def attributes(self) -> dict[str, Any]:
        """Copies of the strategy's data, since it updates its matrix in place."""
        data = vars(self._strategy).items()
        return {name: copy(value) for name, value in data if not callable(value)}

    @attributes.setter
    def attributes(self, data: dict[str, Any]) -> None:
        vars(self._strategy).update({name: copy(value) for name, value in data.items()})
