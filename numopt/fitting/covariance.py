"""The covariance of fitted parameters, which is infinite where the data say nothing."""

import math
from typing import NamedTuple

import numpy as np

from numopt.backend import (
    Array,
    Operator,
    Scalar,
    any_of,
    as_matrix,
    check_dense_fits,
    column_norms,
    copy,
    diagonal,
    dot,
    eigh,
    epsilon,
    factorize,
    identity,
    invert_factorized,
    is_sparse,
    is_well_conditioned,
    max_abs,
    namespace,
    on_face,
    scale_columns,
    svd,
)
from numopt.box import Box
from numopt.problems import SumOfSquares

MOST_INFLATION = 1e5  # of variances by correlation, beyond which forward differences are too rough
MOST_DENSIFIED = 2**20  # entries of a sparse J, beyond which only JᵀJ is made dense
LEAST_PIVOT = 1e-7  # down to this, inverting JᵀJ keeps nine digits


class Covariance(NamedTuple):
    matrix: Array  # (JᵀJ)⁻¹
    rank: int  # how many combinations of the parameters the data determine
    undetermined: list[int]  # the parameters that they do not


def inverse_on_face(B: Array, free: Array, error: float) -> tuple[Array, Scalar]:
    """(JᵀJ)⁻¹ with zeros for fixed parameters, and whether it is accurate; for a batch too."""
    B = B if free is None else on_face(B, free)
    factor, _ = factorize(B)
    is_accurate = is_well_conditioned(factor, B, max(LEAST_PIVOT, (10 * error) ** 2))
    inverse = invert_factorized(factor)
    return inverse if free is None else inverse * free, is_accurate


def covariance(J: Operator, x: Array, fixed: Array, error: float) -> Covariance:
    """(JᵀJ)⁻¹ for a J of this relative error. `fixed` marks parameters whose variance is zero.

    A pseudo-inverse would give the smallest variance to what is least known. Here a parameter that
    takes part in a null vector of J gets an infinite one, and the others keep their own.
    """
    xp, (m, n) = namespace(x), J.shape
    is_large = is_sparse(J) and m * n > MOST_DENSIFIED
    check_dense_fits(n if is_large else max(m, n), n, "least_squares fits without a covariance")
    J, held = (
        J if is_large else as_matrix(J, x),
        0 if fixed is None else int(xp.count_nonzero(fixed)),
    )
    free = xp.astype(~fixed, x.dtype) if held else 1.0
    J = scale_columns(J, free) if held else J
    B = as_matrix(J.T @ J, x) if is_large else J.T @ J
    inverse, is_accurate = inverse_on_face(B, free if held else None, error)
    if is_accurate:
        return Covariance(inverse, n - held, [])

    norms = column_norms(J, x)
    norms = xp.where(norms > 0, norms, 1.0)  # with unit columns, the rank does not depend on units
    if is_large:  # JᵀJ keeps only half of the digits of the small singular values.
        squares, vectors = eigh(B / norms / norms[:, None])
        sigma, right = xp.maximum(squares[::-1], 0.0) ** 0.5, vectors.T[::-1]
        noise = max(error, 30 * epsilon(x) ** 0.5 * float(sigma[0]))
    else:
        padding = xp.zeros((max(n - m, 0), n), dtype=x.dtype, device=x.device)
        _, sigma, right = svd(xp.concat([J / norms, padding]))
        noise = max(error, 4 * epsilon(x) * max(m, n) ** 0.5 * float(sigma[0]))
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
    objective: SumOfSquares, x: Array, absolute_sigma: bool, level_along: Array = None
) -> tuple[Array, int, list[int]]:
    """The covariance of the parameters at the end of a run.

    Parameters
    ----------
    objective : SumOfSquares
    x : Array, shape (n,)
    absolute_sigma : bool
        Whether the weights are in the units of the data. Otherwise the residuals set their scale.
    level_along : Array, optional
        A direction in which the verdict saw the cost stay level.

    Returns
    -------
    cov : Array, shape (n, n)
    dof : int
        The degrees of freedom.
    undetermined : list of int
        The parameters whose variance is infinite.
    """
    xp, box, known = namespace(x), objective.box, objective.function.known
    source, fixed = objective.derivatives, box.lower == box.upper if box else None

    def from_jacobian(J: Operator, error: float) -> tuple[Covariance, Array]:
        J = objective.reweighted(x, J)
        norms = column_norms(J, objective.function(x))
        if not known.data:  # Zeros are fitted by a model that fades away.
            has_effect = norms * objective.scale.start > epsilon(x) * known.start
            J = scale_columns(J, xp.astype(has_effect, x.dtype))
        return covariance(J, x, fixed, error), norms

    (matrix, rank, undetermined), norms = from_jacobian(objective.jacobian(x), source.rough_error)
    is_inflated = not dot(diagonal(matrix), norms * norms) < MOST_INFLATION
    if is_inflated and source.error < source.rough_error:
        (matrix, rank, undetermined), _ = from_jacobian(
            objective.accurate_jacobian(x), source.error
        )
    if level_along is not None:
        lost = takes_part(level_along / objective.scale.local(x)) | xp.isinf(diagonal(matrix))
        matrix = xp.where(lost | lost[:, None], math.inf, matrix)
        undetermined = [i for i in range(x.shape[0]) if lost[i]]
    dof = objective.function(x).shape[0] - rank
    if absolute_sigma:
        return matrix, dof, undetermined
    if dof <= 0:
        undetermined = [i for i in range(x.shape[0]) if fixed is None or not fixed[i]]
    return in_units_of_noise(matrix, objective.value(x), dof), dof, undetermined


def takes_part(direction: Array) -> Array:
    """Which parameters move noticeably along a direction, given relative to their sizes."""
    return abs(direction) > max_abs(direction) / 100


def in_units_of_noise(matrix: Array, cost: float, dof: int) -> Array:
    """(JᵀJ)⁻¹ times the variance that the residuals show."""
    xp = namespace(matrix)
    if dof <= 0:  # nothing shows how noisy the data are
        is_free = diagonal(matrix) != 0
        return xp.where(is_free & is_free[:, None], math.inf, xp.zeros_like(matrix))
    if not cost:  # ∞·0 would be NaN
        return xp.where(xp.isinf(matrix), matrix, 0.0)
    return matrix * (2 * cost / dof)


class Deferred:
    """The covariance of `least_squares`, which is computed from J when it is first used."""

    def __init__(
        self, J: Operator, x: Array, cost: float, box: Box | None, error: float, is_minimum: bool
    ) -> None:
        self.x, self._J, self._cost, self._error = copy(x), J, cost, error
        self._fixed, self._is_minimum = box.lower == box.upper if box else None, is_minimum
        self._matrix: Array = None

    def matrix(self) -> Array:
        """The whole matrix."""
        if self._matrix is None:
            with np.errstate(all="ignore"):
                self._matrix = self._formed()
        return self._matrix

    def solve(self, v: Array) -> Array:
        """Its product with v."""
        return self.matrix() @ v

    def _formed(self) -> Array:
        if not self._is_minimum:
            return identity(self.x) + math.inf
        # No better J can be had now, so what lies near its error counts as not determined.
        matrix, rank, _ = covariance(self._J, self.x, self._fixed, 10 * self._error)
        return in_units_of_noise(matrix, self._cost, self._J.shape[0] - rank)
