"""What `curve_fit_batch` and `minimize_batch` share: their arguments, chunks and results."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from scipy.optimize import OptimizeResult

from numopt.backend import (
    Array,
    DeviceAdvice,
    free_bytes,
    is_numpy,
    namespace,
    to_numpy,
)
from numopt.batch.problems import Problems, select
from numopt.box import Box
from numopt.fitting.observations import floats
from numopt.observers import Progress
from numopt.result import Result
from numopt.verdict import Status

CHUNK = 2**21  # numbers in the data and the Hessians of the problems that are solved together
MOST_IN_CHUNK = 2**14


class Piece(NamedTuple):
    """The results of some problems of a chunk. The fields have the batch last."""

    rows: Array
    status: Status
    fields: dict[str, Array]


def most_together(has_gradient: bool) -> int:
    """The variables up to which problems are solved together, each with its dense Hessian."""
    return 100 if has_gradient else 30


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


def ends(box: Box, cut: slice, x0: Array) -> list[Array]:
    """The bounds of a chunk, shaped like its part of x0."""
    return [namespace(x0).broadcast_to(end, x0.shape)[:, cut] for end in (box.lower, box.upper)]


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


@contextmanager
def chunks(
    result: OptimizeResult, width: int, show: bool | None
) -> Iterator[Iterator[tuple[slice, Callable[[int], None]]]]:
    """The chunks, each with a function that moves the progress bar. Ctrl-C keeps those done."""
    count, size = result.status.shape[0], min(MOST_IN_CHUNK, max(1, CHUNK // width))
    if not is_numpy(result.x):  # a device wants few, large launches
        size = max(1, free_bytes(result.x) // 2**9 // width)
    try:
        with DeviceAdvice(), Progress(show, total=count) as bar:
            yield ((slice(k, min(k + size, count)), bar.advance) for k in range(0, count, size))
    except KeyboardInterrupt as interrupt:
        interrupt.result = finished(result)  # type: ignore[attr-defined]
        interrupt.add_note("The problems solved so far are in this exception's `result`.")
        raise


def remaining(problems: Problems, x0: Array, pieces: list[Piece]) -> list[int]:
    """The rows that no piece holds, if they are finite at their start."""
    xp = namespace(x0)
    rows = xp.nonzero(_places(pieces, problems.rows) == 0)[0]
    if rows.shape[0] == 0:
        return []
    x = select(x0, rows)
    can_start = xp.isfinite(problems.subset(rows).value(x)) & xp.all(xp.isfinite(x), axis=0)
    return [int(row) for row in to_numpy(select(rows, xp.nonzero(can_start)[0]))]


def store(result: OptimizeResult, cut: slice, pieces: list[Piece]) -> None:
    """Write a chunk's results. A row that is in no piece was not finite at its start."""
    xp = namespace(result.x)
    rows = xp.arange(cut.stop - cut.start, device=result.x.device)
    order = _places(pieces, rows)
    for name in result.keys() - {"success", "status"}:
        blank = xp.moveaxis(result[name][cut.start : cut.start + 1, ...], 0, -1)  # still NaN
        parts = (
            piece.fields.get(name, blank + 0.0 * xp.astype(piece.rows, blank.dtype))
            for piece in pieces
        )
        values = xp.concat([blank, *parts], axis=-1)
        result[name][cut, ...] = xp.moveaxis(xp.take(values, order, axis=-1), -1, 0)
    statuses = [
        0 * rows[:1] + int(Status.NOT_FINITE),
        *(0 * p.rows + int(p.status) for p in pieces),
    ]
    result.status[cut] = xp.take(xp.concat(statuses), order)
    result.success[cut] = result.status[cut] == int(Status.CONVERGED)


def _places(pieces: list[Piece], rows: Array) -> Array:
    """Where each row stands among those of the pieces, counting from 1; or 0 if it is in none."""
    xp = namespace(rows)
    held = xp.concat([rows[:1] - 1, *(piece.rows for piece in pieces)])
    order = xp.argsort(held)
    places = xp.take(order, xp.searchsorted(xp.take(held, order), rows, side="right") - 1)
    return xp.where(xp.take(held, places) == rows, places, 0)


def finished(result: OptimizeResult) -> OptimizeResult:
    """The result, with a message that counts the outcomes."""
    counts = {
        text: int(namespace(result.x).count_nonzero(result.status == int(status)))
        for status, text in _OUTCOMES.items()
    }
    parts = (f"{count} {text}" for text, count in counts.items() if count)
    result.message = f"Of {result.status.shape[0]} problems, {', '.join(parts) or 'none ran'}."
    return result


_OUTCOMES = {
    Status.CONVERGED: "converged",
    Status.OUT_OF_BUDGET: "reached their limit",
    Status.STALLED: "stalled (solve one alone to see why)",
    Status.NOT_FINITE: "met NaN or infinity",
    Status.STOPPED: "were not reached",
}
