"""The recording of a curve's model, and the kernels that fit it."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from numopt.backend import Array, any_of, copy, inner, is_array, namespace
from numopt.batch import counts
from numopt.batch.recorded import RowFunction, in_either_form, kernels_if_repaid, symmetric
from numopt.fitting.poisson import deviance_residuals
from numopt.recording import NotRecordable, graph
from numopt.recording.batched import Batched
from numopt.recording.graph import Node, ancestors, lift
from numopt.recording.kernel import Kernel, fingerprint
from numopt.recording.recorder import trace_call
from numopt.recording.sweeps import reverse


class RecordedModel(RowFunction):
    """``f(xdata, *p)`` as a function of p, and of xdata if each fit has its own."""

    kernels: list[Kernel] | None = None  # for the cost; with g and JᵀJ; and for g and the Hessian

    @cached_property
    def _columns(self) -> list[Node]:
        return self.partials(self.y)

    @cached_property
    def _linearised(self) -> Batched:
        return self.program([self.y, *self._columns], is_stacked=True)

    def linearised(self, p: Array, data: Sequence[Array]) -> Array:
        """The model and then each column of its Jacobian, as a new array (n + 1, b, m)."""
        stack = self.run(self._linearised, p, data)[0]
        if math.isnan(inner(flat := namespace(p).reshape(stack, (-1,)), flat)):
            stack = self.run(self._linearised, p, data, careful=True)[0]
        return stack

    @cached_property
    def _pullback(self) -> Batched:
        w = self._inputs[1]
        return Batched([self.x, w, *self.data], [reverse(self.y, self.x, w)], self.recorded)

    def pulled_back(self, p: Array, w: Array, data: Sequence[Array]) -> Array:
        """Jᵀw as (n, b), by a reverse sweep that forms no J."""
        xp, g = namespace(p), self.run(self._pullback, p, [w, *data])[0]
        if any_of(xp.isnan(g)):
            g = self.run(self._pullback, p, [w, *data], careful=True)[0]
        return g.T

    def fuse(self, p: Array, count: int, is_weighted: bool, is_poisson: bool) -> None:
        """Make the kernels, if `count` fits repay them. They read y, the weights, and then x."""

        def make() -> list[Kernel]:
            return [self._kernel(is_weighted, is_poisson, order) for order in range(3)]

        nodes, products = ancestors([self.y, *self._columns]), math.comb(p.shape[0] + 2, 2)
        entries = count * (sum(v.size for v in nodes) + products * self.y.size)
        key = "fit", fingerprint([self.y]), is_weighted, is_poisson, len(self.data)
        self.kernels = kernels_if_repaid(make, key, len(nodes) + products, entries, p)

    @cached_property
    def _inputs(self) -> list[Node]:
        return [graph.variable(name, self.y.shape, self.x) for name in ("y", "w")]

    def _kernel(self, is_weighted: bool, is_poisson: bool, order: int) -> Kernel:
        y, w = self._inputs
        weight = (w > 0 if is_poisson else w) if is_weighted else lift(1.0)
        J = [column * weight for column in self._columns]
        second = [self.partials(J[i], i) for i in range(len(J))] if order == 2 else []
        if is_poisson:
            weighted = self.y * weight
            r = _applied(deviance_residuals, weighted, y)
            slope = _applied(counts.slope, weighted, y)
            curvature = _applied(counts.information, weighted)
            curvature = _applied(counts.curvature, weighted, y) if second else curvature
        else:
            weighted = r = slope = (self.y - y) * weight
            curvature = lift(1.0)

        def matrix_entry(i: int, j: int) -> Node:
            term = (curvature * J[i]) * J[j]
            is_curved = second and not graph.is_zero(second[i][j - i])
            return _sum(term + slope * second[i][j - i] if is_curved else term)

        outputs = [_sum(r * r) * 0.5] if order < 2 else []
        if order:
            outputs.append(lift([_sum(slope * column) for column in J]))
            n = len(J)
            outputs.append(symmetric([[matrix_entry(i, j) for j in range(i, n)] for i in range(n)]))
        # A weight of zero hides the model, even where that is NaN.
        careful = ancestors([weighted, *J, *(entry for row in second for entry in row)])
        data = [y, *[w] * is_weighted, *self.data]
        return Kernel([self.x], data, outputs, set(careful) - self.recorded)


def record_model(
    f: Callable[..., Any], p: Array, own_x: Sequence[Array], shared_x: Any, m: int
) -> RecordedModel:
    """The model as written for one fit or, failing that, as written for a batch."""

    def for_one(p: Array, x: Any) -> Any:
        return f(copy(x) if isinstance(x, np.ndarray) else x, *p)

    def for_batch(p: Array, x: Any) -> Any:
        x = x[..., None, :] if own_x else x
        return f(copy(x) if isinstance(x, np.ndarray) else x, *p[:, None, None])

    def shaped(y: Node) -> Node:
        if y.size not in (1, m):
            raise NotRecordable(f"the model returns {y.size} numbers for one fit, not {m}")
        return graph.broadcast(graph.ravel(y), (m,))

    shared = () if own_x else (shared_x,)
    return in_either_form(lambda f: RecordedModel(f, p, own_x, shared, shaped), for_one, for_batch)


def row_by_row(f: Callable[..., Any], x_axis: int | None) -> Callable[..., Array]:
    """A model for a batch, which calls one that is written for one fit."""

    def model(x: Any, *p: Array) -> Array:
        def row(k: int) -> Array:
            own = x if x_axis is None else x[..., k, :]
            return np.ravel(f(copy(own) if is_array(own) else own, *(a[k, 0] for a in p)))

        return np.stack(np.broadcast_arrays(*map(row, range(p[0].shape[0]))))

    return model


def _applied(function: Callable[..., Array], *nodes: Node) -> Node:
    return trace_call(function, nodes, [np.ones(v.shape) for v in nodes]).y


def _sum(v: Node) -> Node:
    return graph.reduce("sum", v, [0])
