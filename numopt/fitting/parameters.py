"""The parameters of a model ``f(x, *p)``: their names, and where they start."""

import inspect
import math
from collections.abc import Callable
from typing import Any

from numopt.backend import Array, all_finite, copy, dot, namespace, norm
from numopt.box import inside
from numopt.derivatives import stencils
from numopt.derivatives.recorded import DENSE_COLUMNS
from numopt.problems import Residuals
from numopt.problems.layout import Layout


def parameter_names(f: Callable[..., Any], n: int | None = None) -> list[str]:
    """The names after the first in a model's signature.

    Parameters
    ----------
    f : callable
    n : int, optional
        The number of parameters. Those that the signature does not name are then numbered.

    Returns
    -------
    list of str
    """
    try:
        parameters = list(inspect.signature(f).parameters.values())
    except ValueError:  # some built-ins have no signature
        parameters = []
    positional = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
    names = [p.name for p in parameters if p.kind in positional][1:]
    if n is not None:
        return names[:n] + [f"p[{i}]" for i in range(len(names), n)]
    if not names:
        raise ValueError("the model's signature does not show its parameters; pass p0")
    return names


def default_start(lower: Array, upper: Array) -> Array:
    """1, the middle of a finite interval, or 1 inside a single bound.

    Parameters
    ----------
    lower, upper : Array, shape (n,)
        The bounds, which may be infinite.

    Returns
    -------
    Array, shape (n,)
    """
    xp = namespace(lower)
    has_lower, has_upper = lower > -math.inf, upper < math.inf
    lower, upper = xp.where(has_lower, lower, 0.0), xp.where(has_upper, upper, 0.0)
    return xp.where(has_upper, xp.where(has_lower, (lower + upper) / 2, upper - 1), lower + 1)


def in_units_of_data(
    residuals: Residuals, shows_units: bool, arrays: Layout | None = None
) -> Array:
    """The start, with the parameters that carry the units of y scaled to suit the data.

    If multiplying each pᵢ by α^uᵢ multiplies the model by α, then Σ uᵢpᵢ·∂model/∂pᵢ is the model
    itself (Euler's theorem). So the exponents u solve a linear system.

    Parameters
    ----------
    residuals : Residuals
    shows_units : bool
        Whether the user chose the start, which is then allowed to be further off.
    arrays : Layout, optional
        In a large fit, the entries of each array share one exponent, so that the cost does not
        grow with their number.

    Returns
    -------
    Array, shape (n,)
        ``residuals.x0`` itself, if it needs no scaling or none helps.
    """
    x0, box, r, precision = residuals.x0, residuals.box, residuals.first, residuals.known.precision
    y = residuals.whiten(copy(residuals.data)) if residuals.whiten else residuals.data
    if 1 / 10 <= norm(r + y) / (norm(y) or math.inf) <= (100 if shows_units else 10):
        return x0
    # Beside far larger data, the residuals would keep no digit of the model.
    model = Residuals(residuals.fun, x0, box, 0 * residuals.data, residuals.whiten)
    xp, values, scaled = namespace(x0), model.first, x0
    ratio = norm(y) / (norm(values) or math.inf)
    if 0 < ratio < math.inf:
        terms, owners = _euler_terms(model, arrays if x0.shape[0] > DENSE_COLUMNS else None)
        if all_finite(terms):
            exponents = (
                xp.round(2 * (xp.linalg.pinv(terms, rtol=100 * precision**0.5) @ values)) / 2
            )
            exponents = xp.take(exponents, owners)
            signs = xp.where(
                abs(exponents) == 1, math.copysign(1, dot(values, y)), xp.ones_like(x0)
            )
            scaled = inside(box, x0 * signs * ratio ** xp.clip(exponents, -2.0, 2.0))
            scaled = scaled if 0.5 < norm(model(scaled)) / norm(y) < 2 else x0
    residuals.calls += model.calls
    return scaled


def _euler_terms(model: Residuals, arrays: Layout | None) -> tuple[Array, Array]:
    """pᵢ·∂model/∂pᵢ as columns, summed over each array; and the column of each parameter."""
    x0, xp, ratio = model.x0, namespace(model.x0), model.known.precision**0.5
    if arrays is None:
        rows = stencils.forward(model.sample, x0, model.first, ratio * model.scale.start, model.box)
        return rows.T * x0, xp.arange(x0.shape[0], device=x0.device)
    owners = xp.asarray([k for k, leaf in enumerate(arrays.leaves) for _ in leaf.names])
    shrunk = xp.where(owners == xp.arange(len(arrays.leaves))[:, None], (1 - ratio) * x0, x0)
    return (model.first - model.sample(inside(model.box, shrunk))).T / ratio, owners
