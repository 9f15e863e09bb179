"""The quadratic model that every step minimises."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numopt.backend import (
    Array,
    Operator,
    Product,
    as_matrix,
    as_product,
    check_dense_fits,
    dot,
    sparse_symmetric_part,
    stays_sparse,
    symmetric_part,
    with_variables_held,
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
    x : Array, optional
        The point that it expands around.
    preconditioning : callable, optional
        Given this model, returns the product with a positive definite M⁻¹ ≈ B⁻¹.

    Examples
    --------
    >>> Model(np.array([1.0, 0.0]), lambda: 2 * np.eye(2)).value(np.array([-1.0, 1.0]))
    1.0
    """

    is_dense = False  # whether `matrix` costs no products
    metric: Array = None  # a diagonal D, if damped steps and the Cauchy point should measure ‖Dp‖
    sizes: Array = 1.0  # of the variables, from the models that have a metric

    def __init__(
        self,
        g: Array,
        curvature: Callable[[], Operator],
        x: Array = None,
        preconditioning: "Callable[[Model], Product | None] | None" = None,
    ) -> None:
        self.g, self.x = g, x
        self.memo: dict[str, Any] = {}  # work that outlives a rejected step
        self._curvature, self._preconditioning = curvature, preconditioning

    @property
    def B(self) -> Operator:
        """B in the form that it was given in."""
        if "B" not in self.memo:
            self.memo["B"] = self._curvature()
        return self.memo["B"]

    @property
    def D(self) -> Array:
        """The `metric`, or 1 if there is none."""
        return 1.0 if self.metric is None else self.metric

    @property
    def preconditioner(self) -> Product | None:
        """v ↦ M⁻¹v, if there is an M."""
        if self._preconditioning and "M" not in self.memo:
            self.memo["M"] = self._preconditioning(self)
        return self.memo.get("M")

    def product(self, v: Array) -> Array:
        """Bv."""
        return as_product(self.memo.get("matrix", self.B))(v)

    def value(self, p: Array) -> float:
        """Q(p), at the cost of one product."""
        return dot(self.g, p) + dot(p, self.product(p)) / 2

    def matrix(self) -> Array:
        """B as a dense symmetric matrix, at the cost of n products if it is an operator."""
        if "matrix" not in self.memo:
            self.memo["matrix"] = self._dense()
        return self.memo["matrix"]

    def factorizable(self) -> Operator:
        """B for `backend.factorized`: a sparse matrix if it was given as one, or else `matrix`."""
        if "factorizable" not in self.memo:
            self.memo["factorizable"] = self._factorizable()
        return self.memo["factorizable"]

    def restricted(self, free: Array, g: Array) -> "Model":
        """The model with gradient g, in the variables where the mask `free` is 1 and not 0."""
        return _Restricted(self, free, g)

    def _factorizable(self) -> Operator:
        if stays_sparse(self.B, self.g):
            return sparse_symmetric_part(self.B, self.g)
        return self.matrix()

    def _dense(self) -> Array:
        n = self.g.shape[0]
        check_dense_fits(n, n, "use a method that needs only products, such as 'trust-ncg'")
        return symmetric_part(as_matrix(self.B, self.g))


def masked(product: Product, free: Array) -> Product:
    """The product with the rows and columns where the mask `free` is 1."""
    return lambda v: free * product(free * v)


class _Restricted(Model):
    """Vectors keep their length, so warm starts and preconditioners need no translation."""

    def __init__(self, whole: Model, free: Array, g: Array) -> None:
        def preconditioning(_: Model) -> Product | None:
            return masked(whole.preconditioner, free) if whole.preconditioner else None

        super().__init__(free * g, lambda: masked(whole.product, free), whole.x, preconditioning)
        self._whole, self._free = whole, free

    def _factorizable(self) -> Operator:
        return with_variables_held(self._whole.factorizable(), self._free)

    def _dense(self) -> Array:
        return with_variables_held(self._whole.matrix(), self._free)


ModelAt: TypeAlias = Callable[[Array], Model]
