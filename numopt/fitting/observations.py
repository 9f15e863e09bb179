"""The data of a fit, in whatever form the user holds them."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numopt.backend import (
    Array,
    any_of,
    as_array,
    check_together,
    cholesky,
    copy,
    identity,
    is_array,
    is_numpy,
    like,
    namespace,
)
from numopt.fitting.form import Form, is_complex
from numopt.fitting.tables import is_labelled, is_table, read_labelled, read_table
from numopt.problems.layout import Layout
from numopt.problems.whitening import Whitening


class Observations(NamedTuple):
    """The points that take part in a fit."""

    x: Any  # an array of floats, or an object of the user's
    y: Array  # a vector of real numbers
    sigma: Array  # standard deviations, or None
    whitener: Array  # 1/σ, or L⁻¹ for a covariance LLᵀ; None without sigma
    whole_x: Any  # what the model gets, which keeps the points where only y or sigma is missing
    whole_y: Array  # to match, with zeros at those points
    used: Array = None  # the places of the other points in those two, if there are any gaps
    form: Form | None = None  # that of ydata, unless it is a vector of real numbers

    @property
    def whiten(self) -> Whitening | None:
        """The map from a model's differences from `whole_y` to the residuals."""
        is_identity = self.whitener is None and self.used is None
        return None if is_identity else Whitening(self.whitener, self.used, self.whole_y.shape[0])

    def copied(self) -> "Observations":
        """The same in arrays of its own, for a result that outlives the call."""
        x, y = _own(self.x), copy(self.y)
        whole_x = x if self.whole_x is self.x else _own(self.whole_x)
        whole_y = y if self.whole_y is self.y else copy(self.whole_y)
        return self._replace(x=x, y=y, whole_x=whole_x, whole_y=whole_y)


def observations(
    xdata: Any,
    ydata: Any,
    sigma: Any,
    check_finite: bool | None,
    nan_policy: str | None,
    model: Callable[[Any], Any],
) -> Observations:
    """Check and convert the data. Masked points are left out, as are NaNs on request.

    Parameters
    ----------
    xdata, ydata, sigma, check_finite, nan_policy
        As for `curve_fit`.
    model : callable
        Gives the model's values at the start, for some xdata.

    Returns
    -------
    Observations
    """
    check_nan_policy(nan_policy)
    x, y = predictors(xdata), floats("ydata", ydata, may_be_complex=True)
    xp, omits = namespace(y), nan_policy == "omit" and not check_finite
    if not (is_numpy(x) and is_numpy(y)):
        check_together(xdata=x, ydata=y)
    if 0 in y.shape:
        raise ValueError(f"ydata must be an array that is not empty, but it has shape {y.shape}")
    refuses, form = check_finite is not False or nan_policy == "raise", Form.of(ydata, y)
    if is_table(x):
        x, numbers = read_table(x, form.for_model(model) if form else model)
    else:
        x = read_labelled(x, form.for_model(model) if form else model) if is_labelled(x) else x
        numbers = _numbers(x)
    if form:
        return _in_form(form, (xdata, ydata, sigma), x, numbers, y, omits, refuses)
    y = y if y.ndim == 1 else xp.reshape(y, (-1,))
    if y.shape == (1,):  # One number stands for as many as the model returns.
        y = y + xp.zeros_like(xp.reshape(like(model(x), y), (-1,)))
    s = None if sigma is None else _shaped_sigma(like(floats("sigma", sigma), y), y)

    whole_x, whole_y, used = x, y, None
    if omits or any(map(is_masked, (xdata, ydata, sigma))):
        no_x = _by_point(gaps(xdata, numbers, omits), y)
        no_y = _by_point(gaps(ydata, y, omits), y) | _by_point(_variances(gaps(sigma, s, omits)), y)
        # A model may mix its points, as a convolution does. So its axis stays whole if it can.
        whole_x, whole_y, _ = _kept(x, xp.where(no_y, 0.0, y), None, ~no_x)
        if any_of(no_y & ~no_x):
            used = xp.nonzero(xp.take(~no_y, xp.nonzero(~no_x)[0]))[0]
        numbers = None if numbers is None else _kept(numbers, y, None, ~(no_x | no_y))[0]
        x, y, s = _kept(x, y, s, ~(no_x | no_y))
    if refuses:
        _refuse_non_finite("xdata", numbers)
        _refuse_non_finite("ydata", y)
    return Observations(x, y, *_weights(s), whole_x, whole_y, used)


