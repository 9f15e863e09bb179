"""What is known at each point, for as long as anybody holds that point."""

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

from numopt.backend import Array

T = TypeVar("T")


class Memo(Generic[T]):
    """A cache whose keys are arrays themselves, and not their contents.

    No solver writes to a point once it is made, so identity is enough. An entry goes when its
    array does, so trial points cost no memory.
    """

    def __init__(self) -> None:
        self._entries: dict[int, tuple[object, T]] = {}

    def get(self, x: Array, compute: Callable[[Array], T]) -> T:
        """The entry for x, which is ``compute(x)`` the first time."""
        entry = self._entries.get(id(x))
        return entry[1] if entry else self.put(x, compute(x))

    def put(self, x: Array, value: T) -> T:
        """Store the entry for x, and return it. It must not refer to x, or neither is freed."""
        key, owner = id(x), weakref.ref(self)

        def forget(_: object) -> None:
            if memo := owner():
                memo._entries.pop(key, None)

        self._entries[key] = weakref.ref(x, forget), value
        return value

    def clear(self) -> None:
        """Forget every entry."""
        self._entries.clear()
