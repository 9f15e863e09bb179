"""The diagonal D of a damping λD², which frees a damped step from the units of x and f."""

from numopt.backend import Array, Scalar, namespace, norm, smaller

RESTRAINT = 100.0


def marquardt_metric(norms: Array, sizes: Array, residual: Scalar) -> Array:
    """Dᵢ is the norm of J's column i (Marquardt 1963), but not far below ‖r‖/sizeᵢ.

    Column norms alone let a variable that hardly matters yet take a huge step, onto a plateau
    where it never matters again. The floor holds each step to a fraction of the variable's size
    while λ is large, and fades as the fit improves.
    """
    share = min(1.0, 10 / norms.shape[0]) ** 0.5  # many variables divide the residual among them
    floor = RESTRAINT * share * smaller(residual, norm(norms * sizes)) + 1e-150
    return namespace(norms).maximum(norms, floor / sizes)


def newton_metric(g: Array, curvatures: Array, sizes: Array) -> Array:
    """The same for a Hessian: Dᵢ² is its diagonal, with a floor that fades as the gradient does."""
    floor = 4 * norm(g * sizes) + 1e-150
    return namespace(g).maximum(abs(curvatures), floor / sizes / sizes) ** 0.5


def fixed_metric(norms: Array, x_scale: Array) -> Array:
    """D ∝ 1/x_scale, with a factor that leaves λ a pure number."""
    return (norm(norms * x_scale) + 1e-150) / x_scale
