"""The direction of steepest descent."""

from numopt.backend import dot
from numopt.models import Model
from numopt.steps.step import Step


def steepest_descent(model: Model) -> Step:
    """p = -g, the minimiser of the model with B = I. The line search must find its length.

    Parameters
    ----------
    model : Model

    Returns
    -------
    Step

    References
    ----------
    Nocedal & Wright, 2nd ed., section 2.2.
    """
    return Step(-model.g, -dot(model.g, model.g) / 2, "gradient", is_direction=True)
