"""The Jacobian of a curve, all of whose rows come from one reverse sweep.

In a model such as a sum of peaks, each point is computed on its own from a few numbers that all
points share. If every point had its own copy of those, the gradient of the sum of all points would
hold each row of the Jacobian. So the sweep goes back as usual, but does not add up over the points
where it reaches a shared number. A forward sweep then gives the derivatives of those few numbers.
"""

from math import prod

import numpy as np

from numopt.recording import graph
from numopt.recording.graph import Node, constant, lift, real, reshape, sum_to
from numopt.recording.rules import PARTIALS, RULES, partial
from numopt.recording.sweeps import dependents, forward, total

Axes = dict[Node, int]  # for each array that has an axis of points: that axis, counted from the end

_SAME_SHAPE = "real", "imag", "conjugate"


class Rows:
    """The split of the graph of a vector y into arrays over its points, and shared numbers.

    Attributes
    ----------
    axes : dict of Node to int
    shared : list of Node
    is_separable : bool
        Whether the split exists. It does not if an operation mixes the points.
    """

    def __init__(self, y: Node, x: Node, nodes: list[Node]) -> None:
        self._y, self._x, self._nodes = y, x, nodes
        self._varying = {x, *nodes}
        self.axes: Axes = {y: -1}
        self.shared: list[Node] = []
        self.is_separable = y.size > 1 and y in nodes[-1:] and self._split()

    def transposed_jacobian(self) -> Node:
        """Jᵀ = (∂s/∂x)ᵀ (∂y/∂s)ᵀ, for the shared numbers s."""
        y, m = self._y, self._y.size
        passed: dict[Node, list[Node]] = {v: [] for v in self.axes}
        by_point: dict[Node, list[Node]] = {a: [] for a in self.shared}
        passed[y] = [graph.broadcast(lift(1.0), y.shape)]
        for v in reversed(self._nodes):
            if v not in self.axes:
                continue
            v_bar = total(passed[v])
            for i, a in self._arguments(v):
                is_shared = self._axis_of(v, i) is None
                term = (
                    self._unsummed(v, i, v_bar) if is_shared else RULES[v.op].reverse(v, i, v_bar)
                )
                (by_point if is_shared else passed)[a].append(term if a.kind == "c" else real(term))

        ends = np.cumsum([0, *(a.size for a in self.shared)]).tolist()
        places = list(map(range, ends[:-1], ends[1:]))
        pairs = list(zip(places, self.shared, strict=True))
        s = graph.scatter((ends[-1],), [((place,), graph.ravel(a)) for place, a in pairs])
        parts = [((place, range(m)), total(by_point[a])) for place, a in pairs]
        ds = forward(s, self._x, constant(np.eye(self._x.size)))
        return real(ds @ graph.scatter((ends[-1], m), parts))

    def behind_shared(self) -> list[Node]:
        """The nodes of the forward sweep."""
        return list({v: None for a in self.shared for v in dependents(a, self._x)})

    def _split(self) -> bool:
        shared: dict[Node, None] = {}
        for v in reversed(self._nodes):
            if v not in self.axes:
                continue
            if not self._keeps_points_apart(v):
                return False
            for i, a in self._arguments(v):
                axis = self._axis_of(v, i)
                if axis is None:
                    shared[a] = None
                elif a is self._x or self.axes.setdefault(a, axis) != axis:
                    return False
        self.shared = list(shared)
        return True

    def _arguments(self, v: Node) -> list[tuple[int, Node]]:
        return [(i, a) for i, a in enumerate(v.args) if a in self._varying]

    def _keeps_points_apart(self, v: Node) -> bool:
        if v.op == "reshape":
            return [n for n in v.shape if n != 1] == [n for n in v.args[0].shape if n != 1]
        if v.op == "matmul":
            return sorted(a.ndim for a in v.args) == [1, 2]
        return v.op in PARTIALS or v.op in ("broadcast", "sum", "transpose", *_SAME_SHAPE)

    def _axis_of(self, v: Node, i: int) -> int | None:
        """The axis of argument i that runs over the points, or None if they share it."""
        a, axis = v.args[i], self.axes[v]
        if v.op == "reshape":
            return next(k for k in range(-1, -a.ndim - 1, -1) if _follows(a, k, v, axis))
        if v.op == "matmul":
            return None if a.ndim == 1 else (-2, -1)[i]
        if v.op == "sum":
            return [k for k in range(-a.ndim, 0) if k not in v.params[0]][axis]
        if v.op == "transpose":
            return int(v.params[0][axis]) - a.ndim
        return axis if a.ndim >= -axis and a.shape[axis] != 1 else None

    def _unsummed(self, v: Node, i: int, bar: Node) -> Node:
        """What v passes to a shared argument, with a column for each point."""
        a, axis, m = v.args[i], self.axes[v], self._y.size
        if v.op == "matmul":
            return bar * (v.args[0].mT if i == 1 else v.args[1])
        term = graph.broadcast(bar if v.op == "broadcast" else bar * partial(v, i), v.shape)
        shape = [1] * (v.ndim - a.ndim) + list(a.shape)
        shape[axis] = m
        order = sorted(range(v.ndim), key=lambda k: k == v.ndim + axis)
        return reshape(graph.transpose(sum_to(term, tuple(shape)), order), (a.size, m))


def _follows(a: Node, k: int, v: Node, axis: int) -> bool:
    """Whether axis k of `a` becomes this axis of its reshaped form v."""
    return a.shape[k] == v.shape[axis] and prod(a.shape[k:]) == prod(v.shape[axis:])
