"""Powell's dogleg."""

from numopt.backend import dot, norm
from numopt.models import Model
from numopt.steps.cauchy import cauchy_point, cauchy_safeguard
from numopt.steps.newton import newton_step
from numopt.steps.step import Step, distance_to_boundary


def dogleg(model: Model, radius: float) -> Step:
    """Go to the Cauchy point, then toward the Newton step as far as the region allows.

    For an indefinite B the path ends at the shifted Newton step, and the Cauchy safeguard takes the
    place of the theory.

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
    """
    newton = newton_step(model)
    cauchy = cauchy_point(model, radius)
    if newton.is_direction:
        return cauchy
    if norm(newton.p) <= radius:
        step = newton
    elif cauchy.on_boundary:
        return cauchy
    else:
        s, leg = cauchy.p, newton.p - cauchy.p
        p = s + distance_to_boundary(dot(s, s), dot(s, leg), dot(leg, leg), radius) * leg
        step = Step(p, model.value(p), "dogleg", 2, on_boundary=True)
    return step if newton.kind == "newton" else cauchy_safeguard(step, model, radius)
