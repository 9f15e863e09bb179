"""The quadratic models of a batch."""

from typing import NamedTuple

from numopt.backend import Array, dot, matvec


class Models(NamedTuple):
    """Q(p) = gᵀp + ½pᵀBp for each problem. The batch lies along the last axis of every array."""

    g: Array
    B: Array
    x: Array
    metric: Array  #: the diagonal D of the damping λD²
    sizes: Array  #: of the variables

    def value(self, p: Array) -> Array:
        """Q(p)."""
        return dot(self.g, p) + dot(p, matvec(self.B, p)) / 2

    def restricted(self, free: Array, g: Array) -> "Models":
        """The models with gradient g, in the variables where the mask `free` is 1 and not 0."""
        return self._replace(g=free * g, B=free[:, None, ...] * self.B * free)
