"""Where a Jacobian comes from: the user, differences, or differences of a sparsity pattern."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from numopt import stencils
from numopt.backend import (
    Array,
    Operator,
    check_dense_fits,
    column_norms,
    copy,
    is_sparse,
    namespace,
    norm,
)
from numopt.box import Box
from numopt.derivatives import Differences
from numopt.objectives.base import checked_matrix
from numopt.objectives.residuals import Residuals

CALIBRATION = 1e-7  # an error in J moves the answer, magnified by J's condition number


class Given:
    """J from a function of the user's."""

    order = 0  # of the differences

    def __init__(self, residuals: Residuals, jac: Callable[[Array], Any], box: Box | None) -> None:
        self._residuals, self._jac, self._box = residuals, jac, box
        self.known = magnitudes(residuals)

    def at(self, x: Array, r: Array, sizes: Array) -> tuple[Operator, Array]:
        """J, and the norms of its columns."""
        J = self._evaluate(x)
        return J, column_norms(J, r)

    def second_order(
        self, x: Array, weights: Array, r: Array, J: Operator, norms: Array, sizes: Array
    ) -> tuple[Operator, Array]:
        """The best J, and Σ wⱼ∇²rⱼ."""
        steps = stencils.balanced_steps(x, r, norms, sizes, self.known).forward
        return J, stencils.hessian(
            lambda y: self._evaluate(y).T @ weights, x, J.T @ weights, steps, self._box
        )

    def _evaluate(self, x: Array) -> Operator:
        shape = self._residuals.first.shape[0], x.shape[0]
        J = checked_matrix(self._jac(copy(x)), shape, x, "jac")
        return J.tocsr(copy=True) if is_sparse(J) else J


class Differenced:
    """A dense J by differences: forward ones, until `refine` calibrates central ones.

    `relative_step` is the user's own step, as a fraction of |x|, for the time before that.
    """

    def __init__(self, residuals: Residuals, box: Box | None, relative_step: Array = None) -> None:
        self._residuals, self._box, self._relative_step = residuals, box, relative_step
        self.order, self.known = 1, magnitudes(residuals)
        self._calibrated: Differences | None = None
        self._steps: stencils.Steps | None = None

    def at(self, x: Array, r: Array, sizes: Array) -> tuple[Operator, Array]:
        """J, and the norms of its columns."""
        sample, box = self._residuals.sample, self._box
        if self._steps is None:
            check_dense_fits(r.shape[0], x.shape[0], _REMEDY)
        if self._calibrated:
            J = self._calibrated.derivative(x, r)
        elif self._relative_step is not None:
            J = stencils.forward(sample, x, r, self._own_steps(x, sizes), box).T
        else:
            rows, norms, self._steps = stencils.adaptive_forward(
                sample, x, r, self._steps, sizes, self.known, box
            )
            return rows.T, norms
        return J, column_norms(J, r)

    def second_order(
        self, x: Array, weights: Array, r: Array, J: Operator, norms: Array, sizes: Array
    ) -> tuple[Operator, Array]:
        """The best J, and Σ wⱼ∇²rⱼ."""
        self._steps = stencils.balanced_steps(x, r, norms, sizes, self.known)
        steps = self._steps.central
        rows, S = stencils.second_order(self._residuals.sample, x, r, weights, steps, self._box)
        return rows.T, S

    def refine(self, x: Array, r: Array, norms: Array, sizes: Array) -> Operator:
        """J as exactly as differences can give it, with steps that suit the noise in r."""
        if not self._calibrated:
            steps = stencils.balanced_steps(x, r, norms, sizes, self.known).central
            self._calibrated, self.order = Differences(self._residuals, sizes, self._box), 2
            self._calibrated.start_from(x, steps)
        self._calibrated.calibrate(x, r, CALIBRATION)
        return self._calibrated.derivative(x, r, order=4)

    def steps(self, x: Array) -> Array:
        """The steps of the central differences, once `refine` has chosen them."""
        assert self._calibrated
        return self._calibrated.steps(x)

    def _own_steps(self, x: Array, sizes: Array) -> Array:
        return self._relative_step * namespace(x).maximum(abs(x), 1e-3 * sizes)


_REMEDY = "pass jac_sparsity, or a jac that returns a sparse matrix or a LinearOperator"


class Grouped(Differenced):
    """A sparse J. Columns that share no row are differenced together (Curtis, Powell & Reid)."""

    def __init__(
        self, residuals: Residuals, box: Box | None, pattern: Any, relative_step: Array = None
    ) -> None:
        super().__init__(residuals, box, relative_step)
        self._pattern = pattern = scipy.sparse.csr_array(pattern != 0)
        self._groups = _colours(pattern.tocsc())
        self._rows = np.repeat(np.arange(pattern.shape[0]), np.diff(pattern.indptr))

    def at(self, x: Array, r: Array, sizes: Array) -> tuple[Operator, Array]:
        if self.order == 2:
            (near, a), (far, b) = stencils.two_points(x, self._central, self._box)
            secants = self._secants(x, r, near, a), self._secants(x, r, far, b)
            columns = self._pattern.indices
            return self._matrix(stencils.parabola(*secants, a[columns], b[columns])[0], r)
        steps = self.known.precision**0.5 * sizes
        steps = steps if self._relative_step is None else self._own_steps(x, sizes)
        return self._matrix(self._secants(x, r, *stencils.one_point(x, steps, self._box)), r)

    def second_order(
        self, x: Array, weights: Array, r: Array, J: Operator, norms: Array, sizes: Array
    ) -> tuple[Operator, Array]:
        J, S = super().second_order(x, weights, r, J, norms, sizes)
        return self._matrix(J[self._rows, self._pattern.indices], r)[0], S

    def refine(self, x: Array, r: Array, norms: Array, sizes: Array) -> Operator:
        self.order, self._central = 2, self.known.precision ** (1 / 3) * sizes
        return self.at(x, r, sizes)[0]

    def steps(self, x: Array) -> Array:
        return self._central

    def _secants(self, x: Array, r: Array, targets: Array, distances: Array) -> Array:
        """The entries of J, in the pattern's order."""
        count, columns = self._groups.max() + 1, self._pattern.indices
        changes = np.stack(
            [self._residuals(np.where(self._groups == k, targets, x)) - r for k in range(count)]
        )
        return changes[self._groups[columns], self._rows] / distances[columns]

    def _matrix(self, entries: Array, r: Array) -> tuple[Operator, Array]:
        pattern = self._pattern
        J = scipy.sparse.csr_array((entries, pattern.indices, pattern.indptr), pattern.shape)
        return J, column_norms(J, r)


def magnitudes(residuals: Residuals) -> stencils.Magnitudes:
    data, whiten = residuals.data, residuals.whiten
    size = 0.0 if data is None else norm(whiten(copy(data)) if whiten else data)
    return stencils.Magnitudes(residuals.precision, size, norm(residuals.first))


def _colours(pattern: scipy.sparse.csc_array) -> Array:
    """Greedily, the first group in which each column meets no other."""
    rows, starts = pattern.indices.tolist(), pattern.indptr.tolist()
    taken, colours = [0] * pattern.shape[0], []  # for each row, a bit for each group that has it
    for start, end in pairwise(starts):
        used = 0
        for row in (own := rows[start:end]):
            used |= taken[row]
        bit = ~used & (used + 1)
        for row in own:
            taken[row] |= bit
        colours.append(bit.bit_length() - 1)
    return np.array(colours)
