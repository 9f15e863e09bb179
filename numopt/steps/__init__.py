"""Steps say how a quadratic model is minimised.

A step is a function of a model and, for some loops, one number: ``step(model)`` for a line
search, ``step(model, radius)`` for a trust region, ``step(model, damping)`` for a damped loop.
Its keyword-only parameters are options of the methods that use it.
"""

from numopt.steps import forcing
from numopt.steps.cauchy import cauchy_point, cauchy_safeguard
from numopt.steps.conjugate_gradients import ConjugateGradients
from numopt.steps.gauss_newton import gauss_newton_step
from numopt.steps.levenberg_marquardt import damped_step, levenberg_marquardt_step
from numopt.steps.newton import newton_step
from numopt.steps.scaling import Scaling
from numopt.steps.steepest_descent import steepest_descent
from numopt.steps.steihaug import steihaug_toint
from numopt.steps.step import Step
from numopt.steps.truncated_cg import truncated_cg

__all__ = [
    "ConjugateGradients",
    "Scaling",
    "Step",
    "cauchy_point",
    "cauchy_safeguard",
    "damped_step",
    "forcing",
    "gauss_newton_step",
    "levenberg_marquardt_step",
    "newton_step",
    "steepest_descent",
    "steihaug_toint",
    "truncated_cg",
]
