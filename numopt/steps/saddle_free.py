"""Saddle-free Newton."""

import math

from numopt.backend import dot, eigh, is_cheap_to_diagonalize, max_abs
from numopt.models import Model
from numopt.steps.steepest_descent import steepest_descent
from numopt.steps.step import Step
from numopt.steps.subspace import Subspace

_KRYLOV_SIZE = 20


def saddle_free(model: Model, *, krylov_size: int | None = None, delta: float = 1e-10) -> Step:
    """The Newton step with each eigenvalue λ replaced by ``|λ| + δ·max|λ|``.

    Along negative curvature it moves away from the saddle that Newton would go to. A small dense B
    is diagonalised. Any other is first projected on a Krylov space.

    Parameters
    ----------
    model : Model
    krylov_size : int, optional
        The dimension of that space; 20 by default.
    delta : float
        δ, which bounds the step along a flat direction.

    Returns
    -------
    Step

    References
    ----------
    Dauphin et al. (2014).
    """
    g, space = model.g, None
    if krylov_size is None and is_cheap_to_diagonalize(model.B):
        B = model.matrix()
    else:
        space = Subspace(model, min(krylov_size or _KRYLOV_SIZE, g.shape[0]))
        space.lanczos(g)
        B, g = space.matrix(), space.coordinates(g)
    if B.shape[0] == 0 or not 0 < max_abs(B) < math.inf:
        return steepest_descent(model)
    values, vectors = eigh(B)
    magnitudes = abs(values) + max(delta, 1e-16) * max_abs(values)
    p = vectors @ (-(g @ vectors) / magnitudes)
    value = dot(g, p) + dot(p, B @ p) / 2
    if space:
        return Step(space.vector(p), value, "saddle-free", space.nproducts)
    return Step(p, value, "saddle-free")
