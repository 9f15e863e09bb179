"""The standard errors of a function of the parameters, to first order."""

import math
from collections.abc import Callable

import numpy as np
import scipy.sparse

from numopt.backend import Array, namespace, to_numpy
from numopt.derivatives import stencils

BLOCK = 2**20  # the most entries of a dense product that are held at once


@np.errstate(all="ignore")
def propagated(
    function: Callable[[Array], Array],
    x: Array,
    value: Array,
    moves: tuple[stencils.Move, stencils.Move],
    cov: Array,
    is_known: Array,
) -> Array:
    """The root of the diagonal of JCJᵀ, and infinity where an unknown parameter has an effect.

    In a global fit, each parameter affects few of the values. So J is kept sparse, on the host.
    """
    value = namespace(x).reshape(value, (-1,))
    columns, is_lost = [], np.zeros(value.shape, bool)
    for i in range(x.shape[0]):
        slope, bend = _differences(function, x, value, moves, i)
        columns.append(scipy.sparse.csr_array(slope))
        if not is_known[i]:
            is_lost |= (slope[0] != 0) | (bend[0] != 0)
    J = scipy.sparse.vstack(columns).T.tocsr()
    variances, height = np.empty(value.shape), math.ceil(BLOCK / len(cov))
    for k in range(0, len(variances), height):
        rows = J[k : k + height]
        variances[k : k + height] = np.sum(rows.toarray() * (rows @ cov), axis=1)
    return np.where(is_lost | np.isnan(variances), math.inf, np.maximum(variances, 0.0) ** 0.5)


def _differences(
    function: Callable[[Array], Array],
    x: Array,
    value: Array,
    moves: tuple[stencils.Move, stencils.Move],
    i: int,
) -> tuple[Array, Array]:
    """The slope in parameter i, and half of the curvature, each as a row."""
    xp, own = namespace(x), slice(i, i + 1)
    is_moved = xp.arange(x.shape[0], device=x.device) == i
    sample = stencils.one_by_one(lambda t: xp.reshape(function(xp.where(is_moved, t, x)), (-1,)))
    near, far = (stencils.Move(move.targets[own], move.distances[own]) for move in moves)
    parabola = stencils.central(sample, x[own], value, (near, far))
    return to_numpy(parabola.slope), to_numpy(parabola.half_curvature)
