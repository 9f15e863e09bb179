"""Making a recording from one call of a function."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from numopt.backend import Array, namespace
from numopt.recording import graph
from numopt.recording.errors import NotRecordable, OtherBranch
from numopt.recording.evaluation import Trace
from numopt.recording.memory import Memory
from numopt.recording.program import interpret
from numopt.recording.rebinding import Rebinder
from numopt.recording.recording import Recording
from numopt.recording.stand_in import ArrayStandIn
from numopt.recording.sweeps import dependents
from numopt.recording.tape import Tape, is_users
from numopt.recording.wrappers import as_node, unwrap

# Recording an operation and generating its derivatives take as long as doing it a few hundred
# times. That pays only up to some size, which grows with the n calls of a gradient by differences.
OPERATIONS, OPERATIONS_PER_VARIABLE, MOST_OPERATIONS = 20_000, 100, 100_000
AGREEMENT = 1e-9  # between f and its recording, which may round differently
NEARBY = 1e-4  # the relative distance of the second point, where one is needed


def record(
    f: Callable[..., Any], x0: Array, args: tuple[Any, ...] = (), *, verify: bool = True
) -> Recording:
    """Record a plain NumPy function, to get its exact derivatives.

    f is called once, with a stand-in for x that notes each operation. The recording follows f
    into the functions, closures, methods, callable objects and `functools.partial` objects that it
    calls, so a wrapper around the function of interest needs no special care. Nothing outside the
    call is patched, and f's counters and logs are updated as by any other call.

    Parameters
    ----------
    f : callable
        ``f(x, *args)``, which returns a real number or an array of them.
    x0 : array_like, shape (n,)
        Where to call f. The recording holds wherever f takes the same branches.
    args : tuple, optional
        Further arguments of f.
    verify : bool, optional
        Some things that f may do are usually harmless but could hide a dependence on x: it may
        use a random generator, print x, write to an outside array, find two numbers equal or
        catch exceptions. Then f is called once more, close to `x0`, and must agree with the
        recording there. A caller that makes such checks itself can pass False.

    Returns
    -------
    Recording

    Raises
    ------
    NotRecordable
        If f does something that has no recorded derivative. The message names the operation and
        the line. f has run to its end all the same. If f raises an exception for a stand-in, it is
        called again with a real array, and an exception from that call passes.

    Examples
    --------
    >>> r = record(lambda x: np.sum(x**2 * np.exp(x[0])), [0.0, 3.0])
    >>> r.grad([0.0, 3.0])
    array([9., 6.])
    >>> r.hess([0.0, 3.0])
    array([[11.,  6.],
           [ 6.,  2.]])
    """
    if hasattr(x0, "__dlpack__") and namespace(x0) is not np:
        raise NotRecordable("only a function of NumPy arrays can be recorded; see cupy.asnumpy")
    x0 = np.array(x0, dtype=float)
    if x0.ndim != 1 or not x0.size:
        raise ValueError(f"x0 must be a vector with at least one entry, not of shape {x0.shape}")

    x = graph.variable("x", x0.shape)
    tape = Tape(x, min(OPERATIONS + OPERATIONS_PER_VARIABLE * x0.size, MOST_OPERATIONS))
    outcome = None
    try:
        outcome = _run(f, {x: x0}, args, tape)
    except Exception as error:
        tape.failure = tape.failure or _describe(error)
    # The second call is outside the handler, so that an error of f's own comes with no other.
    value, y = outcome or (f(x0.copy(), *args), None)
    try:
        if y is None:
            raise NotRecordable(tape.failure)
        trace = Trace(x, y, tape.guards)
        _check(trace, x0, value, f)
        recording = Recording(trace, np.array(value, float)[()])
        if verify and tape.doubt:
            _check_nearby(recording, lambda x: f(x, *args), x0, tape.doubt)
    except NotRecordable as refusal:
        refusal.value = None if outcome and tape.doubt else value
        raise
    return recording


def trace_call(
    f: Callable[..., Any],
    nodes: Sequence[graph.Node],
    values: Sequence[Array],
    args: tuple[Any, ...] = (),
    reads_cupy_as_numpy: bool = False,
) -> Trace:
    """Extend a graph by ``f(*nodes, *args)``, in which the nodes have these values.

    The caller must check the result against f. An exception of f's becomes `NotRecordable`.
    """
    tape = Tape(nodes[0], OPERATIONS)
    tape.reads_cupy_as_numpy = reads_cupy_as_numpy
    try:
        _, y = _run(f, dict(zip(nodes, values, strict=True)), args, tape)
    except Exception as error:
        raise NotRecordable(tape.failure or _describe(error)) from None
    if y is None:
        raise NotRecordable(tape.failure)
    _check_operations(trace := Trace(nodes[0], y, tape.guards), f)
    return trace


def _run(
    f: Callable[..., Any], inputs: dict[graph.Node, Array], args: tuple[Any, ...], tape: Tape
) -> tuple[Any, graph.Node | None]:
    """The real result of the call, and its node unless the recording failed."""
    rebinder, points = Rebinder(tape), {node: a.copy() for node, a in inputs.items()}
    try:
        stand_ins = [ArrayStandIn(tape, a, None, Memory(a, node)) for node, a in points.items()]
        result = rebinder.rebind(f)(*stand_ins, *map(rebinder.rebind, args))
        try:
            y = as_node(result, tape) if tape.open else None
        except (TypeError, ValueError):
            tape.failure, y = f"cannot record {_name(f)}, whose result is not an array", None
        return unwrap(result, []), y
    finally:
        tape.open = False
        rebinder.finish()


def _check_operations(trace: Trace, f: Callable[..., Any]) -> None:
    x, y, guards = trace
    for node in graph.ancestors([y, *guards]):
        if node.op == "unknown":
            raise NotRecordable(node.params[0])
    if y.kind == "c":
        raise NotRecordable(f"cannot record {_name(f)}, whose result is complex")
    if y is not x and y not in dependents(y, x)[-1:]:
        raise NotRecordable(f"cannot record {_name(f)}, whose result shows no dependence on x")


def _check(trace: Trace, x0: Array, value: Any, f: Callable[..., Any]) -> None:
    _check_operations(trace, f)
    x, y, guards = trace
    try:
        with np.errstate(all="ignore"):
            (recorded, *tests), largest = interpret([y, *guards], x, x0)
    except (ValueError, TypeError, IndexError) as error:
        raise NotRecordable(f"cannot record {_name(f)}: {error}") from None
    for test, guard in zip(tests, guards.values(), strict=True):
        if np.any(test != guard.expected.value):
            raise NotRecordable(f"cannot record the branch at {guard.place}, decided by rounding")
    if not _agree(recorded, value, largest):
        raise NotRecordable(f"cannot record {_name(f)}: the recording gives another value")


def _check_nearby(recording: Recording, f: Callable[..., Any], x0: Array, doubt: str) -> None:
    step = NEARBY * np.where(x0 == 0, 1, abs(x0)) * np.random.default_rng(0).uniform(1, 2, x0.size)
    x = x0 + step if recording.holds(x0 + step) else x0 - step
    try:
        recorded, value = recording(x), f(x)
    except (OtherBranch, ArithmeticError, ValueError):
        raise NotRecordable(doubt) from None
    if not _agree(recorded, value, 0.0):
        raise NotRecordable(doubt)


def _agree(recorded: Array, value: Any, largest: float) -> bool:
    """`largest` is the size of the terms, whose rounding remains when they cancel."""
    value = np.asarray(value, float)
    if value.shape != np.shape(recorded):
        return False
    if (value == recorded).all():
        return True
    size = np.max(abs(value), where=np.isfinite(value), initial=0.0)
    tolerance = AGREEMENT * size + 1e-13 * largest
    return np.allclose(recorded, value, rtol=0, atol=tolerance, equal_nan=True)


def _describe(error: Exception) -> str:
    place, traceback = "an unknown line", error.__traceback__
    while traceback is not None:
        frame = traceback.tb_frame
        if is_users(dict.get(frame.f_globals, "__name__")):
            place = f"{frame.f_code.co_filename}:{traceback.tb_lineno}"
        traceback = traceback.tb_next
    reason = str(error).partition("\n")[0]
    return f"cannot record a call that raises {type(error).__name__} ({reason}), at {place}"


def _name(f: Callable[..., Any]) -> str:
    code = getattr(f, "__code__", None)
    if code is None or str(f.__module__).startswith("numopt."):  # A solver's wrapper would mislead.
        return "the function"
    return f"the function at {code.co_filename}:{code.co_firstlineno}"
