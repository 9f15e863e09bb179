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
from numopt.batch import BatchData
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
    ) -> None:
        check_nan_policy(nan_policy)
        self._f, self.jac, self._nan_policy, self._y = f, jac, nan_policy, _lazy(ydata)
        self.shape = count, m = self._y.shape if self._y.ndim == 2 else (0, 0)
        if m == 0:
            raise ValueError(
                f"ydata must have shape (B, m), a row for each fit, not {self._y.shape}"
            )
        self.prototype = to_device(floats("ydata", self._y[:0, :]), device)  # where to work
        self._device = device
        if device is None:
            check_together(xdata=xdata, ydata=self._y)

        is_numbers = is_array(xdata) or isinstance(xdata, list | tuple | range)
        is_numbers = is_numbers or getattr(xdata, "shape", None) in (self.shape, (m,))
        self._x, self._x_axis = _lazy(xdata) if is_numbers else predictors(xdata), None
        if is_numbers and self._x.shape[-2:] == self.shape:
            self._x_axis = self._x.ndim - 2
        self._is_numbers = is_numbers

        self._sigma, self._whitener = None if sigma is None else _lazy(sigma), None
        if self._sigma is not None and self._is_covariance(self._sigma):
            matrix, self._sigma = like(floats("sigma", self._sigma), self.prototype), None
            self._whitener = whitening(matrix)
        shapes = (), (1,), (m,), (1, m), (count, 1), (count, m)
        if self._sigma is not None and self._sigma.shape not in shapes:
            raise ValueError(
                f"sigma has shape {self._sigma.shape}, but should be a number, ({m},), "
                f"({count}, 1), ({count}, {m}) or ({m}, {m})"
            )

    def rows(self, index: Array | slice) -> BatchData:
        """Some rows in double precision, with the weight 0 for the points that are left out."""
        xp = namespace(self.prototype)
        given = {"ydata": _cut(self._y, index, 0)}
        if self._is_numbers:
            given["xdata"] = self._x if self._x_axis is None else _cut(self._x, index, self._x_axis)
        if (sigma := self._sigma) is not None:
            is_shared = sigma.ndim < 2 or sigma.shape[0] == 1
            given["sigma"] = sigma if is_shared else _cut(sigma, index, 0)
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
                has_predictors = name == "xdata" and flags.ndim > (1 if self._x_axis is None else 2)
                missing = missing | (xp.any(flags, axis=0) if has_predictors else flags)
        weights = None if sigma is None else 1 / numbers["sigma"] + xp.zeros_like(y[:1, :])
        if has_gaps := any_of(missing):
            if self._whitener is not None:
                raise ValueError("points cannot be left out of a batch that shares a covariance")
            weights = xp.where(missing, 0.0, xp.ones_like(y[:1, :]) if weights is None else weights)
            weights = xp.where(xp.any(weights != 0, axis=1, keepdims=True), weights, math.nan)
            y = xp.where(missing, 0.0, y)
        x = numbers.get("xdata", self._x)
        return BatchData(self._f, self.jac, x, self._x_axis, y, weights, self._whitener, has_gaps)

    def _is_covariance(self, sigma: Array) -> bool:
        count, m = self.shape
        if sigma.shape != (m, m) or m == 1 or count != m:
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


def _cut(array: Array, index: Array | slice, axis: int) -> Array:
    if isinstance(index, slice) or isinstance(array, np.ndarray):
        index = index if isinstance(index, slice) else to_numpy(index)
        return array[(*axis * [slice(None)], index, ...)]
    return namespace(array).take(array, index, axis=axis)
