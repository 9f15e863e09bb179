"""The objects that the user's function gets in place of arrays and numbers.

A stand-in holds the real value beside its node. Each operation is done on the real values, with
NumPy's own results, errors and views, and is then translated into nodes. It is no subclass of
`ndarray`, so compiled code cannot read its numbers unnoticed: each way out either adds a guard or
ends the recording.
"""

import operator
from collections.abc import Callable, Iterator
from copy import copy
from functools import partial
from typing import Any

import numpy as np

from numopt.backend import Array
from numopt.recording import graph
from numopt.recording.graph import Node, lift
from numopt.recording.memory import Memory
from numopt.recording.tape import Tape, cannot_record
from numopt.recording.translations import TRANSLATIONS, Pinned, describe, translation_of

NUMBERS = (float, int, complex, np.number, np.bool_)
_PLAIN = frozenset([float, int, bool, str, np.float64, np.ndarray, slice, type(None)])
_METADATA = frozenset(
    ["shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags", "device"]
    + ["index", "name", "setflags"]
)
_SERIES_METHODS = frozenset(["sum", "mean", "abs", "dot", "copy", "to_numpy", "values", "astype"])
_READ_NO_VALUES = frozenset(
    f"numpy.{name}"
    for name in ["zeros_like", "ones_like", "empty_like", "shape", "ndim", "size", "isscalar"]
    + ["iterable", "iscomplexobj", "isrealobj", "result_type", "triu_indices_from"]
    + ["tril_indices_from", "diag_indices_from"]
)
# What a translation raises for arguments that it does not cover.
_UNCOVERED = (TypeError, ValueError, IndexError, KeyError, AttributeError, NotImplementedError)


class Wrapper:
    """Something that stands for `_real` during a recording."""

    __slots__ = ("_real", "_tape")
    _real: Any
    _tape: Tape

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """With this, `isinstance` sends the function down the same path as a real call."""
        return self._real.__class__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return copy, (self._real,)


