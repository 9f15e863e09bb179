"""The least-squares steps on a Jacobian that is not dense: CG, or a factorization if it pays.

Nobody knows beforehand how many products CG will need. So it runs until it has cost as much as a
factorization would, which then takes over. That is never much worse than the better of the two.
"""

from itertools import count

from numopt.backend import (
    Array,
    NormalEquations,
    Product,
    is_sparse,
    namespace,
    normal_product,
    scale_columns,
)
from numopt.models import GaussNewton, Model
from numopt.steps.conjugate_gradients import ConjugateGradients

FIRST_PRODUCTS = 100  # even estimating what a factorization costs takes a good share of these
REFINEMENTS = 100  # the most moves of CG after a factorization of all the rows


class FactorizationIsCheaper(Exception):
    """Ends a run of CG from inside its product."""

    def __init__(self, nproducts: int) -> None:
        self.nproducts = nproducts


def scaled_model(model: Model, damping: float, may_factorize: bool) -> Model:
    """The model with B + λD², in the variables Dp.

    With `may_factorize` and a sparse J, its product may raise `FactorizationIsCheaper`.
    """
    D = model.D

    def product(v: Array) -> Array:
        scaled = model.product(v) if model.metric is None else model.product(v / D) / D
        return scaled + damping * v

    B: Product = product
    if isinstance(model, GaussNewton):
        B = normal_product(model.J, D, damping)
        if may_factorize and is_sparse(model.J):
            B = _until_factorization_pays(B, model)
    preconditioning = (lambda _: model.preconditioner) if model.metric is None else None
    return Model(model.g / D, lambda: B, None, preconditioning)


def factorized_solution(model: GaussNewton, damping: float) -> tuple[Array, Product]:
    """Dp for the damped step, and the product with about (AᵀA + λI)⁻¹, where A = JD⁻¹."""
    equations = _normal_equations(model)
    inverse = equations.preconditioner(damping) or (lambda v: v)
    B = normal_product(model.J, model.D, damping)
    cg = ConjugateGradients(B, -model.g / model.D, preconditioner=inverse)
    gain = 0.0
    for _, _, alpha in cg.moves(0.0, REFINEMENTS + 10 * equations.rows_left_out):
        # γ is about twice the decrease that is left, which the residual would understate.
        if cg.gamma < 1e-12 * gain:
            break
        gain += alpha * cg.gamma
    return cg.x, inverse


def _until_factorization_pays(product: Product, model: GaussNewton) -> Product:
    counter = count()

    def counted_product(v: Array) -> Array:
        spent = next(counter)
        if spent >= FIRST_PRODUCTS and _normal_equations(model).is_cheaper_than(spent):
            raise FactorizationIsCheaper(spent)
        return product(v)

    return counted_product


def _normal_equations(model: GaussNewton) -> NormalEquations:
    if "normal equations" not in model.memo:
        factors = namespace(model.g).ones_like(model.g) / model.D
        model.memo["normal equations"] = NormalEquations(scale_columns(model.J, factors))
    return model.memo["normal equations"]
