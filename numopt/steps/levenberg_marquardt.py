"""The damped step of Levenberg and Marquardt."""

from numopt.backend import (
    Array,
    Scalar,
    dot,
    epsilon,
    factorize,
    factorized,
    is_well_conditioned,
    namespace,
    norm,
    plus_diagonal,
    zeros_like,
)
from numopt.models import GaussNewton, Model
from numopt.steps.cauchy import cauchy_safeguard
from numopt.steps.forcing import Forcing
from numopt.steps.matrix_free import FactorizationIsCheaper, factorized_solution, scaled_model
from numopt.steps.step import Step
from numopt.steps.truncated_cg import truncated_cg

LEAST_PIVOT = 1e-8  # down to this, the normal equations keep half the digits of a step
FACTORIZATIONS = 30  # the most that one step tries


def levenberg_marquardt_step(
    model: Model, damping: float, *, forcing: Forcing, max_products: int | None = None
) -> Step:
    """The damped step, or the Cauchy point if that lowers the model more.

    No damped step is longer than ‖g‖/λ, so that is the trust region which λ stands for. The
    Cauchy point wins when the damping is far too strong for the curvature along g.

    Parameters
    ----------
    model : Model
    damping : float
        λ, which shortens the step as it grows.
    forcing : callable
        Given ‖g‖, it returns the relative residual η at which an inner solve stops.
    max_products : int, optional
        The most products with B.

    Returns
    -------
    Step

    References
    ----------
    Levenberg (1944); Marquardt (1963).
    """
    damped = damped_step(model, damping, forcing=forcing, max_products=max_products)
    return cauchy_safeguard(damped, model, radius=norm(model.g / model.D) / damping)


def damped_step(
    model: Model, damping: float, *, forcing: Forcing, max_products: int | None = None
) -> Step:
    """Solve (B + λD²)p = -g, where D is the model's metric or else I.

    The step turns from Gauss-Newton's to -D⁻²g/λ as λ grows. A dense model is factorized, and any
    other is solved by CG. A sparse J is factorized too, where CG turns out to be slower.

    Parameters
    ----------
    model : Model
    damping : float
        λ, which shortens the step as it grows.
    forcing : callable
        Given ‖g‖, it returns the relative residual η at which an inner solve stops.
    max_products : int, optional
        The most products with B.

    Returns
    -------
    Step
        Its `model_value` is that of the undamped model, since that is what predicts f.

    References
    ----------
    Marquardt (1963); Nocedal & Wright, 2nd ed., section 10.3.
    """
    if not model.is_dense:
        return _by_conjugate_gradients(model, damping, forcing, max_products)
    if isinstance(model, GaussNewton) and not _suits_normal_equations(model, damping):
        return _by_svd(model, damping)
    return _by_cholesky(model, damping)


def resolved_values(model: GaussNewton, sigma: Array) -> Array:
    """Which singular values stand above the error in J."""
    return sigma > max(model.error, epsilon(sigma) * sigma.shape[0]) * sigma[0]


def raised_damping(damping: Scalar) -> Scalar:
    """The next λ to try, where B + λD² was not positive definite."""
    return 4 * damping + LEAST_PIVOT


def _suits_normal_equations(model: GaussNewton, damping: float) -> bool:
    """Whether JᵀJ + λD² is so well conditioned that forming it loses nothing that matters."""
    residuals, variables = model.J.shape
    if model.metric is None or residuals < variables:
        return False
    if damping >= LEAST_PIVOT:  # D bounds the columns of J, so λ bounds the condition number
        return True
    factor, _ = factorize(model.matrix())
    return is_well_conditioned(factor, model.matrix(), LEAST_PIVOT)


def _by_cholesky(model: Model, damping: float) -> Step:
    """Where B + λD² is not positive definite, λ is raised until it is."""
    g = model.g
    D = namespace(g).ones_like(g) if model.metric is None else model.metric
    for _ in range(FACTORIZATIONS):
        shift = damping * (D * D)
        solve = factorized(plus_diagonal(model.matrix(), shift))
        if solve:
            p = solve(-g)
            return Step(p, dot(p, g - shift * p) / 2, "damped" if damping else "gauss-newton")
        damping = raised_damping(damping)
    return Step(zeros_like(g), 0.0, "damped")


def _by_svd(model: GaussNewton, damping: float) -> Step:
    r, sigma, right = model.spectrum()
    xp = namespace(r)
    resolved = resolved_values(model, sigma)
    coordinates = -sigma * r / xp.where(resolved, sigma * sigma + damping, xp.inf)
    change = sigma * coordinates  # Jp, in the basis U
    value = dot(r, change) + dot(change, change) / 2
    return Step(coordinates @ right / model.D, value, "damped" if damping else "gauss-newton")


def _by_conjugate_gradients(
    model: Model, damping: float, forcing: Forcing, max_products: int | None
) -> Step:
    """CG runs in the variables Dp, so that neither its pace nor its stop depends on units."""
    scaled = scaled_model(model, damping, may_factorize=not max_products)
    try:
        step = truncated_cg(scaled, forcing=forcing, max_products=max_products)
    except FactorizationIsCheaper as stop:
        assert isinstance(model, GaussNewton)
        p = factorized_solution(model, damping)[0] / model.D
        return Step(p, model.value(p), "damped", stop.nproducts)
    value = step.model_value - damping * dot(step.p, step.p) / 2
    return step._replace(p=step.p / model.D, model_value=value)
