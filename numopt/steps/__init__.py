"""Steps say how a quadratic model is minimised.

A step is a function of a model and, for some loops, one number: ``step(model)`` for a line
search, ``step(model, radius)`` for a trust region, ``step(model, damping)`` for a damped loop.
Its keyword-only parameters are options of the methods that use it. One that remembers earlier
steps is a class, whose instance serves one run.
"""

from numopt.steps import forcing
from numopt.steps.bounded import bounded_step, interior_step
from numopt.steps.cauchy import cauchy_point, cauchy_safeguard
from numopt.steps.conjugate_gradients import ConjugateGradients
from numopt.steps.dogleg import dogleg
from numopt.steps.first_order import AdaGrad, Adam, Momentum, Nesterov, RMSProp
from numopt.steps.gauss_newton import gauss_newton_in_region, gauss_newton_step
from numopt.steps.gltr import gltr
from numopt.steps.hessian_free import HessianFree
from numopt.steps.levenberg_marquardt import damped_step, levenberg_marquardt_step
from numopt.steps.modified_cg import modified_cg
from numopt.steps.more_sorensen import more_sorensen
from numopt.steps.mutation import Mutation
from numopt.steps.natural_gradient import natural_gradient
from numopt.steps.newton import newton_step
from numopt.steps.nonlinear_cg import PolakRibiere
from numopt.steps.primal_dual import PrimalDual
from numopt.steps.quadratic_programming import ConstrainedStep, quadratic_programming_step
from numopt.steps.quasi_newton import quasi_newton_step
from numopt.steps.saddle_free import saddle_free
from numopt.steps.ssm import ssm
from numopt.steps.steepest_descent import steepest_descent
from numopt.steps.steihaug import steihaug_toint
from numopt.steps.step import Step
from numopt.steps.truncated_cg import truncated_cg

__all__ = [
    "AdaGrad",
    "Adam",
    "ConjugateGradients",
    "ConstrainedStep",
    "HessianFree",
    "Momentum",
    "Mutation",
    "Nesterov",
    "PolakRibiere",
    "PrimalDual",
    "RMSProp",
    "Step",
    "bounded_step",
    "cauchy_point",
    "cauchy_safeguard",
    "damped_step",
    "dogleg",
    "forcing",
    "gauss_newton_in_region",
    "gauss_newton_step",
    "gltr",
    "interior_step",
    "levenberg_marquardt_step",
    "modified_cg",
    "more_sorensen",
    "natural_gradient",
    "newton_step",
    "quadratic_programming_step",
    "quasi_newton_step",
    "saddle_free",
    "ssm",
    "steepest_descent",
    "steihaug_toint",
    "truncated_cg",
]
