"""Loops say how a step is made safe.

Each is a generator ``loop(fun, model_at, step, x, **options)``; those that honour bounds take a
`Box` after x. It yields the start and then one `State` per trial, and returns its reason if it
cannot go on. When to stop is the driver's job. Given one of its states in place of x, it goes on
from there.
"""

from numopt.loops.damped_line_search import damped_line_search
from numopt.loops.damping import brisk_rule, classic_rule, nielsen_rule
from numopt.loops.evolution import evolution
from numopt.loops.fixed_rule import fixed_rule
from numopt.loops.hessian_free import hessian_free
from numopt.loops.interior_point import interior_point
from numopt.loops.levenberg_marquardt import levenberg_marquardt
from numopt.loops.line_search import line_search
from numopt.loops.memory import resumable
from numopt.loops.sqp import sqp
from numopt.loops.step_length import Line, armijo, strong_wolfe
from numopt.loops.trust_region import trust_region

__all__ = [
    "Line",
    "armijo",
    "brisk_rule",
    "classic_rule",
    "damped_line_search",
    "evolution",
    "fixed_rule",
    "hessian_free",
    "interior_point",
    "levenberg_marquardt",
    "line_search",
    "nielsen_rule",
    "resumable",
    "sqp",
    "strong_wolfe",
    "trust_region",
]
