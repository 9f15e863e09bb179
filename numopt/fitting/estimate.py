"""Estimated parameters with their errors: what a fit and a likelihood have in common."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from numopt.backend import Array, as_array, copy, diagonal, like, namespace, to_numpy
from numopt.box import Box
from numopt.derivatives import stencils
from numopt.fitting.form import is_complex
from numopt.fitting.profile import Profile, Refit, Refitted
from numopt.fitting.propagation import propagated
from numopt.fitting.report import Report
from numopt.problems.layout import Layout


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """What `numopt.mle` returns, and the part of a `Fit` that needs no curve. Print it."""

    x: Array  #: the parameters, as one vector
    cov: Array  #: their covariance
    cost: float  #: what was minimised: the negative log-likelihood, or half of χ²
    rank: int  #: how many combinations of the parameters the data determine
    nobs: int | None  #: the number of observations, if it is known
    box: Box | None
    nfev: int  #: calls of the user's function
    message: str
    derivatives: str  #: where they came from: "given", "recorded" or "differences"
    why_not_recorded: str | None  #: with "differences", what prevented a recording
    _layout: Layout
    _refit: Refit | None

    @property
    def names(self) -> list[str]:
        """A name for each entry of `x`, such as "width" or "centre[2]"."""
        return list(self._layout.names)

    @property
    def values(self) -> Any:
        """The parameters by name, each in its shape."""
        return self._layout.unflatten(copy(self.x))

    @property
    def errors(self) -> Any:
        """The standard errors by name, each in its parameter's shape."""
        return self._layout.unflatten(self.stderr)

    @property
    def stderr(self) -> Array:
        """The standard errors, as one vector."""
        return diagonal(self.cov) ** 0.5

    @property
    def correlation(self) -> Array:
        """The correlation matrix; NaN for a parameter that is fixed or not determined."""
        xp, errors = namespace(self.x), self.stderr
        errors = xp.where((errors > 0) & (errors < math.inf), errors, math.nan)
        return self.cov / errors / errors[:, None]

    @property
    def log_likelihood(self) -> float:
        """Its greatest value."""
        return -self.cost

    @property
    def aic(self) -> float:
        """Akaike's criterion, 2k - 2 log L for k free parameters. Lower is better."""
        return 2 * self._free - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """The Bayesian criterion, k log(nobs) - 2 log L."""
        if self.nobs is None:
            raise ValueError("the BIC needs the number of observations; pass nobs to mle")
        return self._free * math.log(self.nobs) - 2 * self.log_likelihood

    def derive(self, function: Callable[[Any], Any]) -> tuple[Any, Any]:
        """A function of the parameters, with its standard error by linear propagation.

        Parameters
        ----------
        function : callable
            Takes the parameters in the form of `values`, and returns real numbers.

        Returns
        -------
        value, error : float or Array
            The error includes the correlations. It is infinite where the value depends on a
            parameter whose error is.
        """

        def derived(x: Array) -> Array:
            value = function(self._layout.unflatten(copy(x)))
            if value is None or isinstance(value, dict) or is_complex(as_array(value)):
                raise ValueError(f"the function must return real numbers, not {value!r}")
            return like(value, x)

        value = derived(self.x)
        error = self._propagated(derived, value, 1e-3)
        return (value, error) if value.ndim else (float(value), float(error))

    def interval(self, name: Any, level: float = 0.95) -> tuple[Any, Any]:
        """The confidence limits of a parameter, by profile likelihood.

        Each limit takes a few fits in which the parameter is held. So the interval follows a
        skewed likelihood, and it ends at a bound or at infinity if the data set no limit before.

        Parameters
        ----------
        name : str or int
            A parameter, one of its entries such as "centre[2]", or an index into `x`.
        level : float
            The probability that the interval covers the true value.

        Returns
        -------
        low, high : float or ndarray
            In the parameter's shape.

        Raises
        ------
        RuntimeError
            If the profile leads to a better minimum than the fit's. Its attribute `x` is that
            point, as a vector.
        """
        places, threshold = self._layout.places(name), self._threshold(level)
        low, high = self._limits(places, threshold)
        return (low, high) if places.ndim else (float(low), float(high))

    def profile(self, name: Any, values: Any) -> Array:
        """Twice the fall in the log-likelihood, if a parameter is held at each of the values.

        The other parameters are fitted again each time. For a curve this is the rise in χ², over
        the reduced χ² unless `absolute_sigma`.

        Parameters
        ----------
        name : str or int
            A single number among the parameters.
        values : array_like

        Returns
        -------
        ndarray
            In the shape of `values`. It is infinite outside the bounds.
        """
        values = np.asarray(values, float)
        return self._profile().along(self._index(name), values.ravel()).reshape(values.shape)

    def region(self, first: Any, second: Any, level: float = 0.95, slices: int = 20) -> Array:
        """The outline of the joint confidence region of two parameters, by profile likelihood.

        Parameters
        ----------
        first, second : str or int
            Two single numbers among the parameters.
        level : float
            The probability that the region covers the true pair.
        slices : int
            At how many values of `first` the limits of `second` are found.

        Returns
        -------
        ndarray, shape (2 * slices + 1, 2)
            A closed polygon.
        """
        i, j, threshold = self._index(first), self._index(second), self._threshold(level, 2)
        if i == j or slices < 3:
            raise ValueError("a region needs two different parameters, and at least 3 slices")
        low, high = self._limits(np.array(i), threshold)
        is_closed = math.isfinite(high - low)
        outline = self._profile().outline(i, j, low, high, threshold, slices) if is_closed else None
        if outline is None or not np.isfinite(outline).all():
            raise ValueError(
                f"the {100 * level:g}% region of {self.names[i]} and {self.names[j]} has no end; "
                "give them bounds"
            )
        return outline

    def report(self, full: bool = False) -> str:
        """The parameters with their errors, the largest correlations and the quality of the fit.

        Parameters
        ----------
        full : bool
            Whether to list every parameter. Otherwise a long list is abridged.

        Returns
        -------
        str
        """
        return self._report().text(full)

    def __repr__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        return self._report().html()

    def _report(self) -> Report:
        x, errors, correlation = map(to_numpy, (self.x, self.stderr, self.correlation))
        return Report(self._layout, x, errors, correlation, self._host_box(), self._summary())

    def _summary(self) -> str:
        criteria = f"AIC {self.aic:.2f}" + (f", BIC {self.bic:.2f}" if self.nobs else "")
        return f"log-likelihood: {self.log_likelihood:.3f} ({criteria})"

    @property
    def _free(self) -> int:
        box = self._host_box()
        return int(np.count_nonzero(box.lower < box.upper))

    @property
    def _noise(self) -> tuple[float, float]:
        """The variance that the cost is measured in, and its degrees of freedom."""
        return 1.0, math.inf

    def _threshold(self, level: float, parameters: int = 1) -> float:
        """The rise in the statistic that bounds a confidence region for so many parameters."""
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}")
        dof = self._noise[1]
        if dof == math.inf:
            return float(special.chdtri(parameters, 1 - level))
        return parameters * float(special.fdtri(parameters, dof, level)) if dof > 0 else math.inf

    def _index(self, name: Any) -> int:
        places = self._layout.places(name)
        if places.size != 1:
            example = self.names[places.flat[0]]
            raise ValueError(f"{name!r} holds {places.size} numbers; choose one, as in {example!r}")
        return int(places.flat[0])

    def _limits(self, places: Array, threshold: float) -> tuple[Array, Array]:
        profile, x = self._profile(), to_numpy(self.x)
        if threshold == math.inf:
            return profile.box.lower[places], profile.box.upper[places]
        errors = to_numpy(self.stderr)

        def limit(i: int, side: int) -> float:
            if errors[i] < 1e-11 * abs(x[i]) or not profile.variance:
                # Data without noise leave a rise in the cost that is all rounding.
                reach = x[i] + side * math.sqrt(threshold) * errors[i]
                return float(np.clip(reach, profile.box.lower[i], profile.box.upper[i]))
            return profile.limit(i, side, threshold)

        low, high = np.empty(places.shape), np.empty(places.shape)
        for index, i in np.ndenumerate(places):
            low[index], high[index] = limit(i, -1), limit(i, +1)
        return low, high

    def _profile(self) -> Profile:
        if self._refit is None:
            raise ValueError("a robust loss is no likelihood, so it has no profile; use the errors")
        cost, variance = self._refit(self.x, Box(self.x, self.x)).cost, self._noise[0]
        if abs(cost - self.cost) > 1e-2 * variance + 1e-9 * abs(cost):
            raise ValueError("the function or its data have changed since the fit; fit again")
        centre, cov = Refitted(to_numpy(self.x), cost, True), to_numpy(self.cov)
        return Profile(
            self._refit, centre, cov, self._host_box(), cost, variance, self.names, self.x
        )

    def _host_box(self) -> Box:
        box = self.box or Box(self.x - math.inf, self.x + math.inf)
        return Box(to_numpy(box.lower), to_numpy(box.upper))

    def _propagated(self, function: Callable[[Array], Array], value: Array, step: float) -> Array:
        """The standard errors of function(x), whose `value` is known, by central differences."""
        xp, is_known = namespace(self.x), self.stderr < math.inf
        # A step far below the error that a parameter would have if the others were known.
        sizes = xp.where(self.x == 0, 1.0, abs(self.x))
        steps = step * xp.where(is_known, self._conditional_errors, sizes)
        steps = xp.maximum(steps, 1e-12 * abs(self.x) + 1e-150)
        cov = xp.where(is_known & is_known[:, None], self.cov, 0.0)
        moves = stencils.two_moves(self.x, steps, self.box)
        errors = propagated(function, self.x, value, moves, to_numpy(cov), to_numpy(is_known))
        return xp.reshape(like(errors, self.x), value.shape)

    @cached_property
    def _conditional_errors(self) -> Array:
        xp, correlation = namespace(self.x), self.correlation
        precisions = diagonal(xp.linalg.pinv(xp.where(xp.isnan(correlation), 0.0, correlation)))
        return self.stderr / xp.maximum(precisions, 1.0) ** 0.5
