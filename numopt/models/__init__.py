"""Models say where curvature comes from. Each is a quadratic Q(p) = gᵀp + ½pᵀBp around a point.

A function ``*_model(objective, **options)`` starts one for a run: it returns ``model_at(x)``.
"""

from numopt.models.bfgs import BFGS
from numopt.models.dense import Dense
from numopt.models.gauss_newton import GaussNewton, Linearisation, gauss_newton_model
from numopt.models.hessian import hessian_model
from numopt.models.identity import identity_model
from numopt.models.lagrangian import Lagrangian, LagrangianAt, lagrangian_model
from numopt.models.lbfgs import LBFGS
from numopt.models.quadratic import Model, ModelAt
from numopt.models.quasi_newton import QuasiNewton, bfgs_model, lbfgs_model
from numopt.models.strategy import strategy_model

__all__ = [
    "BFGS",
    "LBFGS",
    "Dense",
    "GaussNewton",
    "Lagrangian",
    "LagrangianAt",
    "Linearisation",
    "Model",
    "ModelAt",
    "QuasiNewton",
    "bfgs_model",
    "gauss_newton_model",
    "hessian_model",
    "identity_model",
    "lagrangian_model",
    "lbfgs_model",
    "strategy_model",
]
