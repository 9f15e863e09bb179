"""The Cauchy point, and the safeguard that holds other steps to its standard."""

from numopt.backend import dot, norm, zeros_like
from numopt.models import Model
from numopt.steps.step import Step


def cauchy_point(model: Model, radius: float) -> Step:
    """Minimise the model along -g within the trust region.

    This is the yardstick for other steps: convergence needs a fixed fraction of its decrease. It
    costs one product with B, which may be indefinite. In a model with a metric D, the region is
    ‖Dp‖ ≤ radius and the direction is -D⁻²g.

    Parameters
    ----------
    model : Model
    radius : float
        The bound on the length of the step.

    Returns
    -------
    Step

    References
    ----------
    Nocedal & Wright, 2nd ed., section 4.1.

    Examples
    --------
    >>> cauchy_point(Model(np.array([3.0, 4.0]), lambda: -np.eye(2)), radius=10.0).p
    array([-6., -8.])
    """
    D = model.D
    scaled_g = model.g / D
    slope = norm(scaled_g)
    if slope == 0:
        return Step(zeros_like(model.g), 0.0, "cauchy")
    downhill = scaled_g / D / -slope  # a unit vector in the norm of the region
    curvature = dot(downhill, model.product(downhill))
    length = min(radius, slope / curvature) if curvature > 0 else radius
    value = length * (length * curvature / 2 - slope)
    return Step(length * downhill, value, "cauchy", 1, on_boundary=length == radius)


def cauchy_safeguard(step: Step, model: Model, radius: float) -> Step:
    """Whichever of `step` and the Cauchy point lowers the model more.

    Any step, however rough, then inherits the convergence theory of the Cauchy point.

    Parameters
    ----------
    step : Step
    model : Model
    radius : float
        The bound on the length of the step.

    Returns
    -------
    Step

    References
    ----------
    Nocedal & Wright, 2nd ed., section 4.2.
    """
    cauchy = cauchy_point(model, radius)
    better = step if step.model_value <= cauchy.model_value else cauchy  # NaN loses
    return better._replace(nproducts=step.nproducts + cauchy.nproducts)
