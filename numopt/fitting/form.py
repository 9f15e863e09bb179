"""Data that are complex or have several axes, as the vector of real numbers that is fitted."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from numopt.backend import Array, any_of, is_numpy, namespace


class Form(NamedTuple):
    """The form of `ydata`. The vector holds all real parts, and then all imaginary ones."""

    shape: tuple[int, ...]
    is_complex: bool
    dims: tuple[Any, ...] = ()  #: xarray's names of the axes

    @classmethod
    def of(cls, ydata: Any, y: Array) -> "Form | None":
        """That of `ydata`, whose numbers are y. None for a real vector, row or column."""
        if not is_complex(y) and (y.ndim == 1 or sum(side != 1 for side in y.shape) <= 1):
            return None
        return cls(tuple(y.shape), is_complex(y), getattr(ydata, "dims", ()))

    @property
    def length(self) -> int:
        """That of the vector."""
        return math.prod(self.shape) * (2 if self.is_complex else 1)

    def for_model(self, model: Callable[[Any], Any]) -> Callable[[Any], Array]:
        """The model, made to return the vector."""
        return lambda p: self.flattened(self.shaped(model(p)))

    def shaped(self, values: Any) -> Array:
        """What a model returned, as an array. It has the shape of the data, or is flat."""
        values, size = self.aligned(values), math.prod(self.shape)
        values = values.to_numpy() if hasattr(values, "to_numpy") else values
        values = values if hasattr(values, "shape") else np.array(values)
        if self.is_complex and not np.iscomplexobj(values):
            raise ValueError("ydata is complex, but the model returns real numbers")
        if not self.is_complex and np.iscomplexobj(values):
            raise ValueError("the model returns complex numbers, but ydata is real")
        if values.shape == ():
            return values * np.ones(self.shape)
        if values.shape not in (self.shape, (size,)):
            raise ValueError(
                f"the model returned shape {values.shape}, but ydata has shape {self.shape}; "
                "to fit each row on its own, use curve_fit_batch"
            )
        return values

    def aligned(self, values: Any) -> Any:
        """A DataArray with its axes in the order of the data's. Anything else stays."""
        if not (self.dims and hasattr(values, "dims") and set(values.dims) <= set(self.dims)):
            return values
        missing = [name for name in self.dims if name not in values.dims]
        return values.expand_dims(missing).transpose(*self.dims)

    def flattened(self, values: Array) -> Array:
        """The vector of an array. Any axes after those of the data become one."""
        flat = values.reshape((math.prod(self.shape), -1))
        flat = flat[:, 0] if flat.shape[1] == 1 else flat
        return np.concatenate([flat.real, flat.imag]) if self.is_complex else flat

    def restored(self, vector: Array, used: Array) -> Array:
        """An array in this form from a vector, which may hold only the places that are `used`."""
        if used is not None:
            whole = namespace(vector).full(self.length, math.nan)
            whole[used] = vector
            vector = whole
        half = self.length // 2
        return (vector[:half] + 1j * vector[half:] if self.is_complex else vector).reshape(
            self.shape
        )

    def each_part(self, values: Array) -> Array:
        """A vector with the value of each point for its real and for its imaginary part."""
        return namespace(values).tile(values.reshape(-1), 2 if self.is_complex else 1)

    def deviations(self, sigma: Array) -> Array:
        """The vector of standard deviations. A real one holds for both parts of a point."""
        spread = self._spread(sigma)
        if spread is None or (is_complex(sigma) and not self.is_complex):
            raise ValueError(
                f"sigma has shape {sigma.shape} and type {sigma.dtype}, but should suit ydata of "
                f"shape {self.shape}, or be a covariance of shape {(self.length, self.length)}"
            )
        return self.flattened(spread) if is_complex(sigma) else self.each_part(spread)

    def flags(self, flagged: Array, y: Array) -> Array:
        """For each point, whether it has a flag. Several predictors lie along the first axis."""
        xp = namespace(y)
        if flagged is None or not any_of(flagged):
            return xp.zeros(self.shape, dtype=xp.bool)
        spread = self._spread(flagged)
        spread = self._spread(xp.any(flagged, axis=0)) if spread is None else spread
        if spread is None:
            raise ValueError(
                f"cannot tell which points of ydata, of shape {self.shape}, belong to the gaps in "
                f"an array of shape {flagged.shape}; mark them in ydata"
            )
        return spread

    def _spread(self, values: Array) -> Array | None:
        """A value for each point, from values that broadcast or are flat."""
        if values.shape == (math.prod(self.shape),):
            return values.reshape(self.shape)
        try:
            return namespace(values).broadcast_to(values, self.shape)
        except ValueError:
            return None


def is_complex(array: Array) -> bool:
    """Whether an array holds complex numbers."""
    if is_numpy(array):
        return bool(array.dtype.kind == "c")
    return bool(namespace(array).isdtype(array.dtype, "complex floating"))
