"""The natural-gradient step, inside a trust region of its own norm."""

from numopt.backend import Scalar, inner, larger
from numopt.models import Model
from numopt.steps.step import Step


def natural_gradient(model: Model, radius: Scalar) -> Step:
    """Minimise gᵀp + ½pᵀMp over pᵀMp ≤ radius², where M is the model's preconditioner.

    With M the Fisher matrix, the region bounds how far the predictions move. The solution lies
    along -M⁻¹g, and takes no product with B.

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
    Amari (1998).

    Examples
    --------
    >>> model = Model(np.array([8.0]), lambda: None, preconditioning=lambda _: lambda v: v / 4)
    >>> natural_gradient(model, radius=1.0).p
    array([-0.5])
    """
    direction = model.preconditioner(model.g) if model.preconditioner else model.g
    length = abs(inner(model.g, direction)) ** 0.5  # of the full step, in the norm of M
    t = radius / larger(length, radius + 1e-30)
    value = t * (t / 2 - 1) * length * length
    return Step(-t * direction, value, "natural")