class StandIn(Wrapper):
    """A number. `ArrayStandIn` adds what only arrays can do."""

    __slots__ = ("_memory", "_node", "_version")
    __pandas_priority__ = 5000  # so that a column leaves its arithmetic with a stand-in to us

    def __init__(self, tape: Tape, real: Any, node: Any, memory: Any = None) -> None:
        self._tape = tape
        self._real = real
        self._node = node
        self._memory = memory
        self._version = 0 if memory is None else memory.version

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return call(_open_tape(args, self._tape), function, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(_open_tape(args, self._tape), function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        tape, attribute = self._tape, getattr(self._real, name)
        if name in _METADATA or not tape.open:
            return attribute
        if name == "flat" and self._real.flags.c_contiguous:
            return self.reshape(-1)
        key = f"numpy.ndarray.{name}"
        if _is_column(self._real) and name not in _SERIES_METHODS:
            key = f"pandas.Series.{name}"
        if callable(attribute):
            return partial(_call_method, self, name, key)
        if key in TRANSLATIONS:
            return call(tape, operator.attrgetter(name), (self,), {}, key)
        _escape(self, f"the attribute {name}")
        return attribute

    # The ways out

    def __bool__(self) -> bool:
        truth = bool(self._real)
        if _varies(self):
            node = graph.reshape(node_of(self), ())
            self._tape.guard(node if node.kind == "b" else graph.apply("not_equal", node, 0), truth)
        return truth

    def __int__(self) -> int:
        whole = int(self._real)
        if _varies(self):
            self._tape.guard(graph.apply("trunc", graph.reshape(node_of(self), ())), whole)
        return whole

    def __index__(self) -> int:
        operator.index(self._real)
        return int(self)

    def __float__(self) -> float:
        return float(_escape(self, "a conversion to float"))

    def __complex__(self) -> complex:
        return complex(_escape(self, "a conversion to complex"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(_escape(self, "a conversion to a plain array"), dtype, copy=copy)

    def __hash__(self) -> int:
        return hash(_escape(self, "a look-up by value, as in a cache"))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return copy, (_escape(self, "pickling"),)

    def __round__(self, digits: int | None = None) -> Any:
        return call(self._tape, round, (self, digits), {}, "numpy.round")

    def __format__(self, spec: str) -> str:
        return format(_printed(self), spec)

    def __str__(self) -> str:
        return str(_printed(self))

    def __repr__(self) -> str:
        return repr(_printed(self))

    def __copy__(self) -> Any:
        return call(self._tape, copy, (self,), {}, "numpy.copy")

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other


class ArrayStandIn(StandIn):
    __slots__ = ()

    def __len__(self) -> int:
        return len(self._real)

    def __iter__(self) -> Iterator[Any]:
        if not self._tape.open:
            return iter(self._real)
        rows = self.to_numpy() if _is_column(self._real) else self
        return (rows[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __getitem__(self, key: Any) -> Any:
        tape = self._tape
        if type(key) is StandIn or type(key) is ArrayStandIn:
            tape = _open_tape([key], tape)
            if tape.open and _varies(key) and node_of(key).kind == "i":
                return call(tape, operator.getitem, (self, key), {}, "numpy.ndarray.rows")
        key = _pinned(key)
        result = self._real[key]
        if not _varies(self):
            return _wrap_constant(self._tape, result, [self])
        if _is_column(self._real) and np.asarray(key).dtype != bool:
            tape.fail("indexing a pandas column by label")
            return result
        where = graph.basic_index(key, self._real.shape)
        if where is not None and self._real is self._memory.array:
            node = self._memory.read(where)
        else:
            node = node_of(self)[key]
        tape.count()
        return _wrap(tape, result, node, [self])

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is ArrayStandIn and _varies(key) and _selects_for_scalar(self, key, value):
            key, value = ..., call(self._tape, np.where, (key, value, self), {})
        key, found = _pinned(key), [self]
        real_value = unwrap(value, found)  # type: ignore[arg-type]
        if self._tape.open and any(map(_varies, found)):
            self._real[key]  # A bad index raises before anything is noted.
            _note_write(self, key, value)
        elif not self._tape.open:
            for stand_in in found:
                _escape(stand_in, "a write to an array that an earlier call kept")
        self._real[key] = real_value


def _call_method(self: StandIn, name: str, key: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "tolist" and _varies(self):
        return [row.tolist() for row in self] if self.ndim else self.item()  # type: ignore[attr-defined]

    def method(real: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(real, name)(*args, **kwargs)

    return call(self._tape, method, (self, *args), kwargs, key)


# Operators


def _binary(function: Callable[..., Any], op: str, reflected: bool) -> Callable[..., Any]:
    key = f"numpy.{op}"
    translate = TRANSLATIONS[key]

    def method(self: StandIn, other: Any) -> Any:
        tape, kind = self._tape, type(other)
        if type(self) is StandIn and tape.open:  # Loops over scalars spend their time here.
            if kind is StandIn and other._tape is tape:
                real, node = other._real, other._node
            elif kind is float or kind is int or kind is np.float64:
                real, node = other, lift(other)
            else:
                node = None
            if node is not None:
                tape.count()
                if reflected:
                    return _wrap(tape, function(real, self._real), translate(node, self._node), ())
                return _wrap(tape, function(self._real, real), translate(self._node, node), ())
        args = (other, self) if reflected else (self, other)
        return call(_open_tape(args, tape), function, args, {}, key)

    return method


def _in_place(function: Callable[..., Any], op: str) -> Callable[..., Any]:
    def method(self: ArrayStandIn, other: Any) -> Any:
        found: list[StandIn] = [self]
        real = unwrap(other, found)
        if not any(map(_varies, found)):
            getattr(operator, f"i{function.__name__.rstrip('_')}")(self._real, real)
            return self
        result = call(_open_tape(found, self._tape), function, (self, other), {}, f"numpy.{op}")
        if not self._tape.open or _is_column(self._real):
            return result
        return _store(self, result)

    return method


def _unary(function: Callable[..., Any], key: str) -> Callable[..., Any]:
    return lambda self: call(self._tape, function, (self,), {}, key)


for _name, _op in {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "matmul": "matmul",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}.items():
    _function = getattr(operator, _name, None) or getattr(operator, f"{_name}_")
    setattr(StandIn, f"__{_name}__", _binary(_function, _op, reflected=False))
    setattr(StandIn, f"__r{_name}__", _binary(_function, _op, reflected=True))
    setattr(ArrayStandIn, f"__i{_name}__", _in_place(_function, _op))
for _name, _op in {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}.items():
    setattr(StandIn, f"__{_name}__", _binary(getattr(operator, _name), _op, reflected=False))
for _name, _op in {
    "neg": "negative",
    "pos": "positive",
    "abs": "absolute",
    "invert": "invert",
}.items():
    setattr(StandIn, f"__{_name}__", _unary(getattr(operator, _name), f"numpy.{_op}"))


# Calls


def call(
    tape: Tape, function: Callable[..., Any], args: Any, kwargs: Any, key: str | None = None
) -> Any:
    """Call a library's function on the real values, and record it if they depend on x."""
    found: list[StandIn] = []
    real_args = [a if type(a) in _PLAIN else unwrap(a, found) for a in args]
    real_kwargs = unwrap(kwargs, found) if kwargs else kwargs
    varying = False
    for stand_in in found:
        if stand_in._tape is not tape:
            _escape(stand_in, "a recording inside another")
        elif _varies(stand_in):
            varying = True
    if not varying:
        return _wrap_constant(tape, function(*real_args, **real_kwargs), found)

    if type(function) is np.ufunc and len(args) > function.nin:
        args, kwargs = args[: function.nin], kwargs | {"out": args[function.nin :]}
    if kwargs.get("out") is not None:
        return _call_into(tape, function, args, kwargs, key)
    key, translate = (key, TRANSLATIONS.get(key)) if key else translation_of(function)
    if key in _READ_NO_VALUES:
        return _wrap_constant(tape, function(*real_args, **real_kwargs), [])
    if key in _WRITERS:
        return _WRITERS[key](*(_adopt(tape, args[0]), *args[1:]), **kwargs)

    result = function(*real_args, **real_kwargs)
    tape.count()
    try:
        if translate is None:
            raise NotImplementedError
        if not _columns_agree(real_args):
            key = "arithmetic on pandas objects whose labels differ"
            raise NotImplementedError
        if key.endswith((".sum", ".mean")) and _is_column(real_args[0]) and real_args[0].hasnans:
            args = [args[0][real_args[0].notna().to_numpy()], *args[1:]]  # as pandas does
        options = {name: _symbolic(value, tape) for name, value in kwargs.items()}
        nodes = translate(*[_symbolic(a, tape) for a in args], **options)
        if type(nodes) is not Pinned:
            return _wrap(tape, result, nodes, found)
        tape.guard(nodes.node, real_args[0] != 0)
    except _UNCOVERED:
        if _is_fresh_number(result, found) and key.startswith("numpy."):
            # This ends the recording only if it reaches the result, and not if it is just logged.
            reason = (cannot_record(describe(key, translate)),)
            shape, table = np.shape(result), node_of(next(filter(_varies, found))).table
            return _wrap(tape, result, Node("unknown", (), reason, shape, "f", table), ())
        tape.fail(describe(key, translate))
    return result


def unwrap(value: Any, found: list[StandIn]) -> Any:
    """`value` with the real things in place of wrappers. A container without any is not copied."""
    kind = type(value)
    if kind is StandIn or kind is ArrayStandIn:
        found.append(value)
        return value._real
    if kind is list or kind is tuple:
        items = [item if type(item) in _PLAIN else unwrap(item, found) for item in value]
        return value if all(map(operator.is_, items, value)) else kind(items)
    if kind is dict:
        entries = {key: unwrap(item, found) for key, item in value.items()}
        return value if all(map(operator.is_, entries.values(), value.values())) else entries
    return unwrap(value._real, found) if issubclass(kind, Wrapper) else value


def _symbolic(value: Any, tape: Tape) -> Any:
    """`value` with nodes in place of the stand-ins that depend on x."""
    kind = type(value)
    if kind is StandIn or kind is ArrayStandIn:
        return node_of(value) if value._tape is tape and _varies(value) else value._real
    if kind is list or kind is tuple:
        return kind([_symbolic(item, tape) for item in value])
    return _symbolic(value._real, tape) if issubclass(kind, Wrapper) else value


def result_of(value: Any, tape: Tape) -> Node:
    return lift(_symbolic(value, tape))


def node_of(stand_in: StandIn) -> Node:
    memory = stand_in._memory
    if memory is None:
        return stand_in._node
    if stand_in._real is memory.array:
        return memory.contents()
    if stand_in._version != memory.version:
        stand_in._node, stand_in._version = memory.read_view(stand_in._real), memory.version
    return stand_in._node


def _varies(stand_in: StandIn) -> bool:
    return stand_in._tape.open and (stand_in._memory is None or stand_in._memory.varies)


def _open_tape(operands: Any, default: Tape) -> Tape:
    """Stand-ins that an earlier call kept are constants in the call that is being recorded."""
    if default.open:
        return default
    found: list[StandIn] = []
    unwrap(list(operands), found)
    return next((stand_in._tape for stand_in in found if stand_in._tape.open), default)


def _wrap(tape: Tape, result: Any, node: Any, operands: Any) -> Any:
    """The stand-in for the result of an operation on x."""
    kind = type(result)
    if kind is np.float64 or kind is float:
        return result if node.table is None else StandIn(tape, result, node)
    if isinstance(result, tuple | list):
        items = [_wrap(tape, *pair, operands) for pair in zip(result, node, strict=True)]
        return kind(*items) if hasattr(kind, "_fields") else kind(items)
    node = lift(node)
    if np.shape(result) != node.shape:
        raise ValueError("the translation has another shape")
    if kind is bool or kind is int:
        tape.guard(node, result)
        return result
    if kind is not np.ndarray and not isinstance(result, NUMBERS) and not _is_column(result):
        raise TypeError("the result is no plain array")
    if isinstance(result, NUMBERS):
        return result if node.table is None else StandIn(tape, result, node)
    viewed = _viewed(result, operands)
    if viewed is None:
        return ArrayStandIn(tape, result, node, Memory(result, node))
    return viewed if viewed._real is result else ArrayStandIn(tape, result, node, viewed._memory)


def _wrap_constant(tape: Tape, result: Any, operands: list[StandIn]) -> Any:
    """An array that does not depend on x gets a stand-in too, as x may yet be written to it."""
    if not tape.open or result is None or isinstance(result, NUMBERS):
        return result
    if type(result) is not np.ndarray:  # It may hold views, which no stand-in watches.
        for operand in operands:
            _escape(operand, "this call")
        return result
    if result.dtype.kind not in "fciu":
        return result
    viewed = _viewed(result, operands)
    if viewed is None:
        return ArrayStandIn(tape, result, None, Memory(result, None, result.base is None))
    if viewed._real is result:
        return viewed
    view = ArrayStandIn(tape, result, None, viewed._memory)
    view._version = -1
    return view


def outside_array(tape: Tape, array: Array) -> ArrayStandIn:
    """A stand-in for an array that the user's program may also reach by other routes."""
    return ArrayStandIn(tape, array, None, Memory(array, None, private=False))


def _viewed(result: Any, operands: Any) -> StandIn | None:
    """The operand whose memory the result shares."""
    if type(result) is not np.ndarray:
        return None
    for operand in operands:
        real = operand._real
        if type(real) is not np.ndarray or not operand._tape.open:
            continue
        if real is result or (result.base is not None and np.may_share_memory(result, real)):
            return operand
    return None


def _is_fresh_number(result: Any, operands: list[StandIn]) -> bool:
    numeric = type(result) is np.ndarray and result.dtype.kind in "biufc"
    return _viewed(result, operands) is None if numeric else isinstance(result, float | np.number)


def _is_column(value: Any) -> bool:
    return type(value).__name__ == "Series"


def _columns_agree(args: list[Any]) -> bool:
    """pandas pairs entries by label, which is by position only where the labels are the same."""
    labels = [a.index for a in args if type(a) not in _PLAIN and _is_column(a)]
    return all(labels[0].equals(other) for other in labels[1:])


# Values that leave the recording


def _escape(stand_in: StandIn, how: str) -> Any:
    """The real value, for code that the recording cannot follow."""
    if _varies(stand_in) and (node := node_of(stand_in)).table is not None:
        if node.kind in "bi":
            stand_in._tape.guard(node, stand_in._real)
        else:
            stand_in._tape.fail(how)
    elif stand_in._memory is not None:
        stand_in._memory.private = False
    return stand_in._real


def _printed(stand_in: StandIn) -> Any:
    if _varies(stand_in):
        stand_in._tape.suspect("numbers that pass through text")
    return stand_in._real


def _pinned(key: Any) -> Any:
    """A subscript as plain values, with guards on those that depend on x."""
    if type(key) is int or type(key) is slice:
        return key
    found: list[StandIn] = []
    key = unwrap(key, found)
    for stand_in in found:
        _escape(stand_in, "this index")
    return key


# Writes


def _note_write(target: ArrayStandIn, key: Any, value: Any) -> None:
    tape, real = target._tape, target._real
    try:
        node = result_of(value, tape)
        if type(real) is not np.ndarray or real.dtype not in (float, complex):
            raise TypeError
        if not target._memory.private:
            tape.suspect("a write to an array that exists outside the function")
        target._memory.write(real, key, node)
        tape.count()
    except _UNCOVERED:
        tape.fail(f"a write to this {type(real).__name__} of {real.dtype}")


def _selects_for_scalar(target: ArrayStandIn, mask: ArrayStandIn, value: Any) -> bool:
    """Whether `target[mask] = value` is a `where`, which needs no guard on the mask."""
    return mask.dtype == bool and mask.shape == target.shape and isinstance(value, NUMBERS)


def _adopt(tape: Tape, target: Any) -> Any:
    return outside_array(tape, target) if type(target) is np.ndarray else target


def _store(target: Any, result: Any) -> Any:
    """The second half of an operation in place, with the error that NumPy gives for a bad type."""
    if not np.can_cast(result.dtype, target.dtype, "same_kind"):
        raise TypeError(f"cannot store a result of {result.dtype} in an array of {target.dtype}")
    target[...] = result
    return target


def _call_into(tape: Tape, function: Any, args: Any, kwargs: Any, key: str | None) -> Any:
    options = dict(kwargs)
    out, mask = options.pop("out"), options.pop("where", True)
    outputs = out if type(out) is tuple else (out,)
    if len(outputs) > 1 or not isinstance(outputs[0], np.ndarray):
        tape.fail("a function with these outputs")
        return call(tape, function, args, kwargs, key)
    target = _adopt(tape, outputs[0])
    if mask is True:
        return _store(target, call(tape, function, args, options, key))
    with np.errstate(all="ignore"):
        result = call(tape, function, args, options, key)
    return _store(target, call(tape, np.where, (mask, result, target), {}))


def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if wrap or np.size(val) not in (1, min(a.shape)):
        a._tape.fail("numpy.fill_diagonal with these arguments")
        return np.fill_diagonal(a, val, wrap)
    a[(np.arange(min(a.shape)),) * a.ndim] = val
    return None


def _add_at(a: Any, indices: Any, b: Any) -> None:
    positions = graph.positions_in(a.shape)[_pinned(indices)]
    weights = np.broadcast_to(call(a._tape, np.asarray, (b,), {}), np.shape(positions))
    a += np.bincount(np.ravel(positions), weights.ravel(), a.size).reshape(a.shape)


_WRITERS: dict[str, Callable[..., Any]] = {
    "numpy.fill_diagonal": _fill_diagonal,
    "numpy.add.at": _add_at,
    "numpy.ndarray.fill": lambda a, value: a.__setitem__(..., value),
    "numpy.ndarray.sort": lambda a, *args, **kw: a.__setitem__(..., np.sort(a, *args, **kw)),
}
