"""A model whose curvature is a small matrix, for one problem or a batch."""

from functools import partial

from numopt.backend import Array, Scalar, matvec, where
from numopt.models.quadratic import Model


class Dense(Model):
    """Q(p) = gᵀp + ½pᵀBp, where B is given. A batch lies along the last axis of every array."""

    is_dense = True

    def __init__(
        self, g: Array, B: Array, x: Array = None, metric: Array = None, sizes: Array = 1.0
    ) -> None:
        super().__init__(g, lambda: B, x)
        self.memo["matrix"], self.metric, self.sizes = B, metric, sizes

    def product(self, v: Array) -> Array:
        return matvec(self.matrix(), v)

    def restricted(self, free: Array, g: Array) -> "Dense":
        B = free[:, None, ...] * self.matrix() * free
        return Dense(free * g, B, self.x, self.metric, self.sizes)

    def where(self, condition: Scalar, other: Model) -> Model:
        assert isinstance(other, Dense)
        return Dense(*map(partial(where, condition), self.arrays(), other.arrays()))

    def arrays(self) -> tuple[Array, ...]:
        """The arguments that would make this model again."""
        return self.g, self.matrix(), self.x, self.metric, self.sizes
