"""The parameters of `fit` and `mle` by name: in `bounds`, in `fixed` and in messages."""

import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import OptimizeWarning

from numopt.api.bounds import Ends, box_of, checked_start
from numopt.api.structure import Structure
from numopt.backend import Array, like, namespace
from numopt.box import Box
from numopt.problems.layout import Layout, listed

UNDETERMINED = "the data do not determine {}"
NO_NOISE = "no points are left to estimate the noise in {}"
PRESSED = "the likelihood is greatest at the edge of the range of {}, so use interval() for a limit"


class NotFound(RuntimeError, ValueError):
    """A start that is not finite. SciPy raises either class for it, depending on the method."""


def ends_by_name(bounds: Mapping[Any, Any], layout: Layout) -> Ends:
    """The lower and the upper bounds, from (lower, upper) for some of the names."""
    if not layout.leaves[0].path:
        raise ValueError("bounds by name need a dict as p0")
    return Structure(layout.unflatten(np.zeros(len(layout.names))), "p0").ends(bounds)


def start_and_box(
    x0: Array,
    ends: Ends,
    fixed: Any,
    layout: Callable[[], Layout],
    default: Callable[[Array, Array], Array] | None = None,
) -> tuple[Array, Box | None]:
    """The checked start, or the `default` for its bounds; and a box that also holds `fixed`."""
    try:
        box = box_of(ends, x0)
        x0 = checked_start("p0", default(box.lower, box.upper) if default and box else x0, box)
    except ValueError as error:
        raise ValueError(in_names(str(error), layout())) from None
    if fixed is None or (isinstance(fixed, tuple | list) and not fixed):
        return x0, box
    if default:
        raise ValueError("fixed parameters take their values from p0, so pass one")
    xp, is_fixed = namespace(x0), like(layout().mask(fixed), x0) == 1
    lower, upper = (box.lower, box.upper) if box else (x0 - np.inf, x0 + np.inf)
    return x0, Box(xp.where(is_fixed, x0, lower), xp.where(is_fixed, x0, upper))


def in_names(message: str, layout: Layout) -> str:
    """A message about x[i] or p0[i], in the names of the parameters."""
    message = re.sub(r"\bx\[(\d+)\]", lambda match: layout.names[int(match[1])], message)
    return re.sub(r"\bp0\[(\d+)\]", lambda m: f"{layout.names[int(m[1])]}: {m[0]}", message)


def with_values(layout: Layout, p: Array) -> str:
    """The parameters with their values, for a message."""
    return listed([f"{name} = {float(p[i]):.6g}" for i, name in enumerate(layout.names)])


def not_found(cause: str, layout: Layout, p: Array) -> RuntimeError:
    """The error for a run that reached no minimum."""
    return RuntimeError(
        f"Optimal parameters not found: {in_names(cause, layout)} "
        f"It ended at {with_values(layout, p)}."
    )


def warn_of(cause: str, parameters: list[int], layout: Callable[[], Layout], depth: int) -> None:
    """Name the parameters whose errors are infinite, if any are. The user is `depth` calls up."""
    if parameters:
        names = listed([layout().names[i] for i in parameters])
        message = f"Covariance of the parameters could not be estimated: {cause.format(names)}."
        warnings.warn(message, OptimizeWarning, stacklevel=depth + 2)
