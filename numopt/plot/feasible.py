"""The feasible set of a problem in two variables, and its central path."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from numopt.api.bounds import box_of, ends_of_pairs
from numopt.api.constraints import Stated, stated
from numopt.api.minimize import minimize
from numopt.backend import Array
from numopt.plot.canvas import Function, axes, grid

GRID = 150


def shade_infeasible(ax: Axes, constraints: Any, bounds: Any) -> None:
    """Shade what the inequalities exclude from the view, and draw the edge of each constraint."""
    listed, points = _with_bounds(constraints, bounds), grid([ax.get_xlim(), ax.get_ylim()], GRID)
    plane, room = (points[..., 0], points[..., 1]), np.full(points.shape[:2], math.inf)
    for constraint in listed:
        is_equality = np.asarray(constraint.lb) == np.asarray(constraint.ub)
        found = [_gaps(constraint, x) for x in points.reshape(-1, 2)]
        shape = max((gaps.shape for gaps in found), key=math.prod)
        gaps = np.reshape([np.broadcast_to(g, shape) for g in found], (GRID, GRID, *shape))
        for side, row in np.ndindex(shape):
            gap, is_line = gaps[..., side, row], np.broadcast_to(is_equality, shape[1:])[row]
            if np.any(gap < 0) and np.any(gap > 0) and not (is_line and side):
                ax.contour(
                    *plane, gap, [0], colors="0.3", linewidths=1.8 if is_line else 0.8, zorder=1
                )
            if not is_line:
                room = np.minimum(room, np.nan_to_num(gap, nan=-1e-300))
    if np.any(room < 0):
        ax.contourf(*plane, room, [room.min(), 0], colors=["0.5"], alpha=0.25, zorder=0.5)


def central_path(
    fun: Function, x0: Any, constraints: Any = (), bounds: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the minima of f - μ Σ log(gap) as μ falls to zero, where each inequality has a gap.

    Parameters
    ----------
    fun : callable
        A function of two variables.
    x0 : array_like, shape (2,)
        It must satisfy the inequalities strictly.
    constraints, bounds : optional
        As for `minimize`.
    ax : Axes, optional
        Where to draw. On axes that hold a picture, the view stays. Default: a new figure.

    Returns
    -------
    Axes
    """
    listed, x = _with_bounds(constraints, bounds), np.asarray(x0, float)
    equalities, masks = [], []
    for constraint in listed:
        gaps = _gaps(constraint, x)
        is_equality = np.broadcast_to(np.equal(constraint.lb, constraint.ub), gaps.shape[1:])
        masks.append((gaps != math.inf) & ~is_equality)
        if is_equality.any():
            equalities.append(
                Stated(lambda x, c=constraint, at=is_equality: _gaps(c, x)[0, at], 0, 0)
            )

    def barrier(x: Array) -> float:
        gaps = np.concatenate([[], *(_gaps(c, x)[at] for c, at in zip(listed, masks, strict=True))])
        return -float(np.sum(np.log(gaps))) if np.all(gaps > 0) else math.inf

    if x.shape != (2,) or barrier(x) == math.inf:
        raise ValueError("x0 must be a point in two variables, strictly inside the inequalities")
    path, fall = [], abs(fun(x) - minimize(fun, x, constraints=listed).fun) or 1.0
    for mu in fall * np.logspace(1, -5, 40):
        found = minimize(
            lambda x, mu=mu: fun(x) + mu * barrier(x), x, jac="3-point", constraints=equalities
        )
        if found.success:  # With a large μ, there may be no minimum.
            path.append(x := found.x)
    ax = axes(ax)
    keeps_view = ax.has_data()
    line = np.reshape(path, (-1, 2)).T
    ax.plot(*line, "k--", lw=1.2, scalex=not keeps_view, scaley=not keeps_view)
    return ax


def _with_bounds(constraints: Any, bounds: Any) -> list[Stated]:
    box = box_of(ends_of_pairs(bounds), np.zeros(2))
    return stated(constraints) + ([Stated(np.eye(2), box.lower, box.upper)] if box else [])


@np.errstate(all="ignore")
def _gaps(constraint: Stated, x: Array) -> Array:
    """A row of distances to the lower limits, and one to the upper. NaN where it is not defined."""
    try:
        c = np.ravel(constraint.fun(x.copy()) if callable(constraint.fun) else constraint.fun @ x)
    except (ArithmeticError, ValueError):
        return np.full((2, 1), math.nan)
    return np.array([c - constraint.lb, constraint.ub - c])
