"""Objects of pandas and xarray as `xdata`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numopt.backend import Array


def is_table(xdata: Any) -> bool:
    """Whether `xdata` is a DataFrame."""
    return hasattr(xdata, "iloc") and xdata.ndim == 2


def is_labelled(xdata: Any) -> bool:
    """Whether `xdata` is a Series or a DataArray."""
    if hasattr(xdata, "iloc"):
        return bool(xdata.ndim == 1)
    return hasattr(xdata, "isel") and hasattr(xdata, "dtype")


def read_labelled(xdata: Any, model: Callable[[Any], Any]) -> Any:
    """The labelled array, or its numbers if the model is written for NumPy's broadcasting.

    A recording cannot follow xarray, so a DataArray stays only if its labels matter to the model.
    """
    labelled = _values(model, xdata.copy())
    if xdata.dtype.kind not in "fc" or (labelled is not None and hasattr(xdata, "iloc")):
        return xdata
    numbers = xdata.to_numpy()
    plain = _values(model, numbers)
    return numbers if plain is not None and (labelled is None or _agree(plain, labelled)) else xdata


def read_table(table: Any, model: Callable[[Any], Any]) -> tuple[Any, Array]:
    """The table for the model, and those of its columns whose NaNs matter, as rows of numbers.

    The table stays a table, since its columns may be anything.
    """
    numeric = table.select_dtypes("number", exclude=["complex", "timedelta"])
    narrow = [name for name, dtype in numeric.dtypes.items() if dtype != np.float64]
    if narrow:
        # Whole numbers may be codes that index something, or quantities whose powers overflow.
        converted = table.astype(dict.fromkeys(narrow, float))
        in_floats = _values(model, converted)
        if in_floats is not None and not _agree(in_floats, _values(model, table)):
            table = converted

    numbers = numeric.to_numpy(float, na_value=np.nan).T
    flawed = np.flatnonzero(~np.isfinite(numbers).all(axis=1))
    values = _values(model, table) if flawed.size else None

    def matters(k: int) -> bool:
        column, is_finite = numbers[k], np.isfinite(numbers[k])
        fillings = column[is_finite].min(initial=1.0), column[is_finite].max(initial=1.0)
        for filling in fillings:
            filled = table.copy()
            filled[numeric.columns[k]] = np.where(is_finite, column, filling)
            if not _agree(values, _values(model, filled)):
                return True
        return False

    return table, numbers[[k for k in flawed.tolist() if matters(k)]]


def _values(model: Callable[[Any], Any], table: Any) -> Array:
    """The model's values, or None if it cannot work with the table."""
    try:
        with np.errstate(all="ignore"):
            return np.array(model(table), float)
    except Exception:  # If the table that is chosen fails too, the fit itself raises this.
        return None


def _agree(a: Array, b: Array) -> bool:
    if a is None or b is None or a.shape != b.shape:
        return False
    return np.allclose(a, b, 1e-12, 0, equal_nan=True)
