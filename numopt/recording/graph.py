"""The computational graph (Nocedal & Wright, 2nd ed., section 8.2), with arrays for nodes.

Nodes never change. Building one that exists returns the existing one, and an operation on
constants is done at once, so a graph holds each distinct computation on the variables once.
"""

from collections.abc import Iterable, Sequence
from itertools import count
from math import prod
from operator import attrgetter
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import scipy.sparse

from numopt.backend import Array
from numopt.recording.primitives import Index, Shape, as_slices, compute

KINDS = "bifc"  # Boolean, integer, real and complex, each of which can hold those before it
TESTS = frozenset(
    ["less", "less_equal", "greater", "greater_equal", "equal", "not_equal"]
    + ["isnan", "isinf", "isfinite", "signbit"]
    + ["logical_and", "logical_or", "logical_xor", "logical_not"]
)
_RESULT_KIND = dict.fromkeys(TESTS, "b") | {"real": "f", "imag": "f", "as_int": "i", "wofz": "c"}
_KEEP_INTEGERS = frozenset(
    ["add", "subtract", "multiply", "negative", "absolute", "power", "maximum", "minimum", "sign"]
    + ["where", "remainder", "floor_divide", "bitwise_and", "bitwise_or", "bitwise_xor", "invert"]
)
_PYTHON_KINDS = {bool: "b", int: "i", float: "f", complex: "c"}
_numbers = count()
_arrays: WeakValueDictionary[Any, "Node"] = WeakValueDictionary()

Table = dict[Any, "Node"]


class Node:
    """The result of `op(*args, *params)`. A constant has a `value`, any other node a `table`."""

    __slots__ = (
        "__weakref__",
        "args",
        "kind",
        "literal",
        "number",
        "op",
        "params",
        "shape",
        "table",
        "value",
    )
    __array_ufunc__ = None  # so that `array * node` comes to `__rmul__`

    def __init__(
        self,
        op: str,
        args: tuple["Node", ...],
        params: tuple[Any, ...],
        shape: Shape,
        kind: str,
        table: Table | None = None,
        value: Any = None,
    ) -> None:
        self.op = op
        self.args = args
        self.params = params
        self.shape = shape
        self.kind = kind
        self.table = table  # all nodes of the graph, by what they compute
        self.value = value
        self.literal = repr(value) if table is None and not shape else None
        self.number = next(_numbers)  # higher than those of its arguments

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def mT(self) -> "Node":
        return transpose(self, (*range(self.ndim - 2), self.ndim - 1, self.ndim - 2))

    def __add__(self, other: Any) -> "Node":
        return apply("add", self, other)

    def __radd__(self, other: Any) -> "Node":
        return apply("add", other, self)

    def __sub__(self, other: Any) -> "Node":
        return apply("subtract", self, other)

    def __rsub__(self, other: Any) -> "Node":
        return apply("subtract", other, self)

    def __mul__(self, other: Any) -> "Node":
        return apply("multiply", self, other)

    def __rmul__(self, other: Any) -> "Node":
        return apply("multiply", other, self)

    def __truediv__(self, other: Any) -> "Node":
        return apply("divide", self, other)

    def __rtruediv__(self, other: Any) -> "Node":
        return apply("divide", other, self)

    def __pow__(self, other: Any) -> "Node":
        return apply("power", self, other)

    def __neg__(self) -> "Node":
        return apply("negative", self)

    def __lt__(self, other: Any) -> "Node":
        return apply("less", self, other)

    def __le__(self, other: Any) -> "Node":
        return apply("less_equal", self, other)

    def __gt__(self, other: Any) -> "Node":
        return apply("greater", self, other)

    def __ge__(self, other: Any) -> "Node":
        return apply("greater_equal", self, other)

    def __matmul__(self, other: Any) -> "Node":
        return matmul(self, lift(other))

    def __getitem__(self, key: Any) -> "Node":
        return subscript(self, key)

    def __bool__(self) -> bool:
        raise TypeError("an option cannot depend on the variables")

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        raise TypeError("this argument cannot depend on the variables")


# Leaves


def variable(name: str, shape: Shape, beside: Node | None = None) -> Node:
    """An input of a new graph, or one more input of the graph that holds `beside`."""
    return Node("input", (), (name,), shape, "f", {} if beside is None else beside.table)


