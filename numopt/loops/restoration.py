"""The restoration phase, which ignores f and reduces the violation."""

from collections.abc import Callable

import numpy as np

from numopt.backend import Array, norm
from numopt.box import Box
from numopt.models import LagrangianAt
from numopt.steps import PrimalDual

STEPS = 100


def restored(
    fun: Callable[[Array], tuple[float, Array]],
    model_at: LagrangianAt,
    step: PrimalDual,
    v: Array,
    y: Array,
    box: Box,
) -> tuple[Array, bool]:
    """Levenberg–Marquardt steps on ‖c(x) - s‖², for v = (x, s), that stay inside the bounds.

    Returns the last point, and whether the violation has fallen and could fall further.
    The bounds enter by the scaling of Coleman & Li (1996).
    """
    n = v.size - y.size
    model = model_at(v[:n], y)
    r = model.c - v[n:]
    first, damping, levels = norm(r), 1e-2, 0
    for _ in range(STEPS):
        gradient = np.concatenate([model.J.T @ r, -r])
        gaps = np.where(gradient > 0, v - box.lower, box.upper - v)
        sizes = np.maximum(abs(v), 1.0)
        sigma = abs(gradient) / np.maximum(gaps, 1e-300) + damping * min(norm(r), 1.0) / sizes**2
        sigma[box.lower == box.upper] = np.inf
        newton = step(model.flattened(), sigma, softness=1.0)
        if newton is None or damping > 1e12:
            break
        dv = np.clip(newton(0 * v, r)[0], 0.99 * (box.lower - v), 0.99 * (box.upper - v))
        x, s = v[:n] + dv[:n], v[n:] + dv[n:]
        f, c = fun(x)
        if not (np.isfinite(f) and norm(c - s) < norm(r)):
            damping *= 10
            continue
        is_level = norm(c - s) > (1 - 1e-6) * norm(r)
        v, r, model, damping = v + dv, c - s, model_at(x, y), damping / 10
        if norm(r) < first / 10:
            return v, True
        if is_level and (levels := levels + 1) > 5:
            break
    else:
        return v, norm(r) < 0.9 * first
    return v, False
