"""What every batch of problems can do: evaluate in blocks, and drop the finished."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

from numopt.backend import Array, free_bytes, is_numpy, namespace
from numopt.batch.model import Models
from numopt.batch.steps import Solver
from numopt.box import Box
from numopt.scale import Scale

BLOCK = 2**15  # numbers in each array that the user's function makes, so that they stay in cache


class Problems(ABC):
    """The problems `rows` of the user's data. `width` is the numbers that one takes to evaluate."""

    precision: float  # the rounding error of the user's function
    accuracy: float  # the error of x that the certificate aims for
    step: Solver
    initial_damping: float

    def __init__(self, rows: Array, x0: Array, box: Box | None, width: int) -> None:
        self.rows = rows
        self.start = self.typical = Scale.of_start(x0, box).start
        self.per_problem = ["rows", "start", "typical"]  # the attributes with a batch axis
        self._block, self._is_bounded = (
            max(1, (BLOCK if is_numpy(x0) else free_bytes(x0) // 2**9 // x0.shape[0]) // width),
            box is not None,
        )
        if box:
            self._lower, self._upper = box.lower + 0 * x0, box.upper + 0 * x0
            self.per_problem += ["_lower", "_upper"]

    @property
    def box(self) -> Box | None:
        return Box(self._lower, self._upper) if self._is_bounded else None

    @abstractmethod
    def value(self, x: Array) -> Array:
        """f at each x."""

    @abstractmethod
    def evaluate(self, x: Array) -> tuple[Array, Models]:
        """f and the model together, since nearly every trial is accepted."""

    @abstractmethod
    def expansion(self, x: Array) -> tuple[Array, Array]:
        """The gradient and the Hessian, at or near the point last evaluated."""

    def peek(self, x: Array) -> Array:
        return self.value(x)

    @property
    def scale(self) -> Scale:
        return Scale(self.start, self.typical)

    def subset(self, index: Array | slice) -> Self:
        """Some of the problems."""
        part = copy.copy(self)
        for name in self.per_problem:
            setattr(part, name, select(getattr(self, name), index))
        return part

    def in_blocks(self, work: Callable[[Self, Array], tuple[Array, ...]], x: Array) -> list[Array]:
        """The results of ``work(part, x_part)`` over all blocks, joined."""
        count = x.shape[1]
        if count <= self._block:
            return list(work(self, x))
        cuts = (slice(k, min(k + self._block, count)) for k in range(0, count, self._block))
        results = [work(self.subset(cut), x[:, cut]) for cut in cuts]
        return [namespace(x).concat(parts, axis=-1) for parts in zip(*results, strict=True)]


def select(array: Array, index: Array | slice) -> Array:
    """Some problems' part of an array."""
    if isinstance(index, slice):
        return array[..., index]
    return namespace(array).take(array, index, axis=-1)


def joined(parts: Sequence[Problems]) -> Problems:
    """Subsets of one batch, together again."""
    whole, xp = copy.copy(parts[0]), namespace(parts[0].rows)
    for name in whole.per_problem:
        setattr(whole, name, xp.concat([getattr(part, name) for part in parts], axis=-1))
    return whole
