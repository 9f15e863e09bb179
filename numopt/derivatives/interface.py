"""What a problem asks of its derivatives, wherever they come from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from numopt.backend import Array, Operator, Product, norm, random_like
from numopt.box import Box
from numopt.derivatives.stencils import hessian_of_gradient, product_of_gradient
from numopt.derivatives.steps import Magnitudes
from numopt.scale import Scale

UNDEFINED = object()  # stands for the result of a call that raised


class Function(Protocol):
    """The user's function F, whose value is a number or a vector of residuals."""

    is_scalar: bool
    known: Magnitudes
    box: Box | None
    scale: Scale
    fun: Callable[[Array], Any]  #: as the user wrote it, before any data or weights
    x0: Array

    def vector(self, x: Array) -> Array:
        """F(x) as a vector, at a point that a method has chosen."""

    def sample(self, points: Array) -> Array:
        """F at each row of `points`, for differences."""

    def at_nearby(self, x: Array) -> Array:
        """F(x) as a vector, for differences."""

    def count_call(self) -> None:
        """Count a call of `fun` that is about to be made, or refuse it."""

    def as_vector(self, values: Array) -> Array | None:
        """F from the values of `fun`, or None if they have the wrong size."""

    def weighted(self, J: Operator) -> Operator:
        """The Jacobian of F from that of `fun`."""

    def pulled_back(self, weights: Array) -> Array:
        """Weights on F as weights on `fun`."""

    def guarded(self, derivative: Callable[..., Any], x: Array, *more: Any) -> Any:
        """Call one of the user's derivatives. It gives `UNDEFINED` outside its domain."""


@dataclass
class Counts:
    """The work that a source of derivatives has done."""

    jacobians: int = 0  #: first derivatives
    hessians: int = 0  #: exact Hessians and products with them
    user_calls: int = 0  #: calls of a derivative of the user's


class Hessian:
    """Second derivatives that come as products, or at a higher cost as a matrix.

    Parameters
    ----------
    product : callable
        Maps v to Hv.
    form : callable
        Forms the matrix, if a method or the verdict asks for it.
    """

    def __init__(self, product: Product, form: Callable[[], Operator]) -> None:
        self._product, self._form = product, form

    def __call__(self, v: Array) -> Array:
        return self._product(v)

    def toarray(self) -> Array:
        """The matrix, which is formed once."""
        return self._matrix

    @cached_property
    def _matrix(self) -> Array:
        return self._form()


class Derivatives(ABC):
    """The first and second derivatives of a function, and their error.

    A source need only give the first. The second are then differences of those.

    Parameters
    ----------
    function : Function

    Attributes
    ----------
    counts : Counts
    why_not_recorded : str or None
        What prevented a recording, if one was tried.
    """

    why_not_recorded: str | None = None

    def __init__(self, function: Function) -> None:
        self.function, self.counts = function, Counts()
        self._ratio = function.known.precision**0.5  # of a step for second derivatives, to x

    @property
    @abstractmethod
    def name(self) -> str:
        """What a result reports as its `derivatives`."""

    @property
    def error(self) -> float:
        """The relative error of `accurate_jacobian`, beyond rounding."""
        return 0.0

    @property
    def rough_error(self) -> float:
        """The same for `jacobian`."""
        return 0.0

    @abstractmethod
    def jacobian(self, x: Array) -> Operator:
        """The gradient of a scalar function, or the Jacobian of residuals, as a method needs it."""

    def accurate_jacobian(self, x: Array) -> Operator | None:
        """The same as a verdict needs it, or None if `jacobian` is already as good."""
        return None

    def one_sided_jacobian(self, x: Array) -> Operator | None:
        """The same beside a kink, or None if x is too near the kink to tell the sides apart."""
        return self.jacobian(x)

    def is_sound(self, x: Array, J: Operator) -> bool:
        """Whether the first Jacobian of a run can be used with no calibration."""
        return True

    def hessian_cost(self, x: Array) -> float:
        """What the matrix of second derivatives costs, in products with it."""
        return float(x.shape[0])

    def hessian(self, x: Array, g: Array, weights: Array = None) -> Operator:
        """∇²F for a scalar, or Σ wⱼ∇²Fⱼ for residuals. `g` is the gradient, or Jᵀw."""
        gradient, box, scale = self._gradient_of(weights), self.function.box, self.function.scale
        steps = self._ratio * scale.local(x)
        return Hessian(
            product_of_gradient(gradient, x, g, steps, box),
            lambda: hessian_of_gradient(gradient, x, g, steps, box),
        )

    def calibrate(self, x: Array, g: Array, weights: Array, noise: float) -> bool:
        """Adapt to the function around x, and say whether the first derivatives have changed.

        Here that shortens the steps for second derivatives if the function varies on a much finer
        scale than x, as it does beside a large offset.
        """
        sizes, usual = self.function.scale.local(x), self.function.known.precision**0.5
        gradient, direction = self._gradient_of(weights), sizes * abs(random_like(x))
        self._ratio, coarse = usual, None
        for ratio in usual, usual / 1e2, usual / 1e4, usual / 1e6:
            product = product_of_gradient(gradient, x, g, ratio * sizes, self.function.box)
            fine = sizes * product(direction)
            if coarse is not None and norm(coarse - fine) <= 0.05 * norm(fine):
                self._ratio = 100 * ratio
                break
            coarse = fine
        return False

    def _gradient_of(self, weights: Array) -> Product:
        return self.jacobian if weights is None else lambda y: self.jacobian(y).T @ weights
