"""What a network should output: class labels of any kind, or arrays of numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nn.arrays import Scaling, as_data, check_finite, is_real, row_slices
from nn.chunks import take_rows
from numopt.backend import (
    Array,
    check_together,
    is_numpy,
    max_abs,
    namespace,
    to_numpy,
)


@dataclass(frozen=True)
class Targets:
    """`values` holds an index for each example if they are labels, and else its whole target."""

    values: Array
    outputs: int
    is_labels: bool
    is_classes: bool  # labels, or rows of probabilities
    classes: tuple[Any, ...] | None = None  # the name of each output, unless that is its index
    is_pixels: bool = False  # bytes that stand for [0, 1], as those of an input do
    scaling: Scaling | None = None  # of each unit of the last layer

    def numbers(self, chunk: slice | Array) -> Array:
        """Some targets that are not labels, in floating point, with a row for each example."""
        xp, values = namespace(self.values), take_rows(self.values, chunk)
        values = xp.astype(values, xp.float32 if values.dtype == xp.float32 else xp.float64)
        values = values / 255 if self.is_pixels else values
        if self.scaling:
            values = self.scaling.apply(xp.reshape(values, (-1, self.scaling.scale.shape[0])))
        return xp.reshape(values, (-1, self.outputs))

    def rows(self, chunk: slice | Array, z: Array) -> Array:
        """Some targets, with a row for each example, in the precision of z."""
        xp = namespace(z)
        if not self.is_labels:
            return xp.astype(self.numbers(chunk), z.dtype, copy=False)
        labels = take_rows(self.values, chunk)
        return xp.astype(labels[:, None] == xp.arange(self.outputs, device=z.device), z.dtype)

    def hits(self, chunk: slice | Array, z: Array) -> Array:
        """How many of the outputs z are largest at their class."""
        xp, values = namespace(z), take_rows(self.values, chunk)
        labels = values if self.is_labels else xp.argmax(self.rows(chunk, z), axis=1)
        return xp.sum(xp.astype(xp.argmax(z, axis=1) == labels, xp.float64))


def targets(y: Any, x: Array, outputs: int, classes: Sequence[Any] | None = None) -> Targets:
    """Check y against the examples x. Strings take the order of `classes`, or are sorted."""
    xp, count, y = namespace(x), x.shape[0], as_data(y, "y")
    if is_numpy(x):  # the other way round, targets are simply uploaded
        check_together(x=x, y=y)
    if count == 0:
        raise ValueError("x holds no examples")
    width = math.prod(y.shape[1:])
    if y.shape[:1] != (count,) or width not in (1, outputs):
        raise ValueError(
            f"y must hold one label per example, shape ({count},), or one target, shape "
            f"({count}, {outputs}), not {y.shape}"
        )
    if (is_numpy(y) and y.dtype.kind in "OSUT") or classes is not None and width == 1:
        y, classes = _named(to_numpy(y).reshape(count, -1), outputs, classes)
        return Targets(xp.asarray(y, device=x.device), outputs, True, True, classes)
    y = xp.asarray(y, device=x.device)
    if not is_real(y):
        raise ValueError(f"y must be real, not {y.dtype}")
    if width < outputs:
        return Targets(_indices(xp.reshape(y, (count,)), outputs), outputs, True, True)
    if xp.isdtype(y.dtype, "real floating"):
        check_finite("y", y)
    parts = (xp.astype(y[rows, ...], xp.float64) for rows in row_slices(count, y))
    is_classes = outputs > 1 and y.ndim == 2 and all(map(_are_probabilities, parts))
    is_like_x = x.dtype == xp.uint8 and width == math.prod(x.shape[1:])
    is_pixels = y.dtype == xp.uint8 and not is_classes and (y.ndim > 2 or is_like_x)
    names = None if classes is None else tuple(classes)
    return Targets(y, outputs, False, bool(is_classes), names, bool(is_pixels))


def _are_probabilities(rows: Array) -> bool:
    xp = namespace(rows)
    return bool(xp.min(rows) >= 0 and max_abs(xp.sum(rows, axis=1) - 1) < 1e-3)


def _indices(y: Array, classes: int) -> Array:
    xp = namespace(y)
    numbers = xp.astype(y, xp.float64)
    if not xp.all(numbers == xp.round(numbers)):
        raise ValueError(
            f"labels must be integers from 0 to {classes - 1}, but y has fractions or NaN; "
            "for regression, give the network as many outputs as y has columns"
        )
    low, high = float(xp.min(numbers)), float(xp.max(numbers))
    if low < 0 or high >= classes:
        raise ValueError(
            f"labels must be from 0 to {classes - 1} for a network with {classes} classes, "
            f"but y ranges from {low:g} to {high:g}"
        )
    return xp.astype(y, xp.int64)


def _named(y: Array, outputs: int, classes: Sequence[Any] | None) -> tuple[Array, tuple[Any, ...]]:
    if y.shape[1] != 1:
        raise ValueError(f"labels that are not numbers must have shape (N,), not {y.shape}")
    if y.dtype.kind == "O" and (odd := [v for v in y.flat if not isinstance(v, str | bytes)]):
        raise ValueError(f"the labels are text, but one is {odd[0]!r}")
    y = y.ravel() if y.dtype.kind in "biuf" else np.array([_text(v) for v in y.flat])
    found, inverse = np.unique(y, return_inverse=True)
    names = tuple(found.tolist() if classes is None else map(_text, np.asarray(classes).tolist()))
    if len(names) != outputs:
        raise ValueError(
            f"the network has {outputs} outputs, but there are {len(names)} classes: "
            f"{', '.join(map(repr, names[:20]))}"
        )
    index = {name: i for i, name in enumerate(names)}
    indices = [index[v] if v in index else _index_by_number(v, names) for v in found.tolist()]
    return np.array(indices, np.int64)[inverse], names


def _index_by_number(label: Any, names: tuple[Any, ...]) -> int:
    """The place of a label among the classes. A folder named "7" or "07" holds the class 7."""
    places = [i for i, name in enumerate(names) if _number(name) == _number(label)]
    if len(places) != 1:
        raise ValueError(f"the label {label!r} is none of the classes {names[:20]}")
    return places[0]


def _number(label: Any) -> float:
    try:
        return float(label)
    except ValueError:
        return math.nan  # which equals nothing


def _text(label: Any) -> Any:
    return label.decode() if isinstance(label, bytes) else label
