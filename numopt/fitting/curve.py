"""A model together with its data, as the functions of the parameters that are minimised."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numopt.backend import Array, Operator, is_array, like, namespace, norm, scale_rows
from numopt.box import Box
from numopt.derivatives import checked_matrix
from numopt.fitting.observations import Observations, at_data
from numopt.fitting.poisson import deviance, deviance_residuals, residual_slopes
from numopt.problems import Residuals
from numopt.problems.layout import Layout


class Curve(NamedTuple):
    """What is fitted."""

    f: Callable[..., Any]
    keywords: Layout | None  #: the parameters, if the model takes them by name
    data: Observations
    is_poisson: bool

    def differences(self, x0: Array, box: Box | None) -> Residuals:
        """The weighted differences of the model from the data."""
        return Residuals(self._values(), x0, box, self.data.whole_y, self.data.whiten)

    def residuals(self, differences: Residuals) -> Residuals:
        """The residuals that suit the noise, from the `differences` at the same start."""
        if not self.is_poisson:
            return differences
        means, counts = self._means(), self.data.y
        residuals = Residuals(
            lambda p: deviance_residuals(means(p), counts), differences.x0, differences.box
        )
        residuals.calls += differences.calls
        # The residuals are about (μ - y)/√y, so that is what cancels in them.
        size, precision = norm(counts**0.5), differences.known.precision
        residuals.known = residuals.known._replace(precision=precision, data=size)
        return residuals

    def poisson_cost(self) -> Callable[[Array], Any]:
        """Half the deviance, as a function of the parameters."""
        means, counts = self._means(), self.data.y
        return lambda p: np.sum(deviance(means(p), counts)) / 2

    def jacobian(self, jac: Callable[..., Any], is_transposed: bool) -> Callable[[Array], Operator]:
        """The Jacobian of the residuals, from the user's Jacobian of the model."""
        data, given = self.data, at_data(jac, self.data.whole_x, self.keywords)

        def weighted(p: Array) -> Operator:
            J, shape = given(p), (data.whole_y.shape[0], p.shape[0])
            if data.form and is_array(J):
                J = namespace(J).moveaxis(J, 0, -1) if is_transposed else J
                J = checked_matrix(data.form.flattened(J).reshape(shape[0], -1), shape, p, "jac")
            else:
                J = checked_matrix(J, shape[::-1] if is_transposed else shape, p, "jac")
                J = J.T if is_transposed else J
            J = data.whiten.rows_of(J) if data.whiten else J
            if self.is_poisson:
                return scale_rows(residual_slopes(like(self._means()(p), p), data.y), J)
            return J

        return weighted

    def _values(self) -> Callable[[Array], Any]:
        model = at_data(self.f, self.data.whole_x, self.keywords)
        return self.data.form.for_model(model) if self.data.form else model

    def _means(self) -> Callable[[Array], Array]:
        """The model as a plain vector, at the points that were counted."""
        values, used, zeros = self._values(), self.data.used, 0 * self.data.whole_y

        def means(p: Array) -> Array:
            mu = values(p)
            mu = np.ravel(mu.to_numpy() if hasattr(mu, "to_numpy") else mu) + zeros
            return mu if used is None else mu[used]

        return means
