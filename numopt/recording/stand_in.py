"""The objects that the user's function gets in place of arrays and numbers.

A stand-in holds the real value beside its node. Each operation is done on the real values, with
NumPy's own results, errors and views, and is then translated into nodes. It is no subclass of
`ndarray`, so compiled code cannot read its numbers unnoticed: each way out either adds a guard or
ends the recording.
"""

import math
import operator
import sys
from collections.abc import Callable, Iterator
from copy import copy
from dis import get_instructions
from functools import partial
from inspect import isroutine
from types import GeneratorType
from typing import Any

import numpy as np

from numopt.backend import Array
from numopt.recording import graph
from numopt.recording.composites import COMPOSITES
from numopt.recording.graph import Node, lift
from numopt.recording.memory import Memory
from numopt.recording.primitives import Index
from numopt.recording.tape import Tape, cannot_record
from numopt.recording.translations import TRANSLATIONS, Pinned, describe, translation_of
from numopt.recording.wrappers import (
    PLAIN,
    Traced,
    as_node,
    escape,
    node_of,
    plain_subscript,
    symbolic,
    traced_in,
    unwrap,
    varies,
)

NUMBERS = (float, int, complex, np.number, np.bool_)
_METADATA = frozenset(
    ["shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides", "flags", "device"]
    + ["index", "name", "setflags"]
)
_SERIES_METHODS = frozenset(
    ["sum", "mean", "abs", "dot", "copy", "to_numpy", "values", "astype", "pow"]
)
_READ_NO_VALUES = frozenset(
    f"numpy.{name}"
    for name in ["zeros_like", "ones_like", "empty_like", "shape", "ndim", "size", "isscalar"]
    + ["iterable", "iscomplexobj", "isrealobj", "result_type", "triu_indices_from"]
    + ["tril_indices_from", "diag_indices_from"]
)
_PERCENT = [(i.opcode, i.arg) for i in get_instructions(lambda a, b: a % b) if i.argrepr == "%"]
# What a translation raises for arguments that it does not cover.
_UNCOVERED = (TypeError, ValueError, IndexError, KeyError, AttributeError, NotImplementedError)


class StandIn(Traced):
    """A number. `ArrayStandIn` adds what only arrays can do."""

    __slots__ = ()
    __pandas_priority__ = 5000  # so that a column leaves its arithmetic with a stand-in to us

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
        if isroutine(attribute):
            return partial(_call_method, self, name, key)
        if key in TRANSLATIONS:
            return call(tape, operator.attrgetter(name), (self,), {}, key)
        escape(self, f"the attribute {name}")
        return attribute

    # The ways out

    def __bool__(self) -> bool:
        truth = bool(self._real)
        if varies(self):
            node = graph.reshape(node_of(self), ())
            self._tape.guard(node if node.kind == "b" else graph.apply("not_equal", node, 0), truth)
        return truth

    def __int__(self) -> int:
        whole = int(self._real)
        if varies(self):
            self._tape.guard(graph.apply("trunc", graph.reshape(node_of(self), ())), whole)
        return whole

    def __index__(self) -> int:
        operator.index(self._real)
        return int(self)

    def __float__(self) -> float:
        caller = sys._getframe(1)
        if tuple(caller.f_code.co_code[caller.f_lasti : caller.f_lasti + 2]) in _PERCENT:
            return float(_printed(self))  # as in `"%g" % value`
        return float(escape(self, "a conversion to float"))

    def __complex__(self) -> complex:
        return complex(escape(self, "a conversion to complex"))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(escape(self, "a conversion to a plain array"), dtype, copy=copy)

    def __hash__(self) -> int:
        return hash(escape(self, "a look-up by value, as in a cache"))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return copy, (escape(self, "pickling"),)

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
        if type(key) is int and not varies(self) and (self._real.ndim == 1 or not tape.open):
            return self._real[key]  # Long loops over data, or past the limit, must stay quick.
        if type(key) is StandIn or type(key) is ArrayStandIn:
            tape = _open_tape([key], tape)
            if tape.open and varies(key) and node_of(key).kind == "i":
                return call(tape, operator.getitem, (self, key), {}, "numpy.ndarray.rows")
        key = plain_subscript(key)
        result, tape, where = self._real[key], self._tape, _block(self, key)
        if where is not None and type(result) is np.ndarray and tape.open:
            return ArrayStandIn(tape, result, None, self._memory, where)
        if not varies(self):
            return _wrap_constant(tape, result, [self])
        if _is_column(self._real) and np.asarray(key).dtype != bool:
            tape.fail("indexing a pandas column by label")
            return result
        tape.count()
        node = node_of(self)[key] if where is None else self._memory.read(where)
        return _wrap(tape, result, node, [self])

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is ArrayStandIn and varies(key) and _selects_for_scalar(self, key, value):
            key, value = ..., call(self._tape, np.where, (key, value, self), {})
        key, found = plain_subscript(key), [self]
        real_value = unwrap(value, found)  # type: ignore[arg-type]
        if self._tape.open and any(map(varies, found)):
            self._real[key]  # A bad index raises before anything is noted.
            _note_write(self, key, value)
        elif not self._tape.open:
            for stand_in in found:
                escape(stand_in, "a write to an array that an earlier call kept")
        self._real[key] = real_value


