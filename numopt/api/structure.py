"""Parameters as a dict of numbers and arrays, and as the one vector that solvers work on."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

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
            value = as_array(value)
            flat = namespace(value).reshape(value, (-1,))
            parts.append(arguments.starting_point(flat, _label(name, path)))
            self.leaves.append(Leaf(path, value.shape, slice(size, size + flat.shape[0])))
            size += flat.shape[0]
        if not parts:
            raise ValueError(f"{name} must hold at least one parameter")
        self._prototype = next((part for part in parts if not is_numpy(part)), parts[0])
        self.start = self._joined(parts)

    def flatten(self, tree: Any, source: str) -> Array:
        """The vector of a dict that `source` returned. Anything else is flat already."""
        if not isinstance(tree, Mapping):
            return tree
        given = dict(_entries(tree))
        shapes = {path: as_array(value).shape for path, value in given.items()}
        if shapes != {leaf.path: leaf.shape for leaf in self.leaves}:
            raise ValueError(f"{source} must return a dict with the keys and shapes of x0")
        return self._joined([as_array(given[leaf.path]) for leaf in self.leaves])

    def ends(self, bounds: Mapping[Any, Any]) -> tuple[Array, Array]:
        """The lower and upper bounds of the vector, from (lower, upper) by name.

        The pair for a nested dict holds for all that is in it.
        """
        lower, upper = (np.full(self.start.shape, end) for end in (-math.inf, math.inf))
        for path, pair in _entries(bounds):
            for leaf in self.named(path, "bounds"):
                try:
                    low, high = (None, None) if pair is None else pair
                    for ends, end in (lower, low), (upper, high):
                        if end is not None:
                            ends[leaf.place] = np.broadcast_to(to_numpy(end), leaf.shape).ravel()
                except (TypeError, ValueError):
                    raise ValueError(
                        f"{_label('bounds', path)} must be (lower, upper), each None, a number or "
                        f"of shape {leaf.shape}"
                    ) from None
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
            if isinstance(result, tuple) and len(result) == 2:  # a value and its gradient
                return result[0], self.flatten(result[1], source)
            return self.flatten(result, source)

        return converted

    def callback(self, callback: Callable[..., Any] | None) -> Callable[..., Any] | None:
        """The user's callback, made to see dicts."""
        if callback is None:
            return None
        if takes_result(callback):
            return lambda intermediate_result: callback(
                intermediate_result=self.in_result(intermediate_result)
            )
        return lambda x: callback(self.unflatten(x))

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

    def _joined(self, parts: list[Array]) -> Array:
        xp, device = namespace(self._prototype), self._prototype.device
        return xp.concat([xp.reshape(xp.asarray(part, device=device), (-1,)) for part in parts])


def _entries(tree: Mapping[Any, Any], path: Path = ()) -> Iterator[tuple[Path, Any]]:
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from _entries(value, (*path, key))
        else:
            yield (*path, key), value


def _label(name: str, path: Path) -> str:
    return name + "".join(f"[{key!r}]" for key in path)
