"""What every batch of problems can do: evaluate in blocks, and drop the finished."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Self

from numopt.backend import Array, free_bytes, is_numpy, namespace
from numopt.batch.model import Models
from numopt.batch.steps import Solver
from numopt.box import Box
from numopt.recording.kernel import Kernel
from numopt.scale import Scale

BLOCK = 2**15  # numbers in each array that the user's function makes, so that they stay in cache
MOST_FUSED = 8  # variables, since a kernel writes out each operation of a factorization


class Problems(ABC):
    """The problems `rows` of the user's data. `width` is the numbers that one takes to evaluate."""

    precision: float  # the rounding error of the user's function
    error = 0.0  # the relative error of its gradient, if that comes from differences
    accuracy: float  # the error of x that the certificate aims for
    _lower: Array
    _upper: Array
    step: Solver
    initial_damping: float
    doubts_sizes = False  # whether a start far too large may be why the certificate was refused
    kernels: list[Kernel] | None = None  # for f, and for its derivatives
    kernel_data: Sequence[Array] = ()
    is_fused = False  # whether the loop runs in kernels too; see `fusion`
    settled = 0.0  # a gain below this share of f is not pursued at a minimum that is not regular

    def __init__(self, rows: Array, x0: Array, box: Box | None, width: int) -> None:
        self.rows = rows
        self.start = self.typical = Scale.of_start(x0, box).start
        self.trials = namespace(x0).zeros_like(x0[0, :])  # the points that each has tried
        self.per_problem = ["rows", "start", "typical", "trials"]  # those with a batch axis
        numbers = BLOCK if is_numpy(x0) else free_bytes(x0) // 2**9 // x0.shape[0]
        self._block, self._is_bounded = max(1, numbers // width), box is not None
        if box:
            # On the host, bounds that all problems share keep their one column.
            for name, end in ("_lower", box.lower), ("_upper", box.upper):
                is_shared = is_numpy(x0) and end.shape[1] == 1
                setattr(self, name, end if is_shared else end + namespace(x0).zeros_like(x0))
                self.per_problem += [] if is_shared else [name]

    def use_kernels(self, kernels: list[Kernel], data: Sequence[Array]) -> None:
        self.kernels, self.kernel_data = kernels, Kernel.prepared(data)
        self.is_fused = not is_numpy(self.rows) and self.start.shape[0] <= MOST_FUSED

    def run_kernel(self, order: int, x: Array) -> list[Array]:
        assert self.kernels
        return self.kernels[order](self.rows, [x], self.kernel_data)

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

    def own_step(self, x: Array, free: Array) -> tuple[Array, Array] | None:
        """A step that is more accurate than the Hessian allows, and whether it is unique."""
        return None

    def has_vanished(self, f: Array) -> Array:
        """Whether f is known to be as low as it can be."""
        return f < f

    def is_hopeless(self, f_earlier: Array, f: Array, models: Models) -> Array:
        """Whether to give up, when some trials have brought f down from `f_earlier`."""
        return f < f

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

    def in_blocks(self, work: Callable[..., tuple[Array, ...]], *arrays: Array) -> list[Array]:
        """The results of ``work(part, *its_arrays)`` over all blocks, joined."""
        count = self.rows.shape[0]
        if count <= self._block:
            return list(work(self, *arrays))
        cuts = (slice(k, min(k + self._block, count)) for k in range(0, count, self._block))
        results = [work(self.subset(cut), *(a[:, cut] for a in arrays)) for cut in cuts]
        return [namespace(parts[0]).concat(parts, axis=-1) for parts in zip(*results, strict=True)]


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
