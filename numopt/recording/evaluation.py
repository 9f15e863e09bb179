"""Running the programs of one recording, without NaN from a branch that was not taken.

In `np.where(x > 0, np.sqrt(x), 0)` at a negative x, the chain rule multiplies a zero by the NaN
of the unused root. A norm at zero multiplies a zero by infinity. The derivative is zero in both
cases, but a product in which zero wins is several times slower. So each program runs with ordinary
arithmetic, and its careful twin takes over from the first NaN on. They agree on all else.
"""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from numopt.backend import Array, copy, is_numpy
from numopt.recording.graph import Node, ancestors
from numopt.recording.program import Guard, Source


class Trace(NamedTuple):
    """The result y of one call at x, and the guards on the path that the call took."""

    x: Node
    y: Node
    guards: dict[Node, Guard]


class Program:
    """A function of the inputs, compiled on first use. Its last output is a derivative."""

    def __init__(
        self,
        trace: Trace,
        name: str,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        direction: Node | None = None,
    ) -> None:
        self._trace = trace
        self._arguments = (name, inputs, outputs, trace.guards, direction)
        self._several = len(outputs) > 1
        self._met_nan = False

    @cached_property
    def source(self) -> Source:
        return Source(*self._arguments)

    @cached_property
    def plain(self) -> Callable[..., Any]:
        return _compiled(self.source)

    @cached_property
    def careful(self) -> Callable[..., Any]:
        recorded = frozenset(ancestors([self._trace.y, *self._trace.guards]))
        return _compiled(Source(*self._arguments, recorded))

    def __call__(self, *inputs: Array) -> Any:
        if not self._met_nan:
            results = self.plain(*inputs)
            if not _has_nan(results[-1] if self._several else results):
                return results
        results = self.careful(*inputs)
        # A NaN that remains comes from the point, so the next point may not need the twin.
        self._met_nan = not _has_nan(results[-1] if self._several else results)
        return results

    def at(self, *inputs: Array) -> Callable[[Array], Any]:
        """For a program with a direction: the function of the direction at these inputs."""
        inputs = tuple(map(copy, inputs))  # The function outlives this call.
        careful = self._met_nan
        run = (self.careful if careful else self.plain)(*inputs)

        @np.errstate(all="ignore")
        def product(direction: Array) -> Any:
            nonlocal run, careful
            results = run(direction)
            if not careful and _has_nan(results[-1] if self._several else results):
                run, careful = self.careful(*inputs), True
                results = run(direction)
                self._met_nan = not _has_nan(results[-1] if self._several else results)
            return results

        return product


def _compiled(source: Source) -> Callable[..., Any]:
    """The function, compiled for the library of its first input when that is first met."""
    compile_for = cache(source.compile)

    @np.errstate(all="ignore")
    def run(*inputs: Array) -> Any:
        return compile_for(not is_numpy(inputs[0]))(*inputs)

    return run


def _has_nan(a: Array) -> bool:
    square = np.vdot(a, a)  # This is the quickest test, and needs no array of its own.
    return bool(square != square)
