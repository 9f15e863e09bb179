"""Polynomials and interpolation."""

from functools import partial
from typing import Any

import numpy as np

from numopt.recording import graph
from numopt.recording.graph import Node, lift
from numopt.recording.translations.arithmetic import clip, where
from numopt.recording.translations.reductions import discrete
from numopt.recording.translations.shapes import items, stack
from numopt.recording.translations.signals import diff
from numopt.recording.translations.table import add_all, require, translates


@translates("numpy.polyval")
def polyval(p: Any, x: Any) -> Node:
    """Horner's rule, with the highest power first."""
    x = lift(x)
    y, *coefficients = items(p)
    for coefficient in coefficients:
        y = y * x + coefficient
    return y if coefficients else graph.broadcast(y, x.shape)


@translates("numpy.vander")
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Node:
    x = lift(x)
    powers = [graph.broadcast(lift(1.0), x.shape)]
    for _ in range(1, N or x.size):
        powers.append(powers[-1] * x)
    return stack(powers if increasing else powers[::-1], 1)


def _series(next_term: Any, x: Any, c: Any) -> Node:
    """Σ cₖ Pₖ(x), for polynomials that start with 1 and x and follow a recurrence."""
    require(lift(c).ndim == 1)
    x, y = lift(x), lift(0.0)
    term, following = graph.broadcast(lift(1.0), x.shape), x
    for k, coefficient in enumerate(items(c), 1):
        y = y + coefficient * term
        term, following = following, next_term(k, x, following, term)
    return y


add_all(
    "numpy.polynomial",
    {
        "polyval": partial(_series, lambda k, x, P, before: x * P),
        "chebval": partial(_series, lambda k, x, P, before: 2 * x * P - before),
        "legval": partial(
            _series, lambda k, x, P, before: ((2 * k + 1) * x * P - k * before) / (k + 1)
        ),
    },
)


def _interval(knots: Node, x: Node) -> Node:
    """The number of the interval that holds x, or else of the nearest one."""
    return clip(
        discrete("searchsorted", "i", x.shape, knots, x, side="right") - 1, 0, knots.size - 2
    )


def _broken_line(x: Node, xp: Node, fp: Node) -> Node:
    i = _interval(xp, x)
    return graph.gather(fp, i) + graph.gather(diff(fp) / diff(xp), i) * (x - graph.gather(xp, i))


@translates("numpy.interp")
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Node:
    x, xp, fp = lift(x), lift(xp), lift(fp)
    left, right = fp[0] if left is None else left, fp[-1] if right is None else right
    return where(x < xp[0], left, where(x > xp[-1], right, _broken_line(x, xp, fp)))


@translates("interp1d.__call__")
def interp1d(table: Any, x: Any) -> Node:
    x = lift(x)
    require(getattr(table, "_kind", None) == "linear" and table.y.ndim == 1)
    if isinstance(table.fill_value, str):  # which can only be "extrapolate"
        return _broken_line(x, lift(table.x), lift(table.y))
    return interp(x, table.x, table.y, *np.broadcast_to(table.fill_value, 2))


@translates(*[f"{kind}.__call__" for kind in ("PPoly", "CubicSpline", "PchipInterpolator")])
def piecewise_polynomial(spline: Any, x: Any) -> Node:
    x = lift(x)
    require(spline.c.ndim == 2 and spline.extrapolate is True and spline.x[0] < spline.x[-1])
    knots = lift(spline.x)
    i = _interval(knots, x)
    return polyval([graph.gather(lift(row), i) for row in spline.c], x - graph.gather(knots, i))
