"""The step of genetic search."""

import numpy as np

from numopt.backend import Array, like


class Mutation:
    """A child is a parent chosen at random, plus normal noise. An instance serves one run."""

    def __init__(self, *, mutation: float = 0.1, seed: int | np.random.Generator = 0) -> None:
        self._size, self._rng = mutation, np.random.default_rng(seed)

    def __call__(self, parents: list[Array], spread: float = 1.0) -> Array:
        parent = parents[self._rng.integers(len(parents))]
        return parent + like(self._rng.normal(0, spread * self._size, parent.shape), parent)
