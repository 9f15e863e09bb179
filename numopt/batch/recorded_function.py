"""The recording of a function to minimise, with its gradient and Hessian."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from numopt.backend import Array, any_of, copy, namespace
from numopt.batch.recorded import RowFunction, in_either_form, kernels_if_repaid
from numopt.recording import NotRecordable, graph
from numopt.recording.batched import Batched
from numopt.recording.graph import Node, ancestors, lift
from numopt.recording.kernel import Kernel, fingerprint
from numopt.recording.sweeps import forward, reverse


class RecordedFunction(RowFunction):
    """``fun(x, *args, *batch_args)`` as a function of x and of one problem's `batch_args`."""

    kernels: list[Kernel] | None = None  # for f; and for f, g and the Hessian

    @cached_property
    def _gradient(self) -> Node:
        return reverse(self.y, self.x, lift(1.0))

    @cached_property
    def _outputs(self) -> list[Node]:
        hessian = forward(self._gradient, self.x, graph.constant(np.eye(self.x.size)))
        return [self.y, self._gradient, hessian]

    @cached_property
    def _gradient_program(self) -> Batched:
        return self.program([self._gradient])

    @cached_property
    def _derivatives(self) -> Batched:
        return self.program(self._outputs)

    @property
    def width(self) -> int:
        """The entries of the largest array that one problem needs."""
        return self._derivatives.largest

    def derivatives(self, x: Array, data: Sequence[Array]) -> list[Array]:
        """f, g and the Hessian, with the batch last."""
        xp, results = namespace(x), self.run(self._derivatives, x, data)
        if any_of(xp.isnan(results[-1])) or any_of(xp.isnan(results[-2])):
            results = self.run(self._derivatives, x, data, careful=True)
        shapes = ((x.shape[1], *v.shape) for v in self._outputs)
        whole = map(xp.broadcast_to, results, shapes)
        return [xp.astype(xp.moveaxis(a, 0, -1), x.dtype) for a in whole]

    def alone(self, data: Sequence[Array]) -> tuple[Callable[[Array], Array], ...]:
        """f and its gradient for the one problem that has these data."""

        def gradient(x: Array) -> Array:
            g = self.run(self._gradient_program, x[:, None], data, careful=True)[0]
            return copy(namespace(x).reshape(g, x.shape))

        return lambda x: self.value(x[:, None], data)[0], gradient

    def fuse(self, x: Array, count: int) -> None:
        """Make the kernels, if `count` problems repay them."""

        def make() -> list[Kernel]:
            careful = set(ancestors(self._outputs)) - self.recorded
            return [Kernel([self.x], self.data, y, careful) for y in ([self.y], self._outputs)]

        nodes, key = ancestors(self._outputs), ("minimum", fingerprint([self.y]), len(self.data))
        # A kernel has its own code for each entry of the Hessian.
        operations = len(nodes) * x.shape[0] * (x.shape[0] + 1) // 2
        self.kernels = kernels_if_repaid(
            make, key, operations, count * sum(v.size for v in nodes), x
        )


def record_function(
    fun: Callable[..., Any], x: Array, args: tuple[Any, ...], batch_args: Sequence[Array]
) -> RecordedFunction:
    """The function as written for one problem or, failing that, as written for a batch."""
    own = len(batch_args)

    def for_one(x: Array, *rest: Any) -> Any:
        return fun(x, *rest[own:], *(a[()] for a in rest[:own]))

    def for_batch(x: Array, *rest: Any) -> Any:
        return fun(x[None], *rest[own:], *(a[None] for a in rest[:own]))

    def shaped(y: Node) -> Node:
        if y.size != 1:
            raise NotRecordable(f"fun returns {y.size} numbers for one problem")
        return graph.reshape(y, ())

    return in_either_form(
        lambda f: RecordedFunction(f, x, batch_args, args, shaped), for_one, for_batch
    )


def row_by_row(fun: Callable[..., Any], shared: int) -> Callable[..., Array]:
    """A function for a batch, which calls one for one problem. It has `shared` common arguments."""

    def batched(x: Array, *rest: Any) -> Array:
        rows = zip(x, *rest[shared:], strict=True)
        return np.array([np.reshape(fun(own, *rest[:shared], *more), ()) for own, *more in rows])

    return batched
