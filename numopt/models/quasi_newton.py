"""Quasi-Newton models: curvature learnt from the gradients seen so far."""

from functools import partial
from typing import Any

from numopt.backend import Array, Operator, like, on_face
from numopt.models.bfgs import BFGS
from numopt.models.identity import Differentiable
from numopt.models.lbfgs import LBFGS
from numopt.models.quadratic import Model, ModelAt, masked
from numopt.models.secant import Secant


class QuasiNewton(Model):
    """A model whose B is a `Secant` matrix, which the whole run shares.

    Parameters
    ----------
    g : Array
        The gradient.
    x : Array
        The point that it expands around.
    secant : BFGS or LBFGS
    free : Array, optional
        1 for a variable that may move, and 0 for one that is held at a bound.
    """

    def __init__(self, g: Array, x: Array, secant: Secant, free: Array | None = None) -> None:
        def curvature() -> Operator:
            secant.observe(x, g)
            return secant.product if free is None else masked(secant.product, free)

        super().__init__(g, curvature, x)
        self._secant, self.free = secant, free

    @property
    def secant(self) -> Secant:
        """The matrix, brought up to date. Only steps ask for it, so trials teach it nothing."""
        self._secant.observe(self.x, self.g)
        return self._secant

    def restricted(self, free: Array, g: Array) -> Model:
        return QuasiNewton(free * g, self.x, self.secant, free)

    def _dense(self) -> Array:
        return super()._dense() if self.free is None else on_face(super()._dense(), self.free)


def bfgs_model(
    objective: Differentiable, *, hess_inv0: Any = None, self_scaling: bool = True
) -> ModelAt:
    """B is the dense BFGS matrix.

    Parameters
    ----------
    objective : object
        It has ``gradient(x)``.
    hess_inv0 : array_like, optional
        The inverse of the first B.
    self_scaling : bool
        As in `BFGS`.

    Returns
    -------
    callable
        ``model_at(x)``, which returns a `QuasiNewton` model.

    References
    ----------
    Nocedal & Wright, 2nd ed., section 6.1.
    """
    return partial(_bfgs_model_at, objective, BFGS(self_scaling=self_scaling), hess_inv0)


def lbfgs_model(objective: Differentiable, *, maxcor: int | None = None) -> ModelAt:
    """B is the L-BFGS matrix of the last few steps.

    Parameters
    ----------
    objective : object
        It has ``gradient(x)``.
    maxcor : int, optional
        How many steps: by default 10, or up to 20 where they are cheap.

    Returns
    -------
    callable
        ``model_at(x)``, which returns a `QuasiNewton` model.

    References
    ----------
    Nocedal & Wright, 2nd ed., section 7.2.
    """
    return partial(_secant_model_at, objective, LBFGS(maxcor))


def _bfgs_model_at(objective: Differentiable, secant: BFGS, first: Any, x: Array) -> Model:
    if secant.is_blank and first is not None:
        secant.H = like(first, x)
    return _secant_model_at(objective, secant, x)


def _secant_model_at(objective: Differentiable, secant: Secant, x: Array) -> Model:
    return QuasiNewton(objective.gradient(x), x, secant)