def lift(value: Any) -> Node:
    """A node for a node, a number, an array as it is now, or nested lists of these."""
    if type(value) is Node:
        return value
    if type(value) in _PYTHON_KINDS:
        return Node("constant", (), (), (), _PYTHON_KINDS[type(value)], None, value)
    if isinstance(value, list | tuple) and holds_nodes(value):
        items = [lift(item) for item in value]
        inner = whole(items[0].shape)
        parts = [((i, *inner), item) for i, item in enumerate(items)]
        return scatter((len(items), *items[0].shape), parts)
    if isinstance(value, np.ma.MaskedArray | np.matrix):
        raise TypeError(f"a {type(value).__name__} has its own arithmetic")
    if scipy.sparse.issparse(value):
        A = scipy.sparse.csr_array(value, copy=True)
        key: Any = (A.shape, A.dtype, A.data.tobytes(), A.indices.tobytes(), A.indptr.tobytes())
        return _arrays.setdefault(key, constant(A))
    array = np.asarray(value)
    if not array.ndim or array.dtype.kind not in "biufc":
        return constant(array)
    # The bytes are both a copy, which later writes cannot reach, and a key for finding it again.
    key = (array.shape, array.dtype, array.tobytes())
    known = _arrays.get(key)
    if known is None:
        known = _arrays[key] = constant(np.frombuffer(key[2], array.dtype).reshape(array.shape))
    return known


def constant(array: Array) -> Node:
    """A node for an array that nothing will write to."""
    if type(array) in _PYTHON_KINDS:
        return lift(array)
    kind = array.dtype.kind.replace("u", "i")
    if kind not in KINDS:
        raise TypeError(f"an array of {array.dtype} is not numeric")
    return Node("constant", (), (), array.shape, kind, None, array if array.ndim else array.item())


def holds_nodes(items: Sequence[Any]) -> bool:
    return any(type(a) is Node or (isinstance(a, list | tuple) and holds_nodes(a)) for a in items)


def zeros(shape: Shape) -> Node:
    return broadcast(lift(0.0), shape)


def is_zero(node: Node) -> bool:
    if node.table is not None:
        return False
    value = unbroadcast(node).value
    return not (value.any() if isinstance(value, np.ndarray) else value)


def make(op: str, args: tuple[Node, ...], params: tuple[Any, ...], shape: Shape, kind: str) -> Node:
    if 0 in shape:
        return constant(np.zeros(shape, {"b": bool, "i": int, "f": float, "c": complex}[kind]))
    for arg in args:
        if (table := arg.table) is not None:
            key = (op, params, *[a.literal or a for a in args])
            node = table.get(key)
            if node is None:
                node = table[key] = Node(op, args, params, shape, kind, table)
            return node
    with np.errstate(all="ignore"):
        return constant(compute(op, [a.value for a in args], params))


def ancestors(outputs: Iterable[Node]) -> list[Node]:
    """The nodes that the outputs need, other than constants, each after its arguments."""
    stack = [node for node in outputs if node.table is not None]
    seen = set(stack)
    while stack:
        for arg in stack.pop().args:
            if arg.table is not None and arg not in seen:
                seen.add(arg)
                stack.append(arg)
    return sorted(seen, key=attrgetter("number"))


def widest(kinds: Iterable[str]) -> str:
    return max(kinds, key=KINDS.index)


# Elementwise operations


def apply(op: str, *operands: Any) -> Node:
    """An elementwise operation, with NumPy's broadcasting."""
    args = tuple([a if type(a) is Node else lift(a) for a in operands])
    shape, kind, stretched = args[0].shape, args[0].kind, False
    for arg in args:
        if arg.shape != shape and arg.shape:
            shape = np.broadcast_shapes(shape, arg.shape) if shape else arg.shape
        if arg.kind != kind:
            kind = widest((kind, arg.kind))
        if arg.op == "broadcast":
            stretched = True
    if stretched:  # The operation is done before the broadcast, on fewer numbers.
        return broadcast(apply(op, *map(unbroadcast, args)), shape)
    if op in _SIMPLIFIED and kind in "fc":
        simpler = _simplify(op, *args)
        if simpler is not None and simpler.kind in "fc":
            return simpler
    if kind in "bi" and op not in _KEEP_INTEGERS:
        kind = "f"
    return make(op, args, (), shape, _RESULT_KIND.get(op, kind))


_SIMPLIFIED = frozenset(["add", "subtract", "multiply", "divide", "power", "negative"])
_ONE, _MINUS_ONE, _ZERO, _TWO = ("1", "1.0"), ("-1", "-1.0"), ("0", "0.0"), ("2", "2.0")


