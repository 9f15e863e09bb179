"""Models say where curvature comes from. Each is a quadratic Q(p) = gᵀp + ½pᵀBp around a point."""

from numopt.models.gauss_newton import GaussNewton, gauss_newton_model
from numopt.models.hessian import hessian_model
from numopt.models.identity import identity_model
from numopt.models.quadratic import Model

__all__ = ["GaussNewton", "Model", "gauss_newton_model", "hessian_model", "identity_model"]
