"""`solve_subproblem`: one trust-region step on its own."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numopt import steps
from numopt.api.arguments import finite_vector, square_operator
from numopt.backend import Array, all_finite, as_product, is_array, like, max_abs, norm
from numopt.models import Model
from numopt.options import check_range, choose, configure

_SOLVERS: dict[str, Callable[..., steps.Step]] = {
    "cauchy": steps.cauchy_point,
    "dogleg": steps.dogleg,
    "steihaug": steps.steihaug_toint,
    "gltr": steps.gltr,
    "ssm": steps.ssm,
    "exact": steps.more_sorensen,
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
    method : {"cauchy", "dogleg", "steihaug", "gltr", "ssm", "exact"}
        The last three find the global solution, in the hard case too. "dogleg" and "exact" form
        the matrix.
    rtol : float
        An iterative solver stops at this relative residual. On the boundary, "gltr" also stops
        once a product gains less than 10·rtol² of the decrease.

    Returns
    -------
    SubproblemResult
        A named tuple of `step`, `model_value`, `nproducts`, `on_boundary` and `kind`, which says
        how the solver ended.

    References
    ----------
    Nocedal & Wright, chapters 4 and 7. Each solver in `numopt.steps` cites its own source.

    Examples
    --------
    >>> solve_subproblem(np.diag([1.0, 10.0]), [1.0, 1.0], 0.5, "cauchy").step * 11
    array([-2., -2.])
    """
    options = {"forcing": rtol, "subproblem_tol": rtol, "hard_case": True}
    solver = configure(choose("method", method, _SOLVERS), options)
    g = finite_vector("g", g)
    H = square_operator("H", H, g.shape[0])
    check_range("radius", radius, 1e-150, 1e150)
    product, nproducts, radius = as_product(H), 0, float(radius)

    # In units where the radius is 1 and so is ‖g‖, or else ‖H‖, no square leaves the range.
    unit = max(norm(g) / radius, 1e-100 * max_abs(H) if is_array(H) else 0.0) or 1.0

    def scaled_product(v: Array) -> Array:
        nonlocal nproducts
        nproducts += 1
        return _finite(product(v)) / unit

    B = _finite(like(H, g)) / unit if is_array(H) else scaled_product
    step = solver(Model(g / radius / unit, lambda: B), 1.0)
    value = step.model_value * unit * radius * radius
    nproducts = nproducts or step.nproducts
    return SubproblemResult(radius * step.p, value, nproducts, step.on_boundary, step.kind)


def _finite(array: Array) -> Array:
    if not all_finite(array):
        raise ValueError("H must be finite, but it holds or produces NaN or infinity")
    return array