def _simplify(op: str, a: Node, b: Node | None = None) -> Node | None:
    """An equal node that takes less work, if there is one."""
    if b is None:
        return a.args[0] if a.op == "negative" else None
    if op == "add":
        if b.op == "negative":
            return a - b.args[0]
        return a if b.literal in _ZERO else b if a.literal in _ZERO else None
    if op == "subtract":
        return a if b.literal in _ZERO else None
    if b.literal in _ONE:
        return a
    if op == "multiply":
        if a.literal in _ONE:
            return b
        if b.literal in _MINUS_ONE and a.kind in "fc":
            return -a
        if a.literal in _MINUS_ONE and b.kind in "fc":
            return -b
    if op == "power" and b.literal == "0.5":
        return apply("sqrt", a)
    if (op == "power" and b.literal in _TWO) or (op == "multiply" and a is b):
        return _square_without_root(a)
    return None


def _square_without_root(a: Node) -> Node | None:
    """The square of a norm is smooth at zero, which the chain rule through the root cannot see."""
    if a.op == "sqrt":
        return a.args[0]
    if a.op == "hypot":
        return a.args[0] ** 2 + a.args[1] ** 2
    if a.op == "absolute":
        return a.args[0] ** 2
    if a.op in ("multiply", "divide") and any(arg.op in ("sqrt", "absolute") for arg in a.args):
        return apply(a.op, a.args[0] ** 2.0, a.args[1] ** 2.0)
    return None


def real(a: Node) -> Node:
    return apply("real", a) if a.kind == "c" else a


def imag(a: Node) -> Node:
    return apply("imag", a) if a.kind == "c" else zeros(a.shape)


def conjugate(a: Node) -> Node:
    return apply("conjugate", a) if a.kind == "c" else a


def as_float(a: Node) -> Node:
    return a if a.kind in "fc" else apply("as_float", a)


def as_kind(a: Node, kind: str) -> Node:
    if kind == a.kind:
        return a
    if kind == "b":
        return apply("not_equal", a, 0)
    if kind == "c":
        return make("add", (a, lift(0j)), (), a.shape, "c")
    return as_float(real(a)) if kind == "f" else apply("as_int", a)


# Shapes


def broadcast(a: Node, shape: Shape) -> Node:
    if a.shape == shape:
        return a
    a = unbroadcast(a)
    if a.table is None:
        return Node("broadcast", (a,), (shape,), shape, a.kind, None, _stretch(a.value, shape))
    return make("broadcast", (a,), (shape,), shape, a.kind)


def _stretch(value: Any, shape: Shape) -> Array:
    if isinstance(value, float):  # This common case takes a fifth of the time.
        return np.ndarray(shape, float, np.float64(value).tobytes(), strides=(0,) * len(shape))
    return np.broadcast_to(value, shape)


def unbroadcast(a: Node) -> Node:
    return a.args[0] if a.op == "broadcast" else a


