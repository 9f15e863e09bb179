"""The Cauchy point, and the safeguard that holds other steps to its standard."""

import math

from numopt.backend import Scalar, dot, may_hold, negated, norm, smaller, where
from numopt.models import Model
from numopt.steps.step import Step


def cauchy_point(model: Model, radius: Scalar) -> Step:
    """Minimise the model along -g within the trust region.

    The yardstick for other steps: convergence needs a fixed fraction of this decrease (Nocedal &
    Wright, 2nd ed., section 4.1). Costs one product with B, which may be indefinite. In a model
    with a metric D, the region is ‖Dp‖ ≤ radius and the direction is -D⁻²g.

    Examples
    --------
    >>> cauchy_point(Model(np.array([3.0, 4.0]), lambda: -np.eye(2)), radius=10.0).p
    array([-6., -8.])
    """
    D = model.metric
    slope = norm(g := model.g if D is None else model.g / D)
    if not may_hold(slope != 0):
        return Step(0 * g, 0 * slope, "cauchy")
    downhill = (g if D is None else g / D) / where(slope == 0, math.inf, -slope)
    curvature = dot(downhill, model.product(downhill))
    is_convex = curvature > 0
    length = where(is_convex, smaller(radius, slope / where(is_convex, curvature, 1.0)), radius)
    value = length * (length * curvature / 2 - slope)
    return Step(length * downhill, value, "cauchy", 1, on_boundary=length == radius)


def cauchy_safeguard(step: Step, model: Model, radius: Scalar) -> Step:
    """Whichever of `step` and the Cauchy point lowers the model more.

    Any step, however rough, then inherits the convergence theory of the Cauchy point.
    """
    cauchy = cauchy_point(model, radius)
    nproducts, stands = step.nproducts + cauchy.nproducts, step.model_value <= cauchy.model_value
    if not may_hold(negated(stands)):  # NaN loses
        return Step(*step[:3], nproducts, *step[4:])
    p, value = where(stands, step.p, cauchy.p), where(stands, step.model_value, cauchy.model_value)
    return cauchy._replace(p=p, model_value=value, nproducts=nproducts)
