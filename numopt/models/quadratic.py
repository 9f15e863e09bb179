"""The quadratic model that every step minimises."""

from collections.abc import Callable

from numopt.backend import (
    Array,
    Operator,
    as_product,
    dot,
    identity,
    is_array,
    like,
    namespace,
)


class Model:
    """Q(p) = gᵀp + ½pᵀBp.

    Parameters
    ----------
    g : Array
        The gradient.
    curvature : callable
        Returns B, as a matrix, an operator or a function. It is called once, on first use, so a
        line search can look at `g` for free.

    Examples
    --------
    >>> Model(np.array([1.0, 0.0]), lambda: 2 * np.eye(2)).value(np.array([-1.0, 1.0]))
    1.0
    """

    def __init__(self, g: Array, curvature: Callable[[], Operator]) -> None:
        self.g = g
        self._curvature = curvature
        self._B: Operator = None

    @property
    def B(self) -> Operator:
        """B in the form that it was given in."""
        if self._B is None:
            self._B = self._curvature()
        return self._B

    def product(self, v: Array) -> Array:
        """Bv."""
        return as_product(self.B)(v)

    def value(self, p: Array) -> float:
        """Q(p), at the cost of one product."""
        return dot(self.g, p) + dot(p, self.product(p)) / 2

    def matrix(self) -> Array:
        """B as a dense symmetric matrix, at the cost of n products if it is an operator."""
        B = self.B
        if hasattr(B, "toarray"):
            B = like(B.toarray(), self.g)
        elif not is_array(B):
            units = identity(self.g)
            B = namespace(units).stack([self.product(units[i, :]) for i in range(units.shape[0])])
        return (B + B.T) / 2