def reshape(a: Node, shape: Shape) -> Node:
    if -1 in shape:
        shape = tuple(a.size // -prod(shape) if n == -1 else n for n in shape)
    if a.op == "reshape":
        a = a.args[0]
    if a.shape == shape:
        return a
    if not unbroadcast(a).shape and a.table is None:
        return broadcast(unbroadcast(a), shape)
    if not shape:
        return index(a, (0,) * a.ndim)
    return make("reshape", (a,), (shape,), shape, a.kind)


def ravel(a: Node) -> Node:
    return reshape(a, (a.size,))


def transpose(a: Node, axes: Sequence[int]) -> Node:
    if a.op == "transpose":
        a, axes = a.args[0], [a.params[0][axis] for axis in axes]
    if list(axes) == list(range(a.ndim)):
        return a
    return make("transpose", (a,), (tuple(axes),), tuple(a.shape[i] for i in axes), a.kind)


# Picking and placing


def whole(shape: Shape) -> Index:
    return tuple(map(range, shape))


def shape_of(where: Index) -> Shape:
    return tuple([len(i) for i in where if isinstance(i, range)])


def index(a: Node, where: Index) -> Node:
    shape = shape_of(where)
    if shape == a.shape and where == whole(shape):
        return a
    if a.op == "broadcast" and not a.args[0].shape:
        return broadcast(a.args[0], shape)
    if a.op == "index":
        return index(a.args[0], within(a.params[0], where))
    return make("index", (a,), (where,), shape, a.kind)


def within(outer: Index, inner: Index) -> Index:
    """The one index that picks what `[outer][inner]` does."""
    steps = iter(as_slices(inner))
    return tuple([i[next(steps)] if isinstance(i, range) else i for i in outer])


def basic_index(key: Any, shape: Shape) -> Index | None:
    """A subscript made of integers, slices and `...` as an `Index`, and None for any other."""
    keys = key if type(key) is tuple else (key,)
    where: list[int | range] = []
    for k in keys:
        if k is Ellipsis:
            where += whole(shape[len(where) : len(where) + len(shape) - len(keys) + 1])
        elif len(where) < len(shape) and (type(k) in (int, slice) or isinstance(k, np.integer)):
            where.append(range(shape[len(where)])[k])
        else:
            return None
    return (*where, *whole(shape[len(where) :]))


def positions_in(shape: Shape) -> Array:
    return np.arange(prod(shape)).reshape(shape)


def subscript(a: Node, key: Any) -> Node:
    """`a[key]`, as NumPy reads it."""
    where = basic_index(key, a.shape)
    if where is not None:
        return index(a, where)
    if type(key) is tuple or key is None:
        keys = tuple(k for k in (key or ()) if k is not None)
        if all(k is Ellipsis or type(k) in (int, slice) for k in keys):
            return reshape(a[keys], np.broadcast_to(0, a.shape)[key].shape)
    return gather(ravel(a), lift(positions_in(a.shape)[key]))


def scatter(shape: Shape, parts: Iterable[tuple[Index, Node]]) -> Node:
    """Zeros with each part added at its index: the transpose of `index`."""
    merged: dict[Index, Node] = {}
    for where, part in parts:
        if part.size and not is_zero(part):
            merged[where] = merged[where] + part if where in merged else part
    if not merged:
        return zeros(shape)
    if len(merged) == 1 and (only := merged.get(whole(shape))) is not None:
        return broadcast(as_float(only), shape)
    args = tuple(map(unbroadcast, merged.values()))
    kind = widest(["f", *{arg.kind for arg in args}])
    return make("scatter", args, (shape, tuple(merged)), shape, kind)


def gather(a: Node, positions: Node) -> Node:
    """`a[..., positions]`, where the positions may repeat and may depend on the variables."""
    return make("gather", (a, positions), (), a.shape[:-1] + positions.shape, a.kind)


def scatter_add(a: Node, positions: Node, size: int) -> Node:
    """The transpose of `gather`."""
    shape = (*a.shape[: a.ndim - positions.ndim], size)
    return make("scatter_add", (a, positions), (size,), shape, widest(("f", a.kind)))


# Reductions and products


def reduce(op: str, a: Node, axes: Iterable[int], keepdims: bool = False) -> Node:
    """The "sum" or the "max" over some axes."""
    axes = tuple(sorted(axis % a.ndim - a.ndim for axis in axes))
    if not axes:
        return a
    shape = tuple(n for i, n in enumerate(a.shape, -a.ndim) if i not in axes)
    out = make(op, (a,), (axes,), shape, widest(("i", a.kind)) if op == "sum" else a.kind)
    return reshape(out, kept_shape(a.shape, axes)) if keepdims else out


def kept_shape(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if i in axes else n for i, n in enumerate(shape, -len(shape)))


def sum_to(a: Node, shape: Shape) -> Node:
    """The transpose of `broadcast`."""
    if a.shape == shape:
        return a
    padded = (1,) * (a.ndim - len(shape)) + shape
    return reshape(reduce("sum", a, [i for i, n in enumerate(padded) if n != a.shape[i]]), shape)


def same_shape(op: str, a: Node, *params: Any) -> Node:
    """One of "cumsum", "fft", "inv" and "cholesky"."""
    return make(op, (a,), params, a.shape, "c" if op == "fft" else widest(("f", a.kind)))


def matmul(a: Node, b: Node) -> Node:
    if a.ndim == 1 and b.ndim > 2:
        return (reshape(a, (1, a.size)) @ b)[..., 0, :]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) if max(a.ndim, b.ndim) > 2 else ()
    shape = stack + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())
    return make("matmul", (a, b), (), shape, widest((a.kind, b.kind)))


def sparse_product(A: Node, v: Node) -> Node:
    shape = (*v.shape[:-1], A.shape[0])
    return make("sparse_product", (A, v), (), shape, widest((A.kind, v.kind)))


def solve(A: Node, B: Node) -> Node:
    """A⁻¹B, for a matrix B."""
    shape = np.broadcast_shapes(A.shape[:-2], B.shape[:-2]) + B.shape[-2:]
    return make("solve", (A, B), (), shape, widest(("f", A.kind, B.kind)))


def determinant_part(op: str, A: Node) -> Node:
    """The "logabsdet" or the "signdet" of real matrices."""
    if A.kind == "c":
        raise TypeError("the matrix is complex")
    return make(op, (A,), (), A.shape[:-2], "f")