def _block(array: ArrayStandIn, key: Any) -> Index | None:
    """Where `array[key]` lies in the array's memory, if it is a block of that."""
    if array._where is None and array._real is not array._memory.array:
        return None
    where = graph.basic_index(key, array._real.shape)
    return where if where is None or array._where is None else graph.within(array._where, where)


def _call_method(self: StandIn, name: str, key: str, /, *args: Any, **kwargs: Any) -> Any:
    if name == "tolist" and varies(self):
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
                if reflected:
                    result = _run(tape, function, real, self._real)
                    return _wrap(tape, result, translate(node, self._node), ())
                result = _run(tape, function, self._real, real)
                return _wrap(tape, result, translate(self._node, node), ())
        args = (other, self) if reflected else (self, other)
        return call(_open_tape(args, tape), function, args, {}, key)

    return method


def _in_place(function: Callable[..., Any], op: str) -> Callable[..., Any]:
    def method(self: ArrayStandIn, other: Any) -> Any:
        found: list[Traced] = [self]
        real = unwrap(other, found)
        if not any(map(varies, found)):
            getattr(operator, f"i{function.__name__.rstrip('_')}")(self._real, real)
            return self
        tape = _open_tape(found, self._tape)
        result = call(tape, function, (self, other), {}, f"numpy.{op}")
        if _is_column(self._real):
            return result
        return _store(self if self._tape is tape else outside_array(tape, self._real), result)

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
    if args and type(args[0]) is GeneratorType and function in (math.fsum, np.fromiter):
        args = (list(args[0]), *args[1:])
    found: list[Traced] = []
    real_args = [a if type(a) in PLAIN else unwrap(a, found) for a in args]
    real_kwargs = unwrap(kwargs, found) if kwargs else kwargs
    varying = False
    for stand_in in found:
        if stand_in._tape is not tape:
            escape(stand_in, "a recording inside another")
        elif varies(stand_in):
            varying = True
    if not varying and not (function is np.piecewise and tape.open):
        result = function(*real_args, **real_kwargs)
        if tape.open and args and result is args[0] and type(result) is np.ndarray:
            return outside_array(tape, result)
        return _wrap_constant(tape, result, found)

    if type(function) is np.ufunc and len(args) > function.nin:
        args, kwargs = args[: function.nin], kwargs | {"out": args[function.nin :]}
    if kwargs.get("out") is not None:
        return _call_into(tape, function, args, kwargs, key)
    key, translate = (key, TRANSLATIONS.get(key)) if key else translation_of(function)
    if key in _READ_NO_VALUES:
        return _wrap_constant(tape, function(*real_args, **real_kwargs), [])
    if key in COMPOSITES:
        return COMPOSITES[key](*(_adopt(tape, args[0]), *args[1:]), **kwargs)

    result = _run(tape, function, *real_args, **real_kwargs)
    try:
        if translate is None:
            raise NotImplementedError
        if not _columns_agree(real_args):
            tape.fail("arithmetic on pandas columns whose labels differ")
            return result
        if key.endswith((".sum", ".mean")) and _is_column(real_args[0]) and real_args[0].hasnans:
            args = [args[0][real_args[0].notna().to_numpy()], *args[1:]]  # as pandas does
        options = {name: symbolic(value, tape) for name, value in kwargs.items()}
        nodes = translate(*[symbolic(a, tape) for a in args], **options)
        if type(nodes) is not Pinned:
            return _wrap(tape, result, nodes, found)
        tape.guard(nodes.node, np.asarray(real_args[0]) != 0)
    except _UNCOVERED:
        if key.startswith("numpy.") and _may_wait(key, result):
            # This ends the recording only if it reaches the result, and not if it is just logged.
            reason = (cannot_record(describe(key, translate)),)
            unknown = Node("unknown", (), reason, np.shape(result), "f", tape.x.table)
            return _wrap(tape, result, unknown, ())
        tape.fail(describe(key, translate))
    return result


