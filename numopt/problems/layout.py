"""Where named numbers and arrays stand in the one vector that solvers work on."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from numopt.backend import Array

Path = tuple[Any, ...]  # the keys that lead to an entry of a nested dict

MOST_LISTED = 12  # names in a message


class Leaf(NamedTuple):
    """One number or array of the dict, and its place in the vector."""

    path: Path
    shape: tuple[int, ...]
    place: slice

    @property
    def name(self) -> str:
        """The keys, joined by dots."""
        return ".".join(map(str, self.path)) or "p"

    @property
    def names(self) -> list[str]:
        """One for each number."""
        if not self.shape:
            return [self.name]
        return [f"{self.name}[{', '.join(map(str, index))}]" for index in np.ndindex(self.shape)]


class Layout:
    """The layout of a dict, which may be nested. A single leaf with no path is a bare vector."""

    def __init__(self, leaves: list[Leaf]) -> None:
        self.leaves = leaves

    @classmethod
    def of_numbers(cls, names: Iterable[str]) -> "Layout":
        """A number for each name."""
        return Layout([Leaf((name,), (), slice(i, i + 1)) for i, name in enumerate(names)])

    @cached_property
    def names(self) -> list[str]:
        """A name for each entry of the vector, such as "width" or "peaks.centre[2]"."""
        return [name for leaf in self.leaves for name in leaf.names]

    def unflatten(self, x: Array) -> Any:
        """The dict whose numbers are those of a vector."""
        return self.tree(
            [x[place].reshape(s) if s else x[place.start] for _, s, place in self.leaves]
        )

    def tree(self, values: list[Any]) -> Any:
        """The dict that has these values at its leaves."""
        if not self.leaves[0].path:
            return values[0]
        tree: dict[Any, Any] = {}
        for ((*parents, key), _, _), value in zip(self.leaves, values, strict=True):
            branch = tree
            for parent in parents:
                branch = branch.setdefault(parent, {})
            branch[key] = value
        return tree

    def places(self, name: Any) -> Array:
        """The indices of a parameter in the vector, in its shape.

        `name` is a key, a path as a tuple or with dots, one of `names`, or an index.
        """
        for leaf in self.leaves:
            if name in (leaf.name, leaf.path) or (name,) == leaf.path:
                return np.arange(leaf.place.start, leaf.place.stop).reshape(leaf.shape)
        if isinstance(name, bool | np.bool_):
            raise ValueError("parameters are chosen by name or by index, and not by True or False")
        if isinstance(name, Integral) and -len(self.names) <= int(name) < len(self.names):
            return np.array(int(name) % len(self.names))
        entries = [entry.replace(" ", "") for entry in self.names]
        if (entry := str(name).replace(" ", "")) in entries:
            return np.array(entries.index(entry))
        prefix = ".".join(map(str, name)) if isinstance(name, tuple) else name
        below = [i for i, entry in enumerate(self.names) if entry.startswith(f"{prefix}.")]
        if not below:
            known = listed([leaf.name for leaf in self.leaves])
            raise ValueError(f"{name!r} names no parameter; they are {known}")
        return np.array(below)

    def mask(self, names: Any) -> Array:
        """Which entries of the vector belong to one name, or to any of several."""
        if isinstance(names, Mapping):
            raise ValueError("fixed is a list of names, and their values come from p0")
        chosen = np.zeros(len(self.names), bool)
        for name in [names] if isinstance(names, str | Integral) else names:
            chosen[self.places(name)] = True
        return chosen


def listed(names: list[str]) -> str:
    """Names for a message, which stays short."""
    rest = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + rest
