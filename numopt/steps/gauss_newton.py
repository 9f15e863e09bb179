"""The Gauss-Newton step."""

from numopt.models import Model
from numopt.steps.forcing import Forcing
from numopt.steps.levenberg_marquardt import damped_step
from numopt.steps.scaling import Scaling
from numopt.steps.step import Step


def gauss_newton_step(
    model: Model,
    *,
    forcing: Forcing,
    max_products: int | None = None,
    scaling: Scaling | None = None,
) -> Step:
    """The p that minimises ‖r + Jp‖, and the shortest such p if J is rank deficient.

    It is the damped step without damping (Nocedal & Wright, 2nd ed., section 10.3). Scaling
    changes it only through rounding and the decision on J's rank.
    """

    def step(model: Model) -> Step:
        return damped_step(model, 0.0, forcing=forcing, max_products=max_products)

    return scaling.solve(step, model) if scaling else step(model)
