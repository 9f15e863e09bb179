"""The recording of one problem, evaluated for many at once.

Every value gets a new first axis, which no operation sees. So a sum in the user's function stays a
sum within one problem, and rows cannot mix.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from numopt.backend import Array
from numopt.recording import primitives
from numopt.recording.graph import Node, ancestors, shape_of
from numopt.recording.primitives import Shape, as_slices, function_of
from numopt.recording.program import VIEWS

_CAREFUL = {"multiply": primitives.times, "divide": primitives.over}


class _Instruction(NamedTuple):
    node: Node
    run: Callable[..., Array]
    careful: Callable[..., Array] | None
    slot: int | None  # where it writes, among the scratch arrays of its shape
    expired: list[Node]  # the arguments that nothing reads afterwards


class Batched:
    """A function of the `inputs`, each with a row for every problem, that returns the `outputs`.

    The nodes of `recorded` are the user's own arithmetic. In the others, which are derivatives,
    zero times anything is zero; see `evaluation`. If `is_stacked`, the outputs have one shape and
    are returned as one array.
    """

    def __init__(
        self,
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        recorded: Collection[Node],
        is_stacked: bool = False,
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        nodes = [v for v in ancestors(outputs) if v.op != "input"]
        self.largest = max(v.size for v in [*nodes, *outputs])
        uses = Counter([a for v in nodes for a in v.args] + list(outputs))
        viewed = {v.args[0] for v in nodes if v.op in VIEWS or v.op in ("broadcast", "as_float")}
        # Fresh memory costs more than the arithmetic in it, so results reuse a few scratch arrays.
        self._slots: Counter[Shape] = Counter()
        self._is_stacked, slots = is_stacked, {}
        if is_stacked:
            self._slots[outputs[0].shape] = len(outputs)
            slots = {v: i for i, v in enumerate(outputs) if _has_slot(v)}
        self._unplaced = [i for i, v in enumerate(outputs) if slots.get(v) != i]
        vacant: dict[Shape, list[int]] = defaultdict(list)
        self._program = []
        for v in nodes:
            expired = []
            for a in v.args:
                uses[a] -= 1
                if not uses[a] and a.table is not None:
                    expired.append(a)
                    if a in slots and a not in viewed:
                        vacant[a.shape].append(slots[a])
            if _has_slot(v) and v not in slots:
                if not vacant[v.shape]:
                    vacant[v.shape].append(self._slots[v.shape])
                    self._slots[v.shape] += 1
                slots[v] = vacant[v.shape].pop()
            is_careful = v.op in _CAREFUL and v not in recorded
            careful = _elementwise(_CAREFUL[v.op], v) if is_careful else None
            self._program.append(_Instruction(v, _batched(v), careful, slots.get(v), expired))

    def __call__(self, *arrays: Array, careful: bool = False) -> list[Array]:
        """The outputs, which may share memory. One that no input affects has no first axis."""
        values, count = dict(zip(self._inputs, arrays, strict=True)), len(arrays[0])
        scratch = {shape: np.empty((k, count, *shape)) for shape, k in self._slots.items()}
        for v, run, run_carefully, slot, expired in self._program:
            args = [a.value if a.table is None else values[a] for a in v.args]
            if careful and run_carefully:
                values[v] = run_carefully(*args)
            else:
                values[v] = run(*args) if slot is None else run(*args, scratch[v.shape][slot])
            for a in expired:
                del values[a]
        results = [v.value if v.table is None else values[v] for v in self._outputs]
        if not self._is_stacked:
            return results
        stack = scratch[self._outputs[0].shape][: len(results)]
        for i in range(len(results)) if careful else self._unplaced:
            stack[i] = results[i]
        return [stack]


def _has_slot(v: Node) -> bool:
    """Whether the node is an array that a ufunc can write to a given place."""
    if v.table is None or not v.shape or v.kind != "f" or v.op in primitives.STRUCTURED:
        return False
    return v.op not in ("input", "maximum", "minimum") and isinstance(function_of(v.op), np.ufunc)


def _batched(v: Node) -> Callable[..., Array]:
    """The operation of a node, on arguments that have the first axis unless they are constants."""
    op, params, first = v.op, v.params, v.args[0]
    if op == "power" and v.args[1].literal in ("2", "2.0"):
        return lambda a, _, *out: np.multiply(a, a, *out)
    if op not in primitives.STRUCTURED:
        return _elementwise(function_of(op), v)
    if op == "reshape":
        return lambda a: a.reshape(len(a), *v.shape)
    if op == "broadcast":
        return lambda a: np.broadcast_to(_aligned(a, first, v.ndim), (len(a), *v.shape))
    if op == "transpose":
        return lambda a: a.transpose(0, *(axis + 1 for axis in params[0]))
    if op == "index":
        key = (slice(None), *as_slices(params[0]))
        return lambda a: a[key]
    if op == "scatter":
        return partial(_scatter, v)
    if op == "matmul":
        return partial(_matmul, v)
    if op == "solve":
        return _elementwise(np.linalg.solve, v)
    if op == "gather" and first.table is None and first.ndim == 1:
        return lambda table, positions: table.take(positions, mode="wrap")
    if op == "discrete" or (op in ("gather", "scatter_add") and v.args[1].table is not None):
        return partial(_row_by_row, v)
    return lambda *args: function_of(op)(*args, *params)  # These count axes from the end.


def _alignment(node: Node, ndim: int) -> tuple[slice | None, ...]:
    """The subscript after which broadcasting against `ndim` axes leaves the batch in front."""
    is_aligned = node.table is None or node.ndim >= ndim
    return () if is_aligned else (slice(None), *(None,) * (ndim - node.ndim))


def _aligned(value: Array, node: Node, ndim: int) -> Array:
    return value[key] if (key := _alignment(node, ndim)) else value


def _elementwise(function: Callable[..., Array], v: Node) -> Callable[..., Array]:
    if all(a.table is None or a.ndim == v.ndim for a in v.args):
        return function
    keys = [_alignment(a, v.ndim) for a in v.args] + [()]  # The last is for a ufunc's `out`.
    return lambda *values: function(*[a[k] if k else a for a, k in zip(values, keys, strict=False)])


def _count(v: Node, values: Sequence[Array]) -> int:
    return next(len(value) for a, value in zip(v.args, values, strict=True) if a.table is not None)


def _scatter(v: Node, *parts: Array) -> Array:
    out = np.zeros((_count(v, parts), *v.shape), complex if v.kind == "c" else float)
    for where, node, part in zip(v.params[1], v.args, parts, strict=True):
        out[(slice(None), *as_slices(where))] += _aligned(part, node, len(shape_of(where)))
    return out


def _matmul(v: Node, a: Array, b: Array) -> Array:
    """A vector is taken as a matrix of one row or one column."""
    left, right = v.args
    if right.table is None and right.ndim <= 2:
        return a @ b
    if left.table is None and left.ndim <= 2 and right.ndim == 1:
        return b @ a.T
    ndim = max(left.ndim, right.ndim, 2)

    def stacked(value: Array, node: Node, shape: Shape) -> Array:
        return value.reshape(-1 if node.table else 1, *(1,) * (ndim - len(shape)), *shape)

    columns = right.shape if right.ndim > 1 else (right.size, 1)
    return (stacked(a, left, left.shape) @ stacked(b, right, columns)).reshape(-1, *v.shape)


def _row_by_row(v: Node, *values: Any) -> Array:
    def row(k: int) -> Array:
        args = [x if a.table is None else x[k] for a, x in zip(v.args, values, strict=True)]
        return primitives.compute(v.op, args, v.params)

    return np.array([row(k) for k in range(_count(v, values))]).reshape(-1, *v.shape)
