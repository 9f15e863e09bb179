"""An objective in variables that are free of the user's units."""

from numopt.backend import (
    Array,
    Operator,
    as_matrix,
    as_product,
    is_array,
    is_sparse,
    namespace,
    scale_columns,
    scale_rows,
)
from numopt.box import Box
from numopt.derivatives import Hessian
from numopt.memo import Memo
from numopt.problems.objective import Objective


class Rescaled:
    """f(units ⊙ z) as a function of z.

    Parameters
    ----------
    objective : Objective
    units : Array, shape (n,)
        The size of each variable.
    """

    def __init__(self, objective: Objective, units: Array) -> None:
        self._objective, self.units, box = objective, units, objective.box
        self.box = Box(box.lower / units, box.upper / units) if box else None
        self._points: Memo[Array] = Memo()

    def to_z(self, x: Array) -> Array:
        z = x / self.units
        self._points.put(z, x)
        return z

    def to_x(self, z: Array) -> Array:
        """The same z gives the same array, so that the objective knows it again."""
        return self._points.get(z, self._unscaled)

    def value(self, z: Array) -> float:
        return self._objective.value(self.to_x(z))

    def gradient(self, z: Array) -> Array:
        return self.units * self._objective.gradient(self.to_x(z))

    def hessian(self, z: Array, g: Array) -> Operator:
        units, H = self.units, self._objective.hessian(self.to_x(z), g / self.units)

        def scaled(matrix: Operator) -> Operator:
            return scale_rows(units, scale_columns(matrix, units))

        if is_array(H) or is_sparse(H):
            return scaled(H)
        product = as_product(H)
        return Hessian(lambda v: units * product(units * v), lambda: scaled(as_matrix(H, z)))

    def _unscaled(self, z: Array) -> Array:
        x, box = self.units * z, self._objective.box
        if box is None or self.box is None:
            return x
        where = namespace(x).where  # A variable on its bound stays exactly on it.
        x = where(z <= self.box.lower, box.lower, where(z >= self.box.upper, box.upper, x))
        return box.project(x)
