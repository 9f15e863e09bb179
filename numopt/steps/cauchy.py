"""The Cauchy point, and the safeguard that holds other steps to its standard."""

from numopt.backend import dot, norm
from numopt.models import Model
from numopt.steps.step import Step


def cauchy_point(model: Model, radius: float) -> Step:
    """Minimise the model along -g within the trust region.

    The yardstick for other steps: convergence needs a fixed fraction of this decrease (Nocedal &
    Wright, 2nd ed., section 4.1). Costs one product with B, which may be indefinite.

    Examples
    --------
    >>> cauchy_point(Model(np.array([3.0, 4.0]), lambda: -np.eye(2)), radius=10.0).p
    array([-6., -8.])
    """
    slope = norm(model.g)
    if slope == 0:
        return Step(0 * model.g, 0.0, "cauchy")
    downhill = model.g / -slope
    curvature = dot(downhill, model.product(downhill))
    length = min(radius, slope / curvature) if curvature > 0 else radius
    value = length * (length * curvature / 2 - slope)
    return Step(length * downhill, value, "cauchy", 1, on_boundary=length == radius)


def cauchy_safeguard(step: Step, model: Model, radius: float) -> Step:
    """Whichever of `step` and the Cauchy point lowers the model more.

    Any step, however rough, then inherits the convergence theory of the Cauchy point.
    """
    cauchy = cauchy_point(model, radius)
    better = step if step.model_value <= cauchy.model_value else cauchy  # NaN loses
    return better._replace(nproducts=step.nproducts + cauchy.nproducts)
