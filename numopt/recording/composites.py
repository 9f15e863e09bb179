"""NumPy functions that write to an array or call back, spelled out in operations on stand-ins."""

from collections.abc import Callable
from typing import Any

import numpy as np

from numopt.recording.graph import positions_in
from numopt.recording.wrappers import plain_subscript


def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if wrap or np.size(val) not in (1, min(a.shape)):
        a._tape.fail("numpy.fill_diagonal with these arguments")
        np.fill_diagonal(a, val, wrap)
    else:
        a[(np.arange(min(a.shape)),) * a.ndim] = val


def add_at(a: Any, indices: Any, b: Any) -> None:
    positions = positions_in(a.shape)[plain_subscript(indices)]
    terms = np.zeros_like(a, shape=np.shape(positions))
    terms[...] = b
    a += np.bincount(np.ravel(positions), terms.ravel(), a.size).reshape(a.shape)


def copyto(dst: Any, src: Any, casting: Any = None, where: Any = True) -> None:
    dst[...] = src if where is True else np.where(where, src, dst)


def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    """NumPy gives each function its own part of x. With the whole of it, the parts may move."""
    x._tape.suspect("numpy.piecewise with a function that is not elementwise")
    conditions = condlist if isinstance(condlist, list | tuple) else [condlist]
    y = np.zeros_like(x)
    with np.errstate(all="ignore"):
        pieces = [f(x, *args, **kwargs) if callable(f) else f for f in funclist]
    if len(pieces) > len(conditions):
        y[...] = pieces.pop()
    for condition, piece in zip(conditions, pieces, strict=True):
        y[...] = np.where(condition, piece, y)
    return y


# The first argument of each is a stand-in.
COMPOSITES: dict[str, Callable[..., Any]] = {
    "numpy.fill_diagonal": fill_diagonal,
    "numpy.add.at": add_at,
    "numpy.copyto": copyto,
    "numpy.piecewise": piecewise,
    "numpy.ndarray.fill": copyto,
    "numpy.ndarray.sort": lambda a, *args, **kwargs: copyto(a, np.sort(a, *args, **kwargs)),
}
