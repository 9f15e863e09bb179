"""What a network should output: class labels of any kind, or arrays of numbers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nn.chunks import take_rows
from numopt.backend import (
    Array,
    all_finite,
    as_array,
    check_together,
    is_numpy,
    max_abs,
    namespace,
    to_numpy,
)

ROWS_CHECKED_TOGETHER = 4096


@dataclass(frozen=True)
class Targets:
    """`values` holds an index for each example if they are labels, and else its whole target."""

    values: Array
    outputs: int
    is_labels: bool
    is_classes: bool  # labels, or rows of probabilities
    classes: tuple[Any, ...] | None = None  # the name of each output, unless that is its index
    is_pixels: bool = False  # bytes that stand for [0, 1], as those of an input do

    def rows(self, chunk: slice | Array, z: Array) -> Array:
        """Some targets, with the shape and the precision of the outputs z."""
        xp, values = namespace(z), take_rows(self.values, chunk)
        if self.is_labels:
            return xp.astype(values[:, None] == xp.arange(self.outputs, device=z.device), z.dtype)
        rows = xp.reshape(xp.astype(values, z.dtype, copy=False), z.shape)
        return rows / 255 if self.is_pixels else rows

    def hits(self, chunk: slice | Array, z: Array) -> Array:
        """How many of the outputs z are largest at their class."""
        xp, values = namespace(z), take_rows(self.values, chunk)
        labels = values if self.is_labels else xp.argmax(self.rows(chunk, z), axis=1)
        return xp.sum(xp.astype(xp.argmax(z, axis=1) == labels, xp.float64))


def targets(y: Any, x: Array, outputs: int, classes: Sequence[Any] | None = None) -> Targets:
    """Check y against the examples x. Strings take the order of `classes`, or are sorted."""
    xp, count, y = namespace(x), x.shape[0], as_array(y)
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
    if is_numpy(y) and y.dtype.kind == "O" and all(isinstance(v, Real) for v in y.flat):
        y = y.astype(float)
    if (is_numpy(y) and y.dtype.kind in "OSUT") or classes is not None and width == 1:
        y, classes = _named(to_numpy(y).reshape(count, -1), outputs, classes)
        return Targets(xp.asarray(y, device=x.device), outputs, True, True, classes)
    y = xp.asarray(y, device=x.device)
    if xp.isdtype(y.dtype, "complex floating"):
        raise ValueError(f"y must be real, not {y.dtype}")
    if width < outputs:
        return Targets(_indices(xp.reshape(y, (count,)), outputs), outputs, True, True)
    is_classes = outputs > 1 and y.ndim == 2
    for start in range(0, count, ROWS_CHECKED_TOGETHER):
        rows = xp.astype(y[start : min(start + ROWS_CHECKED_TOGETHER, count), ...], xp.float32)
        if not all_finite(rows):
            raise ValueError("y must be finite, but it holds NaN or infinity")
        is_classes = is_classes and xp.min(rows) >= 0 and max_abs(xp.sum(rows, axis=1) - 1) < 1e-3
    is_like_x = x.dtype == xp.uint8 and width == math.prod(x.shape[1:])
    is_pixels = y.dtype == xp.uint8 and not is_classes and (y.ndim > 2 or is_like_x)
    names = None if classes is None else tuple(classes)
    return Targets(y, outputs, False, bool(is_classes), names, bool(is_pixels))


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
    if unknown := [name for name in found.tolist() if name not in index]:
        raise ValueError(f"the label {unknown[0]!r} is none of the classes {names[:20]}")
    return np.array([index[name] for name in found.tolist()], np.int64)[inverse], names


def _text(label: Any) -> Any:
    return label.decode() if isinstance(label, bytes) else label
