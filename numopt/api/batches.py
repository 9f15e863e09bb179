"""What `curve_fit_batch` and `minimize_batch` share: their arguments, chunks and results."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from numopt.backend import Array, DeviceAdvice, as_array, compiled, free_bytes, is_numpy, namespace
from numopt.batch import Budget, Ending
from numopt.box import Box
from numopt.fitting.observations import floats
from numopt.observers import Progress
from numopt.options import check_count, check_range
from numopt.result import Result
from numopt.verdict import Status

CHUNK = 2**21  # numbers in the data and the Hessians of the problems that are solved together
MOST_IN_CHUNK = 2**14
MOST_THREADS = 8  # Each holds a chunk, and beyond this many they only queue for the interpreter.


class Piece(NamedTuple):
    """The results of some problems of a chunk. The fields have the batch last."""

    rows: Array
    status: Status
    fields: dict[str, Array]


def piece_of(ending: Ending, value: str) -> Piece:
    """x, and f under the name `value`. A problem that could not start has neither."""
    (problems, x, f), status, _ = ending
    return Piece(problems.rows, status, {} if status == Status.NOT_FINITE else {"x": x, value: f})


def budget_of(max_nfev: int | None, default: int, maxtime: float | None) -> Budget:
    if max_nfev is not None:
        check_count("max_nfev", max_nfev)
    if maxtime is not None:
        check_range("maxtime", maxtime, 0)
    deadline = math.inf if maxtime is None else time.monotonic() + maxtime
    return Budget(max_nfev or default, deadline)


def flattened(value: Any, leading: tuple[int, ...]) -> Any:
    """A start or a bound as (B, n), if it was given as (..., n) for a stack of that shape."""
    if len(leading) == 1 or (array := as_array(value)).ndim != len(leading) + 1:
        return value
    xp, shape = namespace(array), (*leading, array.shape[-1])
    if any(a not in (1, b) for a, b in zip(array.shape, shape, strict=True)):
        raise ValueError(
            f"a start or a bound for each problem has shape {shape}, not {array.shape}"
        )
    return xp.reshape(xp.broadcast_to(array, shape), (math.prod(leading), shape[-1]))


def per_problem(name: str, value: Any, count: int, prototype: Array) -> Array:
    """A vector for all problems or one for each, as (n, 1) or (n, B)."""
    array = floats(name, value)
    if (
        array.ndim > 2
        or (array.ndim == 2 and array.shape[0] not in (1, count))
        or array.shape[-1:] == (0,)
    ):
        raise ValueError(f"{name} must have shape (n,) or ({count}, n), not {array.shape}")
    xp = namespace(prototype)
    array = xp.asarray(array, dtype=prototype.dtype, device=prototype.device)
    return array.T if array.ndim == 2 else xp.reshape(array, (-1, 1))


def box_at(box: Box | None, cut: slice) -> Box | None:
    """The bounds of a chunk. Those that all problems share keep their one column."""
    return box and Box(*(a if a.shape[1] == 1 else a[:, cut] for a in (box.lower, box.upper)))


def empty_result(count: int, prototype: Array, **shapes: tuple[int, ...]) -> OptimizeResult:
    """A result in which no problem has been tried."""
    xp, where = namespace(prototype), {"device": prototype.device}
    return Result(
        {
            k: xp.full((count, *s), math.nan, dtype=prototype.dtype, **where)
            for k, s in shapes.items()
        },
        success=xp.zeros(count, dtype=xp.bool, **where),
        status=xp.full(count, int(Status.STOPPED), dtype=xp.int64, **where),
    )


def fill(
    result: OptimizeResult,
    solve: Callable[[slice], Iterable[Piece]],
    width: int,
    show: bool | None,
    is_parallel: bool,
) -> None:
    """Solve chunk by chunk, for problems of `width` numbers each. Ctrl-C keeps those done.

    Chunks can go to several threads only if `solve` calls no function of the user's.
    """
    count, size = result.status.shape[0], min(MOST_IN_CHUNK, max(1, CHUNK // width))
    if not is_numpy(result.x):  # A device wants few, large launches.
        size, is_parallel = max(1, free_bytes(result.x) // 2**9 // width), False
    threads = min(compiled.cores(), MOST_THREADS, math.ceil(count / size)) if is_parallel else 1
    size = math.ceil(count / (threads * math.ceil(count / size / threads)))  # an equal share each
    cuts = [slice(k, min(k + size, count)) for k in range(0, count, size)]

    def work(cut: slice) -> int:
        with np.errstate(all="ignore"):
            _store(result, cut, list(solve(cut)))
        return cut.stop - cut.start

    pool = ThreadPoolExecutor(threads) if threads > 1 else None
    try:
        with DeviceAdvice(), Progress(show, total=count) as bar:
            try:
                for done in pool.map(work, cuts) if pool else map(work, cuts):
                    bar.advance(done)
            finally:
                if pool:
                    pool.shutdown(cancel_futures=True)
    except KeyboardInterrupt as interrupt:
        interrupt.result = result  # type: ignore[attr-defined]
        interrupt.add_note("The problems solved so far are in this exception's `result`.")
        summarise(result)
        raise


def _store(result: OptimizeResult, cut: slice, pieces: list[Piece]) -> None:
    """Write a chunk's results. Each of its rows is in one piece, and a missing field stays NaN."""
    xp, pieces = namespace(result.x), [piece for piece in pieces if piece.rows.shape[0]]
    order = xp.argsort(xp.concat([piece.rows for piece in pieces]), stable=True)
    for name in result.keys() - {"success", "status", "derivatives", "why_not_recorded"}:
        blank = xp.moveaxis(result[name][cut, ...], 0, -1)
        parts = [piece.fields.get(name, blank[..., : piece.rows.shape[0]]) for piece in pieces]
        values = xp.take(xp.concat(parts, axis=-1), order, axis=-1)
        result[name][cut, ...] = xp.moveaxis(values, -1, 0)
    statuses = xp.concat([xp.full_like(piece.rows, int(piece.status)) for piece in pieces])
    result.status[cut] = xp.take(statuses, order)
    result.success[cut] = result.status[cut] == int(Status.CONVERGED)


def summarise(result: OptimizeResult) -> None:
    """Add a message that counts the outcomes."""
    counts = {
        text: int(namespace(result.x).count_nonzero(result.status == int(status)))
        for status, text in _OUTCOMES.items()
    }
    parts = (f"{count} {text}" for text, count in counts.items() if count)
    result.message = f"Of {result.status.shape[0]} problems, {', '.join(parts) or 'none ran'}."


def reshaped(result: OptimizeResult, shape: tuple[int, ...]) -> OptimizeResult:
    """The result, with the leading shape of the problems."""
    for name in result.keys() - {"message", "derivatives", "why_not_recorded"}:
        result[name] = namespace(result.x).reshape(result[name], shape + result[name].shape[1:])
    return result


@contextmanager
def shaped_on_interrupt(shape: tuple[int, ...]) -> Iterator[None]:
    """A context in which the result that Ctrl-C carries is `reshaped` too."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if hasattr(interrupt, "result"):
            reshaped(interrupt.result, shape)
        raise


_OUTCOMES = {
    Status.CONVERGED: "converged",
    Status.OUT_OF_BUDGET: "reached their limit",
    Status.STALLED: "found no minimum (solve one alone to see why)",
    Status.NOT_FINITE: "met NaN or infinity",
    Status.STOPPED: "were not reached",
}
