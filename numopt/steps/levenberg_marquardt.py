"""The damped step of Levenberg and Marquardt."""

from numopt.backend import dot, epsilon, namespace, norm
from numopt.models import GaussNewton, Model
from numopt.steps.cauchy import cauchy_safeguard
from numopt.steps.forcing import Forcing
from numopt.steps.scaling import Scaling
from numopt.steps.step import Step
from numopt.steps.truncated_cg import truncated_cg


def levenberg_marquardt_step(
    model: Model,
    damping: float,
    *,
    forcing: Forcing,
    max_products: int | None = None,
    scaling: Scaling | None = None,
) -> Step:
    """The damped step, or the Cauchy point if that lowers the model more.

    No damped step is longer than ‖g‖/λ, so that is the trust region which λ stands for. The
    Cauchy point wins when the damping is far too strong for the curvature along g.
    """

    def step(model: Model) -> Step:
        damped = damped_step(model, damping, forcing=forcing, max_products=max_products)
        return cauchy_safeguard(damped, model, radius=norm(model.g) / damping)

    return scaling.solve(step, model) if scaling else step(model)


def damped_step(
    model: Model, damping: float, *, forcing: Forcing, max_products: int | None = None
) -> Step:
    """Solve (B + λI)p = -g: by the SVD of a dense Jacobian, otherwise by truncated CG.

    The step turns from Gauss-Newton's to -g/λ as λ grows (Marquardt 1963). Its `model_value` is
    that of the undamped model, since that is what predicts f.
    """
    if isinstance(model, GaussNewton) and model.is_dense:
        return _by_svd(model, damping)
    damped = Model(model.g, lambda: lambda v: model.product(v) + damping * v)
    step = truncated_cg(damped, forcing=forcing, max_products=max_products)
    return step._replace(model_value=step.model_value - damping * dot(step.p, step.p) / 2)


def _by_svd(model: GaussNewton, damping: float) -> Step:
    r, sigma, right = model.spectrum
    xp = namespace(r)
    resolved = sigma > max(model.error, epsilon(r) * sigma.shape[0]) * sigma[0]
    coordinates = -sigma * r / xp.where(resolved, sigma * sigma + damping, xp.inf)
    change = sigma * coordinates  # Jp, in the basis U
    value = dot(r, change) + dot(change, change) / 2
    return Step(coordinates @ right, value, "damped" if damping else "gauss-newton")