def _run(tape: Tape, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tape.count()
    try:
        return function(*args, **kwargs)
    except Exception as error:  # If the user's code catches it, that is a branch with no guard.
        tape.fail(f"a path that depends on a {type(error).__name__}")
        raise


def _open_tape(operands: Any, default: Tape) -> Tape:
    """Stand-ins that an earlier call kept are constants in the call that is being recorded."""
    if default.open:
        return default
    return next((s._tape for s in traced_in(list(operands)) if s._tape.open), default)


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
    node = graph.as_kind(node, np.asarray(result).dtype.kind)
    if isinstance(result, NUMBERS):
        return result if node.table is None else StandIn(tape, result, node)
    viewed = _viewed(result, operands)
    if viewed is None:
        return ArrayStandIn(tape, result, node, Memory(result, node))
    return viewed if viewed._real is result else ArrayStandIn(tape, result, node, viewed._memory)


def _wrap_constant(tape: Tape, result: Any, operands: list[Traced]) -> Any:
    """An array that does not depend on x gets a stand-in too, as x may yet be written to it."""
    if not tape.open or result is None or isinstance(result, NUMBERS):
        return result
    if type(result) is not np.ndarray:  # It may hold views, which no stand-in watches.
        for operand in operands:
            escape(operand, "this call")
        return result
    if result.dtype.kind not in "fciu":
        return result
    viewed = _viewed(result, operands)
    if viewed is None:
        return ArrayStandIn(tape, result, None, Memory(result, None, result.base is None))
    if viewed._real is result:
        return viewed
    return ArrayStandIn(tape, result, None, viewed._memory)


def outside_array(tape: Tape, array: Array) -> ArrayStandIn:
    """A stand-in for an array that the user's program may also reach by other routes."""
    return ArrayStandIn(tape, array, None, Memory(array, None, private=False))


def _viewed(result: Any, operands: Any) -> Traced | None:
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


def _may_wait(key: str, result: Any) -> bool:
    """Other arrays may be views, or have a shape that depends on x."""
    rounded = key.endswith("round") and type(result) is np.ndarray
    return rounded or isinstance(result, float | np.number)


def _is_column(value: Any) -> bool:
    return type(value).__name__ == "Series"


def _columns_agree(args: list[Any]) -> bool:
    """pandas pairs entries by label, which is by position only where the labels are the same."""
    labels = [a.index for a in args if type(a) not in PLAIN and _is_column(a)]
    return all(labels[0].equals(other) for other in labels[1:])


def _printed(stand_in: StandIn) -> Any:
    if varies(stand_in):
        stand_in._tape.suspect("numbers that pass through text")
    return stand_in._real


# Writes


def _note_write(target: ArrayStandIn, key: Any, value: Any) -> None:
    tape, real = target._tape, target._real
    try:
        node = as_node(value, tape)
        if type(real) is not np.ndarray or real.dtype not in (float, complex, bool):
            raise TypeError
        if not target._memory.private:
            tape.suspect("a write to an array that exists outside the function")
        if (where := _block(target, key)) is not None:
            target._memory.write_block(where, node)
        else:
            target._memory.write(real, key, node)
        tape.count()
    except _UNCOVERED:
        tape.fail(f"a write to this {type(real).__name__} of {real.dtype}")


def _selects_for_scalar(target: ArrayStandIn, mask: ArrayStandIn, value: Any) -> bool:
    """Whether `target[mask] = value` is a `where`, which needs no guard on the mask."""
    return mask.dtype == bool and mask.shape == target.shape and isinstance(value, NUMBERS)


def _adopt(tape: Tape, target: Any) -> Any:
    """A stand-in for an array that is about to be written to."""
    return target if type(target) is ArrayStandIn else outside_array(tape, np.asarray(target))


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
