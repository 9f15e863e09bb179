"""Writes to arrays, in a graph whose nodes never change."""

from typing import Any

import numpy as np

from numopt.backend import Array
from numopt.recording import graph
from numopt.recording.graph import Node, lift
from numopt.recording.primitives import Index, as_slices


class Memory:
    """The contents of an array, which all its views share.

    Writes to separate places are gathered, and become one node when the whole array is read. So a
    loop that fills n entries takes time in proportion to n, and not to n².
    """

    __slots__ = ("_base", "_parts", "_written", "array", "private", "version")

    def __init__(self, array: Array, contents: Node | None, private: bool = True) -> None:
        self.array = array
        self.private = private  # whether every route to this memory is a stand-in
        self.version = 0
        self._base = contents  # None for as long as nothing in it depends on the variables
        self._parts: dict[Index, Node] = {}
        self._written: Array = None

    @property
    def varies(self) -> bool:
        return self._base is not None

    def contents(self) -> Node:
        if self._base is None:
            return lift(self.array)
        if self._parts:
            parts = list(self._parts.items())
            if not self._written.all():
                rest = graph.apply("where", self._written, 0.0, self._base)
                parts.insert(0, (graph.whole(rest.shape), rest))
            self._base = graph.as_kind(
                graph.scatter(self.array.shape, parts), self.array.dtype.kind
            )
            self._parts, self._written = {}, None
        return self._base

    def read(self, where: Index) -> Node:
        if where in self._parts:
            return graph.broadcast(self._parts[where], graph.shape_of(where))
        if self._base is not None and self._parts and not self._written[as_slices(where)].any():
            return graph.index(self._base, where)
        return graph.index(self.contents(), where)

    def read_view(self, view: Array) -> Node:
        return graph.gather(graph.ravel(self.contents()), lift(self._positions(view)))

    def write_block(self, where: Index, value: Node) -> None:
        """Note `array[where] = value`, before it is done to the array itself."""
        value = _fitted(graph.as_kind(value, self.array.dtype.kind), len(graph.shape_of(where)))
        self.version += 1
        if where == graph.whole(self.array.shape):
            self._base = graph.broadcast(value, self.array.shape)
            self._parts, self._written = {}, None
            return
        slices = as_slices(where)
        overlaps = self._parts and where not in self._parts and self._written[slices].any()
        if self._base is None or overlaps:
            self._base = self.contents()
        if self._written is None:
            self._written = np.zeros(self.array.shape, bool)
        self._written[slices] = True
        self._parts[where] = value

    def write(self, view: Array, key: Any, value: Node) -> None:
        """Note `view[key] = value`, for any view and any subscript."""
        shape, positions = self.array.shape, self._positions(view)[key]
        if not np.ndim(positions):
            self.write_block(tuple(map(int, np.unravel_index(positions, shape))), value)
        elif positions.size:
            # The same write, done with the numbers of the entries, shows which ends up where.
            sources = np.full(self.array.size, -1)
            sources[positions] = graph.positions_in(value.shape)
            sources = sources.reshape(shape)
            new = graph.gather(graph.ravel(value), lift(np.maximum(sources, 0)))
            merged = graph.apply("where", sources >= 0, new, self.contents())
            self.write_block(graph.whole(shape), merged)

    def _positions(self, view: Array) -> Array:
        """Where each entry of a view lies in the flattened array."""
        array = self.array
        if view is array:
            return graph.positions_in(array.shape)
        if view.dtype != array.dtype:
            raise TypeError("the view has another type than its array")
        own, wanted = _addresses(array).ravel(), _addresses(view)
        order = np.argsort(own, kind="stable")
        return order[np.searchsorted(own[order], wanted)]


def _addresses(a: Array) -> Array:
    offsets = zip(np.indices(a.shape, sparse=True), a.strides, strict=True)
    return np.asarray(a.ctypes.data + sum(i * stride for i, stride in offsets))


def _fitted(value: Node, ndim: int) -> Node:
    """Without the leading axes of length 1 that NumPy lets an assigned value have."""
    return graph.reshape(value, value.shape[max(value.ndim - ndim, 0) :])
