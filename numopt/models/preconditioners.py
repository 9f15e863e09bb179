"""Preconditioners. Each function starts one for a run: a callable from a model to v ↦ M⁻¹v."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from numopt.backend import Operator, Product, as_product, diagonal_magnitudes, max_abs, namespace
from numopt.models.lbfgs import LBFGS
from numopt.models.quadratic import Model

Preconditioning: TypeAlias = Callable[[Model], Product | None]


def fixed(inverse: Operator) -> Preconditioning:
    """The user's own positive definite approximation of the inverse Hessian."""
    return lambda model: as_product(inverse)


def jacobi() -> Preconditioning:
    """M = |diag B|, kept away from zero."""

    def of_model(model: Model) -> Product | None:
        diagonal = diagonal_magnitudes(model.B, model.g)
        largest = max_abs(diagonal)
        if not largest > 0:
            return None
        diagonal = namespace(diagonal).maximum(diagonal, 1e-12 * largest)
        return lambda v: v / diagonal

    return of_model


def lbfgs() -> Preconditioning:
    """M is the L-BFGS matrix of the steps taken so far."""
    return partial(_by_secant, LBFGS(10))


def _by_secant(secant: LBFGS, model: Model) -> Product | None:
    secant.observe(model.x, model.g)
    return None if secant.is_blank else secant.solve


PRECONDITIONERS = {"jacobi": jacobi, "l-bfgs": lbfgs}
