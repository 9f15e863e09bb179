"""Parameters as a dict of numbers and arrays, and as the one vector that solvers work on."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from numopt.api import arguments
from numopt.backend import Array, as_array, is_array, is_numpy, namespace, to_numpy
from numopt.observers import takes_result
from numopt.problems.layout import Layout, Leaf, Path, listed

_VECTORS = "x", "grad", "active_mask"  # the fields of a result that are shaped like x


class Structure(Layout):
    """The layout of a dict, which may be nested, in a vector.

    Parameters
    ----------
    start : dict
    name : str
        What the user calls it, for error messages.

    Attributes
    ----------
    leaves : list of Leaf
    start : Array
        The dict as a vector.
    """

    def __init__(self, start: Mapping[Any, Any], name: str = "x0") -> None:
        super().__init__([])
        parts, size = [], 0
        for path, value in _entries(start):
            value = _leaf(value, _label(name, path))
            flat = namespace(value).reshape(value, (-1,))
            parts.append(arguments.starting_point(flat, _label(name, path)))
            self.leaves.append(Leaf(path, value.shape, slice(size, size + flat.shape[0])))
            size += flat.shape[0]
        if not parts:
            raise ValueError(f"{name} must hold at least one parameter")
        self._prototype = next((part for part in parts if not is_numpy(part)), parts[0])
        self.start = self._joined(parts)

    def flatten(self, tree: Any, source: str) -> Array:
        """The vector of a dict from `source`. Anything else is flat already.

        A Jacobian has one more axis before those of each parameter, and becomes a matrix.
        """
        if not isinstance(tree, Mapping):
            return tree
        given = {path: _leaf(value, _label(source, path)) for path, value in _entries(tree)}
        first = self.leaves[0]
        shape = given[first.path].shape if first.path in given else ()
        rows = shape[:1] if len(shape) == len(first.shape) + 1 else ()
        shapes = {path: value.shape for path, value in given.items()}
        if shapes != {leaf.path: (*rows, *leaf.shape) for leaf in self.leaves}:
            wanted = listed([f"{leaf.name} {leaf.shape}" for leaf in self.leaves])
            raise ValueError(f"the dict from {source} must have these keys and shapes: {wanted}")
        return self._joined([given[leaf.path] for leaf in self.leaves], rows)

    def ends(self, bounds: Mapping[Any, Any]) -> tuple[Array, Array]:
        """The lower and upper bounds of the vector, from (lower, upper) by name.

        The pair for a nested dict holds for all that is in it.
        """
        lower, upper = (np.full(self.start.shape, end) for end in (-math.inf, math.inf))
        for path, pair in _entries(bounds):
            for leaf in self.named(path, "bounds"):
                low, high = _ends_of(pair, leaf, _label("bounds", path))
                lower[leaf.place], upper[leaf.place] = low.ravel(), high.ravel()
        return lower, upper

    def named(self, path: Path, source: str) -> list[Leaf]:
        """The leaves at or below a path, of which there must be some."""
        leaves = [leaf for leaf in self.leaves if leaf.path[: len(path)] == path]
        if not leaves:
            known = listed([leaf.name for leaf in self.leaves])
            raise ValueError(f"{_label(source, path)} names no parameter; they are {known}")
        return leaves

    def on_vectors(self, function: Any, source: str, vectors: int = 1) -> Any:
        """A function of the user's, made to take and return vectors. Anything else stays."""
        if not callable(function) or hasattr(function, "get_matrix"):
            return function

        def converted(*given: Any, **keywords: Any) -> Any:
            trees = [self.unflatten(vector) for vector in given[:vectors]]
            result = function(*trees, *given[vectors:], **keywords)
            if source != "fun":
                return self.flatten(result, source)
            if isinstance(result, Mapping):
                raise ValueError("fun must return a number or an array, and not a dict")
            if isinstance(result, tuple | list) and len(result) == 2:  # perhaps with a gradient
                return result[0], self.flatten(result[1], source)
            return result

        return converted

    def callback(self, callback: Callable[..., Any] | None) -> Callable[..., Any] | None:
        """The user's callback, made to see dicts."""
        if callback is None:
            return None
        if takes_result(callback):
            return lambda intermediate_result: callback(
                intermediate_result=self.in_result(intermediate_result)
            )
        return lambda x, *state: callback(self.unflatten(x), *map(self.in_result, state))

    def in_result(self, result: Any) -> Any:
        """A result with dicts in place of its vectors. Its matrices keep the vector's order."""
        if not isinstance(result, dict):
            return result
        is_gradient = is_array(result.get("jac")) and result["jac"].ndim == 1
        names = [name for name in (*_VECTORS, *["jac"] * is_gradient) if name in result]
        result = type(result)(result, **{name: self.unflatten(result[name]) for name in names})
        if "allvecs" in result:
            result["allvecs"] = list(map(self.unflatten, result["allvecs"]))
        return result

    def _joined(self, parts: list[Array], rows: tuple[int, ...] = ()) -> Array:
        xp, device = namespace(self._prototype), self._prototype.device
        flat = [xp.reshape(xp.asarray(part, device=device), (*rows, -1)) for part in parts]
        return xp.concat(flat, axis=-1)


def _leaf(value: Any, label: str) -> Array:
    try:
        return as_array(value)
    except ValueError:
        raise ValueError(
            f"{label} must be a number or one array; put arrays of different shapes in a dict"
        ) from None


def _ends_of(pair: Any, leaf: Leaf, label: str) -> tuple[Array, Array]:
    """The lower and upper bounds of one parameter, in its shape."""
    if isinstance(pair, Bounds):
        pair = tuple(end.item() if end.size == 1 else end for end in (pair.lb, pair.ub))
    # For two numbers, a list with a pair for each would pass for (lower, upper) as well.
    if isinstance(pair, list) and any(isinstance(item, list | tuple) for item in pair):
        raise ValueError(f"{label} must be one tuple (lower, upper), and not a list of pairs")
    try:
        low, high = (None, None) if pair is None else pair
        low, high = _filled(low, -math.inf, leaf.shape), _filled(high, math.inf, leaf.shape)
    except (TypeError, ValueError):
        raise ValueError(
            f"{label} must be (lower, upper), each None, a number or of shape {leaf.shape}"
        ) from None
    if not np.all((low <= high) & (low < math.inf) & (high > -math.inf)):
        raise ValueError(f"the bounds on {leaf.name} hold no number: {low} to {high}")
    return low, high


def _filled(end: Any, open_end: float, shape: tuple[int, ...]) -> Array:
    values = to_numpy(end)
    if values.dtype == object:
        values = np.where(np.equal(values, np.array(None)), open_end, values)
    return np.broadcast_to(values.astype(float), shape)


def _entries(tree: Mapping[Any, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _entries(value, (*path, key))
        else:
            yield (*path, key), value


def _label(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)
