"""The model of subsampled Newton methods: the whole gradient, but curvature from a sample."""

import numpy as np

from nn.objective import Objective
from numopt.backend import Array
from numopt.models import Model, ModelAt


class Subsampled:
    """An `Objective` as numopt's loops use it.

    A step needs an accurate gradient but only rough curvature (Byrd, Chin, Neveitt & Nocedal
    2011). So each model draws a fresh sample, and keeps it for all of its products.
    """

    box = None  # weights have no bounds

    def __init__(self, objective: Objective, sample_size: int, rng: np.random.Generator) -> None:
        self._objective, self._sample_size, self._rng = objective, sample_size, rng
        self._last: tuple[Array, Array] = (None, None)  # w, and the gradient there

    def value(self, w: Array) -> float:
        """f(w). Most trials are accepted, and a gradient now is cheaper than a second pass."""
        f, g = self._objective.value_and_grad(w)
        self._last = w, g
        return f

    def gauss_newton_model(self) -> ModelAt:
        """The gradient at w, and the Gauss-Newton matrix of a sample."""

        def model_at(w: Array) -> Model:
            if w is not self._last[0]:
                self.value(w)
            return Model(self._last[1], lambda: self._sample().gauss_newton(w), w)

        return model_at

    def _sample(self) -> Objective:
        count = self._objective.x.shape[0]
        if self._sample_size >= count:
            return self._objective
        return self._objective.subset(self._rng.choice(count, self._sample_size, replace=False))
