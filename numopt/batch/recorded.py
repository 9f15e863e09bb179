"""The user's function for one problem, recorded once and evaluated for a whole batch."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from numopt.backend import Array, as_array, compiled, copy, is_numpy, like, to_numpy
from numopt.recording import NotRecordable, graph
from numopt.recording.batched import Batched
from numopt.recording.graph import Node, ancestors
from numopt.recording.kernel import Kernel
from numopt.recording.pointwise import NotFusable
from numopt.recording.products import Regrouper
from numopt.recording.recorder import AGREEMENT, trace_call
from numopt.recording.sweeps import forward

# Compiling takes as long as NumPy does to compute this many entries of derivatives at each trial:
# once to start, and again for each operation.
ENTRIES_TO_START, ENTRIES_PER_OPERATION = 6 * 10**7, 10**6

_kept: dict[Hashable, list[Kernel]] = {}  # by what they compute


class Branching(NotRecordable):
    """The function works on one problem, but each problem may take another path through it."""


class RowFunction:
    """``function(x, *data, *shared)`` for one problem, in which `data` are that problem's own.

    In every method x has the shape (n, b), and each array of `data` has b rows. The first problem
    of those given here is recorded. `shaped` makes the result's node what the caller needs.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        x: Array,
        data: Sequence[Array],
        shared: tuple[Any, ...],
        shaped: Callable[[Node], Node],
    ) -> None:
        self._function, self._shared = function, shared
        self.x = graph.variable("x", (x.shape[0],))
        self.data = [graph.variable(f"d{i}", a.shape[1:], self.x) for i, a in enumerate(data)]
        if any(a.dtype.kind not in "biuf" for a in data):
            raise NotRecordable("cannot record a function of data that are not real numbers")
        values = [np.array(to_numpy(a), float) for a in (x[:, 0], *(a[0, ...] for a in data))]
        trace = trace_call(function, [self.x, *self.data], values, shared, not is_numpy(x))
        self.y = shaped(trace.y)
        if trace.guards:
            place = next(iter(trace.guards.values())).place
            raise Branching(f"cannot record for a batch the branch at {place}")
        self.recorded = frozenset(ancestors([self.y]))
        self._regrouped = Regrouper(self.recorded)
        self._value = self.program([self.y])

    @cached_property
    def directions(self) -> list[Node]:
        return [graph.constant(e) for e in np.eye(self.x.size)]

    def partials(self, y: Node, first: int = 0) -> list[Node]:
        """∂y/∂xᵢ, for each i from `first` on."""
        return [self._regrouped(forward(y, self.x, e)) for e in self.directions[first:]]

    def program(self, outputs: Sequence[Node], is_stacked: bool = False) -> Batched:
        return Batched([self.x, *self.data], outputs, self.recorded, is_stacked)

    def value(self, x: Array, data: Sequence[Array]) -> Array:
        return self.run(self._value, x, data)[0]

    def run(
        self, program: Batched, x: Array, data: Sequence[Array], careful: bool = False
    ) -> list[Array]:
        """The outputs, each with the batch first or with no batch axis."""
        inputs = (np.ascontiguousarray(to_numpy(a), float) for a in (x.T, *data))
        outputs = program(*inputs, careful=careful)
        return outputs if is_numpy(x) else [like(a, x) for a in outputs]

    def check(self, x: Array, data: Sequence[Array]) -> None:
        """Call the user's function with real arrays for each problem. It must agree."""
        recorded = to_numpy(self.value(x, data))
        for k, mine in enumerate(recorded):
            own = [copy(a[k, ...]) for a in data]
            try:
                true = to_numpy(as_array(self._function(copy(x[:, k]), *own, *self._shared)))
            except (ArithmeticError, ValueError):
                true = np.array(np.nan)
            true, mine = true.ravel().astype(float), mine.ravel()
            size = np.max(abs(true), where=np.isfinite(true), initial=0.0)
            agrees = (abs(true - mine) <= AGREEMENT * size) | (true == mine)
            if not (agrees | ~(np.isfinite(true) | np.isfinite(mine))).all():
                raise NotRecordable("the function gives other values than its recording")


def kernels_if_repaid(
    make: Callable[[], list[Kernel]], key: Hashable, nodes: int, entries: int, x: Array
) -> list[Kernel] | None:
    """The kernels that an earlier call made for this key, or new ones if they repay compiling.

    One trial of the whole batch computes this many `entries` of that many `nodes`. On a GPU a
    kernel always repays, since it saves launches.
    """
    key, is_repaid = (key, is_numpy(x)), entries >= ENTRIES_TO_START + ENTRIES_PER_OPERATION * nodes
    kernels = _kept.get(key)
    if kernels is None and (is_repaid or not is_numpy(x)):
        with suppress(NotFusable, RecursionError):
            kernels = _kept[key] = make()
        if len(_kept) > compiled.MOST_KEPT:
            _kept.pop(next(iter(_kept)), None)
    return kernels


def symmetric(upper: Sequence[Sequence[Node]]) -> Node:
    """The matrix whose row i has these entries from the diagonal on."""
    n = len(upper)
    return graph.lift([[upper[min(i, j)][abs(i - j)] for j in range(n)] for i in range(n)])


Recorded = TypeVar("Recorded", bound=RowFunction)


def in_either_form(
    record: Callable[[Callable[..., Any]], Recorded],
    for_one: Callable[..., Any],
    for_batch: Callable[..., Any],
) -> Recorded:
    """The recording of a function written for one problem, or else for a batch of one."""
    try:
        return record(for_one)
    except Branching:
        raise
    except NotRecordable as refusal:
        try:
            return record(for_batch)
        except NotRecordable:
            raise refusal from None
