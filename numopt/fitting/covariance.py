"""The covariance of fitted parameters, which is infinite where the data say nothing."""

import math
from typing import NamedTuple

from numopt.backend import (
    Array,
    Operator,
    any_of,
    as_matrix,
    check_dense_fits,
    column_norms,
    diagonal,
    dot,
    epsilon,
    factorize,
    invert_factorized,
    is_well_conditioned,
    namespace,
    plus_diagonal,
    scale_columns,
    svd,
)
from numopt.objectives import SumOfSquares
from numopt.objectives.base import typical_sizes

MOST_INFLATION = 1e5  # of variances by correlation, beyond which forward differences are too rough
LEAST_PIVOT = 1e-7  # down to this, inverting JᵀJ keeps nine digits


class Covariance(NamedTuple):
    matrix: Array  # (JᵀJ)⁻¹
    rank: int  # how many combinations of the parameters the data determine
    undetermined: list[int]  # the parameters that they do not


def covariance(J: Operator, x: Array, fixed: Array, error: float) -> Covariance:
    """(JᵀJ)⁻¹ for a J of this relative error. `fixed` marks parameters whose variance is zero.

    A pseudo-inverse would give the smallest variance to what is least known. Here a parameter that
    takes part in a null vector of J gets an infinite one, and the others keep their own.
    """
    xp, (m, n) = namespace(x), J.shape
    check_dense_fits(max(m, n), n, "least_squares fits without a covariance matrix")
    J, held = as_matrix(J, x), 0 if fixed is None else int(xp.count_nonzero(fixed))
    free = xp.astype(~fixed, x.dtype) if held else 1.0
    J = J * free if held else J
    B = plus_diagonal(J.T @ J, 1 - free) if held else J.T @ J
    factor, _ = factorize(B)
    if is_well_conditioned(factor, B, max(LEAST_PIVOT, (10 * error) ** 2)):
        inverse = invert_factorized(factor)
        return Covariance(inverse * free if held else inverse, n - held, [])

    norms = column_norms(J, x)
    norms = xp.where(norms > 0, norms, 1.0)  # with unit columns, the rank does not depend on units
    padding = xp.zeros((max(n - m, 0), n), dtype=x.dtype, device=x.device)
    _, sigma, right = svd(xp.concat([J / norms, padding]))
    noise = max(error, epsilon(x) * max(m, n) ** 0.5 * 4) * float(sigma[0])
    rank = int(xp.count_nonzero(sigma > noise))
    known, null = (
        right[:rank, :] / sigma[:rank][:, None],
        right[rank:, :] if rank < n else 0 * right,
    )
    blur = (
        min(10 * noise / float(sigma[rank - 1]), 0.1 / n**0.5) if rank else 0.0
    )  # of a null vector
    lost = free * column_norms(null, x) > blur
    inverse = known.T @ known * (free / norms) * (free / norms)[:, None]
    if not any_of(lost):
        return Covariance(inverse, rank, [])
    inverse = xp.where(lost | lost[:, None], math.inf, inverse)
    return Covariance(inverse, rank, [i for i in range(n) if lost[i]])


def error_bars(
    objective: SumOfSquares, x: Array, cost: float, absolute_sigma: bool
) -> tuple[Array, int, list[int]]:
    """The covariance at the end of a run, the degrees of freedom, and the undetermined."""
    xp, box, J = namespace(x), objective.box, objective.reweighted_jacobian(x)
    fixed, (_, _, norms, _, error) = box.lower == box.upper if box else None, objective.jacobian(x)
    if not (known := objective.jacobians.known).data:  # zeros are fitted by a model that fades away
        effects = norms * typical_sizes(objective.x0, box)
        J = scale_columns(J, xp.astype(effects > epsilon(x) * known.start, x.dtype))
    matrix, rank, undetermined = covariance(J, x, fixed, error)
    if objective.jacobians.order == 1 and not dot(diagonal(matrix), norms * norms) < MOST_INFLATION:
        objective.best_gradient(x, cost, None)  # which makes the differences central
        return error_bars(objective, x, cost, absolute_sigma)
    dof = J.shape[0] - rank
    if absolute_sigma:
        return matrix, dof, undetermined
    if dof <= 0:  # nothing shows how noisy the data are
        is_free = xp.ones_like(x, dtype=xp.bool) if fixed is None else ~fixed
        unknown = xp.where(is_free & is_free[:, None], math.inf, xp.zeros_like(matrix))
        return unknown, dof, [i for i in range(x.shape[0]) if is_free[i]]
    variance = 2 * cost / dof
    if undetermined and not variance:  # ∞·0 would be NaN
        return xp.where(xp.isinf(matrix), matrix, 0.0), dof, undetermined
    return matrix * variance, dof, undetermined
