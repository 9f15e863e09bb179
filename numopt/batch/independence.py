"""A function that mixes the rows of a batch would give wrong answers that look right."""

from collections.abc import Callable

import numpy as np

from numopt.backend import Array, any_of, epsilon, is_numpy, like, namespace
from numopt.box import Box, inside
from numopt.scale import Scale

ROWS_TOGETHER = 67
ROWS_ALONE = 5


def spread_rows(x: Array, box: Box | None, count: int) -> tuple[Array, Array]:
    """Rows from all over the batch, with their points moved apart a little, within the bounds."""
    xp = namespace(x)
    rows = xp.asarray(np.linspace(0, x.shape[1] - 1, count).astype(np.int64), device=x.device)
    if box:
        ends = (a if a.shape[1] == 1 else xp.take(a, rows, axis=1) for a in (box.lower, box.upper))
        box = Box(*ends)
    x = x[:, rows] if is_numpy(x) else xp.take(x, rows, axis=1)  # `take` would copy a broadcast
    spread = like(np.random.default_rng(0).uniform(-0.01, 0.01, x.shape), x)
    spread = spread * Scale.of_start(x, box).start
    if box:
        spread = xp.where(box.blocks(x, spread), -spread, spread)
    return rows, inside(box, x + spread)


def check_independent(
    name: str,
    call: Callable[[Array, Array], Array],
    shape: tuple[int, ...],
    x: Array,
    box: Box | None,
    remedy: str,
) -> float:
    """Compare one batched call with calls row by row.

    The points are moved apart first, since equal rows can hide a mix-up.

    Parameters
    ----------
    name : str
        What the user calls the function, to use in the message.
    call : callable
        ``call(rows, x)`` evaluates those rows of the data at points of shape (n, b).
    shape : tuple of int
        That of the values of one row.
    x : Array, shape (n, b)
    box : Box or None
    remedy : str
        The advice that ends the message.

    Returns
    -------
    float
        The precision of the values.
    """
    xp, (n, total) = namespace(x), x.shape
    count = next(b for b in range(min(total + 2, ROWS_TOGETHER), 1000) if b not in (n, *shape))
    rows, x = spread_rows(x, box, count)

    def evaluated(cut: slice) -> Array:
        try:
            values = call(rows[cut], xp.asarray(x[:, cut], copy=True))
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(f"{name} failed on a batch ({error}). {remedy}") from error
        wanted = (rows[cut].shape[0], *shape)
        is_spread = shape and all(
            a in (1, b) for a, b in zip(values.shape[::-1], wanted[::-1], strict=False)
        )
        if values.shape != wanted and not (is_spread and 0 < values.ndim <= len(wanted)):
            raise ValueError(
                f"{name} returned shape {values.shape} for a batch, not {wanted}. {remedy}"
            )
        if not xp.isdtype(values.dtype, ("real floating", "integral")):
            raise ValueError(f"{name} must return real numbers, not {values.dtype}")
        return xp.asarray(xp.broadcast_to(values, wanted), copy=True)

    together = evaluated(slice(None))
    precision = epsilon(together if xp.isdtype(together.dtype, "real floating") else x)
    for k in np.unique(np.linspace(0, count - 1, ROWS_ALONE).astype(int)).tolist():
        alone, mine = like(evaluated(slice(k, k + 1)), x), like(together[k : k + 1, ...], x)
        size = xp.max(xp.where(xp.isfinite(alone), abs(alone), 0.0))
        agree = (abs(alone - mine) <= precision**0.6 * size) | (alone == mine)
        if any_of(~(agree | (xp.isnan(alone) & xp.isnan(mine)))):
            raise ValueError(
                f"{name} mixes the rows of a batch: row {int(rows[k])} gives other values among "
                f"the rest than alone. {remedy}"
            )
    return max(precision, epsilon(x))