def _in_form(
    form: Form, given: tuple[Any, ...], x: Any, numbers: Array, y: Array, omits: bool, refuses: bool
) -> Observations:
    """Data that are complex or have several axes. No gap shortens what the model gets."""
    (xdata, ydata, sigma), xp = given, namespace(y)
    is_missing = form.flags(gaps(ydata, y, omits), y) | form.flags(gaps(xdata, numbers, omits), y)
    s = None
    if sigma is not None:
        s = xp.asarray(floats("sigma", form.aligned(sigma), may_be_complex=True))
        no_sigma = gaps(sigma, s, omits)
        is_covariance = s.shape == (form.length, form.length)
        is_missing |= form.flags(_variances(no_sigma) if is_covariance else no_sigma, y)
        s = s if is_covariance else form.deviations(s)
    if refuses:
        _refuse_non_finite("ydata", xp.where(is_missing, 0.0, y))
        if numbers is not None:
            no_x = gaps(xdata, numbers, omits)
            _refuse_non_finite("xdata", numbers if no_x is None else xp.where(no_x, 0.0, numbers))
    whole_y, keep = form.flattened(xp.where(is_missing, 0.0, y)), ~form.each_part(is_missing)
    _, y, s = _kept(None, whole_y, s, keep)
    used = xp.nonzero(keep)[0] if any_of(is_missing) else None
    return Observations(x, y, *_weights(s), x, whole_y, used, form)


def gaps(given: Any, numbers: Array, omits: bool) -> Array:
    """Which entries of `numbers`, converted from `given`, are to be left out. None if none is."""
    if numbers is None or not (omits or is_masked(given)):
        return None
    if omits:
        return namespace(numbers).isnan(numbers)
    return np.reshape(_mask(given), numbers.shape)


def check_nan_policy(nan_policy: str | None) -> None:
    if nan_policy not in (None, "raise", "omit"):
        raise ValueError(f"nan_policy must be None, 'raise' or 'omit', not {nan_policy!r}")


