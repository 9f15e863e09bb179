"""`solve_subproblem`: one trust-region step on its own."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numopt import steps
from numopt.api.arguments import finite_vector, square_operator
from numopt.backend import Array, as_product, is_array, like, norm
from numopt.models import Model
from numopt.options import check_range, choose, configure

_SOLVERS: dict[str, Callable[..., steps.Step]] = {
    "cauchy": steps.cauchy_point,
    "steihaug": steps.steihaug_toint,
}


class SubproblemResult(NamedTuple):
    step: Array
    model_value: float  # gᵀs + ½sᵀHs
    nproducts: int
    on_boundary: bool
    kind: str  # how the solver ended


def solve_subproblem(
    H: Any, g: Any, radius: float, method: str = "steihaug", *, rtol: float = 1e-8
) -> SubproblemResult:
    """Approximately minimise gᵀs + ½sᵀHs subject to ‖s‖ ≤ radius.

    Parameters
    ----------
    H : matrix, sparse matrix, operator or callable
        Symmetric; it may be indefinite.
    g : array_like, shape (n,)
    radius : float
    method : {"steihaug", "cauchy"}
    rtol : float
        An iterative solver stops inside the region at ‖Hs + g‖ ≤ rtol·‖g‖.

    Examples
    --------
    >>> solve_subproblem(np.diag([1.0, 10.0]), [1.0, 1.0], 0.5, "cauchy").step * 11
    array([-2., -2.])
    """
    solver = configure(choose("method", method, _SOLVERS), {"forcing": rtol})
    g = finite_vector("g", g)
    H = square_operator("H", H, g.shape[0])
    product = as_product(like(H, g) if is_array(H) and H.dtype != g.dtype else H)
    check_range("radius", radius, 1e-300, 1e300)
    # In units where the radius and ‖g‖ are 1, no square can overflow or underflow.
    slope = norm(g) or 1.0
    step = solver(Model(g / slope, lambda: lambda v: product(v) * (radius / slope)), 1.0)
    value = step.model_value * slope * radius
    if math.isnan(value):
        raise ValueError("H must be finite, but its products hold NaN")
    return SubproblemResult(radius * step.p, value, step.nproducts, step.on_boundary, step.kind)
