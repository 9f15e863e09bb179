"""Preconditioners. Each function starts one for a run: a callable from a model to v ↦ M⁻¹v."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from numopt.backend import Array, Operator, Product, as_product, is_array, like, max_abs, namespace
from numopt.models.lbfgs import LBFGS
from numopt.models.quadratic import Model

Preconditioning: TypeAlias = Callable[[Model], Product | None]

_PROBES = 10


def fixed(inverse: Operator) -> Preconditioning:
    """The user's own positive definite approximation of the inverse Hessian."""
    return lambda model: as_product(inverse)


def jacobi() -> Preconditioning:
    """M = |diag B|, kept away from zero."""

    def of_model(model: Model) -> Product | None:
        diagonal = abs(_diagonal(model))
        largest = max_abs(diagonal)
        if not largest > 0:
            return None
        diagonal = namespace(diagonal).maximum(diagonal, 1e-12 * largest)
        return lambda v: v / diagonal

    return of_model


def lbfgs() -> Preconditioning:
    """M is the L-BFGS matrix of the steps taken so far."""
    memory = LBFGS()

    def of_model(model: Model) -> Product | None:
        memory.observe(model.x, model.g)
        return None if memory.is_blank else memory.solve

    return of_model


def _diagonal(model: Model) -> Array:
    xp, n = namespace(model.g), model.g.shape[0]
    if is_array(model.B) or n <= _PROBES:
        return xp.linalg.diagonal(model.matrix())
    if hasattr(model.B, "diagonal"):
        return model.B.diagonal()
    # For random signs v, the mean of v ⊙ Bv is the diagonal (Bekas, Kokiopoulou & Saad 2007).
    # Its root mean square is the norm of the row instead, which is never near zero by chance.
    rng = np.random.default_rng(0)
    signs = (like(rng.choice([-1.0, 1.0], n), model.g) for _ in range(_PROBES))
    return xp.sqrt(sum(model.product(v) ** 2 for v in signs) / _PROBES)


PRECONDITIONERS = {"jacobi": jacobi, "l-bfgs": lbfgs}