def floats(name: str, value: Any, may_be_complex: bool = False) -> Array:
    """An array of doubles, which may be `value` itself. Masked entries become NaN."""
    if type(value) is np.ndarray and value.dtype.char == "d":
        return value
    try:
        array = as_array(value)
        xp = namespace(array)
        if is_complex(array) and not may_be_complex:
            raise TypeError("it is complex; fit the real and imaginary parts side by side")
        array = xp.astype(array, xp.complex128 if is_complex(array) else xp.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from None
    return np.where(_mask(value), math.nan, array) if is_masked(value) else array


def predictors(xdata: Any) -> Any:
    """Numbers become doubles, so that integers cannot overflow. Other objects stay as they are."""
    if isinstance(xdata, tuple | list) and _differ_in_axes(xdata):
        return tuple(map(predictors, xdata))  # such as the axes of an image
    if is_array(xdata) or isinstance(xdata, list | tuple | range):
        return floats("xdata", xdata, may_be_complex=True)
    if is_labelled(xdata):
        return xdata.astype(float) if xdata.dtype.kind in "biuf" else xdata
    return xdata


def at_data(
    function: Callable[..., Any], xdata: Any, keywords: Layout | None = None
) -> Callable[[Array], Any]:
    """p ↦ function(xdata, *p), or with `keywords` function(xdata, **p).

    It gets a copy of xdata, so it may work in place.
    """
    if keywords:
        return lambda p: function(_own(xdata), **keywords.unflatten(p))
    if isinstance(xdata, np.ndarray) or hasattr(xdata, "iloc"):  # `flat` unpacks twice as fast
        return lambda p: function(xdata.copy(), *p.flat)
    return lambda p: function(_own(xdata), *p)


def is_masked(value: Any) -> bool:
    """Whether `value` is a masked array, or a list of some."""
    if isinstance(value, list | tuple):
        return any(isinstance(row, np.ma.MaskedArray) for row in value[:100])
    return isinstance(value, np.ma.MaskedArray)


def _differ_in_axes(items: Any) -> bool:
    """Whether these are arrays that cannot be stacked."""
    if not (items and getattr(items[0], "shape", ())):
        return False
    return len({(getattr(x, "shape", ()), getattr(x, "dims", ())) for x in items}) > 1


def _own(xdata: Any) -> Any:
    """A copy of an array or a table. Any other object is shared."""
    if isinstance(xdata, np.ndarray) or hasattr(xdata, "iloc"):
        return xdata.copy()
    return copy(xdata) if is_array(xdata) else xdata


def _mask(value: Any) -> Array:
    return np.ma.getmaskarray(np.ma.array(value)) if is_masked(value) else np.False_


def _numbers(x: Any) -> Array:
    """The numbers in xdata, if it is known to hold some."""
    if is_labelled(x):
        return x.to_numpy() if x.dtype.kind == "f" else None
    return x if is_array(x) else None


def _variances(s: Array) -> Array:
    return namespace(s).linalg.diagonal(s) if s is not None and s.ndim == 2 else s


def _by_point(flags: Array, y: Array) -> Array:
    """For each point, whether any of its entries is flagged."""
    xp, m = namespace(y), y.shape[0]
    if flags is None or not any_of(flags):
        return xp.zeros_like(y, dtype=xp.bool)
    return xp.any(xp.reshape(xp.moveaxis(flags, _point_axis(flags, m), -1), (-1, m)), axis=0)


def _point_axis(x: Any, m: int) -> int:
    if x.shape[-1:] != (m,) and x.shape[:1] != (m,):
        raise ValueError(f"cannot drop points: xdata has shape {x.shape}, but ydata has {m} points")
    return -1 if x.shape[-1] == m else 0


def _kept(x: Any, y: Array, s: Array, keep: Array) -> tuple[Any, Array, Array]:
    if not any_of(~keep):
        return x, y, s
    if not any_of(keep):
        raise ValueError("every point is masked or NaN")
    xp = namespace(y)
    rows = xp.nonzero(keep)[0]
    if hasattr(x, "iloc"):
        x = x.iloc[rows]
    elif is_labelled(x):
        x = x.isel({x.dims[_point_axis(x, y.shape[0])]: rows})
    elif is_array(x) and y.shape[0] in (x.shape[:1] + x.shape[-1:]):
        x = xp.take(x, rows, axis=_point_axis(x, y.shape[0]))
    for axis in range(0 if s is None else s.ndim):
        s = xp.take(s, rows, axis=axis)
    return x, xp.take(y, rows), s


def _refuse_non_finite(name: str, numbers: Array) -> None:
    if numbers is not None and any_of(bad := ~namespace(numbers).isfinite(numbers)):
        index = tuple(int(axis[0]) for axis in namespace(bad).nonzero(bad)) if bad.ndim else (0,)
        where = index if len(index) > 1 else index[0]
        raise ValueError(
            f"{name} must not contain infs or NaNs, but it has one at index {where}; "
            "nan_policy='omit' drops the points with NaN"
        )


def _shaped_sigma(s: Array, y: Array) -> Array:
    m = y.shape[0]
    if math.prod(s.shape) == 1 or s.shape in ((m, 1), (1, m)):
        return namespace(s).reshape(s, (-1,)) + namespace(y).zeros_like(y)
    if s.shape not in ((m,), (m, m)):
        raise ValueError(f"sigma has shape {s.shape}, but should be a number, ({m},) or ({m}, {m})")
    return s


def _weights(s: Array) -> tuple[Array, Array]:
    """The standard deviations and the whitener."""
    if s is None:
        return None, None
    xp = namespace(s)
    if s.ndim == 1:
        if any_of(bad := ~(abs(s) > 0)):
            i = int(xp.nonzero(bad)[0][0])
            raise ValueError(f"sigma must not be zero or NaN, but sigma[{i}] is {float(s[i])}")
        return abs(s), 1 / s
    whitener = whitening(s)
    return _variances(s) ** 0.5, whitener


def whitening(covariance: Array) -> Array:
    """L⁻¹, which makes errors with the covariance LLᵀ independent."""
    xp = namespace(covariance)
    if any_of(~xp.isfinite(covariance)) or (factor := cholesky(covariance)) is None:
        raise ValueError("an (m, m) sigma is a covariance matrix, and must be positive definite")
    return xp.linalg.solve(factor, identity(covariance))
