"""Performance profiles: many solvers on many problems, in one picture."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from numopt.plot.canvas import axes, legend


def performance_profile(
    costs: Mapping[Any, Sequence[Any]], ax: Axes | None = None, most: float | None = None
) -> Axes:
    """Draw the share of problems that each solver solves within a factor of the cheapest.

    Parameters
    ----------
    costs : dict of sequences
        For each solver, one entry for each problem: a positive number, with None, NaN or infinity
        for a failure; or a result, which costs its calls of f and of the derivatives unless it
        failed.
    ax : Axes, optional
        Where to draw. Default: a new figure.
    most : float, optional
        The largest factor shown.

    Returns
    -------
    Axes

    References
    ----------
    Dolan & Moré (2002).
    """
    if len({len(row) for row in costs.values()}) != 1 or not len(next(iter(costs.values()))):
        raise ValueError("every solver needs one cost for each of the same problems")
    table = np.array([[_cost(entry) for entry in row] for row in costs.values()])
    if (table <= 0).any():
        raise ValueError("costs must be positive")
    cheapest = table.min(axis=0)
    factors = np.sort(table / np.where(cheapest < math.inf, cheapest, 1.0))
    most, ax, lines = most or 2 * factors[factors < math.inf].max(initial=1.0), axes(ax), []
    for row in factors:
        corners = np.r_[1.0, row[row < most], most]
        shares = np.searchsorted(row, corners, side="right") / len(row)
        lines += ax.step(corners, shares, where="post")
    ax.set_xscale("log", base=2)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set(xlim=(1, most), ylim=(0, 1.02), xlabel="factor over the cheapest", ylabel="share solved")
    ax.grid(alpha=0.3)
    legend(ax, zip(lines, costs, strict=True), loc="lower right")
    return ax


def _cost(entry: Any) -> float:
    if isinstance(entry, Mapping):
        calls = sum(entry.get(count, 0) for count in ("nfev", "njev", "nhev"))
        return calls if entry["success"] else math.inf
    return math.inf if entry is None or math.isnan(entry) else float(entry)
