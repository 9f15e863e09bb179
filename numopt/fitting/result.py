"""A finished fit of a curve."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numopt.backend import Array, as_array, copy, diagonal, is_array, is_numpy, like, namespace
from numopt.fitting.estimate import Estimate
from numopt.fitting.form import is_complex
from numopt.fitting.observations import Observations, at_data, predictors
from numopt.fitting.poisson import saturated_log_likelihood
from numopt.fitting.tables import is_labelled


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Estimate):
    """What `numopt.fit` returns: an `Estimate` with its curve. Print it for the report."""

    model: Callable[..., Any]
    data: Observations  #: `x`, `y` and `sigma` of the points that were fitted
    residuals: Array  #: (model - data) / sigma, or for counts the deviance residuals
    absolute_sigma: bool
    noise: str  #: "gaussian" or "poisson"
    _takes_keywords: bool

    @property
    def chi2(self) -> float:
        """The sum of the squared residuals; under a robust loss, twice the cost."""
        return 2 * self.cost

    @property
    def dof(self) -> int:
        """The points, less the combinations of parameters that they determine."""
        return int(self.data.y.shape[0]) - self.rank

    @property
    def reduced_chi2(self) -> float:
        """χ² per degree of freedom: near 1 if the model is right and `sigma` is too."""
        return self.chi2 / self.dof if self.dof > 0 else math.nan

    @property
    def log_likelihood(self) -> float:
        """Its greatest value, with every constant. It is NaN under a robust loss."""
        if self._refit is None:
            return math.nan
        if self.noise == "poisson":
            return saturated_log_likelihood(self.data.y) - self.cost
        W, m, xp = self.data.whitener, self.data.y.shape[0], namespace(self.x)
        weights = (
            0.0 if W is None else float(xp.sum(xp.log(abs(diagonal(W) if W.ndim == 2 else W))))
        )
        if self.absolute_sigma:
            return weights - m / 2 * math.log(2 * math.pi) - self.cost
        if not self.chi2:
            return math.inf
        return weights - m / 2 * (math.log(2 * math.pi * self.chi2 / m) + 1)

    def predict(self, xdata: Any) -> Array:
        """The fitted model at `xdata`.

        Parameters
        ----------
        xdata : array_like or object
            In the form that the model takes.

        Returns
        -------
        Array
        """
        return self._model_at(xdata)(self.x)

    def band(self, xdata: Any, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper confidence limits of the fitted curve, point by point.

        The model is linearised in its parameters. The limits are infinite if an error bar is.
        Those of a complex curve hold for its real and its imaginary part.

        Parameters
        ----------
        xdata : array_like or object
            In the form that the model takes.
        level : float
            The confidence level.

        Returns
        -------
        lower, upper : Array
        """
        xp, model, width = namespace(self.x), self._model_at(xdata), self._threshold(level) ** 0.5
        centre = model(self.x)

        def spread(part: Callable[[Array], Array]) -> Array:
            if not xp.all(self.stderr < math.inf):
                return xp.full_like(part(centre), math.inf)
            return width * self._propagated(lambda p: part(model(p)), part(centre), 1e-2)

        if is_complex(centre):
            reach = xp.astype(spread(xp.real), centre.dtype)
            reach.imag = spread(xp.imag)
        else:
            reach = spread(lambda values: values)
        return centre - reach, centre + reach

    def _summary(self) -> str:
        name = "deviance" if self.noise == "poisson" else "chi-square"
        points = f"{self.nobs} points, {self.dof} degrees of freedom"
        return f"reduced {name}: {self.reduced_chi2:.4g} ({points})"

    @property
    def _noise(self) -> tuple[float, float]:
        return (1.0, math.inf) if self.absolute_sigma else (self.reduced_chi2, self.dof)

    def _model_at(self, xdata: Any) -> Callable[[Array], Array]:
        xdata, form = predictors(xdata), self.data.form
        xdata = xdata.to_numpy() if is_labelled(xdata) and is_array(self.data.x) else xdata
        if is_numpy(xdata):  # A list of points goes where the parameters are.
            xdata = namespace(self.x).asarray(xdata, device=self.x.device)
        model = at_data(self.model, xdata, self._layout if self._takes_keywords else None)
        if form is None:
            return lambda p: namespace(p).reshape(like(model(copy(p)), p), (-1,))
        return lambda p: as_array(form.aligned(model(copy(p)))) + (0j if form.is_complex else 0.0)
