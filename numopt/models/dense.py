"""A model whose curvature is a small matrix."""

from numopt.backend import Array, matvec
from numopt.models.quadratic import Model


class Dense(Model):
    """Q(p) = gᵀp + ½pᵀBp, where B is given.

    Parameters
    ----------
    g : Array
        The gradient.
    B : Array
        A symmetric matrix.
    x : Array, optional
        The point that it expands around.
    metric : Array, optional
        A diagonal D, so that steps are measured by ‖Dp‖.
    sizes : Array, optional
        The typical size of each variable.
    """

    is_dense = True

    def __init__(
        self, g: Array, B: Array, x: Array = None, metric: Array = None, sizes: Array = 1.0
    ) -> None:
        super().__init__(g, lambda: B, x)
        self.memo["matrix"] = B
        self.metric, self.sizes = metric, sizes

    def product(self, v: Array) -> Array:
        return matvec(self.matrix(), v)

    def restricted(self, free: Array, g: Array) -> "Dense":
        B = free[:, None] * self.matrix() * free
        return Dense(free * g, B, self.x, self.metric, self.sizes)
