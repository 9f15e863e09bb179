"""The data of `curve_fit_batch`. They are converted a chunk at a time, and never copied whole."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from numopt.backend import (
    Array,
    any_of,
    as_array,
    check_together,
    factorize,
    is_array,
    is_well_conditioned,
    like,
    namespace,
    to_device,
    to_numpy,
)
from numopt.batch import BatchData, counts
from numopt.fitting.observations import (
    check_nan_policy,
    floats,
    gaps,
    is_masked,
    predictors,
    whitening,
)


class Table:
    """A model with B rows of m points."""

    def __init__(
        self,
        f: Callable[..., Any],
        jac: Callable[..., Any] | None,
        xdata: Any,
        ydata: Any,
        sigma: Any,
        nan_policy: str | None,
        device: str | None,
        is_poisson: bool,
    ) -> None:
        check_nan_policy(nan_policy)
        self.f, self.jac, self._nan_policy, self._y = f, jac, nan_policy, _lazy(ydata)
        if self._y.ndim < 2 or self._y.shape[-1] == 0:
            raise ValueError(
                f"ydata must have shape (B, m) or (..., m), a row for each fit, not {self._y.shape}"
            )
        if is_poisson and sigma is not None:
            raise ValueError("counts have their own errors, so noise='poisson' takes no sigma")
        self.leading, self.is_poisson = self._y.shape[:-1], is_poisson
        m = self._y.shape[-1]
        self.shape = math.prod(self.leading), m
        no_rows = self._y[(slice(0, 0),) * self._y.ndim]
        self.prototype = to_device(floats("ydata", no_rows), device)  # where to work
        self._device = device
        if device is None:
            check_together(xdata=xdata, ydata=self._y)

        is_numbers = is_array(xdata) or isinstance(xdata, list | tuple | range)
        is_numbers = is_numbers or getattr(xdata, "shape", None) in (self._y.shape, (m,))
        self._x, self.x_axis = _lazy(xdata) if is_numbers else predictors(xdata), None
        if is_numbers and self._x.shape[-self._y.ndim :] == self._y.shape:
            self.x_axis = self._x.ndim - self._y.ndim
        self._is_numbers = is_numbers

        self._sigma, self.whitener = None if sigma is None else _lazy(sigma), None
        if self._sigma is not None and self._is_covariance(self._sigma):
            matrix, self._sigma = like(floats("sigma", self._sigma), self.prototype), None
            self.whitener = whitening(matrix)
        shapes = (), (1,), (m,), (1, m), (*self.leading, 1), self._y.shape
        if self._sigma is not None and self._sigma.shape not in shapes:
            raise ValueError(
                f"sigma has shape {self._sigma.shape}, but should be a number, ({m},), "
                f"{shapes[-2]}, {shapes[-1]} or ({m}, {m})"
            )
        may_have_gaps = nan_policy == "omit" or any(map(is_masked, (self._x, self._y)))
        self.is_weighted = is_poisson or may_have_gaps or self._sigma is not None

    def rows(self, index: Array | slice) -> BatchData:
        """Some rows in double precision, with the weight 0 for the points that are left out."""
        xp = namespace(self.prototype)
        given = {"ydata": self._cut(self._y, index, 0)}
        if self._is_numbers:
            given["xdata"] = (
                self._x if self.x_axis is None else self._cut(self._x, index, self.x_axis)
            )
        if (sigma := self._sigma) is not None:
            is_shared = sigma.shape[:-1] != self.leading
            given["sigma"] = sigma if is_shared else self._cut(sigma, index, 0)
        numbers = {
            name: like(to_device(floats(name, value), self._device), self.prototype)
            for name, value in given.items()
        }
        y = numbers["ydata"]
        missing: Any = False
        for name, value in numbers.items():
            if self._nan_policy == "raise" and any_of(xp.isnan(value)):
                raise ValueError(f"{name} contains NaN, and nan_policy is 'raise'")
            flags = gaps(given[name], value, omits=self._nan_policy == "omit")
            if flags is not None:
                flags = xp.asarray(flags, device=y.device)
                has_predictors = name == "xdata" and flags.ndim > (1 if self.x_axis is None else 2)
                missing = missing | (xp.any(flags, axis=0) if has_predictors else flags)
        weights = None if sigma is None else 1 / numbers["sigma"] + xp.zeros_like(y[:1, :])
        if has_gaps := any_of(missing):
            if self.whitener is not None:
                raise ValueError("points cannot be left out of a batch that shares a covariance")
            weights = xp.where(missing, 0.0, xp.ones_like(y[:1, :]) if weights is None else weights)
            weights = xp.where(xp.any(weights != 0, axis=1, keepdims=True), weights, math.nan)
            y = xp.where(missing, 0.0, y)
        if weights is None and self.is_weighted and self.whitener is None:
            weights = xp.ones_like(y[:1, :])
        if self.is_poisson:
            if any_of(y < 0):
                raise ValueError("ydata has a negative count, and noise is 'poisson'")
            weights = weights / counts.spread(y)
        x = numbers.get("xdata", self._x)
        return BatchData(
            self.f, self.jac, x, self.x_axis, y, weights, self.whitener, has_gaps, self.is_poisson
        )

    def _cut(self, array: Array, index: Array | slice, axis: int) -> Array:
        """Some rows of an array in which the leading shape of the stack begins at `axis`."""
        xp, before = namespace(array), axis * (slice(None),)
        if isinstance(array, np.ndarray):
            if len(self.leading) > 1 and not array.flags.c_contiguous:  # Reshaping would copy it.
                index = np.r_[index] if isinstance(index, slice) else to_numpy(index)
                key: Any = (*before, *np.unravel_index(index, self.leading))
                return array[key]
            index = index if isinstance(index, slice) else to_numpy(index)
        array = xp.reshape(array, (*array.shape[:axis], self.shape[0], array.shape[-1]))
        if isinstance(index, slice) or isinstance(array, np.ndarray):
            return array[(*before, index, ...)]
        return xp.take(array, index, axis=axis)

    def _is_covariance(self, sigma: Array) -> bool:
        m = self.shape[1]
        if sigma.shape != (m, m) or m == 1 or self.leading != (m,):
            return sigma.shape == (m, m) and m > 1
        matrix = floats("sigma", sigma)
        is_symmetric = not any_of(abs(matrix - matrix.T) > 1e-12 * abs(matrix))
        if is_symmetric and is_well_conditioned(factorize(matrix)[0], matrix, 1e-12):
            raise ValueError(
                f"with as many fits as points, this ({m}, {m}) sigma could be a covariance or "
                "a standard deviation for each point; fit the batch in two parts"
            )
        return False


def _lazy(value: Any) -> Array:
    """An array of any type, without a copy if it is one already."""
    return np.ma.asarray(value) if is_masked(value) else as_array(value)
