"""The step of genetic search."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from numopt.backend import Array, like


class Mutation:
    """A child is a parent chosen at random, plus normal noise. An instance serves one run.

    Parameters
    ----------
    mutation : float
        The standard deviation of the noise.
    seed : int or numpy.random.Generator
    """

    remembers = ("random_state",)

    def __init__(self, *, mutation: float = 0.1, seed: int | np.random.Generator = 0) -> None:
        self._size, self._rng = mutation, np.random.default_rng(seed)

    def __call__(self, parents: list[Array], spread: float = 1.0) -> Array:
        parent = parents[self._rng.integers(len(parents))]
        return parent + like(self._rng.normal(0, spread * self._size, parent.shape), parent)

    @property
    def random_state(self) -> Mapping[str, Any]:
        """Where the generator stands in its sequence."""
        return self._rng.bit_generator.state

    @random_state.setter
    def random_state(self, state: Mapping[str, Any]) -> None:
        self._rng.bit_generator.state = state
