"""A finished fit, and its report."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from numopt.backend import Array, diagonal, like, namespace
from numopt.box import Box
from numopt.derivatives import stencils
from numopt.fitting.observations import Observations, at_data, predictors
from numopt.fitting.parameters import parameter_names

SHOWN_CORRELATION = 0.1  # the report leaves out weaker ones


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """What `numopt.fit` returns. Print it for the report."""

    model: Callable[..., Any]
    data: Observations  #: `x`, `y` and `sigma` of the points that were fitted
    x: Array  #: the parameters
    cov: Array  #: their covariance
    residuals: Array  #: (model - data) / sigma
    chi2: float  #: the sum of their squares; under a robust loss, twice the cost
    dof: int  #: points, less the combinations of parameters that they determine
    absolute_sigma: bool
    box: Box | None
    nfev: int  #: calls of the model
    message: str
    derivatives: str  #: where the Jacobian came from: "given", "recorded" or "differences"
    why_not_recorded: str | None  #: with "differences", what in the model prevented a recording

    @property
    def names(self) -> list[str]:
        """The names of the parameters, from the model's signature."""
        return parameter_names(self.model, self.x.shape[0])

    @property
    def stderr(self) -> Array:
        """The standard errors."""
        return diagonal(self.cov) ** 0.5

    @property
    def correlation(self) -> Array:
        """The correlation matrix; NaN for a parameter that is fixed or not determined."""
        xp, errors = namespace(self.x), self.stderr
        errors = xp.where((errors > 0) & (errors < math.inf), errors, math.nan)
        return self.cov / errors / errors[:, None]

    @property
    def reduced_chi2(self) -> float:
        """χ² per degree of freedom: near 1 if the model is right and `sigma` is too."""
        return self.chi2 / self.dof if self.dof > 0 else math.nan

    def predict(self, xdata: Any) -> Array:
        """The fitted model at `xdata`."""
        return self._model_at(predictors(xdata), self.x)

    def band(self, xdata: Any, level: float = 0.95) -> tuple[Array, Array]:
        """The lower and upper confidence limits of the fitted curve, point by point.

        The model is linearised in its parameters. The limits are infinite if an error bar is.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, not {level!r}")
        xp, xdata, errors = namespace(self.x), predictors(xdata), self.stderr
        centre = self._model_at(xdata, self.x)
        if not xp.all(errors < math.inf):
            return centre - math.inf, centre + math.inf

        sample = stencils.one_by_one(partial(self._model_at, xdata))
        # A step far below the error that a parameter would have if the others were known.
        steps = xp.maximum(1e-2 * self._conditional_errors(), 1e-12 * abs(self.x) + 1e-150)
        moves = stencils.two_moves(self.x, steps, self.box)
        rows = stencils.central(sample, self.x, centre, moves).slope
        spread = xp.maximum(xp.sum(rows * (self.cov @ rows), axis=0), 0.0) ** 0.5
        tail = (1 + level) / 2
        width = special.ndtri(tail) if self.absolute_sigma else special.stdtrit(self.dof, tail)
        return centre - float(width) * spread, centre + float(width) * spread

    def report(self) -> str:
        """The parameters with their standard errors, their correlations, and the reduced χ²."""
        names, errors, correlation = self.names, self.stderr, self.correlation
        width, n = max(map(len, names)), len(names)
        lines = [
            f"{name:<{width}} = {self._estimate(i, float(errors[i]))}"
            for i, name in enumerate(names)
        ]
        pairs = [(float(correlation[i, j]), i, j) for i, j in combinations(range(n), 2)]
        shown = [pair for pair in pairs if abs(pair[0]) >= SHOWN_CORRELATION]
        lines += [
            f"correlation of {names[i]} and {names[j]}: {value:+.3f}"
            for value, i, j in sorted(shown, key=lambda pair: -abs(pair[0]))
        ]
        points = f"{self.residuals.shape[0]} points, {self.dof} degrees of freedom"
        return "\n".join([*lines, f"reduced chi-square: {self.reduced_chi2:.4g} ({points})"])

    __repr__ = report

    def _estimate(self, i: int, error: float) -> str:
        value, box = float(self.x[i]), self.box
        if box and box.lower[i] == box.upper[i]:
            return f"{value:.10g} (fixed)"
        note = (
            " (at a bound)" if box and value in (float(box.lower[i]), float(box.upper[i])) else ""
        )
        if not 0 < error < math.inf:
            return f"{value:.10g} ± {error:g}{note}{' (not determined)' if error else ''}"
        # The value goes down to the second digit of its error.
        digits = math.floor(math.log10(abs(value) or error)) - math.floor(math.log10(error)) + 2
        return f"{_rounded(value, min(max(digits, 1), 15))} ± {_rounded(error, 2)}{note}"

    def _conditional_errors(self) -> Array:
        xp = namespace(self.x)
        correlation = xp.where(xp.isnan(self.correlation), 0.0, self.correlation)
        precisions = diagonal(xp.linalg.pinv(correlation))
        return self.stderr / xp.maximum(precisions, 1.0) ** 0.5

    def _model_at(self, xdata: Any, p: Array) -> Array:
        values = like(at_data(self.model, xdata)(p), p)
        return namespace(p).reshape(values, (-1,))


def _rounded(value: float, digits: int) -> str:
    if value == 0 or 1e-4 <= abs(value) < 1e6:
        return np.format_float_positional(value, digits, False, False, "k").rstrip(".")
    return f"{value:.{digits - 1}e}"
