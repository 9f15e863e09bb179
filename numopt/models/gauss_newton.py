"""The Gauss-Newton model of a sum of squares."""

import copy
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

from numopt.backend import Array, Operator, dot, gram, is_array, matvec, norm, scale_columns, svd
from numopt.models.quadratic import Model, ModelAt
from numopt.models.scaling import fixed_metric, marquardt_metric


class Linearisation(NamedTuple):
    """Residuals near a point: r + Jp."""

    r: Array
    J: Operator
    norms: Array  #: of the columns of J
    sizes: Array  #: of the variables
    error: float = 0.0  #: the relative error of J, where that is more than rounding


class HasResiduals(Protocol):
    def linearised(self, x: Array) -> Linearisation: ...
    def change_in_residuals(self, x: Array, x_new: Array) -> Array: ...


class GaussNewton(Model):
    """The model ½‖r + Jp‖² of f = ½‖r‖², less f: g = Jᵀr and B = JᵀJ.

    B is the Hessian without its term Σ rⱼ∇²rⱼ, and is never indefinite. Forming it squares the
    condition number, so a step that needs J's small singular values takes them from `spectrum`.

    Parameters
    ----------
    r : Array
        The residuals.
    J : matrix, sparse matrix or operator
        Their Jacobian.
    error : float
        The relative error of J, where that is more than rounding.
    x : Array, optional
        The point that it expands around.
    metric : Array, optional
        A diagonal D, so that steps are measured by ‖Dp‖.

    References
    ----------
    Nocedal & Wright, 2nd ed., section 10.3.
    """

    change_to: Callable[[Array], Array]  # r(x_new) - r(x), for a model that came from an objective

    def __init__(
        self, r: Array, J: Operator, error: float = 0.0, x: Array = None, metric: Array = None
    ) -> None:
        super().__init__(matvec(J.T, r), lambda: lambda v: matvec(J.T, matvec(J, v)), x)
        self.r, self.J, self.error = r, J, error
        self.metric = metric
        self.is_dense = is_array(J)

    def product(self, v: Array) -> Array:
        if "matrix" in self.memo:
            return matvec(self.memo["matrix"], v)
        return matvec(self.J.T, matvec(self.J, v))

    def value(self, p: Array) -> float:
        change = matvec(self.J, p)
        return dot(self.g, p) + dot(change, change) / 2

    def spectrum(self) -> tuple[Array, Array, Array]:
        """Uᵀr, σ and Vᵀ of a dense JD⁻¹ = U·diag(σ)·Vᵀ. It serves every damping tried here."""
        if "svd" not in self.memo:
            self.memo["svd"] = svd(self.J / self.D)
        left, sigma, right = self.memo["svd"]
        if self.r is None:
            return right @ (self.g / self.D) / (sigma + 1e-150), sigma, right
        return self.r @ left, sigma, right

    def restricted(self, free: Array, g: Array) -> "GaussNewton":
        face = GaussNewton(self.r, scale_columns(self.J, free), self.error, self.x, self.metric)
        face.sizes = self.sizes
        if g is not self.g:  # no residuals are known that would give it
            face.r, face.g = None, free * g
        return face

    def with_residuals(self, r: Array) -> "GaussNewton":
        """The model with other residuals. It shares J and its factorizations."""
        other = copy.copy(self)
        other.r, other.g = r, matvec(self.J.T, r)
        return other

    def _dense(self) -> Array:
        return gram(self.J.T) if self.is_dense else super()._dense()


def gauss_newton_model(objective: HasResiduals, *, scaling: bool | Array = False) -> ModelAt:
    """Linearise the residuals at each point.

    Parameters
    ----------
    objective : object
        It has ``linearised(x)``, which returns a `Linearisation`, and
        ``change_in_residuals(x, x_new)``.
    scaling : bool or Array
        Whether to measure steps in Marquardt's metric; or else the size of each variable.

    Returns
    -------
    callable
        ``model_at(x)``, which returns a `GaussNewton` model.

    References
    ----------
    Nocedal & Wright, 2nd ed., section 10.3.
    """

    def model_at(x: Array) -> Model:
        r, J, norms, sizes, error = objective.linearised(x)
        if isinstance(scaling, int):
            metric = marquardt_metric(norms, sizes, norm(r)) if scaling else None
        else:
            metric = fixed_metric(norms, scaling)
        model = GaussNewton(r, J, error, x, metric)
        model.sizes, model.change_to = sizes, partial(objective.change_in_residuals, x)
        return model

    return model_at
