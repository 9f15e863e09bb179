"""What a recorded call holds in place of real values, and how to get at what is inside."""

import operator
from copy import copy
from typing import Any

import numpy as np

from numopt.recording.graph import Node, lift
from numopt.recording.primitives import Index
from numopt.recording.tape import Tape

PLAIN = frozenset([float, int, bool, str, np.float64, np.ndarray, slice, type(None)])


class Wrapper:
    """Something that stands for `_real`. Its own names are private, as all others pass through."""

    __slots__ = ("_real", "_tape")
    _real: Any
    _tape: Tape

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """With this, `isinstance` sends the function down the same path as a real call."""
        return self._real.__class__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return copy, (self._real,)


class Traced(Wrapper):
    """A number with its node, or an array with its `Memory`.

    An array that is a block of its memory knows `_where` it lies. Any other view keeps the node
    that it had at some `_version` of the memory.
    """

    __slots__ = ("_memory", "_node", "_version", "_where")

    def __init__(
        self, tape: Tape, real: Any, node: Any, memory: Any = None, where: Index | None = None
    ) -> None:
        self._tape = tape
        self._real = real
        self._node = node
        self._memory = memory
        self._where = where
        self._version = -1 if memory is None or node is None else memory.version


def varies(traced: Traced) -> bool:
    """Whether the value may depend on x, in a call that is still being recorded."""
    return traced._tape.open and (traced._memory is None or traced._memory.varies)


def node_of(traced: Traced) -> Node:
    memory = traced._memory
    if memory is None:
        return traced._node
    if traced._real is memory.array:
        return memory.contents()
    if traced._where is not None:
        return memory.read(traced._where)
    if traced._version != memory.version:
        traced._node, traced._version = memory.read_view(traced._real), memory.version
    return traced._node


def unwrap(value: Any, found: list[Traced]) -> Any:
    """`value` with the real things in place of wrappers. A container without any is not copied."""
    kind = type(value)
    if issubclass(kind, Traced):
        found.append(value)
        return value._real
    if kind is list or kind is tuple:
        items = [item if type(item) in PLAIN else unwrap(item, found) for item in value]
        return value if all(map(operator.is_, items, value)) else kind(items)
    if kind is dict:
        entries = {key: unwrap(item, found) for key, item in value.items()}
        return value if all(map(operator.is_, entries.values(), value.values())) else entries
    return unwrap(value._real, found) if issubclass(kind, Wrapper) else value


def traced_in(value: Any) -> list[Traced]:
    found: list[Traced] = []
    unwrap(value, found)
    return found


def symbolic(value: Any, tape: Tape) -> Any:
    """`value` with nodes in place of what depends on x, and real things in place of the rest."""
    kind = type(value)
    if issubclass(kind, Traced):
        return node_of(value) if value._tape is tape and varies(value) else value._real
    if kind is list or kind is tuple:
        return kind([symbolic(item, tape) for item in value])
    return symbolic(value._real, tape) if issubclass(kind, Wrapper) else value


def as_node(value: Any, tape: Tape) -> Node:
    return lift(symbolic(value, tape))


def escape(traced: Traced, how: str) -> Any:
    """The real value, for code that the recording cannot follow.

    Integers and Booleans are constant between their jumps, so for them a guard is enough.
    """
    if varies(traced) and (node := node_of(traced)).table is not None:
        if node.kind in "bi":
            traced._tape.guard(node, traced._real)
        else:
            traced._tape.fail(how)
    elif traced._memory is not None:
        traced._memory.private = False
    return traced._real


def plain_subscript(key: Any) -> Any:
    """A subscript as real values, with guards on those that depend on x."""
    if type(key) is int or type(key) is slice:
        return key
    found: list[Traced] = []
    key = unwrap(key, found)
    for traced in found:
        escape(traced, "this index")
    return key
