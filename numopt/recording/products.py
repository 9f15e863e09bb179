"""Regrouping the products of the chain rule, so that scalars meet each other before any array.

The forward mode multiplies factors in the order of the user's operations. A derivative of a curve
is often a scalar times one or two arrays, and then this saves most passes over the points.
"""

from collections.abc import Collection
from functools import reduce
from operator import add, mul

from numopt.recording.graph import Node, broadcast, lift, whole


class Regrouper:
    """Rewrites derivatives. The nodes of `recorded` are the user's arithmetic, and stay."""

    def __init__(self, recorded: Collection[Node]) -> None:
        self._recorded = recorded
        self._done: dict[Node, Node] = {}

    def __call__(self, v: Node) -> Node:
        """A node with the same value."""
        if v not in self._done:
            self._done[v] = broadcast(self._regrouped(v), v.shape)
        return self._done[v]

    def _regrouped(self, v: Node) -> Node:
        if not self._is_open(v):
            return v
        if v.op == "scatter" and all(where == whole(v.shape) for where in v.params[1]):
            return reduce(add, map(self, v.args))
        if v.op in ("add", "subtract"):
            a, b = map(self, v.args)
            return a + b if v.op == "add" else a - b
        if not self._is_product(v):
            return v
        # In one fixed order, products that have factors in common also share some nodes.
        factors = sorted(self._factors(v), key=lambda a: (a.table is not None, -a.number))
        scalar = reduce(mul, [a for a in factors if not a.shape], lift(1.0))
        arrays = [a for a in factors if a.shape]
        return reduce(mul, arrays) * scalar if arrays else scalar

    def _factors(self, v: Node) -> list[Node]:
        if not (self._is_open(v) and self._is_product(v)):
            return [self(v)]
        first = self._factors(v.args[0])
        if v.op == "multiply":
            return first + self._factors(v.args[1])
        if v.op == "divide":
            return [*first, 1 / v.args[1]]
        return [*first, lift(-1.0)] if v.op == "negative" else first

    def _is_open(self, v: Node) -> bool:
        return bool(v.shape) and v.table is not None and v not in self._recorded

    @staticmethod
    def _is_product(v: Node) -> bool:
        is_by_scalar = v.op == "divide" and not v.args[1].shape
        return is_by_scalar or v.op in ("multiply", "negative", "broadcast")
